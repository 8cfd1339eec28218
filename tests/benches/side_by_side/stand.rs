//! A fresh cluster, the objects that go into it, and what the processes on it use.

use std::collections::HashSet;
use std::time::Duration;

use anyhow::{Context, Result};
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};
use trueup_core::kubernetes::object::{Document, text};
use trueup_e2e::sources::bundle;
use trueup_e2e::{SERVICES, World, config_map};
use trueup_runtime::cluster::{Cluster, Event, Request, Url, Watch};

pub const NAMESPACE: &str = "bench";
/// Its place among the services.
pub const DIFFER: usize = 1;
/// A part that takes longer than this has gone wrong.
pub const LONGEST: Duration = Duration::from_secs(1200);

pub fn settings(name: &str) -> Value {
    config_map(name, json!({"colour": "teal", "endpoint": format!("https://{name}.example.com/api"), "retries": "3"}))
}

pub fn deployment(name: &str) -> Value {
    let container = json!({
        "name": "app",
        "image": "example.com/app:1.4.2",
        "ports": [{"name": "http", "containerPort": 8080}],
        "env": [{"name": "REGION", "value": "north"}, {"name": "LOG_LEVEL", "value": "info"}],
        "resources": {"requests": {"cpu": "100m", "memory": "64Mi"}, "limits": {"memory": "128Mi"}},
    });
    let template = json!({"metadata": {"labels": {"app": name}}, "spec": {"containers": [container]}});
    json!({
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": name, "labels": {"app": name}},
        "spec": {"replicas": 2, "selector": {"matchLabels": {"app": name}}, "template": template},
    })
}

pub fn config_maps(prefix: &str, count: usize) -> Vec<Value> {
    (0..count).map(|number| settings(&format!("{prefix}-{number}"))).collect()
}

/// As many ConfigMaps as Deployments.
pub fn mixed(prefix: &str, count: usize) -> Vec<Value> {
    (0..count / 2)
        .map(|number| format!("{prefix}-{number}"))
        .flat_map(|name| [settings(&name), deployment(&name)])
        .collect()
}

pub fn url_of(object: &Value) -> Url {
    let plural = format!("{}s", text(&object["kind"]).to_lowercase());
    Url::new(text(&object["apiVersion"]), &plural, NAMESPACE).join(text(&object["metadata"]["name"]))
}

/// Applies objects over 16 connections, and does nothing else.
pub async fn apply_raw(cluster: &Cluster, objects: impl IntoIterator<Item = Value>) -> Result<()> {
    let apply = |object: Value| cluster.send(Request::apply(url_of(&object), Document::new(&object)).manager("raw"));
    Ok(stream::iter(objects).map(apply).buffer_unordered(16).try_for_each(async |_| Ok(())).await?)
}

/// The audit log slows the server, so it is on only where requests are counted.
pub async fn without_trueup(audit: bool) -> Result<World> {
    let world = World::servers(audit).await?;
    world.trueup("install").ok().await?;
    world.trueup(&format!("grant -n {NAMESPACE}")).ok().await?;
    // For its first 5 s, the server holds up every create of a new kind by 2 s.
    tokio::time::sleep(Duration::from_secs(5)).await;
    Ok(world)
}

pub async fn with_trueup(audit: bool) -> Result<World> {
    let mut world = without_trueup(audit).await?;
    world.add_services_with(&[("RUST_LOG", "info")])?;
    world.ready().await?;
    Ok(world)
}

/// Declares Bundles that list their objects inline, and waits until all are in sync.
pub async fn declare_all(world: &World, count: usize, objects: impl Fn(&str) -> Vec<Value>) -> Result<()> {
    let bundles =
        (0..count).map(|number| format!("b{number}")).map(|name| bundle(&name, json!({"resources": objects(&name)})));
    until_synced(world, count, apply_raw(&world.cluster, bundles)).await
}

/// Runs `declare`, and waits until so many Bundles are in sync.
pub async fn until_synced(world: &World, count: usize, declare: impl Future<Output = Result<()>>) -> Result<()> {
    let synced = async {
        let (mut watch, mut synced) = (Watch::new(&world.cluster, Url::bundles(NAMESPACE)), HashSet::new());
        while synced.len() < count {
            if let Event::Found(item) | Event::Changed(item) = watch.next().await
                && str::from_utf8(&item.json)?.contains(r#""reason":"InSync""#)
            {
                synced.insert(item.metadata.name);
            }
        }
        anyhow::Ok(())
    };
    let both = async { tokio::try_join!(declare, synced) };
    tokio::time::timeout(LONGEST, both).await.context("the Bundles are not in sync")?.map(drop)
}

fn of_each_service(world: &World, file: &str, read: impl Fn(&str) -> Option<f64>) -> Result<Vec<f64>> {
    let pids = world.services.iter().map(|service| service.server.pid().unwrap_or_default());
    pids.map(|pid| read(&std::fs::read_to_string(format!("/proc/{pid}/{file}"))?).context("/proc has another form"))
        .collect()
}

/// The highest resident memory that each service has had, in MiB.
pub fn peak_memory(world: &World) -> Result<Vec<f64>> {
    of_each_service(world, "status", |status| {
        Some(status.split("VmHWM:").nth(1)?.split_whitespace().next()?.parse::<f64>().ok()? / 1024.0)
    })
}

/// The CPU seconds that each service has used.
pub fn cpu_time(world: &World) -> Result<Vec<f64>> {
    of_each_service(world, "stat", |stat| {
        let ticks = stat.rsplit(')').next()?.split_whitespace().skip(11).take(2);
        Some(ticks.map(|ticks| ticks.parse::<f64>().ok()).sum::<Option<f64>>()? / 100.0)
    })
}

pub fn by_service(values: &[f64]) -> String {
    let part = |(name, value): (&str, &f64)| {
        format!("{} {}", name.trim_start_matches("trueup-"), crate::report::short(*value))
    };
    SERVICES.into_iter().zip(values).map(part).collect::<Vec<_>>().join(", ")
}
