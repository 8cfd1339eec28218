//! The health of built-in kinds.

use serde_json::{Value, json};

use super::condition::Condition;
use super::custom::{self, Past};
use super::status::{is_blank, is_stale, stale};
use super::verdict::Verdict;
use super::workloads::{self, Check, require};
use crate::bundle::HealthReason::{Degraded, Progressing};
use crate::kubernetes::kinds::{CRD_GROUP, CRD_KIND, is_built_in};
use crate::kubernetes::object::{Gvk, annotation, items, text};

pub(super) fn assess(object: &Value) -> Verdict {
    let gvk = Gvk::of(object);
    let status = &object["status"];
    // With each rule, the field below the status that shows that all is well.
    let (rule, field): (fn(&Value) -> Check, &str) = match (gvk.group.as_str(), gvk.kind.as_str()) {
        ("apps", "Deployment") => (workloads::deployment, "availableReplicas"),
        ("apps", "StatefulSet") => (workloads::stateful_set, "readyReplicas"),
        ("apps", "DaemonSet") => (workloads::daemon_set, "numberAvailable"),
        ("apps", "ReplicaSet") | ("", "ReplicationController") => (workloads::replica_set, "availableReplicas"),
        ("batch", "Job") => (workloads::job, "conditions"),
        ("", "Pod") => (workloads::pod, "phase"),
        ("", "Node") => (|node| holds(node, "Ready"), "conditions/type=Ready"),
        ("", "PersistentVolume") => (|volume| is_not_in_phase(volume, "Failed"), "phase"),
        ("", "PersistentVolumeClaim") => (persistent_volume_claim, "phase"),
        ("", "Service") if object["spec"]["type"] == "LoadBalancer" => (load_balancer, "loadBalancer"),
        ("autoscaling", "HorizontalPodAutoscaler") => (autoscaler, "conditions"),
        ("policy", "PodDisruptionBudget") => (disruption_budget, "conditions"),
        ("apiregistration.k8s.io", "APIService") => {
            (|service| holds(service, "Available"), "conditions/type=Available")
        }
        ("certificates.k8s.io", "CertificateSigningRequest") => {
            (|request| none_of(request, &["Denied", "Failed"]), "conditions")
        }
        ("flowcontrol.apiserver.k8s.io", "FlowSchema") => (flow_schema, "conditions"),
        (CRD_GROUP, CRD_KIND) => (crd, "conditions/type=Established"),
        // An aggregated API server has no CRD, and follows the same conventions.
        (group, _) if !is_built_in(group) && !is_blank(status) => return custom::assess(object, None, Past::Unknown),
        _ => return Verdict::healthy(""),
    };
    if is_stale(status, object) {
        return stale("/status");
    }
    match rule(object) {
        Ok(()) => Verdict::healthy(format!("/status/{field}")),
        Err(_) if status.as_object().is_none_or(|fields| fields.is_empty()) => {
            Verdict::progressing("/status", "its controller has not written a status yet")
        }
        Err(verdict) => verdict,
    }
}

fn holds(object: &Value, name: &str) -> Check {
    match Condition::find(object, name) {
        Some(condition) if !condition.is_true() => Err(condition.verdict(Progressing)),
        found => require(found.is_some(), "conditions", &format!("it has no {name} condition yet")),
    }
}

fn none_of(object: &Value, failures: &[&str]) -> Check {
    let failure = failures.iter().find_map(|name| Condition::find_true(object, name));
    failure.map_or(Ok(()), |failure| Err(failure.verdict(Degraded)))
}

fn is_not_in_phase(object: &Value, phase: &str) -> Check {
    if object["status"]["phase"] != phase {
        return Ok(());
    }
    let message = format!("its phase is {phase}. {}", text(&object["status"]["message"]));
    Err(Verdict::new(Degraded, "/status/phase", message.trim_end_matches([' ', '.'])))
}

fn persistent_volume_claim(object: &Value) -> Check {
    is_not_in_phase(object, "Lost")?;
    require(object["status"]["phase"] == "Bound", "phase", "it is not bound to a volume")
}

fn load_balancer(object: &Value) -> Check {
    let has_address = |ingress: &Value| !text(&ingress["ip"]).is_empty() || !text(&ingress["hostname"]).is_empty();
    let has_address = items(&object["status"]["loadBalancer"]["ingress"]).iter().any(has_address);
    require(has_address, "loadBalancer", "its load balancer has no address")
}

/// One at its limit, or whose target is at zero, does what it was told.
fn autoscaler(object: &Value) -> Check {
    // Version 1 has its conditions in an annotation.
    let annotated = annotation(object, "autoscaling.alpha.kubernetes.io/conditions");
    let annotated = annotated.and_then(|conditions| serde_json::from_str::<Value>(conditions).ok());
    let annotated = annotated.map(|conditions| json!({"status": {"conditions": conditions}}));
    let object = annotated.as_ref().unwrap_or(object);
    let unable = ["AbleToScale", "ScalingActive"].into_iter().filter_map(|name| Condition::find_false(object, name));
    let mut unable = unable.filter(|condition| condition.reason() != "ScalingDisabled");
    unable.next().map_or(Ok(()), |condition| Err(condition.verdict(Progressing)))
}

/// One that allows no disruption does what it was told.
fn disruption_budget(object: &Value) -> Check {
    let failed =
        Condition::find_false(object, "DisruptionAllowed").filter(|condition| condition.reason() == "SyncFailed");
    failed.map_or(Ok(()), |condition| Err(condition.verdict(Progressing)))
}

fn flow_schema(object: &Value) -> Check {
    Condition::find_true(object, "Dangling").map_or(Ok(()), |condition| Err(condition.verdict(Progressing)))
}

fn crd(object: &Value) -> Check {
    let refused = |name| Condition::find_false(object, name).filter(|condition| condition.reason() != "Installing");
    if let Some(condition) = refused("NamesAccepted").or(refused("Established")) {
        return Err(condition.verdict(Degraded));
    }
    require(Condition::find_true(object, "Established").is_some(), "conditions", "it is not established yet")
}
