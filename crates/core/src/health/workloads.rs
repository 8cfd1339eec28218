//! The health of the built-in kinds that run pods. Each rule returns the first thing that is wrong.

use jiff::Timestamp;
use serde_json::Value;

use super::condition::Condition;
use super::pods;
use super::verdict::Verdict;
use crate::bundle::HealthReason::{Degraded, Progressing};
use crate::kubernetes::object::text;

pub(super) type Check = Result<(), Verdict>;

fn count(object: &Value, field: &str) -> i64 {
    object["status"][field].as_i64().unwrap_or(0)
}

fn replicas(object: &Value) -> i64 {
    object["spec"]["replicas"].as_i64().unwrap_or(1)
}

/// `field` is below the status.
pub(super) fn require(holds: bool, field: &str, otherwise: &str) -> Check {
    if holds { Ok(()) } else { Err(Verdict::progressing(format!("/status/{field}"), otherwise)) }
}

/// Requires each counter in the status to have reached `wanted`.
fn reach(object: &Value, wanted: i64, counters: &[(&str, &str)]) -> Check {
    counters.iter().try_for_each(|(field, state)| {
        let count = count(object, field);
        require(count >= wanted, field, &format!("{count} of {wanted} pods are {state}"))
    })
}

fn no_surplus(object: &Value) -> Check {
    let why = if count(object, "unavailableReplicas") > 0 {
        "its new pods are not available yet, so old ones are kept"
    } else {
        "old pods are still to be removed"
    };
    require(count(object, "replicas") <= replicas(object), "replicas", why)
}

fn is_observed(object: &Value) -> Check {
    require(
        !object["status"]["observedGeneration"].is_null(),
        "observedGeneration",
        "its controller has not seen it yet",
    )
}

fn can_create_pods(object: &Value) -> Check {
    Condition::find_true(object, "ReplicaFailure").map_or(Ok(()), |failure| Err(failure.verdict(Progressing)))
}

const AVAILABLE: [(&str, &str); 2] = [("availableReplicas", "available"), ("readyReplicas", "ready")];

pub(super) fn deployment(object: &Value) -> Check {
    let progress = Condition::find(object, "Progressing");
    if let Some(failed) = progress.filter(|condition| condition.reason() == "ProgressDeadlineExceeded") {
        return Err(failed.verdict(Degraded));
    }
    can_create_pods(object)?;
    if object["spec"]["paused"] == true {
        is_observed(object)?;
        return reach(object, replicas(object).min(count(object, "replicas")), &AVAILABLE);
    }
    reach(object, replicas(object), &[("replicas", "created"), ("updatedReplicas", "updated")])?;
    reach(object, replicas(object), &AVAILABLE)?;
    no_surplus(object)?;
    // With no deadline, the controller writes no Progressing condition.
    let has_deadline =
        object["spec"]["progressDeadlineSeconds"].as_i64().is_some_and(|seconds| seconds != i64::from(i32::MAX));
    let rolled_out =
        progress.is_some_and(|condition| condition.is_true() && condition.reason() == "NewReplicaSetAvailable");
    require(rolled_out || !has_deadline, "conditions/type=Progressing", "its rollout is not over")?;
    require(Condition::find_true(object, "Available").is_some(), "conditions/type=Available", "it is not available")
}

pub(super) fn stateful_set(object: &Value) -> Check {
    let strategy = &object["spec"]["updateStrategy"];
    let status = &object["status"];
    reach(object, replicas(object), &[("replicas", "created"), ("readyReplicas", "ready")])?;
    no_surplus(object)?;
    if strategy["type"] == "OnDelete" {
        return Ok(());
    }
    if let Some(partition) = strategy["rollingUpdate"]["partition"].as_i64() {
        return reach(object, replicas(object).saturating_sub(partition), &[("updatedReplicas", "updated")]);
    }
    reach(object, replicas(object), &[("currentReplicas", "current")])?;
    require(status["currentRevision"] == status["updateRevision"], "currentRevision", "its rollout is not over")
}

pub(super) fn daemon_set(object: &Value) -> Check {
    let wanted = count(object, "desiredNumberScheduled");
    is_observed(object)?;
    reach(object, wanted, &[("currentNumberScheduled", "scheduled")])?;
    if object["spec"]["updateStrategy"]["type"] != "OnDelete" {
        reach(object, wanted, &[("updatedNumberScheduled", "updated")])?;
    }
    reach(object, wanted, &[("numberAvailable", "available"), ("numberReady", "ready")])
}

pub(super) fn replica_set(object: &Value) -> Check {
    can_create_pods(object)?;
    reach(object, replicas(object), &[("fullyLabeledReplicas", "labelled")])?;
    reach(object, replicas(object), &AVAILABLE)?;
    no_surplus(object)
}

pub(super) fn job(object: &Value) -> Check {
    if let Some(failed) = ["Failed", "FailureTarget"].into_iter().find_map(|name| Condition::find_true(object, name)) {
        return Err(failed.verdict(Degraded));
    }
    let is_paused = object["spec"]["suspend"] == true && Condition::find_true(object, "Suspended").is_some();
    let has_completed = Condition::find_true(object, "Complete").is_some();
    require(has_completed || is_paused, "conditions/type=Complete", "it has not finished")
}

/// When a Job completed or failed. One that does not say when counts as having finished long ago.
pub(crate) fn finished_at(job: &Value) -> Option<Timestamp> {
    let finished = ["Complete", "Failed"].into_iter().find_map(|name| Condition::find_true(job, name))?;
    Some(finished.since().parse().unwrap_or(Timestamp::UNIX_EPOCH))
}

pub(super) fn pod(object: &Value) -> Check {
    let Some(trouble) = pods::trouble(object) else { return Ok(()) };
    let reason = if trouble.gravity == pods::Gravity::Failing { Degraded } else { Progressing };
    let reason = if text(&object["status"]["phase"]) == "Failed" { Degraded } else { reason };
    Err(Verdict::new(reason, trouble.field, format!("it {}", trouble.what)))
}
