//! `trueup grant`.

use serde_json::json;
use trueup_client::MANAGER;
use trueup_core::bundle::DEFAULT_ACCOUNT;
use trueup_core::kubernetes::object::Document;
use trueup_runtime::cluster::{Cluster, Request, Url};

use super::install::explain;
use crate::arguments::Global;
use crate::{Ending, output};

const RBAC: &str = "rbac.authorization.k8s.io";

#[derive(clap::Args)]
pub struct Arguments {
    /// Give rights over the whole cluster. Whoever can write a Bundle in the namespace then has them too
    #[arg(long = "cluster", id = "cluster-wide")]
    cluster_wide: bool,
}

pub async fn run(global: &Global, Arguments { cluster_wide }: Arguments) -> anyhow::Result<Ending> {
    let cluster = global.connect().await?;
    let namespace = global.namespace(&cluster);
    grant(&cluster, &namespace, cluster_wide).await?;
    let scope = if cluster_wide { "the cluster".into() } else { format!("the namespace {namespace}") };
    let result = json!({"namespace": namespace, "serviceAccount": DEFAULT_ACCOUNT, "clusterWide": cluster_wide});
    output::result(
        global,
        &result,
        format_args!(
            "Bundles in {namespace} write as the account {DEFAULT_ACCOUNT}, which may do anything in {scope}."
        ),
    );
    Ok(Ending::Fine)
}

pub async fn grant(cluster: &Cluster, namespace: &str, cluster_wide: bool) -> anyhow::Result<()> {
    // An account that is limited to the namespace may not be allowed to read it.
    if matches!(cluster.find(Url::namespaces().join(namespace)).await, Ok(None)) {
        let new = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}});
        cluster
            .send(Request::create(Url::namespaces(), Document::new(&new)).manager(MANAGER))
            .await
            .map_err(explain)?;
        output::note(format_args!("made the namespace {namespace}"));
    }
    let (kind, plural, home, name) = match cluster_wide {
        true => ("ClusterRoleBinding", "clusterrolebindings", "", format!("trueup:{namespace}")),
        false => ("RoleBinding", "rolebindings", namespace, DEFAULT_ACCOUNT.into()),
    };
    let api_version = format!("{RBAC}/v1");
    let binding = json!({
        "apiVersion": api_version,
        "kind": kind,
        "metadata": {"name": name},
        "roleRef": {"apiGroup": RBAC, "kind": "ClusterRole", "name": "cluster-admin"},
        "subjects": [{"kind": "ServiceAccount", "namespace": namespace, "name": DEFAULT_ACCOUNT}],
    });
    let account = json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": DEFAULT_ACCOUNT}, "automountServiceAccountToken": false});
    // The binding is the one that is likely to be refused, so it goes first.
    let writes = [
        (Url::new(&api_version, plural, home).join(&name), binding),
        (Url::new("v1", "serviceaccounts", namespace).join(DEFAULT_ACCOUNT), account),
    ];
    for (url, object) in writes {
        cluster.send(Request::apply(url, Document::new(&object)).manager(MANAGER)).await.map_err(explain)?;
    }
    Ok(())
}
