//! Decides with which earlier declaration an object is defended while its successor, or its pruning, has to wait.
//!
//! The *defender* is a second state of the same object, with that declaration in force. It repairs as any other does,
//! and never deletes. What it reports is dropped.

use super::decision::DecisionInput;
use super::observation::Observation;
use super::state::ObjectState;
use super::transition::{Progress, Transition};
use crate::kubernetes::kinds;
use crate::model::live::Live;
use crate::reconcile::status::gate::Gate;
use crate::reconcile::status::report::{Activity, Report};
use crate::rollout::permit::Permit;

/// Until all of these are open, an object that is no longer declared is still as it was declared last.
pub const BEFORE_PRUNING: [Gate; 5] =
    [Gate::Rollout(Permit::Pruning), Gate::Readable, Gate::SourcesAgree, Gate::DependenciesReady, Gate::AllApplied];

/// The change of defender that the live object calls for.
pub fn review(state: &ObjectState, input: DecisionInput, live: Option<&Live>) -> Option<Transition> {
    let bundle = input.bundle;
    let defended = state.defender().and_then(ObjectState::declaration);
    let end = defended.map(|_| Transition::DefenceEnded);
    let is_dropped = state.declaration().is_none();
    if bundle.is_deleting()
        || state.progress() != Progress::New
        || (is_dropped && input.first_closed(BEFORE_PRUNING).is_none())
    {
        return end;
    }
    let earlier = match (live, live.and_then(|live| live.tracking.as_ref())) {
        (_, Some(tracking)) if tracking.uid != bundle.id().uid => None,
        (_, Some(tracking)) if state.declaration().is_some_and(|it| it.digest == tracking.digest) => None,
        (_, Some(tracking)) if defended.is_some_and(|it| it.digest == tracking.digest) => return None,
        (Some(live), Some(tracking)) if !state.is_being_deleted(live) => {
            bundle.earlier().with_digest(state.key(), &tracking.digest)
        }
        _ if defended.is_some() => return None,
        // It went while no differ ran. One that has left the declaration may have been pruned, unless nothing has been.
        (None, _) if is_dropped && !bundle.has_only_revision_in_force() => None,
        (None, _) if is_dropped || *state.observation() != Observation::Unknown => {
            bundle.declaration_in_force(state.key())
        }
        _ => None,
    };
    earlier.cloned().map(|declaration| Transition::DefenceBegan(Box::new(declaration))).or(end)
}

/// Whether the defender acts, given what the object itself has just reported.
pub fn is_due(state: &ObjectState, report: &Report, live: Option<&Live>) -> bool {
    let is_held_up = match (state.declaration(), &report.gate) {
        _ if report.activity != Activity::Idle => false,
        (None, gate) => gate.as_ref().is_some_and(|gate| BEFORE_PRUNING.contains(gate)),
        (Some(_), gate) => gate.is_some() || report.reason.sync().is_problem(),
    };
    let is_tracked = live.is_some_and(|live| live.tracking.is_some());
    // A Job that is created again would run again, and what has lost its tracking may be on its way to another Bundle.
    let may_restore = !kinds::traits(state.key()).expires && state.claims().claimants.is_empty();
    is_held_up && (is_tracked || may_restore)
}
