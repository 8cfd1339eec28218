//! The health of custom kinds, by the conventions that their controllers follow.

use serde_json::Value;

use super::signals::{Condition, is_empty, is_stale, stale};
use super::verdict::{HEALTHY, Verdict};
use crate::bundle::HealthReason::{self, Degraded, Healthy, NoStatusYet, Progressing, StatusPruned};
use crate::crd::Version;
use crate::kubernetes::kinds::leaves_status_empty;
use crate::kubernetes::object::{Gvk, text};
use crate::text::line;

const FAILURES: [&str; 4] = ["Stalled", "Failed", "Degraded", "Error"];
const FAILED_PHASES: [&str; 6] = ["failed", "failure", "error", "errored", "degraded", "lost"];
const GOOD_PHASES: [&str; 17] = [
    "running",
    "ready",
    "active",
    "succeeded",
    "success",
    "successful",
    "completed",
    "complete",
    "healthy",
    "available",
    "bound",
    "established",
    "deployed",
    "provisioned",
    "installed",
    "synced",
    "online",
];

pub(super) fn assess(object: &Value, crd: Option<&Version>) -> Verdict {
    let status = &object["status"];
    if is_empty(status) {
        return without_status(object, crd);
    }
    // Without the subresource, writing the status raises the generation, so the status is always behind.
    let is_behind = |holder| crd.is_none_or(|crd| crd.status_subresource) && is_stale(holder, object);
    if is_behind(status) {
        return stale();
    }
    match deciding_condition(object) {
        Some((condition, _)) if is_behind(condition.0) => stale(),
        Some((_, Healthy)) => HEALTHY,
        Some((condition, reason)) => condition.verdict(reason),
        None => by_phase(object),
    }
}

/// The condition that decides the object's health, and the health that it stands for.
fn deciding_condition(object: &Value) -> Option<(Condition<'_>, HealthReason)> {
    if let Some(failure) = FAILURES.into_iter().find_map(|name| Condition::find_true(object, name)) {
        return Some((failure, Degraded));
    }
    if let Some(reconciling) = Condition::find_true(object, "Reconciling") {
        return Some((reconciling, Progressing));
    }
    let ready = Condition::find(object, "Ready").or_else(|| Condition::find(object, "Available"))?;
    Some((ready, if ready.is_true() { Healthy } else { Progressing }))
}

fn by_phase(object: &Value) -> Verdict {
    let phase = text(&object["status"]["phase"]);
    let reason = match phase.to_lowercase().as_str() {
        "" => return HEALTHY,
        good if GOOD_PHASES.contains(&good) => return HEALTHY,
        bad if FAILED_PHASES.contains(&bad) => Degraded,
        _ => Progressing,
    };
    let message = object["status"]["message"].as_str().filter(|message| !message.is_empty()).map(String::from);
    let why =
        message.or_else(|| Condition::all(object).find(|condition| condition.is_false()).map(Condition::describe));
    (reason, line(&format!("its phase is {phase}{}", why.map(|why| format!(": {why}")).unwrap_or_default()), 500))
}

fn without_status(object: &Value, crd: Option<&Version>) -> Verdict {
    let Gvk { group, kind, .. } = Gvk::of(object);
    if leaves_status_empty(&group, &kind) || crd.is_some_and(|crd| !crd.status_subresource && !crd.schema.has_status())
    {
        return HEALTHY;
    }
    let (reason, cause) = match crd {
        Some(crd) if crd.schema.prunes_whole_status() => (StatusPruned, crd.explain_pruned_status()),
        Some(crd) if !crd.status_subresource => {
            (NoStatusYet, format!("it has no status yet, and {}", crd.explain_missing_subresource()))
        }
        _ => (NoStatusYet, "it has no status yet; check that its controller is running".into()),
    };
    (
        reason,
        format!("{cause} (if this kind never reports, give the Bundle health: [{{kind: {kind}, healthy: \"true\"}}])"),
    )
}
