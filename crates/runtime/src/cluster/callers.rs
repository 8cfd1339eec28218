//! Reaches a cluster with the tokens of a service's callers, and with nothing of the service's own credentials.

use std::sync::Arc;

use super::client::Cluster;
use super::session::{Anonymous, Sessions};

pub struct Callers {
    own: Cluster,
    anonymous: Anonymous,
}

impl Cluster {
    pub fn for_callers(&self) -> anyhow::Result<Callers> {
        Ok(Callers { own: self.clone(), anonymous: self.sessions.anonymous()? })
    }
}

impl Callers {
    /// All callers share connections, which have no client certificate.
    pub fn with_token(&self, token: &str) -> anyhow::Result<Cluster> {
        let mut cluster = self.own.clone();
        cluster.sessions = Arc::new(Sessions::of_token(&self.anonymous, token)?);
        (cluster.refusal, cluster.listings) = Default::default();
        Ok(cluster)
    }
}
