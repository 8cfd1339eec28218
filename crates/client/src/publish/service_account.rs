//! Delays a new Bundle whose every write would be forbidden, because its ServiceAccount is missing.

use std::fmt;
use std::time::Duration;

use serde_json::json;
use tokio::time::Instant;
use trueup_core::bundle::DEFAULT_ACCOUNT;
use trueup_core::kubernetes::object::Document;
use trueup_runtime::cluster::{Request, Url};

use crate::Handle;

#[derive(Debug, Clone, PartialEq)]
pub struct MissingServiceAccount {
    pub namespace: String,
    pub name: String,
}

impl fmt::Display for MissingServiceAccount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { namespace, name } = self;
        write!(
            f,
            "Forbidden: the ServiceAccount {namespace}/{name}, as which the Bundle would write, does not exist; "
        )?;
        if name == DEFAULT_ACCOUNT {
            write!(f, "run `trueup grant -n {namespace}`, with --cluster if there are objects outside that namespace")
        } else {
            write!(f, "create it with `kubectl create serviceaccount {name} -n {namespace}`, and bind roles to it")
        }
    }
}

/// Waits while the ServiceAccount is certain to be refused. `on_wait` is called once, if there is a need to wait.
pub async fn wait_for_service_account(
    handle: &Handle,
    name: &str,
    timeout: Duration,
    on_wait: impl FnOnce(&MissingServiceAccount),
) -> Result<(), MissingServiceAccount> {
    let deadline = Instant::now() + timeout;
    let missing = MissingServiceAccount { namespace: handle.namespace.clone(), name: name.into() };
    let mut on_wait = Some(on_wait);
    while is_missing(handle, name).await {
        if Instant::now() >= deadline {
            return Err(missing);
        }
        if let Some(on_wait) = on_wait.take() {
            on_wait(&missing);
        }
        tokio::time::sleep(Duration::from_millis(500)).await;
    }
    Ok(())
}

async fn is_missing(handle: &Handle, name: &str) -> bool {
    let Handle { cluster, namespace, .. } = handle;
    if !matches!(cluster.find(Url::new("v1", "serviceaccounts", namespace).join(name)).await, Ok(None)) {
        return false;
    }
    // A role can be bound to a ServiceAccount that does not exist, so its absence alone proves nothing.
    let review = json!({
        "apiVersion": "authorization.k8s.io/v1",
        "kind": "SubjectAccessReview",
        "spec": {
            "user": format!("system:serviceaccount:{namespace}:{name}"),
            "resourceAttributes": {"namespace": namespace, "verb": "patch", "resource": "configmaps"},
        },
    });
    let reviews = Url::new("authorization.k8s.io/v1", "subjectaccessreviews", "");
    let answer = cluster.json(Request::create(reviews, Document::new(&review))).await;
    answer.is_ok_and(|answer| answer["status"]["allowed"] == false)
}
