//! A stand-in for a kubelet, which only gives a log.

use anyhow::{Context, Result};
use serde_json::json;

use crate::World;
use crate::https::{Https, pair_of};

impl World {
    /// Makes the Node `node`, on which every container has logged this.
    pub async fn kubelet(&self, log: &'static str) -> Result<Https> {
        let routes =
            axum::Router::new().route("/containerLogs/{*container}", axum::routing::get(move || async move { log }));
        let kubelet = Https::start(&pair_of(&self.control_plane), None, routes).await?;
        let port: u16 = kubelet.url.rsplit(':').next().context("it has no port")?.parse()?;
        let addresses = json!([{"type": "InternalIP", "address": "127.0.0.1"}]);
        let status = json!({"addresses": addresses, "daemonEndpoints": {"kubeletEndpoint": {"Port": port}}});
        let node = json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "node"}, "status": status});
        self.kubectl("create -f -").objects(&[node]).ok().await?;
        Ok(kubelet)
    }
}
