//! The objects that the workload declares.

use serde_json::{Value, json};
use trueup_runtime::cluster::Url;

pub const NAMESPACE: &str = "churn";
pub const WIDGET_CRD: &str = "widgets.churn.example.com";
/// Both are base64, so they fit a Secret too.
pub const RIGHT: &str = "cmlnaHQh";
pub const WRONG: &str = "d3Jvbmch";

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Kind {
    pub api_version: &'static str,
    pub name: &'static str,
    pub plural: &'static str,
}

/// The kinds that are always in use. Each has a field `data`.
pub const RESIDENTS: [Kind; 3] = [
    Kind { api_version: "v1", name: "ConfigMap", plural: "configmaps" },
    Kind { api_version: "v1", name: "Secret", plural: "secrets" },
    WIDGET,
];
pub const WIDGET: Kind = Kind { api_version: "churn.example.com/v1", name: "Widget", plural: "widgets" };
/// The kinds that come and go, so that watches start and stop.
pub const VISITORS: [Kind; 3] = [
    Kind { api_version: "v1", name: "ServiceAccount", plural: "serviceaccounts" },
    Kind { api_version: "rbac.authorization.k8s.io/v1", name: "Role", plural: "roles" },
    Kind { api_version: "coordination.k8s.io/v1", name: "Lease", plural: "leases" },
];

impl Kind {
    pub fn all() -> impl Iterator<Item = Self> {
        RESIDENTS.into_iter().chain(VISITORS)
    }

    pub fn collection(&self) -> Url {
        Url::new(self.api_version, self.plural, NAMESPACE)
    }
}

/// No two objects share a name, whatever their kinds.
#[derive(Debug, Clone)]
pub struct Object {
    pub kind: Kind,
    pub name: String,
    /// The revision that last changed it. Revisions are counted across all Bundles.
    pub revision: u64,
    /// For an immutable ConfigMap, the revision that last changed its data, so that it had to be made anew.
    pub frozen_at: Option<u64>,
}

impl Object {
    pub fn url(&self) -> Url {
        self.kind.collection().join(&self.name)
    }

    pub fn manifest(&self) -> Value {
        let labels = json!({"revision": self.revision.to_string(), "value": RIGHT});
        let mut manifest = json!({
            "apiVersion": self.kind.api_version,
            "kind": self.kind.name,
            "metadata": {"name": self.name, "labels": labels},
        });
        if RESIDENTS.contains(&self.kind) {
            manifest["data"] = json!({"value": RIGHT});
        }
        if let Some(revision) = self.frozen_at {
            (manifest["immutable"], manifest["data"]["frozen-at"]) = (true.into(), revision.to_string().into());
            manifest["metadata"]["annotations"] = json!({"trueup.dev/recreate": "true"});
        }
        manifest
    }
}

/// Nobody but trueup writes this label, other than by copying the object.
pub fn revision_of(object: &Value) -> Option<u64> {
    object["metadata"]["labels"]["revision"].as_str()?.parse().ok()
}

pub fn widget_crd() -> Value {
    let data = json!({"type": "object", "additionalProperties": {"type": "string"}});
    let schema = json!({"openAPIV3Schema": {"type": "object", "properties": {"data": data}}});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": WIDGET_CRD},
        "spec": {
            "group": "churn.example.com",
            "scope": "Namespaced",
            "names": {"kind": WIDGET.name, "plural": WIDGET.plural},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
        },
    })
}
