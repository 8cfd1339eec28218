//! The values that the API server fills in. Whoever creates an object comes to own them, without having set them.

use std::sync::LazyLock;

use serde_json::{Value, json};

use super::object::items;

/// The usual defaults of built-in kinds, by the name of their field.
static DEFAULTS: LazyLock<Vec<Value>> = LazyLock::new(|| {
    let pods = json!({
        "dnsPolicy": ["ClusterFirst"], "restartPolicy": ["Always"], "schedulerName": ["default-scheduler"],
        "terminationGracePeriodSeconds": [30], "terminationMessagePath": ["/dev/termination-log"],
        "terminationMessagePolicy": ["File"], "imagePullPolicy": ["IfNotPresent"], "defaultMode": [420],
        "timeoutSeconds": [1], "periodSeconds": [10], "successThreshold": [1], "failureThreshold": [3],
        "scheme": ["HTTP"], "path": ["/"], "protocol": ["TCP"], "apiVersion": ["v1"], "enableServiceLinks": [true],
    });
    let workloads = json!({
        "type": ["RollingUpdate"], "progressDeadlineSeconds": [600], "revisionHistoryLimit": [10],
        "maxSurge": ["25%", 0], "maxUnavailable": ["25%", 1], "podManagementPolicy": ["OrderedReady"], "partition": [0],
        "whenDeleted": ["Retain"], "whenScaled": ["Retain"], "backoffLimit": [6], "completionMode": ["NonIndexed"],
        "completions": [1], "parallelism": [1], "suspend": [false], "manualSelector": [false],
        "podReplacementPolicy": ["TerminatingOrFailed"], "concurrencyPolicy": ["Allow"],
        "successfulJobsHistoryLimit": [3], "failedJobsHistoryLimit": [1],
    });
    let others = json!({
        "type": ["ClusterIP", "Opaque"], "sessionAffinity": ["None"], "internalTrafficPolicy": ["Cluster"],
        "externalTrafficPolicy": ["Cluster"], "allocateLoadBalancerNodePorts": [true], "volumeMode": ["Filesystem"],
        "persistentVolumeReclaimPolicy": ["Retain"], "reclaimPolicy": ["Delete"], "volumeBindingMode": ["Immediate"],
        "strategy": ["None"], "failurePolicy": ["Fail"], "matchPolicy": ["Equivalent"], "timeoutSeconds": [10],
        "reinvocationPolicy": ["Never"], "preemptionPolicy": ["PreemptLowerPriority"],
    });
    vec![pods, workloads, others]
});

/// Fields that the server derives from a name, with whatever value.
const DERIVED: [&str; 4] =
    ["kubernetes.io/metadata.name", "listKind", "singular", "deprecated.daemonset.template.generation"];

/// The prefixes of the labels and annotations by which other tools find their objects.
const BOOKKEEPING: [&str; 4] = [
    "meta.helm.sh/",
    "argocd.argoproj.io/tracking-id",
    "kustomize.toolkit.fluxcd.io/name",
    "helm.toolkit.fluxcd.io/name",
];

/// Whether a scalar is the usual default for a field of that name.
pub fn is_default(field: &str, value: &Value) -> bool {
    DEFAULTS.iter().any(|defaults| items(&defaults[field]).contains(value))
}

/// Whether a field that a predecessor owns is only the server's default, or that tool's own bookkeeping.
pub fn is_noise(field: &str, value: &Value) -> bool {
    if let Value::Object(fields) = value {
        return fields.iter().all(|(field, value)| is_noise(field, value));
    }
    is_default(field, value)
        || DERIVED.contains(&field)
        || (field == "app.kubernetes.io/managed-by" && value == "Helm")
        || BOOKKEEPING.iter().any(|prefix| field.starts_with(prefix))
}
