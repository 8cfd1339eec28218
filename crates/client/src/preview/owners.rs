//! Reads the declared owners of an object that is to be created, as the applier does.

use trueup_core::kubernetes::object::{Document, ObjectKey};
use trueup_core::plan::apply::Plan;
use trueup_core::protocol::declared_owners::{self, Namesake, OwnerReference};
use trueup_core::protocol::message::Write;
use trueup_runtime::cluster::{Cluster, Error, Url};

use super::reader::Reader;
use super::report::Loss;

/// The kind and name of the first declared owner, if all of them are gone.
pub async fn find_gone(reader: &Reader<'_>, key: &ObjectKey, plan: &Plan<'_>) -> anyhow::Result<Option<String>> {
    let owners = declared_owners::of_create(&Write::Apply(Document::new(&plan.guarded(plan.body()))));
    for owner in &owners {
        let reply = is_gone(reader.cluster, owner, &key.namespace).await;
        let what = format!("{} {}, the declared owner of {key}", owner.kind, owner.name);
        if reader.seen(reply, Loss::Certainty, what)? != Some(true) {
            return Ok(None);
        }
    }
    Ok(owners.first().map(|owner| format!("{} {}", owner.kind, owner.name)))
}

async fn is_gone(cluster: &Cluster, owner: &OwnerReference, namespace: &str) -> Result<bool, Error> {
    let Some(resource) = cluster.discover(&owner.gvk()).await? else { return Ok(false) };
    // A cluster-scoped object that names a namespaced owner is never collected.
    if resource.namespaced && namespace.is_empty() {
        return Ok(false);
    }
    let Some(found) = cluster.find_metadata(Url::of(&resource, namespace).join(&owner.name)).await? else {
        return Ok(true);
    };
    Ok(owner.is_gone_despite(&Namesake {
        uid: &found.metadata.uid,
        is_deleting: found.is_deleting(),
        finalizers: found.metadata.finalizers.as_deref().unwrap_or_default(),
    }))
}
