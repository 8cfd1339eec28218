//! Starts hooks and deletes them, one request at a time, and notes their outcomes in the rollout's record.
//!
//! Each task begins by reading the object from the server, since a watch that is behind could have a hook run twice.
//! Only the wait for a run's end goes by the watch.

use jiff::Timestamp;

use super::View;
use super::requests::{Outbox, Slot};
use crate::bundle::SyncReason;
use crate::bundle::rollout_status::{HookRun, HookState, Rollout, Stage};
use crate::kubernetes::api_error::{ApiError, Category};
use crate::kubernetes::object::{Document, ObjectKey};
use crate::model::declaration::Hook;
use crate::model::kind::Kind;
use crate::model::live::Live;
use crate::plan::order;
use crate::plan::reason::Reason;
use crate::protocol::message::{Action, Command, Outcome, Write};
use crate::reconcile::Objects;
use crate::reconcile::bundle_state::BundleState;
use crate::reconcile::dispatch::CommandTarget;
use crate::reconcile::status::gate::Gate;
use crate::rollout::hook_object::{self, Namesake};
use crate::rollout::hooks::Task;
use crate::rollout::trial::reason_for;

#[derive(Default)]
pub struct HookRunner {
    errand: Option<Box<Errand>>,
    slot: Slot,
}

/// What is being done for one run.
struct Errand {
    goal: Goal,
    hook: Hook,
    next: Request,
    setback: Option<Reason>,
}

#[derive(PartialEq)]
struct Goal {
    purpose: Purpose,
    key: ObjectKey,
    stage: Stage,
    attempt: u32,
    mark: String,
}

#[derive(Clone, Copy, PartialEq)]
enum Purpose {
    Start,
    /// The watch does not show a run that has been started.
    Find,
    CleanUp,
}

enum Request {
    Read,
    /// Over this object, if there is one.
    Apply(Option<Box<Live>>),
    Delete(Box<Live>),
}

/// What follows from an outcome.
enum Sequel {
    Send(Request),
    ReadLater(Option<ApiError>),
    Record(HookState, String),
    CleanedUp,
}

impl Goal {
    fn new(purpose: Purpose, hook: &Hook, rollout: &Rollout, stage: Stage, attempt: u32) -> Self {
        let mark = hook_object::mark(rollout, stage, attempt);
        Self { purpose, key: hook_object::key_for(hook, &mark), stage, attempt, mark }
    }
}

impl HookRunner {
    /// Notes the runs that the watch shows to have ended.
    pub fn observe(&self, rollout: &mut Rollout, bundle: &BundleState, objects: &Objects) {
        for index in 0..rollout.hooks.len() {
            let run = &rollout.hooks[index];
            if run.state == HookState::Running
                && let Some(outcome) = watched_outcome(run, rollout, bundle, objects)
            {
                let run = &mut rollout.hooks[index];
                (run.state, run.message) = outcome;
            }
        }
    }

    pub fn poll(&mut self, rollout: &Rollout, bundle: &BundleState, view: View, outbox: &mut Outbox) {
        if self.slot.is_taken() {
            return;
        }
        let Some((hook, goal)) = due(rollout, bundle, view) else {
            self.errand = None;
            return;
        };
        let errand = match self.errand.take() {
            Some(errand) if errand.goal == goal => self.errand.insert(errand),
            _ => {
                self.slot.end_backoff();
                if goal.purpose == Purpose::Find {
                    self.slot.put_off(Some(Category::NotFound), outbox.now);
                }
                self.errand.insert(Box::new(Errand { goal, hook: hook.clone(), next: Request::Read, setback: None }))
            }
        };
        if !outbox.may_send(&self.slot) {
            return;
        }
        match bundle.kind_of_hook(&hook.declaration.gvk()).and_then(|kind| errand.command(kind, bundle, outbox.now)) {
            Ok(command) => outbox.send(&mut self.slot, CommandTarget::Hook, command),
            Err(reason) if errand.setback.as_ref() == Some(&reason) => {}
            Err(reason) => {
                errand.setback = Some(reason);
                outbox.wake = Some(outbox.now);
            }
        }
    }

    pub fn finish(&mut self, outcome: Outcome, bundle: &mut BundleState, now: Timestamp) {
        self.slot.release();
        let Some(mut errand) = self.errand.take() else { return };
        let request = std::mem::replace(&mut errand.next, Request::Read);
        let sequel = errand.sequel(&request, outcome, bundle);
        let Errand { goal, hook, next, setback } = &mut *errand;
        match sequel {
            Sequel::Send(request) => *next = request,
            Sequel::ReadLater(error) => {
                self.slot.put_off(error.as_ref().map(|error| error.category), now);
                let error = error.filter(|error| error.category != Category::Conflict && !error.is_no_applier());
                *setback = error.map(|error| reason_for(&error, &hook.declaration));
            }
            Sequel::Record(state, message) => {
                return edit_run(goal, bundle, |run| {
                    if run.state == HookState::Running {
                        (run.state, run.message) = (state, message);
                    }
                });
            }
            Sequel::CleanedUp => return edit_run(goal, bundle, |run| run.cleaned_up = true),
        }
        self.errand = Some(errand);
    }

    pub fn hindrance(&self) -> Option<(SyncReason, String)> {
        let Errand { goal, setback, .. } = self.errand.as_deref()?;
        let reason = setback.as_ref()?;
        Some((reason.sync(), format!("the hook {}: {reason}", goal.key)))
    }

    pub fn end_backoff(&mut self) {
        self.slot.end_backoff();
    }
}

/// Nothing, if the watch shows no object of this very run.
fn watched_outcome(
    run: &HookRun,
    rollout: &Rollout,
    bundle: &BundleState,
    objects: &Objects,
) -> Option<(HookState, String)> {
    let hook = bundle.hooks().hook_of(rollout, run)?;
    let state = objects.get(&ObjectKey::from(&run.object))?;
    let live = state.live().or_else(|| state.last_state())?;
    if hook_object::mark_on(&live, bundle.id()) != Some(&hook_object::mark(rollout, run.stage, run.attempt)) {
        return None;
    }
    Some(match hook_object::outcome(hook, &live) {
        (HookState::Running, _) if !state.is_present() => hook_object::deleted_early(),
        outcome => outcome,
    })
}

fn due<'a>(rollout: &'a Rollout, bundle: &'a BundleState, view: View) -> Option<(&'a Hook, Goal)> {
    let hooks = bundle.hooks();
    let of_run = |purpose, hook, run: &HookRun| (hook, Goal::new(purpose, hook, rollout, run.stage, run.attempt));
    match hooks.next_task(rollout, view.index.lowest_unready_wave()) {
        Some(Task::CleanUp(hook, run)) => Some(of_run(Purpose::CleanUp, hook, run)),
        Some(Task::Start(hook, stage)) if may_start(stage, bundle, view) => {
            Some((hook, Goal::new(Purpose::Start, hook, rollout, stage, rollout.attempt)))
        }
        _ => {
            let run =
                rollout.running_hooks().find(|run| watched_outcome(run, rollout, bundle, view.objects).is_none())?;
            Some(of_run(Purpose::Find, hooks.hook_of(rollout, run)?, run))
        }
    }
}

fn may_start(stage: Stage, bundle: &BundleState, view: View) -> bool {
    let after_containers = Gate::EarlierStepsTried(order::Stage { wave: 0, step: order::Step::Others });
    let gates = match stage {
        Stage::Pre | Stage::Sync if !bundle.is_deleting() => {
            vec![Gate::Prepared, Gate::DependenciesReady, after_containers]
        }
        _ => vec![Gate::Prepared],
    };
    gates.iter().all(|gate| gate.is_open(bundle, view.index))
}

/// Changes the record of a run, or begins it. An outcome for another rollout or attempt is dropped.
fn edit_run(goal: &Goal, bundle: &mut BundleState, edit: impl FnOnce(&mut HookRun)) {
    let Some(rollout) = bundle.rollout_mut().current_mut().filter(|it| hook_object::is_of_rollout(&goal.mark, it))
    else {
        return;
    };
    let object = (&goal.key).into();
    let known = rollout.hooks.iter_mut().find(|run| run.object == object && run.stage == goal.stage);
    match known {
        Some(run) if run.attempt == goal.attempt => edit(run),
        None if goal.purpose == Purpose::Start && goal.attempt == rollout.attempt => {
            let stage = goal.stage;
            let attempt = goal.attempt;
            let mut run = HookRun {
                object,
                stage,
                attempt,
                state: HookState::Running,
                message: String::new(),
                cleaned_up: false,
            };
            edit(&mut run);
            rollout.hooks.push(run);
        }
        Some(_) | None => {}
    }
}

impl Errand {
    fn command(&self, kind: Kind, bundle: &BundleState, now: Timestamp) -> Result<Command, Reason> {
        let namespace = self.goal.key.namespace.clone();
        let name = self.goal.key.name.clone();
        let write = match &self.next {
            Request::Read => {
                return Ok(bundle.command(bundle.id(), Action::Read { resource: kind.resource, namespace, name }, now));
            }
            Request::Apply(existing) => {
                let body = hook_object::body(&self.hook, &self.goal.mark, bundle.id(), &kind, existing.as_deref());
                Write::Apply(Document::new(&body.map_err(|error| Reason::DeclarationUnreadable(error.to_string()))?))
            }
            Request::Delete(live) => Write::Delete {
                uid: live.uid().into(),
                resource_version: live.resource_version().into(),
                orphan: false,
            },
        };
        let action =
            Action::Object { resource: kind.resource, namespace, name, write, dry_run: false, fingerprint: None };
        Ok(bundle.command_by_status(action, now))
    }

    fn sequel(&self, request: &Request, outcome: Outcome, bundle: &BundleState) -> Sequel {
        let is_cleaning_up = self.goal.purpose == Purpose::CleanUp;
        match (request, outcome) {
            (Request::Read, Err(error)) if matches!(error.category, Category::NotFound | Category::NoNamespace) => {
                self.after_read(None, bundle)
            }
            (Request::Delete(_), Ok(_)) if is_cleaning_up => Sequel::CleanedUp,
            (Request::Delete(_), Ok(_)) => Sequel::Send(Request::Read),
            (_, Ok(reply)) => match (request, Live::parse(&reply.object)) {
                (Request::Read, Ok(live)) => self.after_read(Some(live), bundle),
                (_, Ok(live)) => self.record(&live),
                (_, Err(_)) => Sequel::Record(HookState::Failed, Reason::ReplyUnreadable.to_string()),
            },
            // A permission or a namespace may yet come, and a declaration that is refused stays so.
            (_, Err(error)) => match error.category {
                Category::Forbidden | Category::Denied if is_cleaning_up => Sequel::CleanedUp,
                Category::Invalid | Category::Denied | Category::UnknownField if !is_cleaning_up => {
                    Sequel::Record(HookState::Failed, reason_for(&error, &self.hook.declaration).to_string())
                }
                Category::NotFound | Category::Exists => Sequel::ReadLater(None),
                _ => Sequel::ReadLater(Some(error)),
            },
        }
    }

    fn after_read(&self, live: Option<Live>, bundle: &BundleState) -> Sequel {
        let Self { goal, hook, .. } = self;
        let is_of_run = |live: &Live| hook_object::mark_on(live, bundle.id()) == Some(&goal.mark);
        match (goal.purpose, live) {
            (Purpose::CleanUp, Some(live))
                if is_of_run(&live)
                    && !live.is_terminating()
                    && !hook_object::is_protected(hook, &live, bundle.id()) =>
            {
                Sequel::Send(Request::Delete(Box::new(live)))
            }
            (Purpose::CleanUp, _) => Sequel::CleanedUp,
            (Purpose::Find, Some(live)) if is_of_run(&live) => match self.record(&live) {
                Sequel::Record(HookState::Running, _) => Sequel::ReadLater(None),
                ended => ended,
            },
            (Purpose::Find, _) => {
                let (state, message) = hook_object::deleted_early();
                Sequel::Record(state, message)
            }
            (Purpose::Start, None) => Sequel::Send(Request::Apply(None)),
            (Purpose::Start, Some(live)) if is_of_run(&live) => self.record(&live),
            (Purpose::Start, Some(live)) => match hook_object::namesake(hook, &live, bundle.id()) {
                Namesake::AwaitDeletion => Sequel::ReadLater(None),
                Namesake::Delete => Sequel::Send(Request::Delete(Box::new(live))),
                Namesake::ApplyOver => Sequel::Send(Request::Apply(Some(Box::new(live)))),
                Namesake::Refuse(why) => Sequel::Record(HookState::Failed, why),
            },
        }
    }

    fn record(&self, live: &Live) -> Sequel {
        let (state, message) = hook_object::outcome(&self.hook, live);
        Sequel::Record(state, message)
    }
}
