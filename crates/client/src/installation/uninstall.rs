//! Removes the CRD, its admission policy, every Bundle and the sealing key. It deletes no declared object.

use serde_json::json;
use trueup_core::bundle::{CRD_NAME, FINALIZER};
use trueup_core::kubernetes::object::{items, text};
use trueup_core::model::seal;
use trueup_runtime::cluster::{Cluster, Error, Request, Url};

use super::orphan_policy;
use super::requests::{explain, poll};
use crate::warning::Warning;

/// The kinds whose presence keeps `uninstall` from deleting trueup's namespace.
const WORKLOADS: [(&str, &str); 8] = [
    ("v1", "pods"),
    ("v1", "persistentvolumeclaims"),
    ("v1", "services"),
    ("apps/v1", "deployments"),
    ("apps/v1", "statefulsets"),
    ("apps/v1", "daemonsets"),
    ("batch/v1", "jobs"),
    ("batch/v1", "cronjobs"),
];

pub struct Uninstalled {
    /// Whether trueup's namespace stays, because it holds workloads.
    pub kept_namespace: bool,
    pub warnings: Vec<Warning>,
}

/// How many Bundles [`uninstall`] would delete.
pub async fn count_bundles(cluster: &Cluster) -> anyhow::Result<usize> {
    let list = unless_gone(cluster.json(list_bundles()).await).map_err(explain)?;
    Ok(list.map_or(0, |list| items(&list["items"]).len()))
}

pub async fn uninstall(cluster: &Cluster) -> anyhow::Result<Uninstalled> {
    // The CRD goes first. Once it is terminating, no service deletes an object for a Bundle that goes.
    let crd = Url::crds().join(CRD_NAME);
    delete(cluster, crd.clone()).await?;
    let is_gone = async || {
        remove_finalizers(cluster).await?;
        Ok(cluster.find(crd.clone()).await?.is_none())
    };
    poll("some Bundles have finalizers that are not trueup's; `kubectl get bundles.trueup.dev -A` lists them", is_gone)
        .await?;

    let warning = orphan_policy::remove(cluster).await?;
    delete(cluster, Url::secrets(seal::NAMESPACE).join(seal::SECRET)).await?;
    let kept_namespace = has_workloads(cluster).await?;
    if !kept_namespace {
        delete(cluster, Url::namespaces().join(seal::NAMESPACE)).await?;
    }
    Ok(Uninstalled { kept_namespace, warnings: warning.into_iter().collect() })
}

fn list_bundles() -> Request {
    Request::get(Url::bundles("")).metadata_list()
}

/// Takes trueup's finalizer off every Bundle.
async fn remove_finalizers(cluster: &Cluster) -> Result<(), Error> {
    // The list fails once the CRD is gone.
    let list = cluster.json(list_bundles()).await.unwrap_or_default();
    for bundle in items(&list["items"]) {
        let metadata = &bundle["metadata"];
        let finalizers = items(&metadata["finalizers"]);
        let others: Vec<_> = finalizers.iter().filter(|finalizer| **finalizer != FINALIZER).collect();
        if others.len() < finalizers.len() {
            let patch = json!({"metadata": {"resourceVersion": metadata["resourceVersion"], "finalizers": others}});
            let url = Url::bundles(text(&metadata["namespace"])).join(text(&metadata["name"]));
            unless_gone(cluster.send(Request::merge_patch(url, &patch).metadata_only()).await)?;
        }
    }
    Ok(())
}

async fn has_workloads(cluster: &Cluster) -> anyhow::Result<bool> {
    for (api_version, plural) in WORKLOADS {
        let request = Request::get(Url::new(api_version, plural, seal::NAMESPACE)).with("limit", "1").metadata_list();
        let list = cluster.json(request).await.map_err(explain)?;
        if !items(&list["items"]).is_empty() {
            return Ok(true);
        }
    }
    Ok(false)
}

async fn delete(cluster: &Cluster, url: Url) -> anyhow::Result<()> {
    unless_gone(cluster.send(Request::delete(url, json!({}))).await).map_err(explain)?;
    Ok(())
}

/// A 409 counts too. It comes for a namespace that is terminating, and for a Bundle that has changed since the list.
fn unless_gone<T>(reply: Result<T, Error>) -> Result<Option<T>, Error> {
    match reply {
        Err(error) if matches!(error.code(), Some(404 | 409)) => Ok(None),
        reply => reply.map(Some),
    }
}
