//! Brings an object's state up to date with the live object, before anything is decided.

use super::decision::{DecisionInput, DeclaredObject};
use super::settlement::Settlement;
use super::state::ObjectState;
use super::transition::{Access, FirstLook, Phase, Progress, Transition};
use crate::bundle::{SYNCED, SyncReason};
use crate::model::live::Live;
use crate::plan::ownership::{self, Ownership};

pub fn review(state: &ObjectState, input: DecisionInput, object: DeclaredObject) -> Vec<Transition> {
    let DecisionInput { bundle, now, .. } = input;
    let mut transitions = Vec::new();

    // The stored status is all that tells, after a restart, that a missing object was once applied.
    let was_synced = bundle.stored_status().is_some_and(|status| status.is(SYNCED, bundle.generation()));
    let was_replaced = input.remembered.facts.replaced_at.as_ref() == Some(&object.declaration.digest);
    if state.progress() == Progress::New && bundle.options().writes() && (was_synced || was_replaced) {
        transitions.push(Transition::Progressed(Progress::Applied));
    }

    let ownership = ownership::verdict(bundle.id(), object.live, None);
    if let Ownership::Ours(_) = ownership {
        transitions.push(Transition::TrackingSeen);
        // Only a write as the Bundle's ServiceAccount can have put the tracking there.
        if state.failure().is_none_or(|failure| failure.reason.sync() != SyncReason::Forbidden) {
            transitions.push(Transition::Access(Access::Confirmed));
        }
    }
    if ownership.is_current(&object.declaration.digest) {
        transitions.push(Transition::DeclarationSeen);
    }

    if state.first_look() == FirstLook::Due {
        transitions.push(first_look(state, input, object));
    }
    if let Some(settlement) = state.settlement() {
        if settlement.uid != object.live.map_or("", Live::uid) {
            transitions.push(Transition::ObjectIsAnother);
        } else if settlement.is_outdated(object.plan, now) {
            transitions.push(Transition::SettlementOutdated);
        }
    }
    if object.live.is_some_and(|live| is_overtaken(state.phase(), live)) {
        transitions.push(Transition::Entered(Phase::Idle));
    }
    transitions
}

/// An earlier differ has settled what it has reported on. Unless that has changed since, it needs no dry run again.
fn first_look(state: &ObjectState, input: DecisionInput, object: DeclaredObject) -> Transition {
    match object.live {
        Some(live)
            if object.plan.is_current && (state.is_defender() || input.bundle.had_no_problem_with(state.key())) =>
        {
            match Settlement::unchanged(object.plan, live) {
                Some(settlement) => Transition::Settled(Box::new(settlement), input.now),
                None => Transition::FirstLook(FirstLook::Drifted),
            }
        }
        _ => Transition::FirstLook(FirstLook::Over),
    }
}

/// Whether a phase is about another version of the object, or about another object.
fn is_overtaken(phase: &Phase, live: &Live) -> bool {
    match phase {
        Phase::SearchingConflicts(search) => search.fingerprint != live.fingerprint(),
        // Somebody may just have protected it.
        Phase::Recreating { fingerprint } => *fingerprint != live.fingerprint(),
        _ => false,
    }
}
