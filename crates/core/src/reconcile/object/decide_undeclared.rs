//! Decides when to act on an object that the Bundle tracks and does not declare.
//!
//! Whether it is deleted, kept or handed over is the verdict of [`crate::plan::prune`].

use super::decision::{Decision, DecisionInput, Findings, finalizers};
use super::intent::Intent;
use super::observation::Observation;
use super::state::ObjectState;
use super::transition::{Access, Transition};
use crate::bundle::SyncReason;
use crate::kubernetes::object::is_older;
use crate::model::declaration::wave_of;
use crate::model::live::Live;
use crate::plan::order::Stage;
use crate::plan::ownership::{self, Ownership};
use crate::plan::prune::{self, Leftover, Protection, Verdict};
use crate::plan::reason::Reason;
use crate::reconcile::gates::Gate;
use crate::reconcile::status::report::Role;

pub fn decide_undeclared(state: &ObjectState, input: DecisionInput, live: Option<&Live>) -> (Decision, Findings) {
    let mut decider = Decider { state, input, findings: Findings::new(state, input) };
    let decision = decider.decide(live);
    (decision, decider.findings)
}

struct Decider<'a> {
    state: &'a ObjectState,
    input: DecisionInput<'a>,
    findings: Findings,
}

impl Decider<'_> {
    fn decide(&mut self, live: Option<&Live>) -> Decision {
        let Self { state, input: DecisionInput { bundle, .. }, .. } = *self;
        let key = state.key();
        let is_unknown = *state.observation() == Observation::Unknown && !bundle.knows_all_of(&key.group_kind());
        if state.was_protected() && is_unknown {
            return self.abandon(Reason::Kept);
        }
        let (Some(live), Ownership::Ours(_)) = (live, ownership::verdict(bundle.id(), live, None)) else {
            return Decision::Forget;
        };
        self.findings.transitions.push(Transition::Access(Access::Confirmed));
        self.findings.report.stage = Stage::new(key, wave_of(&live.object).unwrap_or_default());
        let leftover = Leftover {
            key,
            live,
            bundle: bundle.id(),
            options: bundle.options(),
            occasion: bundle.occasion(key),
            was_protected: state.was_protected() || bundle.last_declaration(key).is_some_and(|last| !last.deletable),
            claimants: &state.claims().claimants,
        };
        self.reason_not_to_write(&leftover).unwrap_or_else(|| self.carry_out(&leftover))
    }

    fn reason_not_to_write(&mut self, leftover: &Leftover) -> Option<Decision> {
        let Self { state, input: DecisionInput { bundle, now, .. }, .. } = *self;
        let options = bundle.options();
        let is_protected = prune::protection(leftover).is_some();
        if bundle.is_deleting() && (!options.writes() || self.gives_up(is_protected)) {
            return Some(self.abandon(Reason::LeftAsOrphan));
        }
        if state.is_being_deleted(leftover.live) {
            self.findings.report.role = Role::Terminating;
            if !leftover.live.is_terminating() {
                return Some(Decision::AwaitWatcher);
            }
            return Some(Decision::Rest(Reason::AwaitingDeletion(finalizers(leftover.live))));
        }
        if options.suspend {
            return Some(Decision::Rest(Reason::Suspended));
        }
        if let Some(until) = options.held_until(state.key(), now) {
            self.findings.wake_at(Some(until));
            if bundle.must_go() {
                return Some(self.abandon(Reason::Held(until)));
            }
            return Some(Decision::Rest(Reason::Held(until)));
        }
        if let Some(gate) = self.closed_while_pruning([Gate::Readable]) {
            return Some(Decision::Await(gate));
        }
        if !options.writes() {
            return Some(Decision::Rest(if is_protected { Reason::Kept } else { Reason::WouldBePruned }));
        }
        None
    }

    fn carry_out(&mut self, leftover: &Leftover) -> Decision {
        let Self { state, input, .. } = *self;
        let before_pruning = self.closed_while_pruning([Gate::DependenciesReady, Gate::AllApplied]);
        let verdict = prune::verdict(leftover, |is_inside| input.index.find_declared(is_inside));
        if verdict == Verdict::Delete {
            self.findings.report.role = Role::PendingDelete;
        }
        match verdict {
            Verdict::Orphan(Protection::Orphaning) => Decision::Send(Intent::Disown),
            Verdict::HandOver(claimant) if state.claims().confirmed.as_deref() == Some(&claimant) => {
                Decision::Send(Intent::HandOver(claimant))
            }
            Verdict::HandOver(claimant) => Decision::Send(Intent::CheckClaim(claimant)),
            Verdict::KeepTracked => Decision::Rest(Reason::KeptSincePruneIsOff),
            _ if let Some(gate) = before_pruning => Decision::Await(gate),
            Verdict::Orphan(_) => Decision::Send(Intent::Disown),
            Verdict::Contains(inner) => Decision::Rest(Reason::Contains(Box::new(inner))),
            Verdict::Delete => self.delete(leftover.live),
        }
    }

    fn delete(&self, live: &Live) -> Decision {
        if !self.input.bundle.must_go()
            && let Some(gate) = self.input.first_closed([Gate::EarlierDeletesDone(self.findings.report.stage)])
        {
            return Decision::Await(gate);
        }
        // The watcher says who else declares an object only once it has seen that this Bundle tracks it.
        if is_older(self.state.watched_version(), live.resource_version()) {
            return Decision::AwaitWatcher;
        }
        Decision::Send(Intent::Delete)
    }

    /// These gates are about the new declaration, and a Bundle that is being deleted has none.
    fn closed_while_pruning(&self, gates: impl IntoIterator<Item = Gate>) -> Option<Gate> {
        if self.input.bundle.is_deleting() { None } else { self.input.first_closed(gates) }
    }

    /// Whether a Bundle that is being deleted stops trying. It never stops trying to delete unless it must go.
    fn gives_up(&self, is_protected: bool) -> bool {
        let Some(failure) = self.state.failure() else { return false };
        let is_refused = matches!(failure.reason.sync(), SyncReason::Forbidden | SyncReason::Invalid);
        if self.input.bundle.must_go() {
            return is_refused || self.state.backoff().failures() > 3;
        }
        is_protected && is_refused
    }

    fn abandon(&mut self, reason: Reason) -> Decision {
        self.findings.report.role = Role::Abandoned;
        Decision::Rest(reason)
    }
}
