//! The health of custom kinds, by the conventions that their controllers follow.

use serde_json::Value;

use super::by_conditions::{self, Reading};
use super::by_fields::{self, Scope, State};
use super::condition::Condition;
use super::status::{is_blank, is_stale, stale};
use super::verdict::Verdict;
use super::vocabulary::{self, Tone, split};
use crate::bundle::HealthReason::{Degraded, Healthy, NoStatusYet, Progressing, StatusPruned};
use crate::crd::Version;
use crate::kubernetes::kinds::leaves_status_empty;
use crate::kubernetes::object::{Gvk, text};

/// What is known of an object's status in the past.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Past {
    Unknown,
    HadStatus,
}

pub(super) fn assess(object: &Value, crd: Option<&Version>, past: Past) -> Verdict {
    let status = &object["status"];
    if is_blank(status) {
        return without_status(object, crd, past);
    }
    // Without the subresource, writing the status raises the generation, so the status is always behind.
    let is_behind = |holder: &Value| crd.is_none_or(|crd| crd.status_subresource) && is_stale(holder, object);
    if is_behind(status) {
        return stale("/status");
    }
    let conclude = |readings: &[Reading]| by_conditions::conclude(readings, is_behind);
    let conditions = Condition::all(object);
    let states = by_fields::states(object);
    let decided = conclude(by_conditions::failure(&conditions).as_slice())
        .or_else(|| reached_pause(object, &conditions, &states))
        .or_else(|| conclude(by_conditions::summary(&conditions).as_slice()));
    if let Some(verdict) = decided {
        return verdict;
    }

    let of_scope = |scope| states.iter().filter(move |state| state.scope == scope);
    let mut verdicts: Vec<Verdict> = of_scope(Scope::Whole).filter_map(|state| state.verdict(object)).collect();
    if verdicts.is_empty() && !by_conditions::has_good_word(&conditions) {
        let unknown = states.iter().find(|state| state.is_enumerated());
        verdicts.extend(unknown.map(|state| state.unhealthy(Progressing, object)));
    }
    verdicts.extend(conclude(&by_conditions::each(&conditions, object)));
    for (path, part) in by_conditions::parts(status) {
        verdicts.extend(conclude(&by_conditions::each(&Condition::all_in(part, &path.pointer()), object)));
    }
    verdicts.extend(by_fields::error(status, vocabulary::FAILURE_FIELDS, Degraded));
    verdicts.extend(by_fields::flags(status));
    verdicts.extend(by_fields::counts(object, crd));
    if verdicts.is_empty() {
        verdicts.extend(by_fields::error(status, vocabulary::ERROR_FIELDS, Progressing));
        verdicts.extend(
            of_scope(Scope::Part).filter_map(|state| state.verdict(object)).min_by_key(|verdict| verdict.reason),
        );
        verdicts.extend(by_fields::complaint(status));
    }
    // A state of the whole object, or a condition that sums it up, may stand in for `Ready`.
    if of_scope(Scope::Whole).next().is_none() && !by_conditions::has_good_word(&conditions) {
        verdicts.extend(crd.and_then(by_conditions::awaited_ready));
    }
    Verdict::worst(verdicts).unwrap_or_else(|| {
        Verdict::new(
            Healthy,
            "",
            "nothing in its status was recognised, so it counts as healthy; a `health` rule can say more",
        )
    })
}

fn reached_pause(object: &Value, conditions: &[Condition], states: &[State]) -> Option<Verdict> {
    let is_pause = |state: &str| vocabulary::of_state(state) == Some(Tone::Paused);
    let says_so = |condition: &&Condition| match vocabulary::of_condition(condition.name()) {
        Some(Tone::Paused) => condition.is_true(),
        _ => condition.is_named("Ready") && is_pause(condition.reason()),
    };
    let field = match states.iter().find(|state| state.scope == Scope::Whole && is_pause(state.word)) {
        Some(state) => state.field(),
        None => conditions.iter().find(says_so)?.path(),
    };
    declares_pause(&object["spec"], 0).then(|| Verdict::healthy(field))
}

/// Whether a spec has something like `paused: true` or `desiredPhase: Paused`, near its top.
fn declares_pause(spec: &Value, depth: usize) -> bool {
    const DEEPEST: usize = 3;
    spec.as_object().into_iter().flatten().any(|(name, value)| match value {
        Value::Bool(true) => vocabulary::PAUSE.has(name),
        Value::String(_) => {
            vocabulary::PAUSE.has(text(value))
                && split(name).last().is_some_and(|last| vocabulary::STATE_FIELDS.has(last))
        }
        _ => depth < DEEPEST && declares_pause(value, depth + 1),
    })
}

fn without_status(object: &Value, crd: Option<&Version>, past: Past) -> Verdict {
    let Gvk { group, kind, .. } = Gvk::of(object);
    let has_no_place = |crd: &Version| match (crd.status_subresource, crd.schema.has_status()) {
        (_, true) => false,
        (false, false) => past == Past::Unknown || !crd.schema.prunes_whole_status(),
        (true, false) => past == Past::Unknown && crd.schema.prunes_whole_status(),
    };
    if leaves_status_empty(&group, &kind) || crd.is_some_and(has_no_place) {
        return Verdict::healthy("");
    }
    let (reason, cause) = match crd {
        Some(crd) if crd.schema.prunes_whole_status() => (StatusPruned, crd.explain_pruned_status()),
        Some(crd) if !crd.status_subresource => {
            (NoStatusYet, format!("it has no status yet, and {}", crd.explain_missing_subresource()))
        }
        _ => (NoStatusYet, "it has no status yet; check that its controller is running".into()),
    };
    let way_out = format!("if this kind never reports, give the Bundle health: [{{kind: {kind}, healthy: \"true\"}}]");
    Verdict::new(reason, "/status", format!("{cause} ({way_out})"))
}
