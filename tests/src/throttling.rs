//! Has the server's own flow control answer ServiceAccounts with 429, through a priority level with no seats.

use serde_json::json;
use trueup_core::kubernetes::object::Document;
use trueup_runtime::cluster::{Cluster, Request, Url};

use crate::churn::insist;

/// The name of the priority level, and of its flow schema.
///
/// Each has a new one, since the server remembers by that name how far it has raised `Retry-After`: with one name, a
/// throttling of two seconds would come to keep its clients away for up to 32.
pub struct Throttling(String);

fn collection(plural: &str) -> Url {
    Url::new("flowcontrol.apiserver.k8s.io/v1", plural, "")
}

/// Throttles one resource, or with `*` all. The server still lets one request through at a time.
pub async fn start(cluster: &Cluster, resource: &str) -> anyhow::Result<Throttling> {
    let name = format!("throttled-{}", rand::random::<u32>());
    let limits =
        json!({"nominalConcurrencyShares": 0, "borrowingLimitPercent": 0, "limitResponse": {"type": "Reject"}});
    let requests =
        json!({"verbs": ["*"], "apiGroups": ["*"], "resources": [resource], "namespaces": ["*"], "clusterScope": true});
    let accounts = json!({"kind": "Group", "group": {"name": "system:serviceaccounts"}});
    let rule = json!({"subjects": [accounts], "resourceRules": [requests]});
    let schema = json!({"priorityLevelConfiguration": {"name": name}, "matchingPrecedence": 2, "rules": [rule]});
    for (plural, spec) in
        [("prioritylevelconfigurations", json!({"type": "Limited", "limited": limits})), ("flowschemas", schema)]
    {
        let object = Document::new(&json!({"metadata": {"name": name}, "spec": spec}));
        insist(cluster, Request::create(collection(plural), object)).await?;
    }
    Ok(Throttling(name))
}

impl Throttling {
    pub async fn end(self, cluster: &Cluster) -> anyhow::Result<()> {
        for plural in ["flowschemas", "prioritylevelconfigurations"] {
            insist(cluster, Request::delete(collection(plural).join(&self.0), json!({}))).await?;
        }
        Ok(())
    }
}
