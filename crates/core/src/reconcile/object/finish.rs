//! Takes in the outcome of the command that an object has in flight.

use jiff::Timestamp;

use super::conclusion::Sent;
use super::intent::Intent;
use super::on_error::on_error;
use super::on_success::{on_deleted, on_success};
use super::planner::{Planner, kind_of};
use super::state::ObjectState;
use super::transition::{Phase, Retry, Transition};
use crate::bundle::Facts;
use crate::kubernetes::api_error::Category;
use crate::model::live::Live;
use crate::plan::culprit;
use crate::plan::reason::Reason;
use crate::protocol::message::{KindState, Outcome};
use crate::reconcile::bundle_state::BundleState;
use crate::reconcile::dispatch::Event;

pub fn finish(
    state: &mut ObjectState,
    outcome: Outcome,
    bundle: &BundleState,
    facts: &Facts,
    now: Timestamp,
) -> Option<Event> {
    if state.is_defender_sending() {
        return state.finish_defence(|defender| finish(defender, outcome, bundle, facts, now));
    }
    let command = state.take_command()?;
    let is_delete = matches!(command.intent, Intent::Delete);

    // What a write did to the object holds even if the plan behind it no longer does.
    let mut reply = None;
    let mut reply_is_observation = false;
    if let Ok(snapshot) = &outcome {
        reply = Live::parse(&snapshot.object).ok();
        if is_delete && let Some(live) = &command.live {
            state.apply(Transition::Entered(Phase::AwaitingDeletion { uid: live.uid().into() }));
        } else if !command.intent.is_dry_run()
            && let Some(reply) = &reply
            && state.is_reply_in_order(&command, snapshot)
        {
            reply_is_observation = state.observe_reply(snapshot, reply);
        }
    }
    let was_overtaken = outcome.as_ref().is_err_and(|error| error.category == Category::Conflict);
    if !state.end_command(&command, was_overtaken) {
        return None;
    }

    let live = command.live.as_ref();
    let kind = match state.declaration().map(|declaration| kind_of(state, declaration, bundle)) {
        Some(KindState::Listed(kind)) => Some(kind),
        _ => None,
    };
    let crd = kind.and_then(|kind| kind.crd.as_deref());
    let planner = Planner { state, bundle, facts };
    let plan = state.declaration().and_then(|declaration| planner.plan(declaration, kind, live).ok());
    let sent = Sent { state, bundle, crd, plan: plan.as_ref(), live, origin: command.origin.as_deref(), now };
    let conclusion = match (outcome, &reply) {
        (Ok(_), _) if is_delete => on_deleted(sent),
        (Ok(_), Some(reply)) => on_success(command.intent, reply, sent),
        (Ok(_), None) => sent.fail(Reason::ReplyUnreadable, Retry::WithBackoff),
        (Err(error), _) => {
            let clues = culprit::pointed_at(&error, state.key(), plan.as_ref().map(|plan| &plan.declared));
            on_error(command.intent, error, sent).and(Transition::FailureTraced(clues))
        }
    };
    for transition in conclusion.transitions {
        state.apply(transition);
    }
    if reply_is_observation && let Some(reply) = reply {
        state.keep_parsed(reply);
    }
    conclusion.event
}
