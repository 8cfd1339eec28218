//! Takes a rollout through all the steps that the facts allow.

use super::check::{self, Need, Verdict};
use super::facts::Facts;
use super::failure;
use super::hooks::Standing;
use crate::bundle::rollout_status::{Clock, Milestone, Operation, Rollout, Rollouts, Stage, Step, Trigger, Written};

/// Returns what the rollout lacks in order to go on.
pub fn advance(rollouts: &mut Rollouts, facts: Facts) -> Option<Need> {
    let mut rollout = rollouts.current.take()?;
    failure::retry_if_asked(&mut rollout, facts);
    let need = loop {
        failure::keep_time(&mut rollout, facts);
        match next_step(&mut rollout, rollouts, facts) {
            Next::Enter(step) => enter(step, &mut rollout, rollouts, facts),
            Next::Stay(need) => break need,
        }
    };
    failure::review(&mut rollout, rollouts.last_ready(), facts);
    rollouts.current = Some(rollout);
    need
}

enum Next {
    Enter(Step),
    Stay(Option<Need>),
}

fn next_step(rollout: &mut Rollout, past: &Rollouts, facts: Facts) -> Next {
    let is_approved = facts.approved == Some(&rollout.id);
    let is_deletion = rollout.trigger == Trigger::Deletion;
    let has_run = |stage| matches!(facts.hooks.standing(rollout, stage, None), Standing::Done);
    let objects = facts.objects;
    let (next, may_go_on) = match rollout.step {
        Step::Done => return Next::Stay(None),
        // Approving a deletion gives up its hooks.
        _ if is_deletion
            && (facts.skips_delete_hooks || is_approved || rollout.operation == Some(Operation::Plain)) =>
        {
            (Step::Done, true)
        }
        _ if rollout.is_restoring() => return Next::Stay(None),
        Step::Check => return after_check(rollout, past, facts),
        Step::Approve => (Step::PreHooks, is_approved && facts.options.writes()),
        Step::PreHooks => {
            let may_run_hooks = !facts.hooks.is_empty() && rollout.trigger != Trigger::Unchanged;
            (Step::Apply, has_run(Stage::Pre) && (facts.are_dependencies_ready || !may_run_hooks))
        }
        Step::Apply if is_deletion => (Step::PostHooks, objects.are_gone),
        Step::Apply => (Step::Settle, objects.are_applied && facts.flaws.is_empty() && has_run(Stage::Sync)),
        // Pruning that is stuck, or a contested field, must not keep a healthy revision open to a rollback for ever.
        Step::Settle => {
            let is_over = objects.are_in_sync || failure::is_overdue(rollout, facts);
            (Step::PostHooks, objects.are_known && objects.are_applied && objects.are_healthy && is_over)
        }
        Step::PostHooks => (Step::Done, has_run(Stage::Post)),
    };
    if may_go_on { Next::Enter(next) } else { Next::Stay(None) }
}

fn after_check(rollout: &mut Rollout, past: &Rollouts, facts: Facts) -> Next {
    match check::check(rollout, past, facts) {
        // A refusal stays on show while it is being checked again.
        Verdict::Open(need) => Next::Stay(need),
        Verdict::Refused(why) => {
            rollout.obstacle = Some(why);
            Next::Stay(None)
        }
        Verdict::NeedsApproval(why) => {
            rollout.obstacle = Some(why);
            Next::Enter(Step::Approve)
        }
        Verdict::Passed => Next::Enter(Step::PreHooks),
    }
}

fn enter(step: Step, rollout: &mut Rollout, rollouts: &mut Rollouts, facts: Facts) {
    rollout.step = step;
    // It has gone on after all, and has its whole time for the rest.
    let has_waited_out = step == Step::PostHooks && failure::is_overdue(rollout, facts);
    if rollout.failure.take().is_some() || has_waited_out || step == Step::Done {
        rollout.clock = Clock::default();
    }
    if rollout.trigger == Trigger::Deletion {
        return;
    }
    let milestone =
        |complete| Some(Milestone { revision: rollout.revision, content: rollout.content.clone(), complete });
    match step {
        Step::Check | Step::Approve => {}
        Step::PreHooks => {
            rollouts.admitted = milestone(rollout.trigger == Trigger::Unchanged);
            rollout.obstacle = None;
        }
        Step::Apply => {
            rollouts.written = Written::Part;
            rollouts.owes_post_install |=
                rollout.operation == Some(Operation::Install) && facts.hooks.has_stage(rollout, Stage::Post);
        }
        Step::Settle => {
            rollouts.written = Written::All;
            rollouts.in_force = milestone(false);
        }
        Step::PostHooks => {
            rollouts.owes_post_install &= matches!(rollout.trigger, Trigger::Rollback | Trigger::AutomaticRollback)
        }
        Step::Done => {
            rollouts.admitted = milestone(true);
            rollouts.in_force = milestone(true);
        }
    }
}
