//! The health of built-in kinds. It agrees with kstatus, except that a Job must finish and a load balancer must
//! have an address.

use jiff::Timestamp;
use serde_json::Value;

use super::signals::{Condition, is_empty, is_stale, progressing, stale};
use super::verdict::{HEALTHY, Verdict};
use crate::bundle::HealthReason::{Degraded, Progressing};
use crate::kubernetes::kinds::{CRD_GROUP, CRD_KIND};
use crate::kubernetes::object::{Gvk, items, text};
use crate::text::line;

/// Each rule returns what is wrong, as an error so that it can stop at the first thing.
type Check = Result<(), Verdict>;

pub(super) fn assess(object: &Value) -> Verdict {
    let gvk = Gvk::of(object);
    let rule: fn(&Value) -> Check = match (gvk.group.as_str(), gvk.kind.as_str()) {
        ("apps", "Deployment") => deployment,
        ("apps", "StatefulSet") => stateful_set,
        ("apps", "DaemonSet") => daemon_set,
        ("apps", "ReplicaSet") | ("", "ReplicationController") => replica_set,
        ("batch", "Job") => job,
        ("", "Pod") => pod,
        ("", "PersistentVolumeClaim") => persistent_volume_claim,
        ("", "Service") => service,
        ("policy", "PodDisruptionBudget") => |_| Ok(()),
        (CRD_GROUP, CRD_KIND) => crd,
        _ => return HEALTHY,
    };
    if is_stale(&object["status"], object) {
        return stale();
    }
    match rule(object) {
        Ok(()) => HEALTHY,
        Err(_) if is_empty(&object["status"]) => progressing("its controller has not written a status yet"),
        Err(verdict) => verdict,
    }
}

fn count(object: &Value, field: &str) -> i64 {
    object["status"][field].as_i64().unwrap_or(0)
}

fn replicas(object: &Value) -> i64 {
    object["spec"]["replicas"].as_i64().unwrap_or(1)
}

fn require(holds: bool, otherwise: &str) -> Check {
    if holds { Ok(()) } else { Err(progressing(otherwise)) }
}

/// Requires each counter in the status to have reached `wanted`.
fn reach(object: &Value, wanted: i64, counters: &[(&str, &str)]) -> Check {
    match counters.iter().find(|(field, _)| count(object, field) < wanted) {
        Some((field, state)) => Err(progressing(format!("{} of {wanted} pods are {state}", count(object, field)))),
        None => Ok(()),
    }
}

fn no_surplus(object: &Value) -> Check {
    require(count(object, "replicas") <= replicas(object), "old pods are still terminating")
}

fn deployment(object: &Value) -> Check {
    let progress = Condition::find(object, "Progressing");
    if let Some(failed) = progress.filter(|condition| condition.reason() == "ProgressDeadlineExceeded") {
        return Err(failed.verdict(Degraded));
    }
    if let Some(failure) = Condition::find_true(object, "ReplicaFailure") {
        return Err(failure.verdict(Progressing));
    }
    reach(object, replicas(object), &[("replicas", "created"), ("updatedReplicas", "updated")])?;
    no_surplus(object)?;
    reach(object, replicas(object), &[("availableReplicas", "available"), ("readyReplicas", "ready")])?;
    // With no deadline, the controller writes no Progressing condition.
    let has_deadline =
        object["spec"]["progressDeadlineSeconds"].as_i64().is_some_and(|seconds| seconds != i64::from(i32::MAX));
    let rolled_out =
        progress.is_some_and(|condition| condition.is_true() && condition.reason() == "NewReplicaSetAvailable");
    require(rolled_out || !has_deadline, "its rollout is not over")?;
    require(Condition::find_true(object, "Available").is_some(), "it is not available")
}

fn stateful_set(object: &Value) -> Check {
    let strategy = &object["spec"]["updateStrategy"];
    let status = &object["status"];
    if strategy["type"] == "OnDelete" {
        return Ok(());
    }
    reach(object, replicas(object), &[("replicas", "created"), ("readyReplicas", "ready")])?;
    no_surplus(object)?;
    if let Some(partition) = strategy["rollingUpdate"]["partition"].as_i64() {
        return reach(object, replicas(object).saturating_sub(partition), &[("updatedReplicas", "updated")]);
    }
    reach(object, replicas(object), &[("currentReplicas", "current")])?;
    require(status["currentRevision"] == status["updateRevision"], "its rollout is not over")
}

fn daemon_set(object: &Value) -> Check {
    require(!object["status"]["observedGeneration"].is_null(), "its controller has not seen it yet")?;
    let counters = [
        ("currentNumberScheduled", "scheduled"),
        ("updatedNumberScheduled", "updated"),
        ("numberAvailable", "available"),
        ("numberReady", "ready"),
    ];
    reach(object, count(object, "desiredNumberScheduled"), &counters)
}

fn replica_set(object: &Value) -> Check {
    if let Some(failure) = Condition::find_true(object, "ReplicaFailure") {
        return Err(failure.verdict(Progressing));
    }
    let counters =
        [("fullyLabeledReplicas", "labelled"), ("availableReplicas", "available"), ("readyReplicas", "ready")];
    reach(object, replicas(object), &counters)?;
    no_surplus(object)
}

fn job(object: &Value) -> Check {
    if let Some(failed) = Condition::find_true(object, "Failed") {
        return Err(failed.verdict(Degraded));
    }
    require(Condition::find_true(object, "Complete").is_some(), "it has not finished")
}

/// When a Job completed or failed. One that does not say when counts as having finished long ago.
pub(crate) fn finished_at(job: &Value) -> Option<Timestamp> {
    let finished = ["Complete", "Failed"].into_iter().find_map(|name| Condition::find_true(job, name))?;
    Some(text(&finished.0["lastTransitionTime"]).parse().unwrap_or(Timestamp::UNIX_EPOCH))
}

fn pod(object: &Value) -> Check {
    let status = &object["status"];
    match text(&status["phase"]) {
        "Succeeded" => return Ok(()),
        "Failed" => {
            return Err((Degraded, line(format!("it has failed. {}", text(&status["message"])).trim_end(), 500)));
        }
        "Running" if Condition::find_true(object, "Ready").is_some() => return Ok(()),
        _ => {}
    }
    let crashes = |container: &&Value| container["state"]["waiting"]["reason"] == "CrashLoopBackOff";
    if let Some(container) = items(&status["containerStatuses"]).iter().find(crashes) {
        return Err((Degraded, line(&format!("its container {} keeps crashing", text(&container["name"])), 500)));
    }
    match Condition::find(object, "PodScheduled").filter(|scheduled| scheduled.reason() == "Unschedulable") {
        Some(unschedulable) => Err(unschedulable.verdict(Degraded)),
        None => Err(progressing("it is not ready")),
    }
}

fn persistent_volume_claim(object: &Value) -> Check {
    require(object["status"]["phase"] == "Bound", "it is not bound to a volume")
}

fn service(object: &Value) -> Check {
    let has_address = |ingress: &Value| !text(&ingress["ip"]).is_empty() || !text(&ingress["hostname"]).is_empty();
    let has_address = items(&object["status"]["loadBalancer"]["ingress"]).iter().any(has_address);
    require(object["spec"]["type"] != "LoadBalancer" || has_address, "its load balancer has no address")
}

fn crd(object: &Value) -> Check {
    let refused = |name| {
        Condition::find(object, name).filter(|condition| condition.is_false() && condition.reason() != "Installing")
    };
    if let Some(condition) = refused("NamesAccepted").or(refused("Established")) {
        return Err(condition.verdict(Degraded));
    }
    require(Condition::find_true(object, "Established").is_some(), "it is not established yet")
}
