//! All that trueup knows about particular kinds, apart from their health.

use serde_json::Value;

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
    /// It switches admission on, and so can refuse other objects.
    pub admission: bool,
    /// It is a ServiceAccount or part of RBAC.
    pub access: bool,
    /// The path of a size that may grow, and cannot shrink again.
    pub size: Option<&'static str>,
    /// Its pods and claims stay when it is recreated, and the new object takes them over.
    pub keeps_dependents: bool,
}

const PLAIN: Traits = Traits {
    container: false,
    precious: false,
    sealed: &[],
    scalable: false,
    aggregated: None,
    shared_list: None,
    expires: false,
    admission: false,
    access: false,
    size: None,
    keeps_dependents: false,
};

pub const BUNDLE_GROUP: &str = "trueup.dev";
pub const BUNDLE_KIND: &str = "Bundle";
pub const ADMISSION_GROUP: &str = "admissionregistration.k8s.io";
pub const RBAC_GROUP: &str = "rbac.authorization.k8s.io";
pub const CRD_GROUP: &str = "apiextensions.k8s.io";
pub const CRD_KIND: &str = "CustomResourceDefinition";

pub fn traits(key: &ObjectKey) -> Traits {
    match (key.group.as_str(), key.kind.as_str()) {
        ("", "Namespace") | (CRD_GROUP, CRD_KIND) => Traits { container: true, precious: true, ..PLAIN },
        ("", "PersistentVolume") => Traits { precious: true, size: Some("/spec/capacity/storage"), ..PLAIN },
        ("", "PersistentVolumeClaim") => {
            Traits { precious: true, size: Some("/spec/resources/requests/storage"), ..PLAIN }
        }
        _ if is_secret(key) => Traits { sealed: &["data", "*"], ..PLAIN },
        // A Bundle may list a Secret inline.
        (BUNDLE_GROUP, BUNDLE_KIND) => Traits { sealed: &["spec", "resources"], ..PLAIN },
        ("", "ServiceAccount") => Traits { shared_list: Some("imagePullSecrets"), access: true, ..PLAIN },
        ("apps", "StatefulSet") => Traits { scalable: true, keeps_dependents: true, ..PLAIN },
        ("", "ReplicationController") | ("apps", "Deployment" | "ReplicaSet") => Traits { scalable: true, ..PLAIN },
        ("batch", "Job") => Traits { expires: true, ..PLAIN },
        (RBAC_GROUP, "ClusterRole") => Traits { aggregated: Some(("aggregationRule", "rules")), access: true, ..PLAIN },
        (RBAC_GROUP, _) => Traits { access: true, ..PLAIN },
        (ADMISSION_GROUP, kind) if kind.ends_with("WebhookConfiguration") || kind.ends_with("PolicyBinding") => {
            Traits { admission: true, ..PLAIN }
        }
        _ => PLAIN,
    }
}

/// Whether `name` names a kind, in any case: as `Kind`, `Kind.group` or `Kind.version.group`, as kubectl takes them.
///
/// A bare `Kind` names that kind in every group, and `Kind.` the one in the core group.
pub fn is_named(name: &str, group: &str, kind: &str) -> bool {
    let Some((named_kind, qualifier)) = name.split_once('.') else { return name.eq_ignore_ascii_case(kind) };
    let (first, rest) = qualifier.split_once('.').unwrap_or((qualifier, ""));
    let is_group = qualifier.eq_ignore_ascii_case(group) || (is_version(first) && rest.eq_ignore_ascii_case(group));
    is_group && named_kind.eq_ignore_ascii_case(kind)
}

/// Whether the API server itself serves a group. Others, such as `gateway.networking.k8s.io`, may end like these.
pub fn is_built_in(group: &str) -> bool {
    const GROUPS: &str = "admissionregistration apiextensions apiregistration authentication authorization certificates \
        coordination discovery events flowcontrol.apiserver internal.apiserver networking node rbac.authorization \
        resource scheduling storage storagemigration";
    !group.contains('.')
        || group.strip_suffix(".k8s.io").is_some_and(|name| GROUPS.split(' ').any(|known| known == name))
}

/// Whether an object is of a built-in kind that has no namespace. The services ask the cluster instead.
pub fn is_cluster_scoped(key: &ObjectKey) -> bool {
    const KINDS: &str = "APIService CSIDriver CSINode CertificateSigningRequest ClusterRole ClusterRoleBinding \
        ClusterTrustBundle CustomResourceDefinition DeviceClass FlowSchema IPAddress IngressClass Namespace Node \
        PersistentVolume PriorityClass PriorityLevelConfiguration ResourceSlice RuntimeClass ServiceCIDR StorageClass \
        VolumeAttachment VolumeAttributesClass";
    key.group == ADMISSION_GROUP || (is_built_in(&key.group) && KINDS.split(' ').any(|kind| kind == key.kind))
}

/// Whether a word looks like `v1` or `v2beta1`.
pub fn is_version(word: &str) -> bool {
    word.strip_prefix('v').is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit()))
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

/// Annotations that the control plane keeps up to date. An object exported from a cluster has them.
pub const CONTROL_PLANE_ANNOTATIONS: [&str; 17] = [
    "autoscaling.alpha.kubernetes.io/conditions",
    "autoscaling.alpha.kubernetes.io/current-metrics",
    "batch.kubernetes.io/job-tracking",
    "control-plane.alpha.kubernetes.io/leader",
    "deployment.kubernetes.io/desired-replicas",
    "deployment.kubernetes.io/max-replicas",
    "deployment.kubernetes.io/revision",
    "deployment.kubernetes.io/revision-history",
    "deprecated.daemonset.template.generation",
    "endpoints.kubernetes.io/last-change-trigger-time",
    "kubernetes.io/service-account.uid",
    "pv.kubernetes.io/bind-completed",
    "pv.kubernetes.io/bound-by-controller",
    "volume.beta.kubernetes.io/storage-provisioner",
    "volume.kubernetes.io/selected-node",
    "volume.kubernetes.io/storage-provisioner",
    "volume.kubernetes.io/storage-resizer",
];

/// The field managers of the control plane. Any annotation of Kubernetes' own that one of them has written is theirs too.
pub const CONTROL_PLANE_MANAGERS: [&str; 5] =
    ["cloud-controller-manager", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubelet"];

/// The key by which Argo Rollouts narrows a Service's selector to one revision.
pub const ROLLOUTS_SELECTOR_KEY: &str = "rollouts-pod-template-hash";

pub fn is_service(key: &ObjectKey) -> bool {
    key.group.is_empty() && key.kind == "Service"
}

/// The node ports and the cluster IP of a Service.
pub fn service_addresses(service: &Value) -> Vec<&Value> {
    let spec = &service["spec"];
    let node_ports = items(&spec["ports"]).iter().map(|port| &port["nodePort"]);
    node_ports.chain([&spec["clusterIP"], &spec["healthCheckNodePort"]]).filter(|address| !address.is_null()).collect()
}

pub fn is_bundle(key: &ObjectKey) -> bool {
    key.group == BUNDLE_GROUP && key.kind == BUNDLE_KIND
}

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
