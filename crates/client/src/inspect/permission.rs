//! Asks whether the user may watch a kind.

use std::time::Duration;

use serde_json::json;
use trueup_core::kubernetes::object::Document;
use trueup_runtime::cluster::{Cluster, Error, Request, Url};

const INTERVAL: Duration = Duration::from_secs(5);

/// An empty namespace stands for all.
pub async fn may_watch(cluster: &Cluster, group: &str, plural: &str, namespace: &str) -> Result<bool, Error> {
    for verb in ["list", "watch"] {
        let attributes = json!({"verb": verb, "group": group, "resource": plural, "namespace": namespace});
        let review = json!({
            "apiVersion": "authorization.k8s.io/v1", "kind": "SelfSubjectAccessReview", "spec": {"resourceAttributes": attributes},
        });
        let reviews = Url::new("authorization.k8s.io/v1", "selfsubjectaccessreviews", "");
        if cluster.json(Request::create(reviews, Document::new(&review))).await?["status"]["allowed"] != true {
            return Ok(false);
        }
    }
    Ok(true)
}

/// A watch that is refused would fill the audit log if it were simply tried again.
pub(super) async fn until_allowed(cluster: &Cluster, group: &str, plural: &str, namespace: &str) {
    loop {
        tokio::time::sleep(INTERVAL).await;
        if may_watch(cluster, group, plural, namespace).await.is_ok_and(|may| may) {
            return;
        }
    }
}
