//! Decides whether a wait ends with the Bundle as it is now: at its goal, or at what waiting cannot cure.

use jiff::Timestamp;
use trueup_core::bundle::rollout_status::{Rollout, Step, Trigger};
use trueup_core::bundle::{HEALTHY, ObjectStatus, READY, ROLLED_OUT, RolloutReason, SYNCED, SyncReason};
use trueup_core::kubernetes::kinds::is_built_in;

use super::{Failure, Goal};
use crate::Bundle;

/// `deadline` is when the wait would time out.
pub fn outcome(written: &Bundle, bundle: &Bundle, goal: Goal, deadline: Timestamp) -> Option<Result<(), Failure>> {
    let condition = match goal {
        Goal::Observed => return (bundle.status.observed_generation >= written.metadata.generation).then_some(Ok(())),
        Goal::Deleted => {
            let has_failed = bundle.rollout().is_some_and(|it| it.trigger == Trigger::Deletion && it.failure.is_some());
            return if has_failed && bundle.is_observed() { stopped(bundle) } else { None };
        }
        Goal::Checked | Goal::Synced => SYNCED,
        Goal::Ready => READY,
    };
    if let (Some(before), Some(now)) = (written.revision(), bundle.revision())
        && now.restores.is_some()
        && now.revision.checked_sub(1) == Some(before.revision)
    {
        // Only the status tells an automatic rollback from somebody's.
        let rollout = bundle.rollout().filter(|_| bundle.is_observed());
        match rollout.map(|rollout| (rollout.undoes.is_some(), is_at_work(rollout))) {
            None if bundle.status.rollout.is_some() => return None,
            Some((true, true)) if bundle.sync_reason() == Some(SyncReason::Progressing) => return None,
            Some((true, _)) => return stopped(bundle),
            _ => {}
        }
    }
    if bundle.revision().map(|current| &current.digest) != written.revision().map(|current| &current.digest) {
        return Some(Err(Failure::Superseded));
    }
    if goal == Goal::Checked {
        return bundle.is_checked().then_some(Ok(()));
    }
    if bundle.is(condition) || is_only_held(bundle, goal) {
        return Some(Ok(()));
    }
    if !bundle.is_observed() {
        return None;
    }
    refusal(bundle, deadline).map(Err).or_else(|| if has_stopped(bundle, goal) { stopped(bundle) } else { None })
}

fn is_at_work(rollout: &Rollout) -> bool {
    rollout.failure.is_none() && rollout.running_hooks().next().is_none()
}

fn stopped(bundle: &Bundle) -> Option<Result<(), Failure>> {
    Some(Err(Failure::Stopped(bundle.status.condition(ROLLED_OUT)?.clone())))
}

/// Whether all that is amiss is a hold on objects that have their declaration.
fn is_only_held(bundle: &Bundle, goal: Goal) -> bool {
    let counts = bundle.status.counts;
    let is_applied = bundle.rollout().is_some_and(|it| it.step >= Step::Settle && it.undoes.is_none());
    bundle.is_observed()
        && bundle.sync_reason() == Some(SyncReason::Held)
        && is_applied
        && counts.synced + bundle.held_objects().count() == counts.objects
        && (goal == Goal::Synced || bundle.is(HEALTHY))
}

fn refusal(bundle: &Bundle, deadline: Timestamp) -> Option<Failure> {
    let options = &bundle.spec.options;
    let outlasts_wait = |held: &ObjectStatus| options.held_until(&(&held.object).into(), deadline).is_some();
    let is_final = match bundle.sync_reason() {
        Some(SyncReason::Invalid | SyncReason::Immutable | SyncReason::Suspended) => true,
        Some(SyncReason::Drifted) => !options.writes(),
        Some(SyncReason::Held) => !is_only_held(bundle, Goal::Synced) && bundle.held_objects().any(outlasts_wait),
        _ => false,
    };
    if is_final {
        return bundle.status.condition(SYNCED).cloned().map(Failure::Refused);
    }
    let is_refused = |listed: &&ObjectStatus| match listed.sync {
        SyncReason::Invalid | SyncReason::Immutable => true,
        // A CRD may yet be corrected, and the server's own kinds will not be.
        SyncReason::FieldsDropped => is_built_in(&listed.object.group),
        _ => false,
    };
    bundle.status.objects.iter().find(is_refused).map(|listed| Failure::ObjectRefused(Box::new(listed.clone())))
}

fn has_stopped(bundle: &Bundle, goal: Goal) -> bool {
    let is_writing = bundle.sync_reason() == Some(SyncReason::Progressing);
    let is_about_to_roll_back =
        bundle.rollout().is_some_and(|it| it.is_restoring() && it.running_hooks().next().is_none());
    match bundle.status.condition(ROLLED_OUT).and_then(|condition| RolloutReason::named(&condition.reason)) {
        Some(RolloutReason::Refused | RolloutReason::AwaitingApproval) => true,
        Some(RolloutReason::Failed) if is_about_to_roll_back => false,
        Some(RolloutReason::Failed) => !is_writing || bundle.rollout().is_some_and(|it| it.step != Step::Apply),
        Some(RolloutReason::RolledBack) => goal == Goal::Ready,
        _ => false,
    }
}
