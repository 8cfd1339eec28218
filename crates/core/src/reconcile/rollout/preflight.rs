//! Has every new and changed object of a revision tried by dry run. What is refused is tried again with back-off.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use jiff::Timestamp;

use super::View;
use super::requests::{Outbox, Slot};
use super::survey::awaits_pruning;
use crate::bundle::SyncReason;
use crate::bundle::rollout_status::{Rollout, Stage};
use crate::kubernetes::api_error::{ApiError, Category};
use crate::kubernetes::kinds;
use crate::kubernetes::object::Resource;
use crate::kubernetes::object::{Document, ObjectKey, map_at};
use crate::model::declaration::{Declaration, Hook};
use crate::model::live::Live;
use crate::plan::reason::Reason;
use crate::protocol::message::{Action, KindState, Outcome, Write};
use crate::reconcile::Key;
use crate::reconcile::bundle_state::BundleState;
use crate::reconcile::dispatch::CommandTarget;
use crate::reconcile::object::with_subject;
use crate::reconcile::status::report::Role;
use crate::rollout::facts::Trials;
use crate::rollout::hook_object;
use crate::rollout::pending::{AFTER_ALL, BEFORE_ALL, Pending};
use crate::rollout::trial::{self, Next, Trial};

pub struct Preflight {
    pending: Pending,
    queue: VecDeque<Candidate>,
    in_flight: BTreeMap<Key, Candidate>,
    /// Those that have not passed in this round.
    failed: BTreeMap<Key, (Candidate, Setback)>,
    next_round: Slot,
    changes_something: bool,
    /// The result of the last whole round. There is none while a request has only gone unanswered.
    trials: Option<Trials>,
    unanswered: Option<String>,
}

struct Candidate {
    declaration: Declaration,
    wave: i64,
    method: Method,
}

enum Method {
    Object(Trial),
    /// With the mark of its run.
    Hook(Box<Hook>, String),
}

enum Setback {
    Refused(Reason),
    Unanswered(String),
}

enum Step {
    Send(Box<Resource>, ObjectKey, Write),
    Ended(Option<Setback>),
    AwaitWatcher,
}

impl Preflight {
    pub fn new(rollout: &Rollout, bundle: &BundleState, View { objects, index, .. }: View) -> Self {
        let mut pending = Pending::default();
        let mut queue = VecDeque::new();
        for (key, state) in objects {
            let Some(report) = index.report(key) else { continue };
            if let Some(declaration) = state.declaration() {
                pending.add_declared(key);
                if report.role == Role::Unapplied && state.has_new_declaration() {
                    pending.add_written(declaration, declaration.wave, state.live().as_ref());
                    let method = Method::Object(Trial::default());
                    queue.push_back(Candidate { declaration: declaration.clone(), wave: declaration.wave, method });
                }
            } else if awaits_pruning(report)
                && let Some(live) = state.live()
            {
                pending.add_pruned(key, &live);
            }
        }
        let changes_something = index.sums().unfinished > 0;
        for stage in [Stage::Pre, Stage::Sync, Stage::Post] {
            for (place, hook) in (0..).zip(bundle.hooks().of_stage(rollout, stage)) {
                let wave = match stage {
                    Stage::Pre => BEFORE_ALL + place,
                    Stage::Sync => hook.weight,
                    Stage::Post | Stage::Failure => AFTER_ALL,
                };
                let key = &hook.declaration.key;
                if !queue.iter().any(|known| known.declaration.key == *key) {
                    pending.add_written(&hook.declaration, wave, None);
                    let method = Method::Hook(Box::new(hook.clone()), hook_object::mark(rollout, stage, 0));
                    queue.push_back(Candidate { declaration: hook.declaration.clone(), wave, method });
                }
            }
        }
        let trials = queue.is_empty().then_some(Trials { refusal: None, changes_something });
        let (in_flight, failed) = Default::default();
        Self {
            pending,
            queue,
            in_flight,
            failed,
            next_round: Slot::default(),
            changes_something,
            trials,
            unanswered: None,
        }
    }

    pub fn trials(&self) -> Option<&Trials> {
        self.trials.as_ref()
    }

    pub fn hindrance(&self) -> Option<(SyncReason, String)> {
        self.unanswered.clone().map(|why| (SyncReason::Progressing, why))
    }

    pub fn is_busy(&self) -> bool {
        !self.queue.is_empty() || !self.in_flight.is_empty()
    }

    pub fn end_backoff(&mut self) {
        self.next_round.end_backoff();
        self.begin_round();
    }

    fn begin_round(&mut self) {
        self.queue.extend(std::mem::take(&mut self.failed).into_values().map(|(candidate, _)| candidate));
    }

    pub fn poll(&mut self, bundle: &BundleState, view: View, outbox: &mut Outbox) {
        if !self.is_busy() {
            if self.failed.is_empty() || !outbox.is_due(&self.next_round) {
                return;
            }
            self.begin_round();
        }
        while let Some(candidate) = self.queue.front()
            && outbox.has_room()
        {
            let step = self.next_step(candidate, bundle, view);
            let Some(candidate) = self.queue.pop_front_if(|_| !matches!(step, Step::AwaitWatcher)) else { return };
            match step {
                Step::Send(resource, ObjectKey { namespace, name, .. }, write) => {
                    let key = Arc::new(candidate.declaration.key.clone());
                    let action = Action::Object {
                        resource: *resource,
                        namespace,
                        name,
                        write,
                        dry_run: true,
                        fingerprint: None,
                    };
                    outbox.push(
                        CommandTarget::Trial(key.clone(), bundle.generation()),
                        bundle.command(bundle.id(), action, outbox.now),
                    );
                    self.in_flight.insert(key, candidate);
                }
                Step::Ended(setback) => {
                    self.changes_something |= matches!(candidate.method, Method::Object(_));
                    self.end(candidate, setback, outbox.now);
                    // The rollout takes its step at the next poll.
                    outbox.wake = Some(outbox.now);
                }
                Step::AwaitWatcher => {}
            }
        }
    }

    fn next_step(&self, candidate: &Candidate, bundle: &BundleState, view: View) -> Step {
        let Candidate { declaration, wave, method } = candidate;
        let refused = |reason| Step::Ended(Some(Setback::Refused(reason)));
        let key = &declaration.key;
        let gvk = declaration.gvk();
        let kind = match bundle.kind(&gvk) {
            _ if let Some(flaw) = &declaration.flaw => return refused(Reason::Flawed(flaw.clone())),
            KindState::Listed(kind) => kind,
            KindState::Pending => return Step::AwaitWatcher,
            KindState::Unknown if self.pending.may_serve(key, *wave) => return Step::Ended(None),
            KindState::Unknown => return refused(Reason::KindUnknown(gvk.to_string())),
            KindState::Unwatchable => return refused(Reason::KindUnwatchable(gvk.to_string())),
            // The revision may be what mends the conversion webhook.
            KindState::Failing(_) if !kinds::is_built_in(&key.group) => return Step::Ended(None),
            KindState::Failing(why) => return Step::Ended(Some(Setback::Unanswered(why.clone()))),
        };
        match method {
            Method::Hook(hook, mark) => match hook_object::body(hook, mark, bundle.id(), kind, None) {
                Ok(mut body) => {
                    map_at(&mut body, &["metadata"]).remove("resourceVersion");
                    Step::Send(
                        kind.resource.clone().into(),
                        hook_object::key_for(hook, mark),
                        Write::Create(Document::new(&body)),
                    )
                }
                Err(error) => refused(Reason::DeclarationUnreadable(error.to_string())),
            },
            Method::Object(trial) => {
                let Some(state) = view.objects.get(key).filter(|state| state.is_observed()) else {
                    return Step::AwaitWatcher;
                };
                let facts = view.status.remembered(key).facts;
                let step =
                    with_subject(state, bundle, &facts, kind, trial, |subject| match subject.plan.explain_pruned() {
                        Some(explanation) if !self.pending.defines(key) => refused(Reason::FieldsPruned(explanation)),
                        _ if subject.live.is_some_and(Live::is_terminating) => Step::Ended(None),
                        _ => Step::Send(kind.resource.clone().into(), key.clone(), trial.write(subject)),
                    });
                step.unwrap_or(Step::Ended(None))
            }
        }
    }

    pub fn finish(&mut self, key: &Key, outcome: Outcome, bundle: &BundleState, view: View, now: Timestamp) {
        let Some(mut candidate) = self.in_flight.remove(key) else { return };
        let next = match (&candidate.method, outcome) {
            (_, Err(error)) if is_no_answer(&error) => {
                return self.end(candidate, Some(Setback::Unanswered(error.message)), now);
            }
            (Method::Hook(..), Err(error)) if error.category != Category::Exists => {
                Some(Next::Refused(trial::reason_for(&error, &candidate.declaration), Box::new(error)))
            }
            (Method::Hook(..), _) => Some(Next::Accepted { changes_object: false }),
            (Method::Object(trial), outcome) => judge(trial, &candidate.declaration, outcome, bundle, view),
        };
        match next {
            Some(Next::Try(trial)) => {
                candidate.method = Method::Object(trial);
                self.queue.push_front(candidate);
            }
            Some(Next::Accepted { changes_object }) => {
                self.changes_something |= changes_object;
                self.end(candidate, None, now);
            }
            Some(Next::Refused(reason, error)) => {
                self.changes_something |= matches!(candidate.method, Method::Object(_));
                let declared = candidate.declaration.body.parse().unwrap_or_default();
                let is_excused = self.pending.excuses(key, candidate.wave, &declared, &error);
                self.end(candidate, (!is_excused).then_some(Setback::Refused(reason)), now);
            }
            None => self.end(candidate, Some(Setback::Unanswered("it has changed meanwhile".into())), now),
        }
    }

    fn end(&mut self, mut candidate: Candidate, setback: Option<Setback>, now: Timestamp) {
        if let Some(setback) = setback {
            if let Method::Object(trial) = &mut candidate.method {
                *trial = Trial::default();
            }
            self.failed.insert(Arc::new(candidate.declaration.key.clone()), (candidate, setback));
        }
        if !self.is_busy() {
            self.end_round(now);
        }
    }

    fn end_round(&mut self, now: Timestamp) {
        let mut refusals = Vec::new();
        self.unanswered = None;
        for (key, (_, setback)) in &self.failed {
            match setback {
                Setback::Refused(reason) => refusals.push((key, reason)),
                Setback::Unanswered(why) => {
                    self.unanswered = Some(format!("the dry run of {key} is being retried: {why}"))
                }
            }
        }
        let refusal = refusals.first().map(|(key, reason)| match refusals.len() - 1 {
            0 => format!("{key}: {reason}"),
            more => format!("{key} (and {more} more): {reason}"),
        });
        self.next_round.put_off(refusal.is_some().then_some(Category::Invalid), now);
        let is_decided = refusal.is_some() || self.unanswered.is_none();
        self.trials = is_decided.then_some(Trials { refusal, changes_something: self.changes_something });
    }
}

/// A webhook that is down is an answer: the real write would fail too.
fn is_no_answer(error: &ApiError) -> bool {
    error.category == Category::Conflict
        || (error.category == Category::Unavailable && error.sources().next().is_none())
}

fn judge(trial: &Trial, declaration: &Declaration, outcome: Outcome, bundle: &BundleState, view: View) -> Option<Next> {
    let KindState::Listed(kind) = bundle.kind(&declaration.gvk()) else { return None };
    let state = view.objects.get(&declaration.key).filter(|state| state.is_observed())?;
    let facts = view.status.remembered(&declaration.key).facts;
    with_subject(state, bundle, &facts, kind, trial, |subject| match outcome.map(|reply| Live::parse(&reply.object)) {
        Ok(Ok(reply)) => trial.clone().accepted(&reply, subject),
        Ok(Err(_)) => Next::Accepted { changes_object: true },
        Err(error) => trial.clone().refused(error, subject),
    })
}
