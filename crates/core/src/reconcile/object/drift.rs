//! Compares an object with its settled form, and decides what to do about the drift.

use super::decision::{Decision, DecisionInput, DeclaredObject, Findings};
use super::intent::{ApplyCause, Intent};
use super::kept_fields;
use super::settlement::Source;
use super::state::ObjectState;
use super::transition::{Progress, Transition};
use crate::bundle::ManualAdditions;
use crate::diff::{self, Path};
use crate::model::live::Live;
use crate::model::tracking;
use crate::plan::conflict_search::ConflictSearch;
use crate::plan::reason::{Difference, Reason};

pub struct Comparer<'a> {
    pub state: &'a ObjectState,
    pub input: DecisionInput<'a>,
    pub object: DeclaredObject<'a>,
    pub findings: &'a mut Findings,
}

impl Comparer<'_> {
    /// Keeps a declaration that is in force.
    pub fn repair_drift(&mut self, live: &Live) -> Decision {
        let Self { state, input, object: DeclaredObject { plan, .. }, .. } = *self;
        self.findings.transitions.push(Transition::Progressed(Progress::Applied));
        let Some(settlement) = state.settlement() else { return Decision::Send(Intent::Settle) };
        let Some(settled) = settlement.settled.expand() else { return Decision::Send(Intent::Settle) };
        self.findings.wake_at(settlement.expires);

        let mut spared = state.contention().paused(input.now);
        spared.extend(settlement.unrestorable_in(live).map(|known| known.path.clone()));
        let diff::Enforced { target, mut drifted } =
            diff::enforce(&settled, &live.object, &live.owners, &plan.mask(), &spared);
        // Without its tracking and its ownership, the object could be neither pruned nor rid of a retired field.
        let lost_ownership = settlement.is_owned && !live.owners.include_trueup();
        let lost_tracking = !plan.is_tracked && settlement.dropped.is_none();
        let needs_apply = lost_ownership || lost_tracking;
        if needs_apply && !drifted.contains(&tracking::path()) {
            drifted.push(tracking::path());
        }
        let contest = self.review_contention(&drifted);
        let (mut left, due): (Vec<_>, Vec<_>) = drifted.into_iter().partition(|path| spared.contains(path));
        let mut problem = None;
        for known in settlement.unrestorable_in(live) {
            match &known.problem {
                Some(reason) if left.contains(&known.path) => problem = Some(reason.clone()),
                Some(_) => {}
                None => self.findings.report.yielded.extend(left.extract_if(.., |path| *path == known.path)),
            }
        }
        self.findings.report.drifted = left;
        if needs_apply && due.contains(&tracking::path()) {
            return Decision::Send(Intent::Apply(ApplyCause::Repair(live.blame(due))));
        }
        if !due.is_empty() {
            let target = plan.repair_target(&settled, live, target, &due);
            let drift = live.blame(due);
            let Some(refusal) = &settlement.refusal else { return Decision::Send(Intent::Repair { target, drift }) };
            let search = ConflictSearch::new(live, plan, (target, settled), Some(drift), *refusal.clone());
            return Decision::Send(Intent::SearchConflicts(Box::new(search)));
        }

        let added = diff::additions(&settled, &live.object, &live.owners, &plan.mask());
        self.findings.report.added = diff::notable(added.clone(), &live.object);
        let mut superseded = kept_fields::review(&mut self.findings.remembered.facts, live);
        superseded.retain(|path| !plan.is_exempt(path));
        let unwanted = match input.bundle.options().manual_additions {
            ManualAdditions::Remove => Some(added),
            ManualAdditions::Keep => Some(superseded).filter(|paths| !paths.is_empty()),
        };
        if let Some(intent) = unwanted.and_then(|paths| self.remove_additions(&paths, live, &spared)) {
            return Decision::Send(intent);
        }
        Decision::Rest(settlement.dropped.as_deref().cloned().or(problem).or(contest).unwrap_or(Reason::InSync))
    }

    fn remove_additions(&mut self, added: &[Path], live: &Live, paused: &[Path]) -> Option<Intent> {
        let removal = self.state.addition_removal();
        let mut additions = removal.removable(added, &live.object);
        let paths: Vec<Path> = additions.iter().map(|(path, _)| path.clone()).collect();
        self.review_contention(&paths);
        additions.retain(|(path, _)| !paused.contains(path));
        if additions.is_empty() {
            self.findings.transitions.push(Transition::AdditionDryRunsDone);
            return None;
        }
        Some(Intent::RemoveAdditions { additions, dry_run: removal.needs_dry_run() })
    }

    /// Ends the contests whose repair has stood, and returns one that goes on.
    pub fn review_contention(&mut self, drifted: &[Path]) -> Option<Reason> {
        let mut contention = self.state.contention().clone();
        self.findings.wake_at(contention.review(drifted, self.input.now));
        let contest = contention.contest();
        if contention != *self.state.contention() {
            self.findings.transitions.push(Transition::ContentionReviewed(contention));
        }
        contest
    }

    /// Says what would be written, for an object that is held or only observed.
    pub fn only_report(&mut self, hold: Option<Reason>) -> Decision {
        let Self { state, object: DeclaredObject { plan, live, .. }, .. } = *self;
        let Some(settlement) = state.settlement() else { return Decision::Send(Intent::Settle) };
        let Some(settled) = settlement.settled.expand() else { return Decision::Send(Intent::Settle) };
        self.findings.wake_at(settlement.expires);

        let mut drifted = vec![Path::default()];
        if let Some(live) = live {
            drifted = diff::enforce(&settled, &live.object, &live.owners, &plan.mask(), &[]).drifted;
            drifted.retain(|path| *path != tracking::path());
            // No write shows whether the server would really undo this drift, so a dry run has to.
            let is_unconfirmed = settlement.confirmed_drift.as_ref().is_some_and(|confirmed| *confirmed != drifted);
            if !drifted.is_empty() && is_unconfirmed {
                self.findings.transitions.push(Transition::SettlementOutdated);
                return Decision::Send(Intent::Settle);
            }
            self.findings.transitions.push(Transition::DriftConfirmed(drifted.clone()));
            if settlement.source == Source::DryRun {
                drifted.extend(plan.rewrite(live, state.previous_fields()).retired);
            }
            let added = diff::additions(&settled, &live.object, &live.owners, &plan.mask());
            self.findings.report.added = diff::notable(added, &live.object);
        }
        self.findings.report.drifted = drifted.clone();
        let difference = match live {
            None => Reason::Drifted(Difference::Missing),
            Some(_) if drifted.is_empty() => Reason::InSync,
            Some(_) => Reason::Drifted(Difference::At(drifted)),
        };
        Decision::Rest(settlement.dropped.as_deref().cloned().or(hold).unwrap_or(difference))
    }
}
