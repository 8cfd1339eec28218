//! Decides when to act on an object that the Bundle tracks and does not declare.
//!
//! Whether it is deleted, kept or handed over is the verdict of [`crate::plan::prune`]. This file can put a delete off,
//! or give it up when the Bundle must go, and can never allow one.

use super::decision::{Decision, DecisionInput, Findings, finalizers};
use super::defence::BEFORE_PRUNING;
use super::intent::Intent;
use super::observation::Observation;
use super::state::ObjectState;
use super::transition::{Access, Transition};
use crate::bundle::{Facts, Keep, SyncReason};
use crate::health;
use crate::kubernetes::object::{is_older, is_ordered};
use crate::kubernetes::{kinds, pods};
use crate::model::bundle_id::BundleId;
use crate::model::declaration::{Declaration, wave_of};
use crate::model::kind::Kind;
use crate::model::live::Live;
use crate::plan::culprit;
use crate::plan::order::{DeleteStage, DeleteStep};
use crate::plan::ownership::{self, Ownership};
use crate::plan::prune::{self, Leftover, Protection, Verdict};
use crate::plan::reason::Reason;
use crate::reconcile::status::gate::Gate;
use crate::reconcile::status::report::{Activity, Role};
use crate::rollout::permit::Permit;

pub fn decide_undeclared(
    state: &ObjectState,
    input: DecisionInput,
    kind: Option<&Kind>,
    live: &Result<Option<Live>, String>,
) -> (Decision, Findings) {
    let mut findings = Findings::new(state, input);
    let bundle = input.bundle;
    let key = state.key();
    let is_unknown = *state.observation() == Observation::Unknown && !bundle.knows_all_of(&key.group_kind());
    let decision = match live {
        _ if is_unknown && state.last_keep() == Some(Keep::Always) => abandon(&mut findings, Reason::Kept),
        // What cannot be read is never deleted, and does not keep a Bundle from going.
        Err(error) if bundle.is_deleting() => abandon(&mut findings, Reason::ObjectUnreadable(error.clone())),
        Err(error) => Decision::Rest(Reason::ObjectUnreadable(error.clone())),
        Ok(Some(live)) if matches!(ownership::verdict(bundle.id(), Some(live), None), Ownership::Ours(_)) => {
            let last_declared = bundle.last_declaration(key).and_then(Declaration::keep);
            let claims = state.claims();
            let leftover = Leftover {
                key,
                live,
                bundle: bundle.id(),
                options: bundle.options(),
                occasion: bundle.occasion(key),
                declared_keep: Keep::combined([state.last_keep(), input.remembered.facts.keep, last_declared]),
                claimants: &claims.claimants,
                unreadable: &claims.unreadable,
                denied: &claims.denied,
                occupant: claims.occupant.as_deref(),
            };
            let wave = wave_of(&live.object).unwrap_or_default();
            let is_custom = kind.is_some_and(|kind| kind.crd.is_some());
            let stage = DeleteStage::new(key, wave, is_custom, bundle.is_own_permission(key, &live.object));
            Decider { state, input, leftover: &leftover, stage, findings: &mut findings }.decide()
        }
        // It is restored by its defender for as long as it would not have been pruned.
        Ok(_) => match input.first_closed(BEFORE_PRUNING).filter(|_| state.defender().is_some()) {
            Some(gate) if bundle.options().writes() => Decision::Await(gate),
            _ => Decision::Forget,
        },
    };
    (decision, findings)
}

fn abandon(findings: &mut Findings, reason: Reason) -> Decision {
    findings.report.role = Role::Abandoned;
    Decision::Rest(reason)
}

struct Decider<'a> {
    state: &'a ObjectState,
    input: DecisionInput<'a>,
    leftover: &'a Leftover<'a>,
    stage: DeleteStage,
    findings: &'a mut Findings,
}

impl Decider<'_> {
    fn decide(&mut self) -> Decision {
        let Leftover { key, live, declared_keep, .. } = *self.leftover;
        self.findings.transitions.push(Transition::Access(Access::Confirmed));
        let keep = prune::unshown_keep(key, declared_keep, live);
        if self.input.bundle.flaws().is_empty() {
            self.findings.remembered.facts = Facts::default();
        }
        self.findings.remembered.facts.keep = keep;

        let is_protected = prune::protection(self.leftover).is_some();
        if !is_protected && self.has_pods() {
            let links = self.findings.report.links_mut();
            links.is_outgoing = true;
            links.needs = prune::needs(key, live);
        }
        self.reason_not_to_write(is_protected).unwrap_or_else(|| self.carry_out_verdict())
    }

    /// Whether it is a workload whose pods may still run, while the Bundle goes on.
    fn has_pods(&self) -> bool {
        let Leftover { key, live, .. } = *self.leftover;
        let is_finished = kinds::traits(key).expires && health::finished_at(&live.object).is_some();
        let is_leaving = self.input.bundle.is_deleting() || self.state.is_being_deleted(live);
        pods::pod_spec(&live.object).is_some() && !is_finished && !is_leaving
    }

    fn reason_not_to_write(&mut self, is_protected: bool) -> Option<Decision> {
        let Self { state, input: DecisionInput { bundle, now, .. }, leftover, .. } = *self;
        let options = bundle.options();
        if bundle.is_deleting() && (!options.writes() || self.gives_up(is_protected)) {
            return Some(abandon(self.findings, Reason::LeftAsOrphan));
        }
        if state.is_being_deleted(leftover.live) {
            return Some(self.await_deletion(is_protected));
        }
        if options.suspend {
            return Some(Decision::Rest(Reason::Suspended));
        }
        if options.writes()
            && let Some(gate) = self.input.first_closed([Gate::Rollout(Permit::Pruning)])
            && !(matches!(bundle.permit(), Permit::UpToWave(_)) && self.blocks_a_write())
        {
            if !is_protected && leftover.claimants.is_empty() {
                self.findings.report.role = Role::PendingDelete(self.stage);
                self.await_blame();
            }
            return Some(Decision::Await(gate));
        }
        if let Some(until) = options.held_until(state.key(), now) {
            self.findings.wake_at(Some(until));
            // What goes after it waits too: its operator, its Namespace and its CRD.
            if !is_protected {
                self.findings.report.role = Role::PendingDelete(self.stage);
            }
            return Some(self.rest_unless_bundle_must_go(Reason::Held(until)));
        }
        if let Some(gate) = self.closed_while_pruning([Gate::Readable]) {
            return Some(Decision::Await(gate));
        }
        if !options.writes() {
            return Some(Decision::Rest(if is_protected { Reason::Kept } else { Reason::WouldBePruned }));
        }
        None
    }

    /// A Bundle outlives the objects that it deletes, but not those that somebody else does.
    fn await_deletion(&mut self, is_protected: bool) -> Decision {
        let live = self.leftover.live;
        let report = &mut self.findings.report;
        let is_awaited = !is_protected && !self.input.bundle.must_go();
        report.role = if is_awaited { Role::PendingDelete(self.stage) } else { Role::Abandoned };
        if live.is_terminating() {
            return Decision::Rest(Reason::AwaitingDeletion(finalizers(live)));
        }
        report.reason = Reason::Writing;
        report.activity = Activity::Writing;
        Decision::AwaitWatcher
    }

    fn carry_out_verdict(&mut self) -> Decision {
        let Self { input, leftover, .. } = *self;
        let gates = [Gate::SourcesAgree, Gate::DependenciesReady, Gate::AllApplied];
        let before_pruning = self.closed_while_pruning(gates);
        match prune::verdict(leftover, |is_inside| input.reports.find_declared(is_inside)) {
            Verdict::Delete => self.delete(before_pruning),
            Verdict::Orphan(Protection::Orphaning) => Decision::Send(Intent::Disown),
            Verdict::HandOver(other) | Verdict::InDoubt(other) if !self.may_write(&other) => {
                Decision::Send(Intent::CheckClaim(other))
            }
            Verdict::HandOver(claimant) => Decision::Send(Intent::HandOver(claimant)),
            Verdict::InDoubt(other) => self.rest_unless_bundle_must_go(Reason::InDoubt(other.to_string())),
            Verdict::KeepTracked => Decision::Rest(Reason::KeptSincePruneIsOff),
            Verdict::Orphan(_) => match before_pruning {
                Some(gate) => Decision::Await(gate),
                None => Decision::Send(Intent::Disown),
            },
            Verdict::Contains(occupant) => match before_pruning {
                Some(gate) => Decision::Await(gate),
                None => self.rest_unless_bundle_must_go(Reason::containing(occupant, leftover.bundle)),
            },
        }
    }

    /// Whether a dry run has shown that another Bundle's ServiceAccount may write the object.
    fn may_write(&self, other: &BundleId) -> bool {
        self.state.claims().confirmed.as_ref() == Some(other)
    }

    /// An object that a refusal points at goes first, since the rest may be waiting for just that.
    fn blocks_a_write(&self) -> bool {
        let aliases = culprit::aliases(self.leftover.key, &self.leftover.live.object);
        self.input.reports.links().is_blamed(self.state.key(), &aliases)
    }

    /// Has it looked at again if a refusal points at it.
    fn await_blame(&mut self) {
        self.findings.report.links_mut().aliases = culprit::aliases(self.leftover.key, &self.leftover.live.object);
    }

    fn delete(&mut self, before_pruning: Option<Gate>) -> Decision {
        let Self { state, input, leftover: &Leftover { live, .. }, .. } = *self;
        self.findings.report.role = Role::PendingDelete(self.stage);
        // The last declaration of a Bundle that is being deleted may protect the object.
        if input.bundle.has_outage()
            && !input.bundle.must_go()
            && let Some(gate) = input.first_closed([Gate::Readable])
        {
            return Decision::Await(gate);
        }
        if (!self.blocks_a_write() || before_pruning == Some(Gate::SourcesAgree))
            && !input.bundle.must_go()
            && let Some(wait) = before_pruning.map(Decision::Await).or_else(|| self.await_turn())
        {
            self.await_blame();
            return wait;
        }
        // The watcher says who else declares an object only once it has seen that this Bundle tracks it.
        let watched = state.watched_version();
        let version = live.resource_version();
        if is_older(watched, version) || (!is_ordered(version) && watched != version) {
            return Decision::AwaitWatcher;
        }
        Decision::Send(Intent::Delete)
    }

    /// What an object waits for among the other leftovers, and among the pods that may need it.
    fn await_turn(&mut self) -> Option<Decision> {
        let Self { input, leftover: &Leftover { key, live, .. }, stage, .. } = *self;
        if let Some(gate) = input.first_closed([Gate::LeftoversKnown]) {
            return Some(Decision::Await(gate));
        }
        if let Some(workload) = input.reports.links().user_of(key) {
            self.findings.report.role = Role::Retained;
            return Some(Decision::Rest(Reason::KeptForPods(Box::new((**workload).clone()))));
        }
        if self.has_pods() {
            let created = live.tracking.as_ref().and_then(|tracking| tracking.since).unwrap_or_default();
            if let Some(gate) =
                input.first_closed([Gate::SuccessorsHealthy(created.max(input.bundle.pruned_generation()))])
            {
                self.findings.report.role = Role::Retained;
                return Some(Decision::Await(gate));
            }
        }
        // What is retained may live in this Namespace, or run with these permissions.
        if stage.step >= DeleteStep::Containers
            && let Some(gate) = input.first_closed([Gate::NothingRetained])
        {
            self.findings.report.role = Role::Leftover;
            return Some(Decision::Await(gate));
        }
        if stage.is_own_permission()
            && input.bundle.is_deleting()
            && let Some(gate) = input.first_closed([Gate::Rollout(Permit::Everything), Gate::OthersDone])
        {
            return Some(Decision::Await(gate));
        }
        input.first_closed([Gate::EarlierDeletesDone(stage)]).map(Decision::Await)
    }

    /// These gates are about the new declaration, and a Bundle that is being deleted has none.
    fn closed_while_pruning(&self, gates: impl IntoIterator<Item = Gate>) -> Option<Gate> {
        if self.input.bundle.is_deleting() { None } else { self.input.first_closed(gates) }
    }

    /// Whether a Bundle that is being deleted stops trying, and leaves the object.
    fn gives_up(&self, is_protected: bool) -> bool {
        let Some(failure) = self.state.failure() else { return false };
        let is_forbidden = failure.reason.sync() == SyncReason::Forbidden;
        let is_refused = is_forbidden || failure.reason.sync() == SyncReason::Invalid;
        if self.input.bundle.must_go() {
            return is_refused || self.state.backoff().failures() > 3;
        }
        // Of a binding and its role, whichever goes first takes the permission to delete the other.
        (is_protected && is_refused) || (self.stage.is_own_permission() && is_forbidden)
    }

    fn rest_unless_bundle_must_go(&mut self, reason: Reason) -> Decision {
        if self.input.bundle.must_go() { abandon(self.findings, reason) } else { Decision::Rest(reason) }
    }
}
