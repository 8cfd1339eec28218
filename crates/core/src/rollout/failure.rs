//! Decides whether a rollout has failed, and what follows from that.

use std::time::Duration;

use jiff::Timestamp;

use super::facts::{Facts, Problem};
use super::hooks::{Standing, Task};
use crate::bundle::rollout_status::{Cause, Clock, Failure, HookState, Rollout, Stage, Step, Trigger};
use crate::bundle::{CONFIRMING, ObjectRef};
use crate::kubernetes::kinds;
use crate::text::line;

const LONGEST_MESSAGE: usize = 1200;

/// The clock runs from when the rollout may first write, and not while the Bundle is suspended or has a hold.
pub(super) fn keep_time(rollout: &mut Rollout, facts: Facts) {
    let has_started = rollout.clock != Clock::default() || facts.are_dependencies_ready;
    let is_held = facts.options.holds.iter().any(|hold| hold.until > facts.now);
    let runs = is_under_way(rollout) && has_started && facts.options.writes() && !is_held;
    match (rollout.clock.since, runs) {
        (None, true) => rollout.clock.since = Some(to_millisecond(facts.now)),
        (Some(_), false) => {
            let spent_ms = spent(&rollout.clock, facts.now).as_millis().try_into().unwrap_or(u64::MAX);
            rollout.clock = Clock { spent_ms, since: None };
        }
        (None, false) | (Some(_), true) => {}
    }
}

fn is_under_way(rollout: &Rollout) -> bool {
    (Step::PreHooks..Step::Done).contains(&rollout.step)
}

fn to_millisecond(time: Timestamp) -> Timestamp {
    Timestamp::from_millisecond(time.as_millisecond()).unwrap_or(time)
}

fn spent(clock: &Clock, now: Timestamp) -> Duration {
    let running = clock.since.and_then(|since| now.duration_since(since).try_into().ok()).unwrap_or_default();
    Duration::from_millis(clock.spent_ms).saturating_add(running)
}

pub(super) fn is_overdue(rollout: &Rollout, facts: Facts) -> bool {
    rollout.clock.since.is_some() && spent(&rollout.clock, facts.now) >= facts.options.rollout.timeout().duration()
}

/// When the mere passing of time next matters.
pub fn next_wake(rollout: &Rollout, facts: Facts) -> Option<Timestamp> {
    if !is_under_way(rollout) {
        return None;
    }
    let timeout = facts.options.rollout.timeout().duration();
    let deadline = match (&rollout.failure, rollout.clock.since) {
        (Some(failure), _) => failure.restoring.and_then(|_| failure.time.checked_add(timeout).ok()),
        (None, Some(_)) => facts.now.checked_add(timeout.saturating_sub(spent(&rollout.clock, facts.now))).ok(),
        (None, None) => facts.options.holds.iter().map(|hold| hold.until).max(),
    };
    deadline.filter(|deadline| *deadline > facts.now)
}

/// `trueup sync` runs a failed hook again, and gives a rollout that has timed out its time anew.
pub(super) fn retry_if_asked(rollout: &mut Rollout, facts: Facts) {
    let Some(failure) = &rollout.failure else { return };
    let is_asked =
        facts.refresh.is_some_and(|value| !value.starts_with(CONFIRMING) && failure.refresh.as_deref() != Some(value));
    if !is_asked || failure.cause == Cause::Degraded || failure.restoring.is_some() {
        return;
    }
    let to_repeat = facts.hooks.to_repeat(rollout);
    rollout.hooks.retain(|run| !to_repeat.contains(run));
    rollout.failure = None;
    rollout.clock = Clock::default();
    rollout.attempt = rollout.attempt.saturating_add(1);
}

/// Notes a failure or its end, and the revision to restore.
pub(super) fn review(rollout: &mut Rollout, last_ready: Option<u64>, facts: Facts) {
    if !is_under_way(rollout) {
        return;
    }
    let known = rollout.failure.as_ref().map(|failure| failure.cause);
    match find(rollout, facts) {
        _ if rollout.is_restoring() => {}
        Some(found) if known.is_none_or(|known| known == Cause::Degraded && found.cause != known) => {
            rollout.failure = Some(found);
        }
        // A failed hook is what must be dealt with first.
        Some(found) if found.cause == Cause::Hook && known != Some(Cause::Hook) => rollout.failure = Some(found),
        None if known == Some(Cause::Degraded) && facts.objects.are_known => rollout.failure = None,
        _ => {}
    }
    let may_roll_back = !matches!(rollout.trigger, Trigger::AutomaticRollback | Trigger::Deletion);
    let is_kept = |revision: &u64| facts.revisions.is_some_and(|revisions| revisions.earlier.contains(revision));
    if let Some(failure) = &mut rollout.failure {
        failure.restoring = last_ready.filter(is_kept).filter(|_| may_roll_back && facts.options.rollout.rolls_back());
    }
}

fn find(rollout: &Rollout, facts: Facts) -> Option<Failure> {
    let failure = |cause, object: Option<ObjectRef>, message: String| Failure {
        cause,
        object,
        message: line(&message, LONGEST_MESSAGE),
        time: to_millisecond(facts.now),
        refresh: facts.refresh.map(Into::into),
        restoring: None,
    };
    if let Some(run) = rollout.hooks.iter().find(|run| run.state == HookState::Failed && run.stage != Stage::Failure) {
        let message = format!("the {} hook {} failed: {}", rollout.phase(run.stage), run.object, run.message);
        return Some(failure(Cause::Hook, Some(run.object.clone()), message));
    }
    if !facts.objects.are_known || !facts.options.writes() {
        return None;
    }
    if let Some((key, why)) = facts.objects.degraded {
        let way_out = if kinds::traits(key).expires { "; to run it again, delete it with kubectl" } else { "" };
        return Some(failure(Cause::Degraded, Some(key.into()), format!("{key} is Degraded: {why}{way_out}")));
    }
    if !is_overdue(rollout, facts) {
        return None;
    }
    let late = format!("it was not complete within {}", facts.options.rollout.timeout());
    let hook = rollout.running_hooks().next();
    Some(match (hook, facts.objects.laggard) {
        (Some(run), _) => {
            let message = format!("{late}: the {} hook {} has not finished", rollout.phase(run.stage), run.object);
            failure(Cause::Timeout, Some(run.object.clone()), message)
        }
        (None, Some(problem)) => {
            failure(Cause::Timeout, Some(problem.0.into()), format!("{late}: {}", worded(problem)))
        }
        (None, None) => failure(Cause::Timeout, None, late),
    })
}

fn worded((key, why): Problem) -> String {
    format!("{key}: {why}")
}

/// The revision to declare again now. The failure hooks go first, and have as long as the rollout had.
pub fn due_restore(rollout: &Rollout, facts: Facts) -> Option<u64> {
    let failure = rollout.failure.as_ref()?;
    if !facts.options.writes() {
        return None;
    }
    let revision = failure.restoring?;
    let is_cleaning_up = matches!(facts.hooks.next_task(rollout, None), Some(Task::CleanUp(..)));
    let have_hooks_ended =
        matches!(facts.hooks.standing(rollout, Stage::Failure, None), Standing::Done | Standing::Failed);
    let limit = failure.time.checked_add(facts.options.rollout.timeout().duration());
    ((have_hooks_ended && !is_cleaning_up) || limit.is_ok_and(|limit| limit <= facts.now)).then_some(revision)
}
