//! What the Bundle's state says about its rollout, its hooks and its dependencies.

use std::sync::LazyLock;

use jiff::Timestamp;

use super::BundleState;
use crate::bundle::rollout_status::{Rollouts, Step, Trigger, Written};
use crate::bundle::{DeletionPolicy, RolloutReason, SyncReason};
use crate::kubernetes::object::{Gvk, ObjectKey};
use crate::model::declaration::{Declaration, Phase};
use crate::model::kind::Kind;
use crate::plan::reason::Reason;
use crate::protocol::message::{Command, KindState, Outcome, Revisions};
use crate::reconcile::after;
use crate::reconcile::dispatch::DEADLINE;
use crate::reconcile::earlier::Earlier;
use crate::reconcile::rollout::{Dependencies, Outbox, RolloutRecord};
use crate::rollout::account::{Account, Circumstances, account};
use crate::rollout::begin::Declared;
use crate::rollout::hooks::Hooks;
use crate::rollout::permit::Permit;

impl BundleState {
    /// Takes in the stored record, and begins a rollout if the spec is new. Says whether the stored record is new.
    pub fn follow_rollout(&mut self) -> bool {
        let Some(meta) = &self.meta else { return false };
        let declared = Declared {
            bundle_uid: &self.id.uid,
            generation: self.desired.generation,
            content: &self.desired.content.digest,
            revisions: self.desired.revisions.as_ref(),
            is_deleting: self.desired.deleting,
            status: &meta.status,
            has_finalizer: self.has_finalizer(),
        };
        let may_begin = self.is_rollout_declared();
        let is_new = self.rollout.follow(declared, may_begin);
        self.derive_from_rollout();
        is_new
    }

    /// Says whether that is a change.
    pub fn set_rollouts(&mut self, rollouts: Rollouts) -> bool {
        let is_new = self.rollout.set(rollouts);
        self.derive_from_rollout();
        is_new
    }

    fn derive_from_rollout(&mut self) {
        if let Some(rollouts) = self.rollout.record() {
            self.earlier.trim(rollouts, &self.desired.content.digest);
        }
        self.permit = match self.rollout.current() {
            _ if self.skips_delete_hooks() => Permit::Everything,
            Some(current) if self.is_deleting() && current.trigger != Trigger::Deletion => Permit::Nothing,
            // A watcher of an earlier version sends no digest, and reads no guards.
            None if !self.is_rollout_declared() && self.flaws().is_empty() => Permit::Everything,
            _ => self.rollout.permit(self.hooks()),
        };
        if self.is_deleting() {
            let runs_at_deletion = |phase: &Phase| matches!(phase, Phase::PreDelete | Phase::PostDelete);
            let hooks = self
                .hooks()
                .iter()
                .filter(|hook| self.permit != Permit::Everything && hook.phases.iter().any(runs_at_deletion));
            self.declared.kinds = hooks.map(|hook| hook.declaration.key.group_kind()).collect();
        }
    }

    /// Whether it is known what is to be rolled out. A deletion waits out an outage, since it may have hooks.
    pub fn is_rollout_declared(&self) -> bool {
        if self.is_deleting() {
            !self.has_outage() || self.skips_delete_hooks()
        } else {
            !self.desired.content.digest.is_empty()
        }
    }

    pub fn skips_delete_hooks(&self) -> bool {
        let options = self.options();
        let orphans = self.told_to_orphan || options.deletion_policy == DeletionPolicy::Orphan || !options.writes();
        self.is_deleting() && (orphans || self.must_go())
    }

    pub fn permit(&self) -> Permit {
        self.permit
    }

    pub fn rollout(&self) -> &RolloutRecord {
        &self.rollout
    }

    pub fn rollout_mut(&mut self) -> &mut RolloutRecord {
        &mut self.rollout
    }

    pub fn revisions(&self) -> Option<&Revisions> {
        self.desired.revisions.as_ref()
    }

    /// Those of the declared revision or, for a deletion, of the last one that was allowed to write.
    pub fn hooks(&self) -> &Hooks {
        static NONE: LazyLock<Hooks> = LazyLock::new(Hooks::default);
        let admitted = || self.rollout.record()?.admitted.as_ref().map(|admitted| &admitted.content);
        let digest = if self.is_deleting() { admitted() } else { Some(&self.desired.content.digest) };
        digest.and_then(|digest| self.earlier.hooks(digest)).unwrap_or(&NONE)
    }

    /// A Bundle that is being deleted may watch the kind in another version.
    pub fn kind_of_hook(&self, gvk: &Gvk) -> Result<Kind, Reason> {
        let group_kind = gvk.group_kind();
        match (self.kind(gvk), self.listed_kind(&group_kind).filter(|_| self.is_deleting())) {
            (KindState::Listed(kind), _) => Ok(kind.clone()),
            (_, Some(other)) => {
                let mut kind = Kind { crd: None, ..other.clone() };
                kind.resource.gvk = gvk.clone();
                Ok(kind)
            }
            (KindState::Failing(why), _) => Err(Reason::KindNotWatched(why.clone())),
            (KindState::Unwatchable, _) => Err(Reason::KindUnwatchable(gvk.to_string())),
            (KindState::Pending, _) if !self.knows_all_of(&group_kind) => Err(Reason::Checking),
            (KindState::Pending | KindState::Unknown, _) => Err(Reason::KindUnknown(gvk.to_string())),
        }
    }

    pub fn earlier(&self) -> &Earlier {
        &self.earlier
    }

    /// What the last revision that was applied to every object declares of this one, if a replay has brought that.
    pub fn declaration_in_force(&self, key: &ObjectKey) -> Option<&Declaration> {
        self.earlier.in_content(key, &self.rollout.record()?.in_force.as_ref()?.content)
    }

    /// Whether no later revision has begun to write or prune objects.
    pub fn has_only_revision_in_force(&self) -> bool {
        self.rollout.record().is_some_and(|rollouts| rollouts.written == Written::All)
    }

    /// `cause` is what the pods of the hook that is running say.
    pub fn account(&self, cause: Option<&str>) -> Account {
        let refused = |why: &str| Account::new(RolloutReason::Refused, Some(SyncReason::Invalid), why);
        let current = self.rollout.current().filter(|_| self.is_rollout_declared());
        let is_done = current.is_some_and(|rollout| rollout.step == Step::Done);
        match (current, self.flaws().first()) {
            _ if self.rollout.is_of_newer_version() => refused(
                "a newer version of trueup has recorded its rollouts, so nothing new is written; upgrade trueup",
            ),
            _ if let Some(awaited) = self.awaited_source().filter(|_| is_done || current.is_none()) => {
                Account::new(RolloutReason::Checking, Some(SyncReason::Waiting), awaited.to_string())
            }
            (None, Some(flaw)) if self.is_deleting() => {
                Account::new(RolloutReason::Checking, Some(SyncReason::Waiting), flaw)
            }
            (None, Some(flaw)) => refused(flaw),
            (None, None) => Account::new(RolloutReason::Checking, None, "the watcher is of an earlier version"),
            _ if !is_done
                && !self.is_deleting()
                && let Some(cycle @ Reason::DependencyCycle(_)) = self.dependencies.problem() =>
            {
                refused(&cycle.to_string())
            }
            (Some(rollout), _) => {
                let hooks = self.hooks();
                let hindrance = self.rollout.hindrance();
                account(
                    rollout,
                    Circumstances { bundle: &self.id, hooks, writes: self.options().writes(), hindrance, cause },
                )
            }
        }
    }

    pub fn dependencies(&self) -> &Dependencies {
        &self.dependencies
    }

    pub fn poll_dependencies(&mut self, outbox: &mut Outbox) {
        let Self { id, desired, dependencies, .. } = self;
        let deadline = after(outbox.now, DEADLINE);
        let generation = desired.generation;
        dependencies.poll(outbox, |action| Command {
            bundle: id.clone(),
            generation,
            deadline,
            bundle_version: None,
            action,
        });
    }

    pub fn finish_dependency_check(&mut self, outcome: &Outcome, now: Timestamp) {
        self.dependencies.finish(outcome, now);
    }

    pub fn end_dependency_backoff(&mut self) {
        self.dependencies.end_backoff();
    }
}
