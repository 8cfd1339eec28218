//! What the conditions of a custom object say, by their names.

use serde_json::Value;

use super::condition::Condition;
use super::verdict::Verdict;
use super::vocabulary::{self, FAILED_AS_A_WHOLE, FINISHED, ROLLED_OUT, Tone, split};
use crate::bundle::HealthReason::{self, Degraded, Healthy, Progressing};
use crate::crd::Version;
use crate::diff::Path;
use crate::kubernetes::object::items;

/// A condition, and the health that it stands for.
pub(super) type Reading<'a> = (Condition<'a>, HealthReason);

/// A condition that says that the object as a whole has failed. A prefix such as `ACK.` does not count.
pub(super) fn failure<'a>(conditions: &[Condition<'a>]) -> Option<Reading<'a>> {
    let is_failure = |name: &str| FAILED_AS_A_WHOLE.has(name.rsplit(['.', '/']).next().unwrap_or(name));
    let failure = conditions.iter().find(|condition| condition.is_true() && is_failure(condition.name()))?;
    Some((*failure, Degraded))
}

/// The condition by which the controller sums up the others.
pub(super) fn summary<'a>(conditions: &[Condition<'a>]) -> Option<Reading<'a>> {
    let named = |name| conditions.iter().copied().find(|condition| condition.is_named(name));
    if let Some(reconciling) = named("Reconciling").filter(|condition| condition.is_true()) {
        return Some((reconciling, Progressing));
    }
    let ready = named("Ready")?;
    // What is ready may be the result of an earlier spec, while the latest cannot be applied.
    match named("Synced").filter(|synced| synced.is_false()) {
        Some(unsynced) if ready.is_true() => Some((unsynced, Progressing)),
        _ => Some((ready, if ready.is_true() { Healthy } else { Progressing })),
    }
}

/// Whether a condition says that the object as a whole is well, although there is no `Ready`.
pub(super) fn has_good_word(conditions: &[Condition]) -> bool {
    let is_whole = |name: &str| FINISHED.has(name) || ["Available", "Healthy"].contains(&name);
    conditions.iter().any(|condition| condition.is_true() && is_whole(condition.name()))
}

/// Reads each condition that is named like a success, a failure, a pause or work under way, or is false for a failure.
pub(super) fn each<'a>(conditions: &[Condition<'a>], object: &Value) -> Vec<Reading<'a>> {
    let has_good_word = has_good_word(conditions);
    let has_finished = conditions.iter().any(|condition| condition.is_true() && FINISHED.has(condition.name()));
    let is_beside_the_point = |condition: Condition| {
        let is_of_a_part = split(condition.name()).len() > 1;
        vocabulary::says_unused(condition.reason())
            || (has_good_word && is_of_a_part)
            || (has_finished && condition.is_named("Running"))
            || (condition.is_named("Available") && object["spec"]["replicas"] == 0)
    };
    let read = |condition: Condition<'a>| {
        let has_failed = vocabulary::of_state(condition.reason()) == Some(Tone::Bad);
        let is_failing = condition.is_false() && (has_failed || condition.value["severity"] == "Error");
        let tone = vocabulary::of_condition(condition.name()).or(is_failing.then_some(Tone::Good))?;
        let reason = match (tone, condition.is_true()) {
            (Tone::Good, true) if has_failed && FINISHED.has(condition.name()) => Degraded,
            (Tone::Good, true) => Healthy,
            (Tone::Good, false) if is_beside_the_point(condition) => return None,
            (Tone::Good, false) if condition.is_named("Succeeded") && condition.is_false() && has_failed => Degraded,
            (Tone::Good, false) => Progressing,
            (Tone::Bad, true) => Degraded,
            (Tone::Bad, false) if condition.is_false() => Healthy,
            (Tone::Busy, true) if split(condition.reason()).last().is_some_and(|word| ROLLED_OUT.has(word)) => Healthy,
            (Tone::Busy | Tone::Paused, true) => Progressing,
            (Tone::Busy, false) if condition.is_named("Progressing") && has_failed => Degraded,
            (Tone::Busy, false) if condition.is_named("Progressing") && condition.value["status"] == "Unknown" => {
                Progressing
            }
            (Tone::Bad | Tone::Busy | Tone::Paused, false) => return None,
        };
        Some((condition, reason))
    };
    let mut readings: Vec<Reading> = conditions.iter().copied().filter_map(read).collect();
    // Of the healthy ones, a success says more than the lack of a failure.
    readings.sort_by_key(|(condition, reason)| *reason == Healthy && !condition.is_true());
    readings
}

/// A CRD whose columns show `Ready` says that its controller writes that condition, in the end.
pub(super) fn awaited_ready(crd: &Version) -> Option<Verdict> {
    let shows_ready =
        |column: &String| column.replace([' ', '"', '\''], "").starts_with(".status.conditions[?(@.type==Ready)]");
    let message = "it has no Ready condition yet, although its CRD has a column for one";
    crd.columns.iter().any(shows_ready).then(|| Verdict::progressing("/status/conditions", message))
}

/// The maps in the status, and those in its lists and maps, by their paths. A route has conditions for each parent there.
pub(super) fn parts(status: &Value) -> Vec<(Path, &Value)> {
    let is_past = |name: &str| split(name).iter().any(|word| vocabulary::PAST.has(word));
    let mut parts = Vec::new();
    for (name, value) in
        status.as_object().into_iter().flatten().filter(|(name, _)| *name != "conditions" && !is_past(name))
    {
        let path = Path::of(["status", name]);
        parts.extend(items(value).iter().enumerate().map(|(index, item)| (path.child(index.to_string()), item)));
        let entries = value.as_object().into_iter().flatten();
        parts.extend(entries.map(|(name, entry)| (path.child(name), entry)));
        parts.push((path, value));
    }
    parts.retain(|(_, part)| part.is_object());
    parts
}

/// The worst of the readings of one list. Some controllers renew only the conditions that change, so a list is
/// behind only if none of it is current.
pub(super) fn conclude(readings: &[Reading], is_behind: impl Fn(&Value) -> bool) -> Option<Verdict> {
    let (worst, reason) = readings.iter().min_by_key(|(_, reason)| *reason)?;
    let is_stale =
        is_behind(worst.value) && (*reason != Healthy || readings.iter().all(|(one, _)| is_behind(one.value)));
    Some(if is_stale { super::status::stale(&worst.path()) } else { worst.verdict(*reason) })
}
