//! Words the state of a rollout for the Bundle's conditions.

use super::hooks::Hooks;
use crate::bundle::rollout_status::{Cause, Failure, Rollout, Stage, Step, Trigger};
use crate::bundle::{RolloutReason, SyncReason};
use crate::model::bundle_id::BundleId;

#[derive(Debug, PartialEq)]
pub struct Account {
    pub reason: RolloutReason,
    pub message: String,
    /// The reason for which the rollout itself keeps the Bundle from being in sync.
    pub sync: Option<SyncReason>,
}

#[derive(Clone, Copy)]
pub struct Circumstances<'a> {
    pub bundle: &'a BundleId,
    pub hooks: &'a Hooks,
    pub writes: bool,
    /// What the rollout waits for that its record does not say, such as a dependency or a permission.
    pub hindrance: Option<&'a (SyncReason, String)>,
    /// What the pods of the hook that is running say.
    pub cause: Option<&'a str>,
}

impl Account {
    pub fn new(reason: RolloutReason, sync: Option<SyncReason>, message: impl Into<String>) -> Self {
        Self { reason, message: message.into(), sync }
    }
}

pub fn account(rollout: &Rollout, circumstances: Circumstances) -> Account {
    let subject = match (rollout.trigger, rollout.revision) {
        (Trigger::Deletion, _) => "the deletion".into(),
        (_, Some(number)) => format!("revision {number}"),
        (_, None) => "the declaration".into(),
    };
    let mut account = under_way(rollout, &subject, circumstances);
    if !circumstances.writes {
        account.sync = None;
    }
    if let Some(failure) = &rollout.failure {
        account.reason = RolloutReason::Failed;
        account.message =
            format!("{subject} has failed: {}{}", failure.message, way_out(failure, rollout, circumstances.bundle));
        if failure.restoring.is_some() || failure.cause == Cause::Hook {
            account.sync = Some(SyncReason::Waiting);
        }
    }
    if let Some(undone) = &rollout.undoes {
        let state = match &rollout.failure {
            None if rollout.step >= Step::Settle => {
                "the last one that was Ready is restored; declare a new one to go on"
            }
            None => "the last one that was Ready is being restored",
            Some(_) => "the last one that was Ready was to be restored",
        };
        let detail = if account.sync.is_some() || rollout.failure.is_some() {
            format!(". {}", account.message)
        } else {
            String::new()
        };
        account.message = format!("{undone}. As {subject}, {state}{detail}");
        if rollout.failure.is_none() {
            account.reason = RolloutReason::RolledBack;
        }
    }
    account
}

fn command(verb: &str, BundleId { namespace, name, .. }: &BundleId) -> String {
    format!("`trueup {verb} {name} -n {namespace}`")
}

fn way_out(failure: &Failure, rollout: &Rollout, bundle: &BundleId) -> String {
    match (failure.restoring, failure.cause) {
        (Some(revision), _) => format!("; revision {revision} is about to be restored"),
        (None, _) if rollout.trigger == Trigger::Deletion => {
            format!(
                "; {} tries again, and {} goes on without hooks",
                command("sync", bundle),
                command("approve", bundle)
            )
        }
        (None, Cause::Hook) => format!("; declare a fix, or run it again with {}", command("sync", bundle)),
        (None, Cause::Degraded | Cause::Timeout) => String::new(),
    }
}

fn under_way(rollout: &Rollout, subject: &str, circumstances: Circumstances) -> Account {
    use RolloutReason::*;
    let Circumstances { bundle, hooks, writes, hindrance, cause } = circumstances;
    let waiting = Some(SyncReason::Waiting);
    let has_later_hooks = hooks.has_stage(rollout, Stage::Post) || hooks.awaited_wave(rollout).is_some();
    match (rollout.step, &rollout.obstacle) {
        (Step::Done, _) if rollout.trigger == Trigger::Deletion => {
            Account::new(Progressing, None, "it is being deleted")
        }
        (Step::Done, _) => Account::new(Complete, None, format!("{subject} is rolled out")),
        _ if !writes => {
            Account::new(Progressing, None, format!("{subject} waits while the Bundle is suspended or in Observe mode"))
        }
        (Step::Check, Some(why)) => Account::new(
            Refused,
            Some(SyncReason::Invalid),
            format!("{subject} is refused, and nothing of it is written: {why}"),
        ),
        (Step::Approve, why) => {
            let why = why.as_deref().unwrap_or_default();
            let diff = command("diff", bundle);
            let approve = command("approve", bundle);
            let message = format!(
                "{subject} waits for approval, since {why}; {diff} shows what it changes, and {approve} lets it go on"
            );
            Account::new(AwaitingApproval, waiting, message)
        }
        (step, _) if let Some((sync, what)) = hindrance => {
            Account::new(if step == Step::Check { Checking } else { Progressing }, Some(*sync), what)
        }
        (Step::Check, None) => {
            Account::new(Checking, Some(SyncReason::Progressing), format!("{subject} is being checked"))
        }
        _ if let Some(run) = rollout.running_hooks().find(|run| run.stage != Stage::Failure) => {
            let cause = cause.map(|cause| format!("; {cause}")).unwrap_or_default();
            let message = format!("{subject} waits for the {} hook {}{cause}", rollout.phase(run.stage), run.object);
            Account::new(Progressing, waiting, message)
        }
        (step @ (Step::PreHooks | Step::PostHooks), _) => {
            let phase = rollout.phase(if step == Step::PreHooks { Stage::Pre } else { Stage::Post });
            Account::new(Progressing, Some(SyncReason::Progressing), format!("the {phase} hooks are being run"))
        }
        _ if rollout.trigger == Trigger::Deletion => Account::new(Progressing, None, "its objects are being deleted"),
        _ if has_later_hooks => Account::new(
            Progressing,
            waiting,
            format!("{subject} has hooks that run once the objects before them are healthy"),
        ),
        (Step::Apply, _) => Account::new(Progressing, None, format!("{subject} is being applied")),
        _ => {
            Account::new(Progressing, None, format!("{subject} is applied, and waits until all is pruned and healthy"))
        }
    }
}
