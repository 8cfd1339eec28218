//! Runs the state machine of `crate::rollout` for one Bundle: gathers its facts, and sends what it calls for.

mod dependencies;
mod hook_runner;
mod preflight;
mod record;
mod requests;
mod survey;

use jiff::Timestamp;

pub(super) use self::dependencies::Dependencies;
use self::hook_runner::HookRunner;
use self::preflight::Preflight;
pub(super) use self::record::RolloutRecord;
pub(super) use self::requests::Outbox;
use self::requests::Slot;
use super::Objects;
use super::bundle_state::BundleState;
use super::dispatch::{Capacity, CommandTarget, Dispatch};
use super::status::index::StatusIndex;
use super::status::writer::StatusWriter;
use crate::bundle::rollout_status::{Rollout, Rollouts, Stage, Step};
use crate::protocol::message::{Action, Outcome};
use crate::rollout::advance::advance;
use crate::rollout::check::Need;
use crate::rollout::facts::{Facts, Survey};
use crate::rollout::failure;

/// What is known of the objects.
#[derive(Clone, Copy)]
pub(super) struct View<'a> {
    pub objects: &'a Objects,
    pub index: &'a StatusIndex,
    pub status: &'a StatusWriter,
}

#[derive(Default)]
pub(super) struct RolloutDriver {
    survey: Option<Survey>,
    preflight: Option<Box<Preflight>>,
    hooks: HookRunner,
    restore: Slot,
    /// The id and generation of the rollout that the survey and the preflight are of.
    subject: (String, i64),
    wake: Option<Timestamp>,
    lacks_capacity: bool,
}

impl RolloutDriver {
    /// Takes the rollout as far as it can go, and says whether anything has changed.
    pub fn step(&mut self, bundle: &mut BundleState, view: View, now: Timestamp) -> bool {
        self.wake = None;
        let Some(mut rollouts) = bundle.rollout().record().filter(|it| is_active(it, bundle)).cloned() else {
            self.preflight = None;
            return bundle.rollout_mut().set_hindrance(None);
        };
        if let Some(rollout) = &mut rollouts.current {
            self.turn_to(rollout, bundle.generation());
            self.hooks.observe(rollout, bundle, view.objects);
        }
        while let Some(need) = advance(&mut rollouts, self.facts(bundle, view, now))
            && let Some(rollout) = &rollouts.current
            && self.supply(need, rollout, bundle, view)
        {}
        let Some(rollout) = &rollouts.current else { return false };
        if rollout.step != Step::Check {
            self.preflight = None;
        }
        self.wake = failure::next_wake(rollout, self.facts(bundle, view, now));
        let hindrance = match rollout.step {
            Step::Check | Step::PreHooks if !bundle.is_deleting() => bundle.dependencies().hindrance(),
            _ => None,
        };
        let hindrance = hindrance.or_else(|| self.preflight.as_ref()?.hindrance()).or_else(|| self.hooks.hindrance());
        let has_new_hindrance = bundle.rollout_mut().set_hindrance(hindrance);
        bundle.set_rollouts(rollouts) || has_new_hindrance
    }

    fn turn_to(&mut self, rollout: &Rollout, generation: i64) {
        if self.subject.0 != rollout.id || self.subject.1 != generation {
            self.subject = (rollout.id.clone(), generation);
            self.survey = None;
            self.preflight = None;
        }
    }

    /// Says whether the rollout has got what it needs.
    fn supply(&mut self, need: Need, rollout: &Rollout, bundle: &BundleState, view: View) -> bool {
        if !survey::are_objects_known(bundle, view.index) {
            return false;
        }
        match need {
            Need::Survey => self.survey = Some(survey::survey(bundle, view)),
            Need::Trials if self.preflight.is_some() => return false,
            Need::Trials => self.preflight = Some(Box::new(Preflight::new(rollout, bundle, view))),
        }
        true
    }

    fn facts<'a>(&'a self, bundle: &'a BundleState, view: View<'a>, now: Timestamp) -> Facts<'a> {
        Facts {
            options: bundle.options(),
            revisions: bundle.revisions(),
            hooks: bundle.hooks(),
            flaws: bundle.flaws(),
            approved: bundle.meta().and_then(|meta| meta.approved.as_deref()),
            source_approval: bundle.source().and_then(|source| source.approval.as_deref()),
            refresh: bundle.refresh().map(String::as_str),
            are_dependencies_ready: bundle.is_deleting() || bundle.unready_dependencies().is_empty(),
            skips_delete_hooks: bundle.skips_delete_hooks(),
            objects: survey::objects(bundle, view.index),
            survey: self.survey.as_ref(),
            trials: self.preflight.as_ref().and_then(|preflight| preflight.trials()),
            now,
        }
    }

    /// The commands that are due. `is_bundle_written` holds while a write to the Bundle is under way.
    pub fn poll(
        &mut self,
        bundle: &mut BundleState,
        view: View,
        is_bundle_written: bool,
        capacity: &mut Capacity,
        now: Timestamp,
    ) -> Vec<Dispatch> {
        let mut outbox = Outbox::new(capacity, now);
        bundle.poll_dependencies(&mut outbox);
        if let Some(preflight) = &mut self.preflight {
            preflight.poll(bundle, view, &mut outbox);
        }
        // Nothing is done on the strength of a record that could still be lost.
        if let Some(rollout) = bundle.rollout().stored_current()
            && !is_bundle_written
            && bundle.options().writes()
            && bundle.rollout().record().is_some_and(|rollouts| is_active(rollouts, bundle))
        {
            let restored = failure::due_restore(rollout, self.facts(bundle, view, now));
            self.hooks.poll(rollout, bundle, view, &mut outbox);
            if let (Some(revision), Some(meta)) = (restored, bundle.meta())
                && outbox.may_send(&self.restore)
            {
                let action = Action::Restore { resource_version: meta.resource_version.clone(), revision };
                outbox.send(&mut self.restore, CommandTarget::Restore, bundle.command(bundle.id(), action, now));
            }
        }
        self.wake = self.wake.into_iter().chain(outbox.wake).min();
        self.lacks_capacity = outbox.lacks_capacity;
        outbox.dispatches
    }

    pub fn finish(
        &mut self,
        target: &CommandTarget,
        outcome: Outcome,
        bundle: &mut BundleState,
        view: View,
        now: Timestamp,
    ) {
        match target {
            CommandTarget::Trial(key, generation) => {
                if let Some(preflight) = self.preflight.as_mut()
                    && *generation == bundle.generation()
                {
                    preflight.finish(key, outcome, bundle, view, now);
                }
            }
            CommandTarget::Hook => self.hooks.finish(outcome, bundle, now),
            CommandTarget::Dependency => bundle.finish_dependency_check(&outcome, now),
            // The watcher brings the new revision, and until then another try would only conflict.
            CommandTarget::Restore => self.restore.put_off(outcome.err().map(|error| error.category), now),
            CommandTarget::Bundle | CommandTarget::Object(_) | CommandTarget::Pods => {}
        }
    }

    /// What exists, or can be listed, may have changed.
    pub fn forget_survey(&mut self) {
        self.survey = None;
    }

    pub fn end_backoffs(&mut self) {
        self.hooks.end_backoff();
        self.restore.end_backoff();
        if let Some(preflight) = &mut self.preflight {
            preflight.end_backoff();
        }
    }

    /// Whether its own work is about to change what the status would say.
    pub fn is_busy(&self) -> bool {
        self.preflight.as_ref().is_some_and(|preflight| preflight.is_busy())
    }

    pub fn lacks_capacity(&self) -> bool {
        self.lacks_capacity
    }

    pub fn next_wake(&self) -> Option<Timestamp> {
        self.wake
    }
}

/// A rollout stands still while its declaration cannot be read. Its failure hooks may outlast it.
fn is_active(rollouts: &Rollouts, bundle: &BundleState) -> bool {
    let has_work =
        |rollout: &Rollout| rollout.step != Step::Done || rollout.hooks.iter().any(|run| run.stage == Stage::Failure);
    bundle.is_rollout_declared() && rollouts.current.as_ref().is_some_and(has_work)
}
