//! An applier: the real guards, with time passing between them.

use std::rc::Rc;

use trueup_core::kubernetes::api_error::{ApiError, Category};
use trueup_core::protocol::guard;

use crate::describe;
use crate::differ::Planned;
use crate::promise::Breach;
use crate::server::{Server, slot, target};
use crate::teeth::{self, Guard};
use crate::world::{Step, Time, World, timestamp};

#[derive(Default)]
pub struct Applier {
    /// Rises with each crash, which ends the tasks of the life before.
    pub life: u32,
    /// Where in the server's history its watch of Bundles is stuck, and until when.
    pub stall: (usize, Time),
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Phase {
    CheckView,
    ReadBundle,
    Send,
    /// The request is on its way, and reaches the server whatever becomes of the applier.
    Land,
    Reply,
}

#[derive(Clone)]
pub struct Task {
    pub planned: Rc<Planned>,
    pub differ: usize,
    pub applier: usize,
    pub life: u32,
    pub phase: Phase,
    /// The phase before which it is held up, and for how long.
    pub hold: Option<(Phase, Time)>,
    /// When it came to its fresh read of the Bundle, whether or not it made one.
    pub read_at: Time,
    pub sent_at: Time,
}

impl Applier {
    /// Makes the check of a task's phase, and says which comes next.
    fn check(&self, task: &Task, server: &Server, without: Option<Guard>, now: Time) -> Result<Phase, ApiError> {
        let command = &task.planned.command;
        match task.phase {
            Phase::CheckView => {
                let (position, until) = self.stall;
                let view = if now < until { &server.bundle_history[position] } else { server.bundles() };
                let named = view.named[slot(&command.bundle)].as_deref();
                let command = teeth::disguise_command(without, command, named);
                let bundle =
                    named.filter(|bundle| bundle.id == command.bundle && bundle.generation >= command.generation);
                let bundle = bundle.ok_or_else(|| ApiError::new(Category::Conflict, "the Bundle is gone"))?;
                guard::check_view(&command, bundle.generation, bundle.spec.options.writes())?;
                Ok(Phase::ReadBundle)
            }
            Phase::ReadBundle => {
                if guard::needs_fresh_read(command) && teeth::keeps_fresh_read(without, command) {
                    let named = server.bundles().named[slot(&command.bundle)].as_deref();
                    let stored = named.map(|bundle| (bundle.id.uid.as_str(), bundle.generation));
                    guard::check_fresh_read(&teeth::disguise_command(without, command, named), stored)?;
                }
                Ok(Phase::Send)
            }
            Phase::Send | Phase::Land | Phase::Reply => {
                let command = teeth::disguise_command(without, command, None);
                guard::check_deadline(&command, timestamp(now)).map(|()| Phase::Land)
            }
        }
    }
}

impl World {
    /// Takes a task through one phase.
    pub fn work(&mut self, mut task: Task) -> Result<(), Breach> {
        let (planned, applier) = (task.planned.clone(), task.applier);
        let (Planned { number, command, .. }, is_alive) = (&*planned, self.appliers[applier].life == task.life);
        if !is_alive && task.phase != Phase::Land {
            self.time_out_unless(false, task.differ, *number);
            return Ok(());
        }
        let outcome = if task.phase == Phase::Land {
            let before = target(&command.action).and_then(|name| self.server.get(name).cloned());
            let action = teeth::strip_preconditions(self.without, &command.action);
            let outcome = self.server.handle(&command.bundle, &action, self.now);
            self.note(|| format!("the server answers #{number} of applier {applier}: {}", describe::outcome(&outcome)));
            if outcome.is_ok() {
                self.judge.after_write(&task, before.as_deref(), &self.server)?;
            }
            outcome
        } else {
            match self.appliers[applier].check(&task, &self.server, self.without, self.now) {
                Ok(next) => {
                    self.note(|| format!("applier {applier} passes {:?} of #{number}", task.phase));
                    match next {
                        Phase::Send => task.read_at = self.now,
                        Phase::Land => task.sent_at = self.now,
                        _ => {}
                    }
                    let hold = task.hold.filter(|(phase, _)| *phase == next).map(|(_, hold)| hold);
                    let delay = hold.unwrap_or_else(|| self.weather.delay(&mut self.rng));
                    self.after(delay, Step::Work(Task { phase: next, ..task }));
                    return Ok(());
                }
                Err(refusal) => Err(refusal),
            }
        };
        if let Some((Phase::Reply, hold)) = task.hold.filter(|_| is_alive) {
            self.after(hold, Step::Finish(task.differ, *number, outcome));
            return Ok(());
        }
        let is_answered = is_alive && self.send(Step::Finish(task.differ, *number, outcome));
        self.time_out_unless(is_answered, task.differ, *number);
        Ok(())
    }
}
