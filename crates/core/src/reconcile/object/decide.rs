//! Decides what a declared object needs. It changes nothing: what it learns goes into the findings.

use super::decision::{Decision, DecisionInput, DeclaredObject, Findings, finalizers};
use super::drift::Comparer;
use super::health::assess;
use super::intent::{ApplyCause, Intent};
use super::kept_fields;
use super::settlement::Source;
use super::state::ObjectState;
use super::transition::{Access, Phase, Progress};
use crate::bundle::HealthReason;
use crate::diff::Path;
use crate::health::cause::Workload;
use crate::health::{self, Health};
use crate::kubernetes::kinds;
use crate::model::declaration::{Declaration, keep_of};
use crate::model::live::Live;
use crate::plan::apply::Scaling;
use crate::plan::job::{self, Sighting};
use crate::plan::order::{Stage, Step};
use crate::plan::ownership::{self, Ownership};
use crate::plan::prune;
use crate::plan::reason::{self, Reason};
use crate::reconcile::status::gate::Gate;
use crate::reconcile::status::report::{Inquiry, Role};
use crate::rollout::permit::Permit;

pub fn decide(state: &ObjectState, input: DecisionInput, object: DeclaredObject) -> (Decision, Findings) {
    let mut decider = Decider { state, input, object, findings: Findings::new(state, input) };
    let decision = decider.decide();
    (decision, decider.findings)
}

/// What an object needs whose kind the cluster does not serve.
pub fn decide_without_kind(declaration: &Declaration, input: DecisionInput) -> Decision {
    // The Bundle may be about to install the CRD itself.
    let crd = input.bundle.declared().crds.get(&declaration.gvk()).map(|crd| Gate::CrdNoLongerPending(crd.clone()));
    match gate_for_new_declaration(declaration, None, input).or_else(|| input.first_closed(crd)) {
        Some(gate) if input.bundle.options().writes() => Decision::Await(gate),
        _ => Decision::Rest(Reason::KindUnknown(declaration.gvk().to_string())),
    }
}

/// What a new or changed declaration still waits for.
fn gate_for_new_declaration(declaration: &Declaration, live: Option<&Live>, input: DecisionInput) -> Option<Gate> {
    let stage = Stage::new(&declaration.key, declaration.wave);
    let is_missing_container = stage.step == Step::Containers && live.is_none();
    let permit = if is_missing_container { Permit::Containers } else { Permit::UpToWave(stage.wave) };
    input.first_closed([
        Gate::DependenciesReady,
        Gate::Rollout(permit),
        Gate::LowerWavesReady(stage.wave),
        Gate::EarlierStepsTried(stage),
    ])
}

struct Decider<'a> {
    state: &'a ObjectState,
    input: DecisionInput<'a>,
    object: DeclaredObject<'a>,
    findings: Findings,
}

impl Decider<'_> {
    fn decide(&mut self) -> Decision {
        let Self { state, input, object, .. } = *self;
        let options = input.bundle.options();
        let ownership = ownership::verdict(input.bundle.id(), object.live, state.claims().holder.as_ref());
        let in_force = self.is_in_force(ownership);
        self.describe(ownership, in_force);
        self.remember(ownership, in_force);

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
            && let Some(gate) = gate_for_new_declaration(object.declaration, object.live, input)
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
            Some(live) if in_force => self.comparer().repair_drift(live),
            _ => self.apply_declaration(),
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
        let is_under_way = state.progress() == Progress::Patched
            || !matches!(state.phase(), Phase::Idle | Phase::AwaitingDeletion { .. });
        // What a declared Bundle declares may be what this one has dropped, and is known only once it has a status.
        let is_unread_bundle = |live: &Live| {
            kinds::is_bundle(state.key())
                && live.object["status"]["observedGeneration"] != live.object["metadata"]["generation"]
        };
        let is_complete =
            !is_under_way && object.plan.ignored_change().is_none() && !object.live.is_some_and(is_unread_bundle);
        if in_force && is_complete && !matches!(ownership, Ownership::Other(_)) {
            self.findings.report.role = Role::Applied;
        }
        if state.access() == Access::Confirmed {
            self.describe_health();
            self.findings.report.yielded = object.plan.yielded.clone();
            let reported = object.live.and_then(|live| input.bundle.reporter().ok()?.read(state.key(), &live.object));
            self.findings.report.reported = reported.map(Box::new);
        }
        let report = &mut self.findings.report;
        if report.health_reason() != HealthReason::Healthy
            && let (Ownership::Ours(tracking), Some(live)) = (ownership, object.live)
        {
            report.unhealthy_since = tracking.since.filter(|since| *since > input.bundle.pruned_generation());
            if report.health_reason() == HealthReason::Degraded && in_force {
                report.degraded_since = tracking.at;
            }
            if tracking.used.is_some() {
                report.links_mut().needs = prune::needs(state.key(), live);
            }
        }
    }

    fn describe_health(&mut self) {
        let Self { input, object: DeclaredObject { kind, live, .. }, .. } = *self;
        let facts = &mut self.findings.remembered.facts;
        let mut health = assess(input.bundle, kind, live, facts);
        facts.had_status = health.reason == HealthReason::StatusPruned
            && kind.crd.as_ref().is_some_and(|crd| !crd.schema.has_status());
        let unhealthy = live.filter(|live| health.reason != HealthReason::Healthy && !live.is_terminating());
        match unhealthy.and_then(|live| Some((Workload::of(&live.object)?, live))) {
            Some((workload, live)) => {
                let is_over = health::finished_at(&live.object).is_some();
                let inquiry = Inquiry { workload, symptom: health.message.clone(), is_over };
                self.findings.report.inquiry = Some(Box::new(inquiry));
            }
            None => facts.cause = None,
        }
        if let Some(cause) = &facts.cause {
            health.message = format!("{}; {cause}", health.message.trim_end_matches('.'));
        }
        self.findings.report.health = Some(health);
    }

    /// Notes what must outlast a restart, and cannot be read from the object.
    fn remember(&mut self, ownership: Ownership, in_force: bool) {
        let Self { state, object: DeclaredObject { declaration, plan, live, scaling, .. }, .. } = *self;
        let facts = &mut self.findings.remembered.facts;
        facts.keep = match live {
            Some(live) if plan.is_tracked => {
                prune::unshown_keep(state.key(), keep_of(state.key(), &plan.declared), live)
            }
            _ => None,
        };
        facts.scaled = match scaling {
            Scaling::Scaler => true,
            Scaling::ScalerGone => !plan.has_declared_replicas(),
            Scaling::NoScaler => false,
        };
        let is_replaced = live.is_some() && !in_force && state.progress() == Progress::Applied;
        facts.replaced_at = is_replaced.then(|| declaration.digest.clone());
        facts.awaited = matches!(ownership, Ownership::Other(_)) && state.access() == Access::Confirmed;
    }

    /// Keeps the record of a Job with a time to live, and says whether that time has removed it.
    fn is_expired_job(&mut self) -> bool {
        let Self { state, input, object, .. } = *self;
        if !kinds::traits(state.key()).expires {
            return false;
        }
        let deleted = state.last_state();
        let sighting = match (object.live, &deleted) {
            (Some(live), _) => Sighting::Present(live),
            (None, Some(last)) => Sighting::Deleted(last),
            (None, None) => Sighting::Missing,
        };
        let health = |job: &Live| assess(input.bundle, object.kind, Some(job), &input.remembered.facts).reason;
        match job::verdict(
            object.declaration,
            &input.bundle.id().uid,
            input.remembered.job.as_ref(),
            sighting,
            health,
            input.now,
        ) {
            job::Verdict::Ordinary => self.findings.remembered.job = None,
            job::Verdict::Started(record) => self.findings.remembered.job = Some(record),
            job::Verdict::HasRun(record) => {
                self.findings.report.role = Role::Applied;
                self.findings.report.health = Some(Health::new(record.health, reason::expired_job(record.health)));
                self.findings.remembered.job = Some(record);
                return true;
            }
        }
        false
    }

    /// The command that the outcome of an earlier one calls for.
    fn continue_phase(&self) -> Option<Intent> {
        self.object.live?;
        match self.state.phase().clone() {
            Phase::Idle => self.object.plan.ignored_change().map(Intent::Validate),
            Phase::AwaitingDeletion { .. } => None,
            Phase::MigratingVersions => Some(Intent::MigrateVersions),
            Phase::CheckingIgnored(paths) => Some(Intent::TryCopy(paths)),
            Phase::RecordingIgnored(paths) => Some(Intent::RecordIgnored(paths)),
            Phase::NeedsApply(cause) => Some(Intent::Apply(cause)),
            Phase::SearchingConflicts(search) => Some(Intent::SearchConflicts(search)),
            Phase::Validating(error) => Some(Intent::Validate(*error)),
            Phase::Recreating { .. } => Some(Intent::Delete),
        }
    }

    /// Brings a declaration into force: on a missing object, on one that nobody tracks, or over an older one.
    fn apply_declaration(&mut self) -> Decision {
        let Self { state, input, object, .. } = *self;
        let whole_object = Path::default();
        let contest = self.comparer().review_contention(std::slice::from_ref(&whole_object));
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
        kept_fields::remember(&mut self.findings.remembered.facts, live, &rewrite.kept_by_others);
        Decision::Send(if rewrite.needs_patch { Intent::Rewrite { target: rewrite.target } } else { apply })
    }

    fn only_report(&mut self, hold: Option<Reason>) -> Decision {
        if let Some(intent @ Intent::Validate(_)) = self.continue_phase() {
            return Decision::Send(intent);
        }
        self.comparer().only_report(hold)
    }

    fn comparer(&mut self) -> Comparer<'_> {
        Comparer { state: self.state, input: self.input, object: self.object, findings: &mut self.findings }
    }
}
