//! The harness of the end-to-end tests. Each test gets a control plane, a bus and services of its own.

mod audit;
pub mod browser;
pub mod cases;
pub mod certificates;
pub mod chart;
pub mod churn;
mod clock;
pub mod collector;
mod command;
pub mod etcd;
mod failing_api;
pub mod https;
pub mod jobs;
mod kubelet;
mod plugin;
mod proxy;
pub mod restart;
pub mod sources;
mod space;
pub mod throttling;
pub mod webhook;
mod world;

use std::time::{Duration, Instant};

pub use audit::{Audit, Call, Target};
pub use clock::Clock;
pub use command::{Ran, Run, binary};
pub use failing_api::FailingApi;
pub use plugin::{Plugin, RevocableToken};
pub use proxy::{Protocol, Proxy};
pub use space::Space;
pub use world::{GATEWAY, SERVICES, Service, World};

/// Only a test that fails waits this long.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// Waits until `check` succeeds. After [`PATIENCE`], the error is the last that it gave.
pub async fn eventually<T>(check: impl AsyncFnMut() -> anyhow::Result<T>) -> anyhow::Result<T> {
    eventually_within(PATIENCE, check).await
}

async fn eventually_within<T>(
    patience: Duration,
    mut check: impl AsyncFnMut() -> anyhow::Result<T>,
) -> anyhow::Result<T> {
    let started = Instant::now();
    loop {
        match check().await {
            Err(_) if started.elapsed() < patience => tokio::time::sleep(Duration::from_millis(100)).await,
            result => return result,
        }
    }
}

/// The documents of some YAML.
pub fn yaml(text: &str) -> anyhow::Result<Vec<serde_json::Value>> {
    let mut documents = Vec::new();
    trueup_core::manifest::Reader::default().read(text.as_bytes(), |_, document| {
        documents.push(document);
        Ok(())
    })?;
    Ok(documents)
}

pub fn config_map(name: &str, data: serde_json::Value) -> serde_json::Value {
    serde_json::json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": data})
}

/// The ConfigMaps `map-0` and so on, as [`Space::spoil`] expects them.
pub fn config_maps(count: usize) -> Vec<serde_json::Value> {
    (0..count).map(|number| config_map(&format!("map-{number}"), serde_json::json!({"value": "right"}))).collect()
}

/// The path of a file of the project.
pub fn project(path: &str) -> String {
    format!("{}/../{path}", env!("CARGO_MANIFEST_DIR"))
}

/// The status and the body of the reply to a request to a service's admin port.
pub async fn probe(port: u16, path: &str) -> anyhow::Result<String> {
    let reply = http()?.get(format!("http://127.0.0.1:{port}{path}")).send().await?;
    Ok(format!("{}\n{}", reply.status(), reply.text().await?))
}

/// A client for servers on loopback.
pub fn http() -> anyhow::Result<reqwest::Client> {
    trueup_runtime::tls::provider();
    Ok(reqwest::Client::builder().no_proxy().tls_certs_only([]).timeout(PATIENCE).build()?)
}
