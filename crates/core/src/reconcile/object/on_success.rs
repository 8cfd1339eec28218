//! Works out what follows when the server has accepted a command for an object.

use jiff::Timestamp;

use super::addition_removal::Addition;
use super::conclusion::{Conclusion, Sent};
use super::intent::{ApplyCause, Intent};
use super::settlement::{Settlement, Source};
use super::transition::{Access, Phase, Progress, Retry, Transition};
use crate::bundle::Repair;
use crate::diff::{self, Path};
use crate::kubernetes::kinds;
use crate::kubernetes::object::text;
use crate::model::compact::CompactSettled;
use crate::model::live::{Drift, Live};
use crate::model::tracking;
use crate::plan::conflict_search::ConflictSearch;
use crate::plan::reason::Reason;
use crate::reconcile::dispatch::{Blame, Event};

pub fn on_deleted(sent: Sent) -> Conclusion {
    let event = if sent.state.declaration().is_some() { Event::Replaced } else { Event::Pruned };
    Conclusion::of(Transition::FailureCleared).with_event(event)
}

pub fn on_success(intent: Intent, reply: &Live, sent: Sent) -> Conclusion {
    let mut in_any_case = Conclusion::default();
    if !matches!(intent, Intent::CheckClaim(_)) {
        in_any_case = in_any_case.and(Transition::Access(Access::Confirmed));
    }
    if !intent.is_dry_run() || matches!(intent, Intent::CheckAccess | Intent::Settle) {
        in_any_case = in_any_case.and(Transition::FailureCleared);
    }
    let accepted = Accepted { sent, reply };
    in_any_case.then(match intent {
        Intent::CheckAccess | Intent::Delete | Intent::RemoveHookFinalizer => Conclusion::default(),
        Intent::CheckClaim(claimant) => Conclusion::of(Transition::ClaimConfirmed(claimant)),
        Intent::Settle => accepted.settle(Source::DryRun),
        Intent::Apply(cause) => accepted.applied(cause),
        Intent::Repair { drift, .. } => accepted.patched(drift),
        Intent::Rewrite { .. } => Conclusion::of(Transition::Progressed(Progress::Patched)),
        Intent::SearchConflicts(search) => accepted.searched(search),
        // The create was accepted, so the object has gone meanwhile, and the watch will say so.
        Intent::Validate(_) => sent.await_change(Reason::ChangedMeanwhile),
        Intent::MigrateVersions if reply.owners.include_other_version(text(&reply.object["apiVersion"])) => {
            sent.fail(Reason::VersionsNotMigrated, Retry::WithBackoff)
        }
        Intent::MigrateVersions => Conclusion::default(),
        Intent::TryCopy(paths) => accepted.copied(paths),
        // The settled form has the tracking as it was before.
        Intent::RecordIgnored(_) => Conclusion::of(Transition::SettlementOutdated),
        Intent::RemoveAdditions { additions, dry_run } => accepted.removed(additions, dry_run),
        Intent::Disown if sent.plan.is_some() => Conclusion::enter(Phase::NeedsApply(ApplyCause::NewDeclaration)),
        Intent::Disown | Intent::HandOver(_) => accepted.let_go(),
    })
}

struct Accepted<'a> {
    sent: Sent<'a>,
    reply: &'a Live,
}

impl Accepted<'_> {
    fn changed_object(&self) -> bool {
        self.sent.live.is_none_or(|live| live.resource_version() != self.reply.resource_version())
    }

    fn settle(&self, source: Source) -> Conclusion {
        let Some(plan) = self.sent.plan else { return Conclusion::default() };
        let settlement = Settlement::new(plan, self.sent.live, self.reply, source);
        Conclusion::of(Transition::Settled(Box::new(settlement), self.sent.now))
    }

    fn applied(&self, cause: ApplyCause) -> Conclusion {
        let Some(plan) = self.sent.plan else { return Conclusion::default() };
        let applied = self.settle(Source::Applied).and(Transition::Applied);
        match (cause, self.sent.live) {
            (ApplyCause::Resettle, _) => applied,
            // The digest of a Secret changes with the sealing key.
            (ApplyCause::Repair(_), Some(live)) if plan.is_tracked && !plan.is_current && self.only_retracked(live) => {
                applied
            }
            (ApplyCause::Repair(drift), _) => applied.then(self.repaired(drift)),
            (ApplyCause::NewDeclaration, None) => applied.with_event(Event::Created),
            (ApplyCause::NewDeclaration, Some(_)) if plan.is_tracked => {
                let unchanged = plan.unchanged_fields(self.reply);
                let phase = match plan.ignored_after(self.reply) {
                    Some(left) => Phase::RecordingIgnored(left),
                    None if unchanged.is_empty() => Phase::Idle,
                    None => Phase::CheckingIgnored(unchanged),
                };
                applied.and(Transition::Entered(phase)).with_event(Event::Changed)
            }
            (ApplyCause::NewDeclaration, Some(live)) => {
                let from = live.owners.iter().filter_map(|owner| kinds::tool_of(&owner.manager)).collect();
                let changed = Blame::of(&live.blame(live.changed_in(self.reply))).paths;
                applied.with_event(Event::Adopted { from, changed })
            }
        }
    }

    /// Whether the write has changed nothing but the tracking.
    fn only_retracked(&self, live: &Live) -> bool {
        let bookkeeping = [tracking::path(), Path::of(["metadata", "resourceVersion"])];
        diff::changes(&live.object, &self.reply.object).iter().all(|change| bookkeeping.contains(&change.path))
    }

    fn copied(&self, paths: Vec<Path>) -> Conclusion {
        match self.sent.plan.map(|plan| plan.stored_as_declared(self.reply, paths)) {
            Some(ignored) if !ignored.is_empty() => Conclusion::enter(Phase::RecordingIgnored(ignored)),
            _ => Conclusion::default(),
        }
    }

    /// A repair has written the declared values, so the reply has what the server makes of them today.
    fn patched(&self, drift: Drift) -> Conclusion {
        let settled = self.sent.state.settlement().and_then(|settlement| settlement.settled.expand());
        let (Some(settled), Some(plan)) = (settled, self.sent.plan) else { return Conclusion::default() };
        let mut different = diff::enforce(&settled, &self.reply.object, &self.reply.owners, &plan.mask(), &[]).drifted;
        different.retain(|path| drift.iter().any(|(repaired, _)| path.starts_with(repaired)));
        if different.is_empty() {
            return self.repaired(drift);
        }
        if different.iter().all(|path| path.get(&self.reply.object).is_some() && *path != tracking::path()) {
            let settled = CompactSettled::new(&plan.settle_repaired(&settled, self.reply, &different));
            return Conclusion::of(Transition::Resettled(settled)).then(self.repaired(drift));
        }
        // Only an apply shows whether the server drops a field, or stores a list item under another key.
        let cause = if self.changed_object() { ApplyCause::Resettle } else { ApplyCause::Repair(drift.clone()) };
        Conclusion::enter(Phase::NeedsApply(cause)).then(self.repaired(drift))
    }

    fn searched(&self, mut search: Box<ConflictSearch>) -> Conclusion {
        if !search.is_done() {
            search.accepted();
            return Conclusion::enter(Phase::SearchingConflicts(search));
        }
        match (search.drift.clone(), self.sent.live) {
            (Some(mut drift), Some(live)) => {
                drift.extend(live.blame(search.removed().iter().cloned()));
                self.patched(drift)
            }
            _ => Conclusion::of(Transition::Progressed(Progress::Patched)),
        }
    }

    fn removed(&self, additions: Vec<Addition>, dry_run: bool) -> Conclusion {
        let mut changed = Vec::new();
        let mut restored = Vec::new();
        for (path, value) in additions {
            let left = path.get(&self.reply.object);
            if left != Some(&value) {
                changed.push(path.clone());
            }
            if let Some(default) = left {
                restored.push((path, default.clone()));
            }
        }
        let tried = Conclusion::of(Transition::AdditionsTried(restored));
        match self.sent.live {
            _ if changed.is_empty() => tried,
            Some(live) if !dry_run => tried.then(self.repaired(live.blame(changed))),
            _ => tried.and(Transition::AdditionDryRunsDone),
        }
    }

    fn let_go(&self) -> Conclusion {
        if self.reply.tracked_by(&self.sent.bundle.id().uid).is_some() {
            return self.sent.fail(Reason::TrackingRestored, Retry::WithBackoff);
        }
        let is_hook = self.sent.live.and_then(|live| live.tracking.as_ref()).is_some_and(|it| it.hook.is_some());
        Conclusion { event: (!is_hook).then_some(Event::Released), ..Conclusion::default() }
    }

    /// A write that changed nothing is no repair. It counts as contention, so that it cannot be repeated without end.
    fn repaired(&self, drift: Drift) -> Conclusion {
        let Sent { state, origin, now, .. } = self.sent;
        let Blame { paths, manager } = Blame::of(&drift);
        let untraced = self.sent.live.and_then(|live| live.explain_untraced(&drift));
        let counted = Conclusion::of(Transition::Repaired(drift, now));
        if !self.changed_object() {
            return counted;
        }
        counted.with_event(Event::Repaired(Repair {
            time: Timestamp::from_millisecond(now.as_millisecond()).unwrap_or(now),
            object: (&**state.key()).into(),
            paths,
            manager,
            untraced,
            duration_ms: origin.map(|origin| origin.age_ms(now)),
            trace_id: origin.and_then(|origin| origin.trace_id.clone()),
        }))
    }
}
