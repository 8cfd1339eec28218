//! Decides what the object of a hook needs while it lasts. Its rollout creates it and deletes it, and nothing repairs it.

use super::decision::{Decision, DecisionInput, Findings};
use super::intent::Intent;
use super::observation::Observation;
use super::state::ObjectState;
use super::transition::Progress;
use crate::bundle::rollout_status::{Step, Trigger};
use crate::health::cause::Workload;
use crate::kubernetes::object::ObjectKey;
use crate::model::declaration::Declaration;
use crate::model::live::Live;
use crate::plan::reason::Reason;
use crate::protocol::message::KindState;
use crate::reconcile::status::gate::Gate;
use crate::reconcile::status::report::{Inquiry, Role};
use crate::rollout::hook_object;
use crate::rollout::permit::Permit;

/// Nothing, if it is to be treated as any other object.
pub fn decide_hook(state: &ObjectState, input: DecisionInput, live: Option<&Live>) -> Option<(Decision, Findings)> {
    let bundle = input.bundle;
    let mark = live.and_then(|live| hook_object::mark_on(live, bundle.id()));
    let declared_hook = state.declaration().filter(|declaration| declaration.is_hook);
    let rollout = bundle.rollout().current();
    let is_running =
        rollout.is_some_and(|it| it.running_hooks().any(|run| ObjectKey::from(&run.object) == **state.key()));
    if mark.is_none() && declared_hook.is_none() && !is_running {
        return None;
    }
    let mut findings = Findings::new(state, input);
    findings.report.role = Role::Hook;
    if let (Some(live), Some(mark)) = (live, mark)
        && hook_object::has_finalizer(live)
        && bundle.options().writes()
        && !is_outcome_awaited(state.key(), mark, input)
    {
        findings.report.role = if state.declaration().is_some() { Role::Hook } else { Role::Leftover };
        return Some((Decision::Send(Intent::RemoveHookFinalizer), findings));
    }
    let is_of_rollout =
        is_running || mark.zip(rollout).is_some_and(|(mark, rollout)| hook_object::is_of_rollout(mark, rollout));
    let decision = match (state.declaration(), declared_hook) {
        (_, Some(declaration)) if is_unobserved(state, declaration, input) => Decision::AwaitWatcher,
        (_, Some(declaration)) if !stays_ordinary(state, declaration, input, live) => Decision::Rest(Reason::InSync),
        (None, _) if is_of_rollout && !bundle.is_deleting() => Decision::Rest(Reason::InSync),
        // Once it is let go, nothing would remove its finalizer.
        (None, _) if bundle.options().writes() && live.is_some_and(hook_object::has_finalizer) => {
            Decision::Rest(Reason::InSync)
        }
        (None, _) if is_of_rollout => Decision::Await(input.first_closed([Gate::Rollout(Permit::Everything)])?),
        _ => return None,
    };
    match live.filter(|_| is_running).and_then(|live| Workload::of(&live.object)) {
        Some(workload) => {
            findings.report.inquiry = Some(Box::new(Inquiry { workload, symptom: String::new(), is_over: false }))
        }
        None if matches!(decision, Decision::AwaitWatcher) => {}
        None => findings.remembered.facts.cause = None,
    }
    Some((decision, findings))
}

fn is_outcome_awaited(key: &ObjectKey, mark: &str, input: DecisionInput) -> bool {
    let record = input.bundle.rollout();
    let is_given_up = record.current().is_some_and(|it| it.trigger == Trigger::Deletion && it.step == Step::Done);
    !is_given_up && record.last_stored().is_some_and(|stored| hook_object::is_outcome_awaited(key, mark, stored))
}

fn is_unobserved(state: &ObjectState, declaration: &Declaration, input: DecisionInput) -> bool {
    let is_coming = matches!(input.bundle.kind(&declaration.gvk()), KindState::Pending | KindState::Listed(_));
    is_coming && *state.observation() == Observation::Unknown
}

/// Whether version 0.1.0, which had no hooks, has applied this very declaration.
fn stays_ordinary(state: &ObjectState, declaration: &Declaration, input: DecisionInput, live: Option<&Live>) -> bool {
    let bundle = input.bundle;
    let is_recorded =
        bundle.rollout().current().is_some_and(|it| it.step != Step::Check && it.is_ordinary(state.key()));
    let has_run = input.remembered.job.as_ref().is_some_and(|job| job.digest == declaration.digest);
    let tracking = live.and_then(|live| live.tracked_by(&bundle.id().uid));
    let is_applied = tracking.is_some_and(|tracking| tracking.hook.is_none() && tracking.digest == declaration.digest);
    is_applied || is_recorded || has_run || state.progress() == Progress::Applied
}
