//! The harness of the end-to-end tests. Each test gets a control plane, a bus and services of its own.

mod audit;
pub mod browser;
pub mod cases;
pub mod chart;
pub mod churn;
pub mod collector;
mod command;
mod failing_api;
mod proxy;
pub mod restart;
mod space;
pub mod throttling;
mod world;

use std::time::{Duration, Instant};

pub use audit::{Audit, Call, Target};
pub use command::{Ran, Run, binary};
pub use failing_api::FailingApi;
pub use proxy::Proxy;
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

/// The path of a file of the project.
pub fn project(path: &str) -> String {
    format!("{}/../{path}", env!("CARGO_MANIFEST_DIR"))
}

/// A client for servers on loopback.
pub fn http() -> anyhow::Result<reqwest::Client> {
    trueup_runtime::tls::provider();
    Ok(reqwest::Client::builder().no_proxy().tls_certs_only([]).timeout(PATIENCE).build()?)
}
