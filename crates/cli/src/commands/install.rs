//! `trueup install`.

use std::time::Duration;

use anyhow::bail;
use serde_json::json;
use trueup_client::MANAGER;
use trueup_core::bundle::{self, CRD_NAME};
use trueup_core::kubernetes::object::{Document, Gvk};
use trueup_core::model::seal::{self, SealingKey};
use trueup_runtime::cluster::{Cluster, Error, Request, Url};

use crate::arguments::Global;
use crate::{Ending, output};

const NEEDS_ADMIN: &str = "this needs an administrator's rights; choose such an account with --context";

pub fn explain(error: Error) -> anyhow::Error {
    if error.code() == Some(403) { anyhow::anyhow!("{error}; {NEEDS_ADMIN}") } else { error.into() }
}

pub async fn run(global: &Global) -> anyhow::Result<Ending> {
    put(&global.connect().await?).await?;
    let result = json!({"crd": CRD_NAME, "namespace": seal::NAMESPACE});
    output::result(
        global,
        &result,
        "trueup is installed. Next: `trueup grant` for a namespace's account, and `trueup run` for the services.",
    );
    Ok(Ending::Fine)
}

pub async fn put(cluster: &Cluster) -> anyhow::Result<()> {
    let (crd, namespace) = (Url::crds().join(CRD_NAME), Url::namespaces().join(seal::NAMESPACE));
    for url in [&crd, &namespace] {
        let is_settled = async || {
            Ok(cluster.find(url.clone()).await?.is_none_or(|found| found["metadata"]["deletionTimestamp"].is_null()))
        };
        until("an earlier installation is still being deleted; finish that with `trueup uninstall`", is_settled)
            .await?;
    }
    let home = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": seal::NAMESPACE}});
    let writes = [(crd, bundle::definition()), (namespace, home)]
        .map(|(url, object)| Request::apply(url, Document::new(&object)).manager(MANAGER));
    // An account that may do only a part of this does none of it.
    for request in writes.clone().map(Request::dry_run).into_iter().chain(writes) {
        cluster.send(request).await.map_err(explain)?;
    }
    let url = Url::secrets(seal::NAMESPACE).join(seal::SECRET);
    if cluster.find(url.clone()).await.map_err(explain)?.as_ref().and_then(SealingKey::from_secret).is_none() {
        let secret = Document::new(&SealingKey::new(rand::random()).to_secret());
        cluster.send(Request::apply(url, secret).manager(MANAGER)).await.map_err(explain)?;
    }
    let is_served = async || Ok(cluster.discover(&Gvk::new(bundle::API_VERSION, bundle::KIND)).await?.is_some());
    until("the API server does not serve Bundles yet; look at `kubectl describe crd bundles.trueup.dev`", is_served)
        .await
}

pub async fn until(otherwise: &str, is_done: impl AsyncFn() -> Result<bool, Error>) -> anyhow::Result<()> {
    for _ in 0..600 {
        if is_done().await.map_err(explain)? {
            return Ok(());
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    bail!("timed out: {otherwise}")
}
