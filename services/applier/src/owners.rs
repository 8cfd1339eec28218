//! Reads the declared owners of an object that is about to be created.

use trueup_core::kubernetes::api_error::ApiError;
use trueup_core::protocol::declared_owners::{self, Namesake, OwnerReference};
use trueup_core::protocol::message::{Action, Command, Write};
use trueup_runtime::cluster::{Cluster, Item, Request, Url};

/// Fails if the command creates an object of whose owners each is surely gone.
pub async fn check(cluster: &Cluster, command: &Command, service_account: &str) -> Result<(), ApiError> {
    let Action::Object { resource, namespace, write, dry_run, .. } = &command.action else { return Ok(()) };
    // A dry-run create counts, since a recreation deletes on the strength of it.
    if *dry_run && !matches!(write, Write::Create(_)) {
        return Ok(());
    }
    let owners = declared_owners::of_create(write);
    let Some(first) = owners.first() else { return Ok(()) };
    let namespace = if resource.namespaced { namespace } else { "" };
    for owner in &owners {
        let Some(url) = url_of(cluster, owner, namespace).await else { return Ok(()) };
        let read = Request::get(url).metadata_only().as_account(&command.bundle.namespace, service_account);
        if !is_surely_gone(cluster, owner, read).await {
            return Ok(());
        }
    }
    Err(ApiError::owner_gone(&format!("{} {}", first.kind, first.name)))
}

/// Where the garbage collector looks for the owner of an object in `namespace`, if that is known.
async fn url_of(cluster: &Cluster, owner: &OwnerReference, namespace: &str) -> Option<Url> {
    let resource = cluster.discover(&owner.gvk()).await.ok()??;
    // A cluster-scoped object that names a namespaced owner is never collected.
    if resource.namespaced && namespace.is_empty() {
        return None;
    }
    Some(Url::of(&resource, namespace).join(&owner.name))
}

async fn is_surely_gone(cluster: &Cluster, owner: &OwnerReference, read: Request) -> bool {
    let reply = match cluster.send(read).await {
        Ok(reply) => reply,
        Err(error) => return error.code() == Some(404),
    };
    let Ok(found) = Item::new(reply) else { return false };
    owner.is_gone_despite(&Namesake {
        uid: &found.metadata.uid,
        is_deleting: found.is_deleting(),
        finalizers: found.metadata.finalizers.as_deref().unwrap_or_default(),
    })
}
