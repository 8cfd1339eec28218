//! Has the server's own flow control answer ServiceAccounts with 429, through a priority level with no seats.

use serde_json::json;
use trueup_core::kubernetes::object::Document;
use trueup_runtime::cluster::{Cluster, Request, Url};

use crate::churn::insist;

const NAME: &str = "throttled";

fn collection(plural: &str) -> Url {
    Url::new("flowcontrol.apiserver.k8s.io/v1", plural, "")
}

/// Throttles one resource, or with `*` all. The server still lets one request through at a time.
pub async fn start(cluster: &Cluster, resource: &str) -> anyhow::Result<()> {
    let limits =
        json!({"nominalConcurrencyShares": 0, "borrowingLimitPercent": 0, "limitResponse": {"type": "Reject"}});
    let requests =
        json!({"verbs": ["*"], "apiGroups": ["*"], "resources": [resource], "namespaces": ["*"], "clusterScope": true});
    let accounts = json!({"kind": "Group", "group": {"name": "system:serviceaccounts"}});
    let rule = json!({"subjects": [accounts], "resourceRules": [requests]});
    let schema = json!({"priorityLevelConfiguration": {"name": NAME}, "matchingPrecedence": 2, "rules": [rule]});
    for (plural, spec) in
        [("prioritylevelconfigurations", json!({"type": "Limited", "limited": limits})), ("flowschemas", schema)]
    {
        let object = Document::new(&json!({"metadata": {"name": NAME}, "spec": spec}));
        insist(cluster, Request::create(collection(plural), object)).await?;
    }
    Ok(())
}

pub async fn end(cluster: &Cluster) -> anyhow::Result<()> {
    insist(cluster, Request::delete(collection("flowschemas").join(NAME), json!({}))).await
}
