//! Creates the ServiceAccount as which the Bundles of a namespace write, and binds `cluster-admin` to it.

use serde_json::json;
use trueup_core::bundle::DEFAULT_ACCOUNT;
use trueup_core::kubernetes::object::Document;
use trueup_runtime::cluster::{Cluster, Request, Url};

use super::requests::explain;
use crate::MANAGER;

const RBAC_GROUP: &str = "rbac.authorization.k8s.io";
const RBAC_VERSION: &str = "rbac.authorization.k8s.io/v1";

/// Where the ServiceAccount may do anything.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum GrantScope {
    Namespace,
    Cluster,
}

pub struct Granted {
    pub created_namespace: bool,
}

pub async fn grant(cluster: &Cluster, namespace: &str, scope: GrantScope) -> anyhow::Result<Granted> {
    // An error is no reason to stop: a user who is limited to the namespace may not be allowed to read it.
    let is_namespace_missing = matches!(cluster.find(Url::namespaces().join(namespace)).await, Ok(None));
    if is_namespace_missing {
        let new = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}});
        cluster
            .send(Request::create(Url::namespaces(), Document::new(&new)).manager(MANAGER))
            .await
            .map_err(explain)?;
    }

    let (kind, collection, name) = match scope {
        GrantScope::Cluster => {
            ("ClusterRoleBinding", Url::new(RBAC_VERSION, "clusterrolebindings", ""), format!("trueup:{namespace}"))
        }
        GrantScope::Namespace => {
            ("RoleBinding", Url::new(RBAC_VERSION, "rolebindings", namespace), DEFAULT_ACCOUNT.into())
        }
    };
    let binding = json!({
        "apiVersion": RBAC_VERSION,
        "kind": kind,
        "metadata": {"name": name},
        "roleRef": {"apiGroup": RBAC_GROUP, "kind": "ClusterRole", "name": "cluster-admin"},
        "subjects": [{"kind": "ServiceAccount", "namespace": namespace, "name": DEFAULT_ACCOUNT}],
    });
    let service_account = json!({
        "apiVersion": "v1",
        "kind": "ServiceAccount",
        "metadata": {"name": DEFAULT_ACCOUNT},
        "automountServiceAccountToken": false,
    });
    // The binding is the one that is likely to be refused, so it goes first.
    let writes = [
        (collection.join(&name), binding),
        (Url::new("v1", "serviceaccounts", namespace).join(DEFAULT_ACCOUNT), service_account),
    ];
    for (url, object) in writes {
        cluster.send(Request::apply(url, Document::new(&object)).manager(MANAGER)).await.map_err(explain)?;
    }
    Ok(Granted { created_namespace: is_namespace_missing })
}
