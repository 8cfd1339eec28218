//! What the pods of a workload need in order to start.

use std::collections::BTreeSet;

use serde_json::Value;

use super::kinds::POD_SPECS;
use super::object::text;

/// The spec of an object's pods. A workload is an object of any kind that has one.
pub fn pod_spec(object: &Value) -> Option<&Value> {
    POD_SPECS.into_iter().filter_map(|path| object.pointer(path)).find(|spec| spec["containers"].is_array())
}

/// The ConfigMaps, Secrets and ServiceAccount that a workload's pods name, each as `Kind/name`.
pub fn references(object: &Value) -> BTreeSet<String> {
    let mut found = BTreeSet::new();
    if let Some(spec) = pod_spec(object) {
        collect("", spec, &mut found);
    }
    found
}

/// It goes by the names of fields, which are the same in every kind of container and volume.
fn collect(field: &str, value: &Value, found: &mut BTreeSet<String>) {
    let (kind, name) = match (field, value) {
        (_, Value::Array(items)) => {
            for item in items {
                collect(field, item, found);
            }
            return;
        }
        ("serviceAccountName" | "serviceAccount", _) => ("ServiceAccount", value),
        ("secretName", _) => ("Secret", value),
        ("configMap" | "configMapRef" | "configMapKeyRef", _) => ("ConfigMap", &value["name"]),
        ("secret", _) if value["name"].is_string() => ("Secret", &value["name"]),
        ("secretRef" | "secretKeyRef" | "nodePublishSecretRef" | "imagePullSecrets", _) => ("Secret", &value["name"]),
        (_, Value::Object(fields)) => {
            for (field, value) in fields {
                collect(field, value, found);
            }
            return;
        }
        _ => return,
    };
    if !text(name).is_empty() {
        found.insert(format!("{kind}/{}", text(name)));
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn every_way_to_name_an_object_is_found() {
        let pod = json!({
            "serviceAccountName": "runner",
            "imagePullSecrets": [{"name": "pull"}],
            "initContainers": [{"envFrom": [{"configMapRef": {"name": "from"}}, {"secretRef": {"name": "from"}}]}],
            "containers": [{"name": "app", "env": [{"name": "A", "valueFrom": {"secretKeyRef": {"name": "key"}}}]}],
            "volumes": [
                {"secret": {"secretName": "mounted"}},
                {"projected": {"sources": [{"secret": {"name": "projected"}}, {"configMap": {"name": "projected"}}]}},
            ],
        });
        let cron_job = json!({"spec": {"jobTemplate": {"spec": {"template": {"spec": pod}}}}});
        let expected = "ConfigMap/from ConfigMap/projected Secret/from Secret/key Secret/mounted Secret/projected \
                        Secret/pull ServiceAccount/runner";
        assert_eq!(Vec::from_iter(references(&cron_job)).join(" "), expected);
        assert!(references(&json!({"spec": {"secretName": "no-workload"}})).is_empty());
    }
}
