//! Installs and removes the admission policy for `--cascade=orphan`. trueup works without it, so a refusal is a warning.

use serde_json::json;
use trueup_core::bundle::orphan_policy::{self, API_VERSION, NAME, Part};
use trueup_core::kubernetes::object::Document;
use trueup_runtime::cluster::{Cluster, Error, Request, Url};

use crate::MANAGER;
use crate::warning::Warning;

pub async fn install(cluster: &Cluster) -> Result<Option<Warning>, Error> {
    for part in orphan_policy::parts() {
        let Err(error) = cluster.send(Request::apply(url(&part), Document::new(&part.object)).manager(MANAGER)).await
        else {
            continue;
        };
        let cause = match error.code() {
            Some(404) => "this cluster does not serve such policies, which came with Kubernetes 1.30".into(),
            Some(400 | 403 | 422) => format!("{error}; have an administrator run `trueup install`"),
            _ => return Err(error),
        };
        return Ok(Some(Warning::OrphanPolicyNotInstalled { cause }));
    }
    Ok(None)
}

pub async fn remove(cluster: &Cluster) -> Result<Option<Warning>, Error> {
    for part in orphan_policy::parts().iter().rev() {
        let Err(error) = cluster.send(Request::delete(url(part), json!({}))).await else { continue };
        match error.code() {
            Some(404) => {}
            Some(400 | 403 | 422) => return Ok(Some(Warning::OrphanPolicyNotRemoved { cause: error.to_string() })),
            _ => return Err(error),
        }
    }
    Ok(None)
}

fn url(part: &Part) -> Url {
    Url::new(API_VERSION, part.plural, "").join(NAME)
}
