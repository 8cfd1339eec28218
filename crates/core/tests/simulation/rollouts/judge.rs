//! Checks the promises of rollouts, by its own record of what was approved, run and written.

use std::collections::BTreeSet;

use trueup_core::bundle::rollout_status::{Trigger, Written};
use trueup_core::bundle::{READY, ROLLED_OUT, RolloutReason};
use trueup_core::protocol::guard::is_delete;
use trueup_core::protocol::message::Action;

use super::{BROKEN, POST, PRE, PRE_DELETE, REFUSED, is_hook};
use crate::applier::Task;
use crate::object::{Field, Fields, KINDS, Name, revision_of};
use crate::promise::{Breach, Promise};
use crate::server::{Bundle, Server, Spec, Stored, target};
use crate::simulation::Time;

#[derive(Default)]
pub struct RolloutJudge {
    approved: BTreeSet<u64>,
    runs: Vec<Run>,
    /// The values of the field `Revision` that have been written to ordinary objects.
    ever_written: BTreeSet<u64>,
    /// The revisions that automatic rollbacks have made.
    automatic: BTreeSet<u64>,
    /// The uids of objects that somebody deleted, and that were put back by the revision that drops them.
    restored: BTreeSet<u64>,
}

struct Run {
    name: Name,
    /// The Bundle's revision.
    revision: u64,
    uid: u64,
    has_succeeded: Option<bool>,
    created_at: Time,
    ended_at: Option<Time>,
}

fn has_extra(spec: &Spec, word: &str) -> bool {
    spec.declared.values().any(|fields| fields.get(&Field::Extra).is_some_and(|extra| extra == word))
}

impl RolloutJudge {
    pub fn note_approval(&mut self, bundle: &Bundle) {
        self.approved.insert(bundle.revision());
    }

    pub fn note_finished(&mut self, uid: u64, has_succeeded: bool, now: Time) {
        for run in self.runs.iter_mut().filter(|run| run.uid == uid) {
            run.has_succeeded = Some(has_succeeded);
            run.ended_at = Some(now);
        }
    }

    fn has_succeeded(&self, name: Name, revision: u64) -> bool {
        self.runs.iter().any(|run| run.name == name && run.revision == revision && run.has_succeeded == Some(true))
    }

    /// Whether a revision may write. One that restores another is of content that has been rolled out.
    fn is_allowed(&self, spec: &Spec) -> bool {
        let current = &spec.packed.as_ref().unwrap().current;
        let needs_none = current.revision == 1 || current.restores.is_some() || !spec.options.rollout.is_manual();
        (needs_none || self.approved.contains(&current.revision)) && !has_extra(spec, REFUSED)
    }

    /// Judges a request that the server has just accepted.
    pub fn after_request(
        &mut self,
        task: &Task,
        before: Option<&Stored>,
        server: &Server,
        now: Time,
    ) -> Result<(), Breach> {
        let command = &task.planned.command;
        let bundle = server.history_of(&command.bundle.uid).find(|it| it.generation == command.generation).unwrap();
        if let Action::Restore { revision, .. } = command.action {
            return self.judge_rollback(bundle, revision, server);
        }
        let Some(name) = target(&command.action).filter(|_| command.writes_object()) else { return Ok(()) };
        match (is_hook(name), is_delete(command), server.get(name)) {
            (true, false, Some(job)) if before.is_none() => self.judge_run(task, bundle, name, job, now),
            (false, true, _) => self.judge_delete(bundle, name, before),
            (false, false, Some(after)) => {
                if before.is_none() && !bundle.spec.declared.contains_key(&name) {
                    self.restored.insert(after.object.uid);
                }
                self.judge_write(bundle, name, &after.object.fields)
            }
            _ => Ok(()),
        }
    }

    fn judge_rollback(&mut self, bundle: &Bundle, target: u64, server: &Server) -> Result<(), Breach> {
        let failed = bundle.revision();
        let is_first = !self.automatic.contains(&failed)
            && self.automatic.insert(server.bundles().named[0].as_ref().unwrap().revision());
        let is_good =
            !has_broken_object(&bundle.spec.earlier[&target]) && self.is_allowed(&bundle.spec.earlier[&target]);
        Promise::RollsBackOnce.require(is_first && is_good, || format!("revision {failed} is rolled back to {target}"))
    }

    fn judge_run(&mut self, task: &Task, bundle: &Bundle, name: Name, job: &Stored, now: Time) -> Result<(), Breach> {
        let revision = if bundle.deleting { u64::MAX } else { bundle.revision() };
        let is_of =
            |spec: &Spec| spec.declared.get(&name).is_some_and(|it| revision_of(it) == revision_of(&job.object.fields));
        let mut specs = bundle.spec.earlier.values().chain([&bundle.spec]);
        let is_allowed = specs.any(|spec| is_of(spec) && self.is_allowed(spec));
        Promise::WaitsForApproval.require(is_allowed, || format!("the hook {name:?} of {revision} runs"))?;

        // After `trueup sync`, a hook that has not succeeded runs again, and so do the failure hooks.
        let may_repeat = |run: &Run| {
            // Kubernetes has no precondition for a create, so nothing stops one that is on its way for a whole run.
            let is_late = task.read_at < run.ended_at.unwrap_or(run.created_at);
            let was_synced = job.tracking.as_ref().is_some_and(|it| !it.hook.as_ref().unwrap().ends_with("/0"));
            is_late || (was_synced && (run.has_succeeded != Some(true) || name == super::ON_FAILURE))
        };
        let is_first = self.runs.iter().filter(|run| run.name == name && run.revision == revision).all(may_repeat);
        Promise::RunsHooksOnce.require(is_first, || format!("the hook {name:?} of {revision} runs again"))?;
        self.runs.push(Run {
            name,
            revision,
            uid: job.object.uid,
            has_succeeded: None,
            created_at: now,
            ended_at: None,
        });
        Ok(())
    }

    fn judge_delete(&mut self, bundle: &Bundle, name: Name, before: Option<&Stored>) -> Result<(), Breach> {
        let (hook, revision) = if bundle.deleting { (PRE_DELETE, u64::MAX) } else { (PRE, bundle.revision()) };
        let needs_approval = bundle.spec.options.rollout.prune_limit.is_some()
            && bundle.spec.packed.as_ref().unwrap().current.restores.is_none();
        let is_allowed = self.is_allowed(&bundle.spec) && (!needs_approval || self.approved.contains(&revision));
        // What was created late, or dropped by a revision that was approved, was not there to be counted.
        let was_dropped = bundle
            .spec
            .earlier
            .iter()
            .rfind(|(number, _)| **number > 0)
            .is_some_and(|(_, spec)| !spec.declared.contains_key(&name));
        let was_restored = before.is_some_and(|stored| self.restored.contains(&stored.object.uid));
        let is_uncounted = self.is_allowed(&bundle.spec) && (was_dropped || was_restored);
        Promise::WaitsForApproval
            .require(bundle.deleting || is_allowed || is_uncounted, || format!("{revision} prunes {name:?}"))?;
        self.require_hook(bundle, hook, revision)
    }

    fn judge_write(&mut self, bundle: &Bundle, name: Name, fields: &Fields) -> Result<(), Breach> {
        let Some(value) = revision_of(fields) else { return Ok(()) };
        if !self.ever_written.insert(value) {
            return Ok(());
        }
        let revision = bundle.revision();
        Promise::WaitsForApproval.require(self.is_allowed(&bundle.spec), || format!("{revision} writes {name:?}"))?;
        self.require_hook(bundle, PRE, revision)
    }

    fn require_hook(&self, bundle: &Bundle, hook: Name, revision: u64) -> Result<(), Breach> {
        // Going back to what is in force, from a revision that has done nothing, is no new rollout.
        let is_return = !bundle.deleting && bundle.spec.packed.as_ref().unwrap().current.restores.is_some();
        let has_run = !bundle.spec.declared.contains_key(&hook) || self.has_succeeded(hook, revision);
        Promise::SkipsNoHook.require(has_run || is_return, || format!("{revision} goes on without {hook:?}"))
    }

    pub fn at_rest(&self, server: &Server) -> Result<(), Breach> {
        let Some(bundle) = server.bundles().named[0].as_deref() else { return Ok(()) };
        let status = &bundle.status;
        let condition = status.condition(ROLLED_OUT).unwrap();
        let (rollouts, reason) = (status.rollouts().unwrap(), RolloutReason::named(&condition.reason).unwrap());
        let rollout = rollouts.current.as_ref().unwrap();
        let has = |name: &Name, declared: &Fields| {
            is_hook(*name)
                || server.get(*name).is_some_and(|it| revision_of(&it.object.fields) == revision_of(declared))
        };
        let is_as = |spec: &Spec| spec.declared.iter().all(|(name, declared)| has(name, declared));
        let is_final = match reason {
            RolloutReason::Complete => is_as(&bundle.spec) && status.is(READY, bundle.generation),
            RolloutReason::RolledBack => is_as(&bundle.spec) && !status.is(READY, bundle.generation),
            RolloutReason::AwaitingApproval => !self.approved.contains(&bundle.revision()),
            RolloutReason::Failed => !status.is(READY, bundle.generation) && !rollout.is_restoring(),
            _ => false,
        };
        let is_current = status.observed_generation == bundle.generation && !bundle.deleting;
        Promise::Converges.require(is_final && is_current, || format!("it rests with {condition:?}"))?;
        let holds_job = server.objects(KINDS.len() - 1).named.values().any(|job| job.object.has_hook_finalizer);
        Promise::Converges.require(!holds_job, || "a Job keeps its finalizer".into())?;

        if reason == RolloutReason::Complete && rollout.trigger != Trigger::Unchanged {
            let revision = bundle.revision();
            let has_run = |hook| !bundle.spec.declared.contains_key(&hook) || self.has_succeeded(hook, revision);
            Promise::SkipsNoHook
                .require(has_run(PRE) && has_run(POST), || format!("{revision} is complete without its hooks"))?;
        }
        if let Some(in_force) = rollouts.in_force.as_ref().filter(|_| rollouts.written == Written::All) {
            let spec = bundle.spec.earlier.get(&in_force.revision.unwrap()).unwrap_or(&bundle.spec);
            Promise::DefendsEarlier.require(is_as(spec), || format!("{in_force:?} is not defended"))?;
        }
        Ok(())
    }
}

fn has_broken_object(spec: &Spec) -> bool {
    spec.declared
        .iter()
        .any(|(name, fields)| !is_hook(*name) && fields.get(&Field::Extra).is_some_and(|it| it == BROKEN))
}
