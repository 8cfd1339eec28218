//! All that trueup knows about particular kinds, apart from their health.

use std::sync::LazyLock;

use serde_json::{Value, json};

use crate::kubernetes::object::{ObjectKey, items};

/// The ways in which a kind is unlike the others.
#[derive(Debug, Clone, Copy)]
pub struct Traits {
    /// Other objects live in it, so it is applied before them and deleted after them.
    pub container: bool,
    /// Deleting it loses data, so it is deleted only on request.
    pub precious: bool,
    /// The path of the values that are sealed on the bus, with `*` for every key.
    pub sealed: &'static [&'static str],
    /// `/spec/replicas` is behind a `scale` subresource.
    pub scalable: bool,
    /// While the first field is declared, the control plane fills in the second.
    pub aggregated: Option<(&'static str, &'static str)>,
    /// An atomic list of names to which controllers add their own.
    pub shared_list: Option<&'static str>,
    /// It is deleted `spec.ttlSecondsAfterFinished` after it finishes.
    pub expires: bool,
}

const PLAIN: Traits = Traits {
    container: false,
    precious: false,
    sealed: &[],
    scalable: false,
    aggregated: None,
    shared_list: None,
    expires: false,
};

pub const BUNDLE_GROUP: &str = "trueup.dev";
pub const BUNDLE_KIND: &str = "Bundle";
pub const CRD_GROUP: &str = "apiextensions.k8s.io";
pub const CRD_KIND: &str = "CustomResourceDefinition";

pub fn traits(key: &ObjectKey) -> Traits {
    match (key.group.as_str(), key.kind.as_str()) {
        ("", "Namespace") | (CRD_GROUP, CRD_KIND) => Traits { container: true, precious: true, ..PLAIN },
        ("", "PersistentVolume" | "PersistentVolumeClaim") => Traits { precious: true, ..PLAIN },
        _ if is_secret(key) => Traits { sealed: &["data", "*"], ..PLAIN },
        // A Bundle may list a Secret inline.
        (BUNDLE_GROUP, BUNDLE_KIND) => Traits { sealed: &["spec", "resources"], ..PLAIN },
        ("", "ServiceAccount") => Traits { shared_list: Some("imagePullSecrets"), ..PLAIN },
        ("", "ReplicationController") | ("apps", "Deployment" | "ReplicaSet" | "StatefulSet") => {
            Traits { scalable: true, ..PLAIN }
        }
        ("batch", "Job") => Traits { expires: true, ..PLAIN },
        ("rbac.authorization.k8s.io", "ClusterRole") => {
            Traits { aggregated: Some(("aggregationRule", "rules")), ..PLAIN }
        }
        _ => PLAIN,
    }
}

/// Whether an object is a Secret. One whose apiVersion or kind is mistyped counts, since it is just as confidential.
pub fn is_secret(key: &ObjectKey) -> bool {
    key.kind.trim_end_matches('s').eq_ignore_ascii_case("Secret") && !key.group.contains('.')
}

/// Whether nothing that the server says of an object may be repeated.
pub fn is_confidential(key: &ObjectKey) -> bool {
    !traits(key).sealed.is_empty()
}

/// A field, in any kind, that an injector fills in when it is declared with one of these values.
pub const PLACEHOLDER: (&str, [&str; 2]) = ("caBundle", ["", "Cg=="]);

/// Two names for one field of a pod: the server restores either from the other.
pub const TWINS: [&str; 2] = ["serviceAccountName", "serviceAccount"];

/// Where built-in kinds hold the spec of a pod.
pub const POD_SPECS: [&str; 3] = ["/spec", "/spec/template/spec", "/spec/jobTemplate/spec/template/spec"];

/// The only list key of a built-in kind that has a default.
pub const DEFAULT_KEY: (&str, &str) = ("protocol", "TCP");

/// Maps of strings in built-in kinds, where a null is stored as an empty string.
pub const STRING_MAPS: [&str; 4] = ["labels", "annotations", "data", "binaryData"];

/// What a person adds with kubectl, but never as a change to the declared state.
pub const NEVER_MANUAL: [&str; 2] = ["finalizers", "kubectl.kubernetes.io/restartedAt"];

/// Whether a field that a predecessor owns is only the server's usual default, or the tool's own bookkeeping.
pub fn is_noise(field: &str, value: &Value) -> bool {
    static DEFAULTS: LazyLock<Value> = LazyLock::new(|| {
        json!({
            "dnsPolicy": ["ClusterFirst"], "restartPolicy": ["Always"], "schedulerName": ["default-scheduler"],
            "terminationGracePeriodSeconds": [30], "terminationMessagePath": ["/dev/termination-log"],
            "terminationMessagePolicy": ["File"], "imagePullPolicy": ["IfNotPresent"], "defaultMode": [420],
            "timeoutSeconds": [1], "periodSeconds": [10], "successThreshold": [1], "failureThreshold": [3],
            "scheme": ["HTTP"], "protocol": ["TCP"], "apiVersion": ["v1"], "type": ["ClusterIP", "Opaque", "RollingUpdate"],
            "progressDeadlineSeconds": [600], "revisionHistoryLimit": [10], "maxSurge": ["25%"], "maxUnavailable": ["25%"],
            "sessionAffinity": ["None"], "internalTrafficPolicy": ["Cluster"], "app.kubernetes.io/managed-by": ["Helm"],
        })
    });
    const BOOKKEEPING: [&str; 3] =
        ["meta.helm.sh/", "argocd.argoproj.io/tracking-id", "kustomize.toolkit.fluxcd.io/name"];
    match value {
        Value::Object(fields) => fields.iter().all(|(field, value)| is_noise(field, value)),
        _ => items(&DEFAULTS[field]).contains(value) || BOOKKEEPING.iter().any(|prefix| field.starts_with(prefix)),
    }
}

/// Whether a field manager is one of the tools that trueup takes over from: kubectl, Helm, Argo CD or Flux.
pub fn is_predecessor(manager: &str) -> bool {
    manager.starts_with("kubectl") || tool_of(manager).is_some()
}

/// The deployment tool behind a field manager.
pub fn tool_of(manager: &str) -> Option<&'static str> {
    match manager {
        "helm" => Some("Helm"),
        "argocd-controller" => Some("Argo CD"),
        "kustomize-controller" | "helm-controller" => Some("Flux"),
        _ => None,
    }
}

/// Custom kinds whose CRD has a place for a status that their controller does not always use.
pub fn leaves_status_empty(group: &str, kind: &str) -> bool {
    match group {
        "monitoring.coreos.com" => {
            matches!(
                kind,
                "ServiceMonitor" | "PodMonitor" | "Probe" | "PrometheusRule" | "ScrapeConfig" | "AlertmanagerConfig"
            )
        }
        "metallb.io" => matches!(kind, "BFDProfile" | "BGPAdvertisement" | "BGPPeer" | "Community" | "L2Advertisement"),
        "argoproj.io" => kind == "AppProject",
        "networking.istio.io" | "security.istio.io" | "telemetry.istio.io" => true,
        _ => false,
    }
}
