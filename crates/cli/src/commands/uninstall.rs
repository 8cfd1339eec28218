//! `trueup uninstall`.

use std::io::IsTerminal;

use anyhow::ensure;
use serde_json::json;
use trueup_core::bundle::{CRD_NAME, FINALIZER};
use trueup_core::kubernetes::object::{items, text};
use trueup_core::model::seal;
use trueup_core::text::counted;
use trueup_runtime::cluster::{Error, Request, Url};

use super::install::{explain, until};
use crate::arguments::Global;
use crate::{Ending, output};

/// The kinds whose presence keeps `uninstall` from deleting its namespace.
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

pub async fn run(global: &Global, is_confirmed: bool) -> anyhow::Result<Ending> {
    let cluster = global.connect().await?;
    let (crd, listing) = (Url::crds().join(CRD_NAME), Request::get(Url::bundles("")).metadata_list());
    let bundles = absent_is_fine(cluster.json(listing.clone()).await)?.map_or(0, |list| items(&list["items"]).len());
    if bundles > 0 && !is_confirmed && std::io::stdin().is_terminal() {
        output::note(format_args!(
            "This deletes {} and all revisions, and no workload. Go on? [y/N]",
            counted(bundles, "Bundle")
        ));
        let answer = std::io::stdin().lines().next().transpose()?.unwrap_or_default();
        ensure!(answer.trim().to_lowercase().starts_with('y'), "nothing was changed");
    }
    // The CRD goes first. Once it is marked, no service deletes an object for a Bundle that goes.
    absent_is_fine(cluster.send(Request::delete(crd.clone(), json!({}))).await)?;
    let is_gone = async || {
        for bundle in items(&cluster.json(listing.clone()).await.unwrap_or_default()["items"]) {
            let metadata = &bundle["metadata"];
            let others: Vec<_> =
                items(&metadata["finalizers"]).iter().filter(|finalizer| **finalizer != FINALIZER).collect();
            if others.len() < items(&metadata["finalizers"]).len() {
                let patch = json!({"metadata": {"resourceVersion": metadata["resourceVersion"], "finalizers": others}});
                let url = Url::bundles(text(&metadata["namespace"])).join(text(&metadata["name"]));
                match cluster.send(Request::merge_patch(url, &patch).metadata_only()).await {
                    Err(error) if !matches!(error.code(), Some(404 | 409)) => return Err(error),
                    _ => {}
                }
            }
        }
        Ok(cluster.find(crd.clone()).await?.is_none())
    };
    until(
        "some Bundles have finalizers that are not trueup's; `kubectl get bundles.trueup.dev -A` lists them",
        is_gone,
    )
    .await?;

    absent_is_fine(cluster.send(Request::delete(Url::secrets(seal::NAMESPACE).join(seal::SECRET), json!({}))).await)?;
    let mut is_inhabited = false;
    for (api_version, plural) in WORKLOADS {
        let first = cluster
            .json(Request::get(Url::new(api_version, plural, seal::NAMESPACE)).with("limit", "1").metadata_list())
            .await;
        is_inhabited |= !items(&first.map_err(explain)?["items"]).is_empty();
    }
    if is_inhabited {
        output::note(format_args!("the namespace {} stays, since it holds workloads", seal::NAMESPACE));
    } else {
        absent_is_fine(cluster.send(Request::delete(Url::namespaces().join(seal::NAMESPACE), json!({}))).await)?;
    }
    let text = format!(
        "trueup is uninstalled, with {}. Their objects, and the accounts from `trueup grant`, stay.",
        counted(bundles, "Bundle")
    );
    output::result(global, &json!({"bundles": bundles, "namespaceKept": is_inhabited}), text);
    Ok(Ending::Fine)
}

fn absent_is_fine<T>(reply: Result<T, Error>) -> anyhow::Result<Option<T>> {
    match reply {
        // A namespace that is already terminating answers 409.
        Err(error) if matches!(error.code(), Some(404 | 409)) => Ok(None),
        reply => reply.map(Some).map_err(explain),
    }
}
