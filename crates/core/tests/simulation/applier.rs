//! An applier: the real guards, with time passing between them.

use std::rc::Rc;

use trueup_core::kubernetes::api_error::{ApiError, Category};
use trueup_core::protocol::guard::{self, FreshRead};
use trueup_core::protocol::message::Outcome;

use crate::describe;
use crate::differ::Planned;
use crate::guards;
use crate::promise::{Breach, Promise};
use crate::server::{Bundle, Stored, slot, target};
use crate::simulation::{Simulation, Step, Time, timestamp};

#[derive(Default)]
pub struct Applier {
    /// Rises with each crash, which ends the tasks of the life before.
    pub life: u32,
    /// Until then, its watch of Bundles is stuck at `stalled_at` in the server's history.
    pub stalled_until: Time,
    pub stalled_at: usize,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Phase {
    CheckWatch,
    ReadBundle,
    Send,
    /// The request is on its way, and reaches the server whatever becomes of the applier.
    Arrive,
    Reply,
}

/// A delay before one phase of a task.
#[derive(Clone, Copy)]
pub struct Pause {
    pub before: Phase,
    pub length: Time,
}

/// One command in one applier.
#[derive(Clone)]
pub struct Task {
    pub planned: Rc<Planned>,
    pub differ: usize,
    pub applier: usize,
    pub life: u32,
    pub phase: Phase,
    pub pause: Option<Pause>,
    /// When it came to its fresh read of the Bundle, whether or not it made one.
    pub read_at: Time,
    pub sent_at: Time,
}

impl Task {
    fn pause_before(&self, phase: Phase) -> Option<Time> {
        self.pause.filter(|pause| pause.before == phase).map(|pause| pause.length)
    }
}

impl Simulation {
    /// Takes a task through one phase.
    pub fn work(&mut self, mut task: Task) -> Result<(), Breach> {
        if task.phase == Phase::Arrive {
            return self.arrive(&task);
        }
        if !self.is_alive(&task) {
            self.time_out(task.differ, task.planned.number);
            return Ok(());
        }
        match self.check(&task) {
            Ok(next) => {
                self.note(|| format!("applier {} passes {:?} of #{}", task.applier, task.phase, task.planned.number));
                match task.phase {
                    Phase::ReadBundle => task.read_at = self.now,
                    Phase::Send => task.sent_at = self.now,
                    _ => {}
                }
                let delay = task.pause_before(next).unwrap_or_else(|| self.faults.delay(&mut self.rng));
                self.after(delay, Step::Work(Task { phase: next, ..task }));
            }
            Err(error) => self.reply(&task, Err(error)),
        }
        Ok(())
    }

    /// Makes the check of a task's phase, and says which phase comes next.
    fn check(&self, task: &Task) -> Result<Phase, ApiError> {
        let command = &task.planned.command;
        match task.phase {
            Phase::CheckWatch => {
                let applier = &self.appliers[task.applier];
                let watched = if self.now < applier.stalled_until {
                    &self.server.bundle_history[applier.stalled_at]
                } else {
                    self.server.bundles()
                };
                let named = watched.named[slot(&command.bundle)].as_deref();
                let command = guards::disguise_command(self.without, command, named);
                let bundle =
                    named.filter(|bundle| bundle.id == command.bundle && bundle.generation >= command.generation);
                let bundle = bundle.ok_or_else(|| ApiError::new(Category::Conflict, "the Bundle is gone"))?;
                guard::check_watched_bundle(&command, bundle.generation, bundle.spec.options.writes())?;
                Ok(Phase::ReadBundle)
            }
            Phase::ReadBundle => {
                if guard::needs_fresh_read(command) && guards::keeps_fresh_read(self.without, command) {
                    let named = self.server.bundles().named[slot(&command.bundle)].as_deref();
                    let resource_version = &named.map(|bundle| bundle.version.to_string()).unwrap_or_default();
                    let stored = named.map(|Bundle { id, generation, .. }| FreshRead {
                        uid: &id.uid,
                        generation: *generation,
                        resource_version,
                    });
                    guard::check_fresh_read(&guards::disguise_command(self.without, command, named), stored)?;
                }
                Ok(Phase::Send)
            }
            Phase::Send => {
                guard::check_deadline(&guards::disguise_command(self.without, command, None), timestamp(self.now))?;
                Ok(Phase::Arrive)
            }
            Phase::Arrive | Phase::Reply => unreachable!("nothing is checked once the request has left"),
        }
    }

    fn arrive(&mut self, task: &Task) -> Result<(), Breach> {
        let Planned { number, command, .. } = &*task.planned;
        let before = target(&command.action).and_then(|name| self.server.get(name).cloned());
        let action = guards::strip_preconditions(self.without, &command.action);
        let outcome = self.server.handle(&command.bundle, &action, self.now);
        self.note(|| {
            format!("the server answers #{number} of applier {}: {}", task.applier, describe::outcome(&outcome))
        });
        if outcome.is_ok() {
            self.judge_request(task, before.as_deref())?;
        }
        self.reply(task, outcome);
        Ok(())
    }

    fn judge_request(&mut self, task: &Task, before: Option<&Stored>) -> Result<(), Breach> {
        let command = &task.planned.command;
        if self.features.guards.is_none() {
            return self.judge.after_request(task, before, &self.server);
        }
        if let Some(name) = target(&command.action).filter(|_| command.writes_object() && before.is_none()) {
            self.start_job(name);
        }
        let is_quiet = !self.judge.has_restarted_at_rest() || !command.writes_object();
        Promise::RestartWritesNothing.require(is_quiet, || describe::command(command))?;
        self.rollout_judge.after_request(task, before, &self.server, self.now)
    }

    fn reply(&mut self, task: &Task, outcome: Outcome) {
        let number = task.planned.number;
        if !self.is_alive(task) {
            return self.time_out(task.differ, number);
        }
        let finish = Step::Finish { differ: task.differ, number, outcome };
        if let Some(pause) = task.pause_before(Phase::Reply) {
            return self.after(pause, finish);
        }
        let arrives_in_time = self.send(finish);
        if !arrives_in_time {
            self.time_out(task.differ, number);
        }
    }

    fn is_alive(&self, task: &Task) -> bool {
        self.appliers[task.applier].life == task.life
    }
}
