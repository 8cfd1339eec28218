//! Puts the Bundle CRD, its admission policy, trueup's namespace and the sealing key in a cluster.

use serde_json::json;
use trueup_core::bundle::{self, CRD_NAME};
use trueup_core::kubernetes::object::{Document, Gvk};
use trueup_core::model::seal::{self, SealingKey};
use trueup_runtime::cluster::{Cluster, Request, Url};

use super::orphan_policy;
use super::requests::{explain, poll};
use crate::MANAGER;
use crate::warning::Warning;

/// Returns once the API server serves Bundles. A sealing key that exists is kept.
pub async fn install(cluster: &Cluster) -> anyhow::Result<Vec<Warning>> {
    let crd_url = Url::crds().join(CRD_NAME);
    let namespace_url = Url::namespaces().join(seal::NAMESPACE);
    for url in [&crd_url, &namespace_url] {
        let is_not_terminating = async || {
            Ok(cluster.find(url.clone()).await?.is_none_or(|found| found["metadata"]["deletionTimestamp"].is_null()))
        };
        poll("an earlier installation is still being deleted; finish that with `trueup uninstall`", is_not_terminating)
            .await?;
    }

    let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": seal::NAMESPACE}});
    let writes = [
        Request::apply(crd_url, Document::new(&bundle::definition())).manager(MANAGER),
        Request::apply(namespace_url, Document::new(&namespace)).manager(MANAGER),
    ];
    // A user who may make only one of the writes makes neither.
    for request in &writes {
        cluster.send(request.clone().dry_run()).await.map_err(explain)?;
    }
    for request in writes {
        cluster.send(request).await.map_err(explain)?;
    }

    let key_url = Url::secrets(seal::NAMESPACE).join(seal::SECRET);
    let stored_key = cluster.find(key_url.clone()).await.map_err(explain)?;
    if stored_key.as_ref().and_then(SealingKey::from_secret).is_none() {
        let secret = Document::new(&SealingKey::new(rand::random()).to_secret());
        cluster.send(Request::apply(key_url, secret).manager(MANAGER)).await.map_err(explain)?;
    }
    let warning = orphan_policy::install(cluster).await?;
    let is_served = async || Ok(cluster.discover(&Gvk::new(bundle::API_VERSION, bundle::KIND)).await?.is_some());
    poll("the API server does not serve Bundles yet; look at `kubectl describe crd bundles.trueup.dev`", is_served)
        .await?;
    Ok(warning.into_iter().collect())
}
