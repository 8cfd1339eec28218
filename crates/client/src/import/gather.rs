//! Reads another tool's objects from the cluster.

use std::collections::BTreeSet;

use anyhow::{Context, ensure};
use serde_json::Value;
use trueup_core::import::{argocd, flux, helm};
use trueup_core::kubernetes::object::{Document, Gvk, ObjectKey};
use trueup_runtime::cluster::{Cluster, Error, Item, Request, Url};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Tool {
    Flux,
    ArgoCd,
    Helm,
}

/// All that it takes to translate what a tool deploys from a namespace, or from each if that is empty.
pub async fn gather(cluster: &Cluster, tool: Tool, namespace: &str) -> anyhow::Result<Vec<Value>> {
    let secrets = |selector: &'static str| Request::get(Url::secrets(namespace)).with("labelSelector", selector);
    let kinds: &[(&str, &str)] = match tool {
        Tool::Flux => &[flux::KUSTOMIZATION, flux::RELEASE],
        Tool::ArgoCd => &[argocd::APPLICATION],
        Tool::Helm => {
            let records =
                secrets("owner in (helm,trueup)").with("fieldSelector", format!("type={}", helm::RECORD_TYPE));
            return list(cluster, records).await.context("cannot list Helm's releases");
        }
    };
    let mut objects = Vec::new();
    let mut is_installed = false;
    for (group, kind) in kinds {
        let gvk = Gvk { group: (*group).into(), kind: (*kind).into(), version: String::new() };
        let Some(resource) = cluster.discover(&gvk).await? else { continue };
        objects.extend(list(cluster, Request::get(Url::of(&resource, namespace))).await?);
        is_installed = true;
    }
    ensure!(
        is_installed,
        "this cluster has no kind {}; choose another with --context, or give files with -f",
        kinds[0].1
    );
    if tool == Tool::ArgoCd {
        match list(cluster, secrets(argocd::SECRET_LABEL)).await {
            // A repository that needs its Secret is then reported as Unauthorized.
            Err(error) if error.code() == Some(403) => {}
            found => objects.extend(found?),
        }
    }
    // A HelmChart has a source of its own.
    let mut known = 0;
    for _ in 0..2 {
        let sources: BTreeSet<ObjectKey> = objects[known..].iter().filter_map(flux::source_of).collect();
        known = objects.len();
        for key in sources {
            objects.extend(
                find(cluster, &key).await.with_context(|| format!("cannot read the {key}"))?.map(|(_, object)| object),
            );
        }
    }
    Ok(objects)
}

async fn list(cluster: &Cluster, request: Request) -> Result<Vec<Value>, Error> {
    let mut objects = Vec::new();
    cluster.scan(request, usize::MAX, |item: Item| objects.extend(Document(item.json).parse())).await?;
    Ok(objects)
}

/// An object of any kind, with where it is.
pub(super) async fn find(cluster: &Cluster, key: &ObjectKey) -> Result<Option<(Url, Value)>, Error> {
    let Some(resource) = cluster.discover(&key.at_version("")).await? else { return Ok(None) };
    let url = Url::of(&resource, &key.namespace).join(&key.name);
    Ok(cluster.find(url.clone()).await?.map(|object| (url, object)))
}
