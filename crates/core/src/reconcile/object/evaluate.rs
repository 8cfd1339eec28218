//! One evaluation of one object: gathers the facts, has them decided on, and carries out the decision.

use jiff::Timestamp;

use super::command::write_for;
use super::decide::{decide, decide_without_kind};
use super::decide_hook::decide_hook;
use super::decide_undeclared::decide_undeclared;
use super::decision::{Decision, DecisionInput, DeclaredObject, Findings};
use super::defence;
use super::intent::Intent;
use super::observation::Observation;
use super::planner::{Planner, kind_of};
use super::review::review;
use super::state::{ObjectState, RetryAt};
use super::transition::{FirstLook, Retry, Transition};
use crate::bundle::SyncReason;
use crate::model::declaration::Declaration;
use crate::model::kind::Kind;
use crate::model::live::Live;
use crate::plan::apply::Plan;
use crate::plan::reason::Reason;
use crate::protocol::message::{Action, KindState, Lane};
use crate::reconcile::dispatch::{Blame, Capacity, CommandTarget, Dispatch};
use crate::reconcile::status::gate::Gate;
use crate::reconcile::status::memory::Remembered;
use crate::reconcile::status::report::{Activity, Report, Role};

pub struct Evaluation {
    pub next: Next,
    /// The same for its defender.
    pub defence: Next,
    pub report: Report,
    pub wake: Option<Timestamp>,
    pub remembered: Remembered,
}

/// What the reconciler is to do with the object.
pub enum Next {
    Rest,
    Forget,
    AwaitGate(Gate),
    AwaitCapacity(Lane),
    Send(Box<Dispatch>),
}

/// As much as is known of the object that a decision is about.
#[derive(Clone, Copy, Default)]
struct Subject<'a> {
    kind: Option<&'a Kind>,
    plan: Option<&'a Plan<'a>>,
    live: Option<&'a Live>,
}

pub fn evaluate(state: &mut ObjectState, input: DecisionInput, capacity: &mut Capacity) -> Evaluation {
    if state.has_command_in_flight() {
        // Its last report stands until the outcome comes.
        let Findings { report, remembered, .. } = Findings::new(state, input);
        let report = input.reports.report(state.key()).cloned().unwrap_or(report);
        return Evaluation { next: Next::Rest, defence: Next::Rest, report, wake: None, remembered };
    }
    let supersedes = &input.bundle.options().supersedes;
    let live = state.take_live().map(|live| live.map(|live| live.superseding(supersedes)));
    let readable = live.as_ref().ok().and_then(Option::as_ref);
    if !state.is_defender() {
        if let Some((decision, findings)) = decide_hook(state, input, readable) {
            state.apply(Transition::DefenceEnded);
            let kind = input.bundle.listed_kind(&state.key().group_kind());
            return Evaluator { state, input, capacity }.carry_out(
                decision,
                findings,
                Subject { kind, plan: None, live: readable },
            );
        }
        if let Some(transition) = defence::review(state, input, readable) {
            state.apply(transition);
        }
    }
    let declaration = state.declaration().cloned();
    let evaluator = Evaluator { state, input, capacity };
    let mut evaluation = match declaration {
        Some(declaration) => evaluator.declared(&declaration, &live),
        None => evaluator.undeclared(&live),
    };
    let is_waiting = matches!(evaluation.next, Next::Rest | Next::AwaitGate(_));
    if is_waiting && state.defender().is_some() && defence::is_due(state, &evaluation.report, readable) {
        let is_absent = state.declaration().is_none() && input.bundle.knows_all_of(&state.key().group_kind());
        if let Some(defended) = state.defend(is_absent, |defender| evaluate(defender, input, capacity)) {
            evaluation.defence = defended.next;
            evaluation.wake = evaluation.wake.into_iter().chain(defended.wake).min();
        }
    } else if is_waiting && evaluation.wake.is_none() && state.defender().is_some() {
        state.apply(Transition::Rested);
    }
    evaluation
}

struct Evaluator<'a> {
    state: &'a mut ObjectState,
    input: DecisionInput<'a>,
    capacity: &'a mut Capacity,
}

impl Evaluator<'_> {
    fn declared(self, declaration: &Declaration, live: &Result<Option<Live>, String>) -> Evaluation {
        let bundle = self.input.bundle;
        if let Some(flaw) = &declaration.flaw {
            return self.without_plan(Decision::Rest(Reason::Flawed(flaw.clone())), None);
        }
        let kind = match kind_of(self.state, declaration, bundle) {
            KindState::Listed(kind) if *self.state.observation() != Observation::Unknown => kind,
            KindState::Listed(_) | KindState::Pending => return self.without_plan(Decision::AwaitWatcher, None),
            KindState::Failing(error) => {
                return self.without_plan(Decision::Rest(Reason::KindNotWatched(error.clone())), None);
            }
            KindState::Unwatchable => {
                return self.without_plan(Decision::Rest(Reason::KindUnwatchable(declaration.gvk().to_string())), None);
            }
            KindState::Unknown => {
                let decision = decide_without_kind(declaration, self.input);
                return self.without_plan(decision, None);
            }
        };
        let live = match live {
            // It has not been seen yet in the version in which it is declared.
            Ok(Some(live)) if live.object["apiVersion"] != declaration.gvk().api_version() => {
                return self.without_plan(Decision::AwaitWatcher, None);
            }
            Ok(live) => live.as_ref(),
            Err(error) => {
                let decision = Decision::disclose(self.state, Reason::ObjectUnreadable(error.clone()));
                return self.without_plan(decision, Some(kind));
            }
        };
        let planner = Planner { state: self.state, bundle, facts: &self.input.remembered.facts };
        let scaling = planner.scaling();
        let plan = match planner.plan(declaration, Some(kind), live) {
            Ok(plan) => plan,
            Err(error) => {
                return self.without_plan(Decision::Rest(Reason::DeclarationUnreadable(error.to_string())), None);
            }
        };
        let object = DeclaredObject { declaration, kind, plan: &plan, live, scaling };
        for transition in review(self.state, self.input, object) {
            self.state.apply(transition);
        }
        let (decision, findings) = decide(self.state, self.input, object);
        self.carry_out(decision, findings, Subject { kind: Some(kind), plan: Some(&plan), live })
    }

    fn undeclared(self, live: &Result<Option<Live>, String>) -> Evaluation {
        let kind = self.input.bundle.listed_kind(&self.state.key().group_kind());
        let (decision, findings) = decide_undeclared(self.state, self.input, kind, live);
        let live = live.as_ref().ok().and_then(Option::as_ref);
        self.carry_out(decision, findings, Subject { kind, plan: None, live })
    }

    fn without_plan(self, decision: Decision, kind: Option<&Kind>) -> Evaluation {
        let findings = Findings::new(self.state, self.input);
        self.carry_out(decision, findings, Subject { kind, ..Subject::default() })
    }

    fn carry_out(mut self, decision: Decision, mut findings: Findings, subject: Subject) -> Evaluation {
        for transition in findings.transitions.drain(..) {
            self.state.apply(transition);
        }
        let report = &mut findings.report;
        let next = match decision {
            Decision::Forget => Next::Forget,
            Decision::AwaitWatcher => Next::Rest,
            Decision::Rest(reason) => {
                // Dropped fields are asked about with back-off, and a Bundle that gives up does so for a failure.
                let keeps_failure = reason.sync() == SyncReason::FieldsDropped || report.role == Role::Abandoned;
                if !keeps_failure {
                    self.state.apply(Transition::Recovered);
                }
                report.reason = reason;
                report.activity = Activity::Idle;
                Next::Rest
            }
            Decision::Await(gate) => {
                report.gate = Some(gate.clone());
                report.reason = gate.reason(self.input.bundle);
                report.activity = gate.activity();
                Next::AwaitGate(gate)
            }
            Decision::Send(intent) => {
                self.report_attempt(&intent, report);
                match self.state.failure().map(|failure| failure.retry_at) {
                    Some(RetryAt::NoTime) => Next::Rest,
                    Some(RetryAt::Time(time)) if self.input.now < time => {
                        findings.wake_at(Some(time));
                        Next::Rest
                    }
                    _ => self.send(intent, subject),
                }
            }
        };
        if matches!(next, Next::Rest) && findings.wake.is_none() && self.state.defender().is_none() {
            self.state.apply(Transition::Rested);
        }
        let Findings { report, wake, remembered, .. } = findings;
        Evaluation { next, defence: Next::Rest, report, wake, remembered }
    }

    fn report_attempt(&self, intent: &Intent, report: &mut Report) {
        let activity = if intent.is_dry_run() { Activity::Checking } else { Activity::Writing };
        if let Some(failure) = self.state.failure().filter(|failure| failure.retry != Retry::AwaitApplier) {
            // The last failure stays on show during a retry, so that the status does not flicker.
            let is_passing = failure.retry == Retry::OnChangeOrSoon && self.state.backoff().failures() < 3;
            report.reason = failure.reason.clone();
            if !failure.points_at.is_empty() {
                report.links_mut().points_at = failure.points_at.clone();
            }
            report.activity = if is_passing { activity } else { Activity::Idle };
        } else if let Some(contest) = self.state.contention().contest() {
            report.reason = contest;
            report.activity = Activity::Idle;
        } else if activity == Activity::Writing {
            report.reason = Reason::Writing;
            report.activity = activity;
        }
    }

    fn send(&mut self, intent: Intent, subject: Subject) -> Next {
        let DecisionInput { bundle, now, .. } = self.input;
        let lane = match intent {
            Intent::Settle if self.state.first_look() == FirstLook::Drifted => Lane::Repair,
            _ => intent.lane(),
        };
        let Some(kind) = subject.kind else { return Next::Rest };
        if *self.capacity.of(lane) == 0 {
            return Next::AwaitCapacity(lane);
        }
        let Some(write) = write_for(&intent, self.state.key(), subject.plan, subject.live) else { return Next::Rest };
        *self.capacity.of(lane) -= 1;

        let key = self.state.key().clone();
        let action = Action::Object {
            resource: kind.resource.clone(),
            namespace: key.namespace.clone(),
            name: key.name.clone(),
            write,
            dry_run: intent.is_dry_run(),
            fingerprint: subject.live.filter(|_| self.state.is_outpaced()).map(Live::fingerprint),
        };
        let command = match &intent {
            Intent::CheckClaim(claimant) => bundle.command(claimant, action, now),
            Intent::RemoveHookFinalizer => bundle.command_by_status(action, now),
            _ => bundle.command(bundle.id(), action, now),
        };
        if matches!(intent, Intent::Delete | Intent::Disown | Intent::HandOver(_)) {
            self.state.apply(Transition::DefenceEnded);
        }
        let blame = intent.drift().map(Blame::of);
        let origin = self.state.start_command(intent, subject.live.cloned(), now);
        Next::Send(Box::new(Dispatch { target: CommandTarget::Object(key), lane, command, origin, blame }))
    }
}
