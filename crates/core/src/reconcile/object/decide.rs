//! Decides what a declared object needs. It changes nothing: what it learns goes into the findings.

use super::decision::{Decision, DecisionInput, Findings, finalizers};
use super::health::assess;
use super::intent::{ApplyCause, Intent};
use super::observation::Observation;
use super::settlement::Source;
use super::state::ObjectState;
use super::transition::{Access, Phase, Progress, Transition};
use crate::bundle::{ManualAdditions, SyncReason};
use crate::diff::{self, Path};
use crate::health::Health;
use crate::kubernetes::kinds;
use crate::model::declaration::Declaration;
use crate::model::kind::Kind;
use crate::model::live::Live;
use crate::model::tracking;
use crate::plan::apply::Plan;
use crate::plan::job::{self, Sighting};
use crate::plan::order::{Stage, Step};
use crate::plan::ownership::{self, Ownership};
use crate::plan::reason::{self, Difference, Reason};
use crate::reconcile::gates::Gate;
use crate::reconcile::status::report::Role;

/// A declared object of which all is known.
#[derive(Clone, Copy)]
pub struct Declared<'a> {
    pub declaration: &'a Declaration,
    pub kind: &'a Kind,
    pub plan: &'a Plan<'a>,
    pub live: Option<&'a Live>,
}

pub fn decide(state: &ObjectState, input: DecisionInput, object: Declared) -> (Decision, Findings) {
    let mut decider = Decider { state, input, object, findings: Findings::new(state, input) };
    let decision = decider.decide();
    (decision, decider.findings)
}

/// What an object needs whose kind the cluster does not serve.
pub fn decide_without_kind(declaration: &Declaration, input: DecisionInput) -> Decision {
    // The Bundle may be about to install the CRD itself.
    match gate_for_new_declaration(declaration, input) {
        Some(gate) if input.bundle.options().writes() => Decision::Await(gate),
        _ => Decision::Rest(Reason::KindUnknown(declaration.gvk().to_string())),
    }
}

/// What a new or changed declaration still waits for.
fn gate_for_new_declaration(declaration: &Declaration, input: DecisionInput) -> Option<Gate> {
    let Stage { wave, step } = Stage::new(&declaration.key, declaration.wave);
    match step {
        Step::Containers => input.first_closed([Gate::DependenciesReady, Gate::LowerWavesReady(wave)]),
        Step::Others => {
            input.first_closed([Gate::DependenciesReady, Gate::LowerWavesReady(wave), Gate::ContainersTried(wave)])
        }
    }
}

struct Decider<'a> {
    state: &'a ObjectState,
    input: DecisionInput<'a>,
    object: Declared<'a>,
    findings: Findings,
}

impl Decider<'_> {
    fn decide(&mut self) -> Decision {
        let Self { state, input, object, .. } = *self;
        let options = input.bundle.options();
        let ownership = ownership::verdict(input.bundle.id(), object.live, state.claims().holder.as_deref());
        let in_force = self.is_in_force(ownership);
        self.describe(ownership, in_force);

        let has_run = self.is_expired_job();
        if options.suspend {
            return Decision::Rest(Reason::Suspended);
        }
        if has_run {
            return Decision::Rest(Reason::InSync);
        }
        let held_until = options.held_until(state.key(), input.now);
        self.findings.wake_at(held_until);
        let writes = options.writes() && held_until.is_none();
        let is_new = !in_force && state.progress() != Progress::Applied;
        if writes
            && is_new
            && let Some(gate) = gate_for_new_declaration(object.declaration, input)
        {
            return Decision::Await(gate);
        }
        if let Ownership::Other(holder) = ownership {
            return Decision::disclose(state, Reason::OwnedElsewhere(holder.to_string()));
        }
        if let Some(live) = object.live
            && state.is_being_deleted(live)
        {
            self.findings.report.role = Role::Unapplied;
            if !live.is_terminating() {
                return Decision::AwaitWatcher;
            }
            return Decision::disclose(state, Reason::AwaitingRecreation(finalizers(live)));
        }
        if !writes {
            return self.only_report(held_until.map(Reason::Held));
        }
        if !in_force && let Some(gate) = input.first_closed([Gate::Prepared]) {
            return Decision::Await(gate);
        }
        if let Some(intent) = self.continue_phase() {
            return Decision::Send(intent);
        }
        match object.live {
            Some(_) if in_force && state.progress() == Progress::Patched => {
                Decision::Send(Intent::Apply(ApplyCause::NewDeclaration))
            }
            Some(live) if in_force => self.defend(live),
            _ => self.introduce(),
        }
    }

    /// Whether the current declaration has been applied to this very object, even if its tracking has been removed.
    fn is_in_force(&self, ownership: Ownership) -> bool {
        match ownership {
            Ownership::Ours(_) => ownership.is_current(&self.object.declaration.digest),
            _ => self.state.settlement().is_some_and(|settlement| settlement.source == Source::Applied),
        }
    }

    /// Fills in the parts of the report that do not depend on the decision.
    fn describe(&mut self, ownership: Ownership, in_force: bool) {
        let Self { state, input, object, .. } = *self;
        let is_refused = state
            .failure()
            .is_some_and(|failure| matches!(failure.reason.sync(), SyncReason::Invalid | SyncReason::Immutable));
        let is_under_way = state.progress() == Progress::Patched
            || !matches!(state.phase(), Phase::Idle | Phase::AwaitingDeletion { .. });
        let report = &mut self.findings.report;
        if in_force && !matches!(ownership, Ownership::Other(_)) && !is_under_way && !is_refused {
            report.role = Role::Applied;
        }
        if state.access() == Access::Confirmed {
            report.health = Some(assess(input.bundle, object.kind, object.live));
            report.yielded = object.plan.yielded.clone();
        }
    }

    /// Keeps the record of a Job with a time to live, and says whether that time has removed it.
    fn is_expired_job(&mut self) -> bool {
        let Self { state, input, object, .. } = *self;
        if !kinds::traits(state.key()).expires {
            return false;
        }
        let deleted = match state.observation() {
            Observation::Deleted(last) => Live::parse(&last.object()).ok(),
            _ => None,
        };
        let sighting = match (object.live, &deleted) {
            (Some(live), _) => Sighting::Present(live),
            (None, Some(last)) => Sighting::Deleted(last),
            (None, None) => Sighting::Missing,
        };
        let health = |job: &Live| assess(input.bundle, object.kind, Some(job)).reason;
        match job::verdict(object.declaration, &input.bundle.id().uid, input.job, sighting, health, input.now) {
            job::Verdict::Ordinary => self.findings.job = None,
            job::Verdict::Started(record) => self.findings.job = Some(record),
            job::Verdict::HasRun(record) => {
                self.findings.report.role = Role::Applied;
                self.findings.report.health = Some(Health::new(record.health, reason::expired_job(record.health)));
                self.findings.job = Some(record);
                return true;
            }
        }
        false
    }

    /// The command that the outcome of the last one calls for.
    fn continue_phase(&self) -> Option<Intent> {
        self.object.live?;
        match self.state.phase().clone() {
            Phase::Idle | Phase::AwaitingDeletion { .. } => None,
            Phase::NeedsApply(cause) => Some(Intent::Apply(cause)),
            Phase::SearchingConflicts(search) => Some(Intent::SearchConflicts(search)),
            Phase::Validating(error) => Some(Intent::Validate(*error)),
            Phase::Recreating { .. } => Some(Intent::Delete),
        }
    }

    /// Brings a declaration into force: on a missing object, on one that nobody tracks, or over an older one.
    fn introduce(&mut self) -> Decision {
        let Self { state, input, object, .. } = *self;
        let whole_object = Path::default();
        let contest = self.review_contention(std::slice::from_ref(&whole_object));
        if state.contention().paused(input.now).contains(&whole_object)
            && let Some(contest) = contest
        {
            return Decision::Rest(contest);
        }
        let apply = Intent::Apply(match state.progress() {
            Progress::Applied => ApplyCause::Repair(vec![(whole_object, None)]),
            Progress::New | Progress::Patched => ApplyCause::NewDeclaration,
        });
        let Some(live) = object.live else { return Decision::Send(apply) };
        if !object.plan.is_tracked && state.previous_fields().is_none() {
            // An apply would remove the fields that trueup wrote for another Bundle.
            return Decision::Send(if live.owners.include_trueup() { Intent::Disown } else { apply });
        }
        let rewrite = object.plan.rewrite(live, state.previous_fields());
        Decision::Send(if rewrite.needs_patch { Intent::Rewrite { target: rewrite.target } } else { apply })
    }

    /// Keeps a declaration that is in force.
    fn defend(&mut self, live: &Live) -> Decision {
        let Self { state, input, object: Declared { plan, .. }, .. } = *self;
        self.findings.transitions.push(Transition::Progressed(Progress::Applied));
        let Some(settlement) = state.settlement() else { return Decision::Send(Intent::Settle) };
        let Some(settled) = settlement.settled.expand() else { return Decision::Send(Intent::Settle) };
        self.findings.wake_at(settlement.expires);

        let paused = state.contention().paused(input.now);
        let diff::Enforced { mut target, mut drifted } =
            diff::enforce(&settled, &live.object, &live.owners, &plan.mask(), &paused);
        // Without its tracking and its ownership, the object could be neither pruned nor rid of a retired field.
        let lost_ownership = settlement.is_owned && !live.owners.include_trueup();
        let lost_tracking = !plan.is_tracked && settlement.dropped.is_none();
        let needs_apply = lost_ownership || lost_tracking;
        if needs_apply && !drifted.contains(&tracking_path()) {
            drifted.push(tracking_path());
        }
        let contest = self.review_contention(&drifted);
        let (waiting, due): (Vec<_>, Vec<_>) = drifted.into_iter().partition(|path| paused.contains(path));
        self.findings.report.drifted = waiting;
        if needs_apply && due.contains(&tracking_path()) {
            return Decision::Send(Intent::Apply(ApplyCause::Repair(live.blame(due))));
        }
        if !due.is_empty() {
            plan.follow_twins(&live.object, &mut target);
            return Decision::Send(Intent::Repair { target, drift: live.blame(due) });
        }

        let added = diff::additions(&settled, &live.object, &live.owners, &plan.mask());
        self.findings.report.added = diff::notable(added.clone(), &live.object);
        if input.bundle.options().manual_additions == ManualAdditions::Remove
            && let Some(intent) = self.remove_additions(&added, live, &paused)
        {
            return Decision::Send(intent);
        }
        Decision::Rest(settlement.dropped.clone().or(contest).unwrap_or(Reason::InSync))
    }

    fn remove_additions(&mut self, added: &[Path], live: &Live, paused: &[Path]) -> Option<Intent> {
        let removal = self.state.addition_removal();
        let mut additions = removal.removable(added, &live.object);
        let paths: Vec<Path> = additions.iter().map(|(path, _)| path.clone()).collect();
        self.review_contention(&paths);
        additions.retain(|(path, _)| !paused.contains(path));
        if additions.is_empty() {
            self.findings.transitions.push(Transition::AdditionsTried(Vec::new()));
            return None;
        }
        Some(Intent::RemoveAdditions { additions, dry_run: removal.needs_dry_run() })
    }

    /// Ends the contests whose repair has stood, and returns one that goes on.
    fn review_contention(&mut self, drifted: &[Path]) -> Option<Reason> {
        let mut contention = self.state.contention().clone();
        self.findings.wake_at(contention.review(drifted, self.input.now));
        let contest = contention.contest();
        if contention != *self.state.contention() {
            self.findings.transitions.push(Transition::ContentionReviewed(contention));
        }
        contest
    }

    /// Says what would be written, for an object that is held or only observed.
    fn only_report(&mut self, hold: Option<Reason>) -> Decision {
        let Self { state, object: Declared { plan, live, .. }, .. } = *self;
        if let Some(intent @ Intent::Validate(_)) = self.continue_phase() {
            return Decision::Send(intent);
        }
        let Some(settlement) = state.settlement() else { return Decision::Send(Intent::Settle) };
        let Some(settled) = settlement.settled.expand() else { return Decision::Send(Intent::Settle) };
        self.findings.wake_at(settlement.expires);

        let mut drifted = vec![Path::default()];
        if let Some(live) = live {
            drifted = diff::enforce(&settled, &live.object, &live.owners, &plan.mask(), &[]).drifted;
            drifted.retain(|path| *path != tracking_path());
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
        Decision::Rest(settlement.dropped.clone().or(hold).unwrap_or(difference))
    }
}

fn tracking_path() -> Path {
    Path::of(["metadata", "annotations", tracking::ANNOTATION])
}
