//! Follows a Bundle until it reaches a goal, and reports what is in the way meanwhile.

mod outcome;
mod source;

use std::fmt;
use std::ops::ControlFlow::{self, Break, Continue};
use std::time::Duration;

use anyhow::bail;
use jiff::Timestamp;
use tokio::time::{Instant, timeout_at};
use trueup_core::bundle::{
    Condition, HEALTHY, HealthReason, ObjectRef, ObjectStatus, READY, SYNCED, SourceReason, SyncReason,
};
use trueup_runtime::cluster::{Event, explain_bundle_error};

use self::outcome::outcome;
pub use self::source::wait_for_source;
use crate::{Bundle, Handle, actions};

/// After this long with no status from the services, they may not be running.
const REPORT_NO_STATUS_AFTER: Duration = Duration::from_secs(10);
/// Work that is over within this time needs no report of its progress.
const REPORT_PROGRESS_AFTER: Duration = Duration::from_millis(700);

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Goal {
    /// The services have seen the spec.
    Observed,
    /// They have decided whether its rollout may go on.
    Checked,
    Synced,
    Ready,
    Deleted,
}

/// Why the goal is not reached yet.
#[derive(Debug, Clone, PartialEq)]
pub enum Obstacle {
    /// No running service has said anything of the current spec.
    NoStatus,
    /// The same, of a Bundle that has no room for a status.
    NoRoomForStatus,
    /// A condition that is not true.
    Condition(Condition),
    /// The fetcher has not answered yet, or tries again. With how the source stands.
    Source(SourceReason, String),
    /// The watch of the Bundle has failed, and is being retried.
    WatchFailed(String),
}

/// Why the wait has ended before the goal was reached.
#[derive(Debug, Clone, PartialEq)]
pub enum Failure {
    Deleted,
    /// Another revision has replaced the one that was awaited.
    Superseded,
    /// The rollout has failed, or needs a person. With the condition RolledOut.
    Stopped(Condition),
    /// Synced has a reason that waiting cannot end.
    Refused(Condition),
    /// The source gives nothing, or is not followed.
    Source(SourceReason, String),
    /// An object has such a reason, and Synced names another.
    ObjectRefused(Box<ObjectStatus>),
    TimedOut {
        after: Duration,
        obstacle: Obstacle,
    },
}

pub struct Waited {
    /// The Bundle as it was last seen.
    pub bundle: Bundle,
    pub failure: Option<Failure>,
}

/// An object that keeps its Bundle from a goal.
#[derive(Debug, PartialEq)]
pub struct Problem<'a> {
    pub object: &'a ObjectRef,
    pub reason: &'a str,
    pub message: &'a str,
}

/// Waits for the write that returned `written` to take effect. `on_status` gets each state of the Bundle, with
/// what is in the way once that is worth telling.
///
/// A status that was there before may be that of services which have stopped since, so they are asked to confirm it.
pub async fn wait(
    handle: &Handle,
    written: Bundle,
    goal: Goal,
    timeout: Duration,
    on_status: impl FnMut(&Bundle, Option<&Obstacle>),
) -> anyhow::Result<Waited> {
    let started = Instant::now();
    let deadline = Timestamp::now().checked_add(timeout).unwrap_or(Timestamp::MAX);
    let needs_confirming = goal != Goal::Deleted && written.is_observed() && written.pending_refresh().is_none();
    let written = if needs_confirming { confirming(handle, written).await? } else { written };
    let judge = |bundle: &Bundle| {
        if let Some(outcome) = outcome(&written, bundle, goal, deadline)
            && is_confirmed(&written, bundle)
        {
            return Break(outcome.err());
        }
        Continue(match obstacle(bundle, goal) {
            // Services that cannot see say so, and confirm nothing.
            obstacle if is_confirmed(&written, bundle) || obstacle.is_progress() => obstacle,
            _ => Obstacle::NoStatus,
        })
    };
    let mut waited = follow(handle, written.clone(), started, timeout, judge, on_status).await?;
    waited.failure.take_if(|failure| *failure == Failure::Deleted && goal == Goal::Deleted);
    Ok(waited)
}

/// Follows a Bundle until `judge` ends the wait, with a failure or without.
async fn follow(
    handle: &Handle,
    mut bundle: Bundle,
    started: Instant,
    timeout: Duration,
    judge: impl Fn(&Bundle) -> ControlFlow<Option<Failure>, Obstacle>,
    mut on_status: impl FnMut(&Bundle, Option<&Obstacle>),
) -> anyhow::Result<Waited> {
    let mut watch = handle.watch();
    let mut is_in_list = true;
    loop {
        let obstacle = match judge(&bundle) {
            Continue(obstacle) => obstacle,
            Break(failure) => {
                on_status(&bundle, None);
                return Ok(Waited { bundle, failure });
            }
        };
        on_status(&bundle, (started.elapsed() >= obstacle.report_after()).then_some(&obstacle));
        if started.elapsed() >= timeout {
            return Ok(Waited { bundle, failure: Some(Failure::TimedOut { after: timeout, obstacle }) });
        }
        let next_check = (started + timeout).min(Instant::now() + REPORT_NO_STATUS_AFTER);
        let Ok(event) = timeout_at(next_check, watch.next()).await else { continue };
        match event {
            Event::Listing => is_in_list = false,
            Event::Found(item) | Event::Changed(item) if item.metadata.uid == bundle.metadata.uid => {
                bundle = Bundle::read(&item)?;
                is_in_list = true;
            }
            Event::Deleted(_) => break,
            Event::Listed(_) if !is_in_list => break,
            Event::Failing(error) => match error.code() {
                Some(404) => break,
                Some(401 | 403) => bail!(explain_bundle_error(&error)),
                _ => on_status(&bundle, Some(&Obstacle::WatchFailed(error.to_string()))),
            },
            Event::Found(_) | Event::Changed(_) | Event::Listed(_) | Event::Resumed => {}
        }
    }
    Ok(Waited { bundle, failure: Some(Failure::Deleted) })
}

/// The Bundle with a request to confirm its status. If another write has come between, it is still the first that is awaited.
async fn confirming(handle: &Handle, written: Bundle) -> anyhow::Result<Bundle> {
    let mut asked = actions::confirm(handle, &written).await?;
    asked.spec = written.spec;
    Ok(asked)
}

/// Whether a service has written the status since the write. Somebody else's later refresh serves as well as this one.
fn is_confirmed(written: &Bundle, bundle: &Bundle) -> bool {
    !written.is_observed() || bundle.pending_refresh().is_none()
}

fn obstacle(bundle: &Bundle, goal: Goal) -> Obstacle {
    if !bundle.is_observed() {
        return if bundle.is_nearly_full() { Obstacle::NoRoomForStatus } else { Obstacle::NoStatus };
    }
    // A newer version may have a reason for Ready that neither of the others has.
    let names: &[&str] = if goal == Goal::Ready { &[SYNCED, HEALTHY, READY] } else { &[SYNCED] };
    let mut conditions = names.iter().filter_map(|name| bundle.status.condition(name));
    match conditions.find(|condition| condition.status != "True") {
        Some(condition) => Obstacle::Condition(condition.clone()),
        None => Obstacle::NoStatus,
    }
}

impl Obstacle {
    /// Whether the services are simply still at work.
    pub fn is_progress(&self) -> bool {
        matches!(self, Self::Condition(condition) if condition.reason == SyncReason::Progressing.name())
    }

    fn report_after(&self) -> Duration {
        match self {
            Self::NoStatus | Self::NoRoomForStatus | Self::Source(SourceReason::Fetching, _) => REPORT_NO_STATUS_AFTER,
            _ if self.is_progress() => REPORT_PROGRESS_AFTER,
            _ => Duration::ZERO,
        }
    }
}

impl Waited {
    /// The objects that keep the Bundle from `goal`, except for the one that the failure is about.
    pub fn other_problems(&self, goal: Goal) -> Vec<Problem<'_>> {
        if !self.bundle.is_observed() {
            return Vec::new();
        }
        let failed = self.failed_object();
        let mut problems = Vec::new();
        for listed in &self.bundle.status.objects {
            // What only waits for a rollout that has stopped says nothing new.
            let is_behind = matches!(self.failure, Some(Failure::Stopped(_) | Failure::Refused(_)))
                && listed.sync == SyncReason::Waiting;
            if failed == Some(&listed.object) || (is_behind && !listed.health.is_some_and(HealthReason::is_problem)) {
                continue;
            }
            let reason = if listed.sync != SyncReason::InSync {
                Some(listed.sync_name())
            } else if goal == Goal::Ready && listed.health != Some(HealthReason::Healthy) {
                listed.health_name()
            } else {
                None
            };
            if let Some(reason) = reason {
                problems.push(Problem { object: &listed.object, reason, message: &listed.message });
            }
        }
        problems
    }

    fn failed_object(&self) -> Option<&ObjectRef> {
        let condition = match self.failure.as_ref()? {
            Failure::ObjectRefused(refused) => return Some(&refused.object),
            Failure::Stopped(_) => return self.bundle.rollout()?.failure.as_ref()?.object.as_ref(),
            Failure::Refused(condition) | Failure::TimedOut { obstacle: Obstacle::Condition(condition), .. } => {
                condition
            }
            _ => return None,
        };
        // A suspension is of the whole Bundle. Any other reason is that of the first listed object that has it.
        if condition.reason == SyncReason::Suspended.name() {
            return None;
        }
        let has_reason = |listed: &&ObjectStatus| match condition.name.as_str() {
            SYNCED => listed.sync_name() == condition.reason,
            HEALTHY => listed.health_name() == Some(&condition.reason),
            _ => false,
        };
        self.bundle.status.objects.iter().find(has_reason).map(|listed| &listed.object)
    }
}

impl fmt::Display for Obstacle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoStatus => f.write_str(
                "no service has answered yet; check that trueup is running and as new as this command, \
                     or start it with `trueup run`",
            ),
            Self::NoRoomForStatus => f.write_str(
                "the Bundle is so near the cluster's limit of 1.5 MiB that no status fits, and nothing is applied \
                 without one; declare its objects with `trueup apply`, which keeps them elsewhere",
            ),
            Self::Condition(condition) => write!(f, "{}: {}", condition.reason, condition.message),
            Self::Source(reason, message) => write!(f, "{reason}: {message}"),
            Self::WatchFailed(error) => f.write_str(error),
        }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Deleted => f.write_str("the Bundle was deleted meanwhile"),
            Self::Superseded => {
                f.write_str("somebody else has declared a newer revision meanwhile; `trueup history` lists them")
            }
            Self::Stopped(condition) | Self::Refused(condition) => {
                write!(f, "{}: {}", condition.reason, condition.message)
            }
            Self::Source(reason, message) => write!(f, "{reason}: {message}"),
            Self::ObjectRefused(refused) => write!(f, "{}: {}: {}", refused.sync, refused.object, refused.message),
            Self::TimedOut { after, obstacle } => write!(f, "timed out after {after:?}: {obstacle}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::bundle::tests::bundle;

    /// `reasons` are those of Synced, Healthy and Ready. Each object is a name, a sync reason and a health reason.
    fn observed(reasons: [&str; 3], objects: &[[&str; 3]]) -> Bundle {
        let condition = |(name, reason): (&str, &str)| {
            let status = if ["InSync", "Healthy", "Ready"].contains(&reason) { "True" } else { "False" };
            json!({
                "type": name, "status": status, "reason": reason, "message": "why",
                "observedGeneration": 2, "lastTransitionTime": "2030-01-01T00:00:00Z",
            })
        };
        let conditions: Vec<_> = [SYNCED, HEALTHY, READY].into_iter().zip(reasons).map(condition).collect();
        let objects: Vec<_> = objects
            .iter()
            .map(|[name, sync, health]| json!({"kind": "Job", "name": name, "sync": sync, "health": health}))
            .collect();
        bundle(json!({}), json!({"observedGeneration": 2, "conditions": conditions, "objects": objects}))
    }

    #[test]
    fn only_a_reached_goal_or_a_final_reason_ends_the_wait() {
        let table = [
            (Goal::Synced, "InSync", "InSync", Some(Ok(()))),
            (Goal::Ready, "InSync", "InSync", None),
            (Goal::Synced, "Forbidden", "Forbidden", None),
            (Goal::Synced, "Quarantined", "Quarantined", None),
            (Goal::Synced, "Invalid", "Invalid", Some(Err("Invalid: why".to_owned()))),
            (Goal::Synced, "Forbidden", "Immutable", Some(Err("Immutable: Job a: ".to_owned()))),
            (Goal::Observed, "Invalid", "Invalid", Some(Ok(()))),
            (Goal::Deleted, "InSync", "InSync", None),
        ];
        for (goal, synced, object, expected) in table {
            let bundle = observed([synced, "Progressing", "Progressing"], &[["a", object, "Progressing"]]);
            let found = outcome(&bundle, &bundle, goal, Timestamp::MAX)
                .map(|ended| ended.map_err(|failure| failure.to_string()));
            assert_eq!(found, expected, "{goal:?} {synced}");
        }
    }

    #[test]
    fn an_unknown_reason_is_an_obstacle_by_its_name() {
        for reasons in
            [["Paused", "Healthy", "Paused"], ["InSync", "Paused", "Paused"], ["InSync", "Healthy", "Paused"]]
        {
            let obstacle = obstacle(&observed(reasons, &[]), Goal::Ready);
            assert_eq!(obstacle.to_string(), "Paused: why");
            assert!(!obstacle.is_progress());
        }
    }

    #[test]
    fn the_other_problems_leave_out_only_the_object_that_the_failure_is_about() {
        let table = [
            (
                ["Forbidden", "Healthy"],
                [["web-2", "Forbidden", "Healthy"], ["web", "Forbidden", "Healthy"]],
                "web Forbidden",
            ),
            (["Suspended", "Healthy"], [["a", "Suspended", "Healthy"], ["b", "InSync", "Healthy"]], "a Suspended"),
            (["InSync", "Degraded"], [["a", "InSync", "Degraded"], ["b", "InSync", "Flapping"]], "b Flapping"),
            (["Held", "Healthy"], [["a", "Held", "Healthy"], ["b", "Quarantined", "Healthy"]], "b Quarantined"),
        ];
        for ([synced, healthy], objects, expected) in table {
            let bundle = observed([synced, healthy, "Progressing"], &objects);
            let failure = Failure::TimedOut { after: Duration::ZERO, obstacle: obstacle(&bundle, Goal::Ready) };
            let waited = Waited { bundle, failure: Some(failure) };
            let problems = waited.other_problems(Goal::Ready);
            let found: Vec<_> =
                problems.iter().map(|problem| format!("{} {}", problem.object.name, problem.reason)).collect();
            assert_eq!(found, [expected]);
        }
    }
}
