//! Reads the cluster as the user, and keeps a list of what could not be read.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::fmt::Display;

use serde_json::Value;
use trueup_core::kubernetes::object::{ObjectKey, Resource};
use trueup_core::model::live::{self, Live};
use trueup_runtime::cluster::{Cluster, Error, Url};

use super::report::{Loss, Unseen};

/// How many requests are under way at a time.
pub const AT_ONCE: usize = 16;

pub struct Reader<'a> {
    pub cluster: &'a Cluster,
    unseen: RefCell<BTreeSet<Unseen>>,
}

impl<'a> Reader<'a> {
    pub fn new(cluster: &'a Cluster) -> Self {
        Self { cluster, unseen: RefCell::default() }
    }

    pub fn missed(&self, loss: Loss, what: impl Display, why: impl Display) {
        self.unseen.borrow_mut().insert(Unseen { what: what.to_string(), why: why.to_string(), loss });
    }

    /// The value of a reply, or nothing if the server has refused. It fails only if the server has not answered.
    pub fn seen<T>(&self, reply: Result<T, Error>, loss: Loss, what: impl Display) -> anyhow::Result<Option<T>> {
        match reply {
            Ok(value) => Ok(Some(value)),
            Err(error @ Error::Unreachable { .. }) => Err(error.into()),
            Err(error) => {
                self.missed(loss, what, error);
                Ok(None)
            }
        }
    }

    pub async fn object(&self, key: &ObjectKey, resource: &Resource) -> anyhow::Result<Sighting> {
        let reply = self.cluster.find(object_url(key, resource)).await;
        Ok(match self.seen(reply, Loss::Objects, key)? {
            Some(Some(object)) => Sighting::Present(Box::new(normalized(object, resource))),
            Some(None) => Sighting::Absent,
            None => Sighting::Unseen,
        })
    }

    pub fn take_unseen(&self) -> Vec<Unseen> {
        self.unseen.take().into_iter().collect()
    }
}

pub enum Sighting {
    Present(Box<Live>),
    Absent,
    Unseen,
}

pub fn object_url(key: &ObjectKey, resource: &Resource) -> Url {
    Url::of(resource, &key.namespace).join(&key.name)
}

pub fn normalized(mut object: Value, resource: &Resource) -> Live {
    live::normalize(&mut object, &resource.gvk);
    Live::new(object)
}
