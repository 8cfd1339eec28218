//! Copies objects out of one cluster and into another.
//!
//! They go straight into etcd, as JSON, since the API server would give them new uids, generations and managedFields.

use std::collections::BTreeMap;

use anyhow::Result;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};
use trueup_core::kubernetes::object::{as_map, items, text};
use trueup_e2e::{World, eventually, http};

/// Objects without their resourceVersions, by their keys in etcd.
pub type Snapshot = BTreeMap<String, Value>;

/// Each resource's folder in etcd, and the arguments with which kubectl lists it. An owner comes before what it owns.
const RESOURCES: [(&str, &str); 13] = [
    ("namespaces", "namespaces -l kubernetes.io/metadata.name in (shop,trueup-system)"),
    ("apiextensions.k8s.io/customresourcedefinitions", "customresourcedefinitions"),
    ("trueup.dev/bundles", "bundles.trueup.dev"),
    ("demo.trueup.dev/pipelines", "pipelines.demo.trueup.dev"),
    ("rolebindings", "rolebindings -l !kubernetes.io/bootstrapping"),
    ("clusterrolebindings", "clusterrolebindings -l !kubernetes.io/bootstrapping"),
    ("serviceaccounts", "serviceaccounts"),
    ("secrets", "secrets"),
    ("configmaps", "configmaps"),
    ("deployments", "deployments"),
    ("services/specs", "services"),
    ("jobs", "jobs"),
    ("events", "events"),
];

async fn list(world: &World, selection: &str) -> Result<Value> {
    let mut get = world.kubectl("get --all-namespaces --show-managed-fields -o json");
    get.command.args(selection.splitn(3, ' '));
    get.ok().await?.json()
}

pub async fn take(world: &World) -> Result<Snapshot> {
    let mut snapshot = Snapshot::new();
    for (folder, selection) in RESOURCES {
        for object in items(&list(world, selection).await?["items"]) {
            let name = text(&object["metadata"]["name"]);
            let key = match text(&object["metadata"]["namespace"]) {
                // Every namespace gets this from the cluster.
                _ if folder == "serviceaccounts" && name == "default" => continue,
                "" => format!("/registry/{folder}/{name}"),
                namespace @ ("shop" | "trueup-system") => format!("/registry/{folder}/{namespace}/{name}"),
                _ => continue,
            };
            let mut object = object.clone();
            as_map(&mut object["metadata"]).remove("resourceVersion");
            snapshot.insert(key, object);
        }
    }
    Ok(snapshot)
}

pub async fn restore(world: &World, snapshot: &Snapshot) -> Result<()> {
    let url = format!("http://127.0.0.1:{}/v3/kv/put", world.control_plane.etcd_port);
    for (folder, selection) in RESOURCES {
        if folder.contains("trueup.dev") {
            eventually(async || list(world, selection).await).await?;
        }
        let prefix = format!("/registry/{folder}/");
        for (key, object) in snapshot.iter().filter(|(key, _)| key.starts_with(&prefix)) {
            let entry = json!({"key": STANDARD.encode(key), "value": STANDARD.encode(object.to_string())});
            http()?.post(&url).body(entry.to_string()).send().await?.error_for_status()?;
        }
    }
    Ok(())
}
