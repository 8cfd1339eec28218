//! The clock and the bus: takes one step at a time, in the order that the seed gives.

use std::collections::BTreeMap;
use std::rc::Rc;

use fastrand::Rng;
use jiff::Timestamp;
use trueup_core::kubernetes::api_error::{ApiError, Category};
use trueup_core::protocol::message::Outcome;
use trueup_core::protocol::stream::Body;

use crate::applier::{Applier, Task};
use crate::differ::Differ;
use crate::faults::Faults;
use crate::guards::Guard;
use crate::judge::Judge;
use crate::object::Name;
use crate::promise::{Breach, Promise};
use crate::reads::FailingReads;
use crate::rollouts::RolloutJudge;
use crate::server::{Server, Stored};
use crate::users::Features;
use crate::watcher::{Fetch, Message, Watch, Watcher};
use crate::{FIRST_ROLLOUT_SEED, describe};

/// Milliseconds. No two steps have the same time.
pub type Time = u64;

const HEARTBEAT: Time = 2000;
/// How long a differ waits for a sign of the applier that has its command.
pub const SILENCE: Time = 4000;
/// After the faults, this is enough for the longest backoff several times over.
const MAX_TIME_TO_REST: Time = 300_000;
const MAX_STEPS: usize = 20_000;

pub fn timestamp(time: Time) -> Timestamp {
    Timestamp::from_millisecond(1_900_000_000_000 + time as i64).unwrap()
}

#[derive(Clone)]
pub enum Step {
    /// With the number of disturbances that are still to come.
    Disturb(usize),
    /// Something happens to an object while a write of the Bundle in this slot is paused.
    Interfere(usize, Name),
    FailOver,
    RestartAll,
    StripMarkAndDrop(usize),
    /// The garbage collector removes the `orphan` finalizer of the Bundle in this slot.
    RemoveOrphanFinalizer(usize),
    RestoreRevision(usize),
    /// The Job with this uid finishes.
    FinishJob(Name, u64),
    DeleteBundle,
    Heartbeat,
    /// A watcher gets the next event of one of its watches.
    Watch(usize, Watch),
    Fetch(Fetch),
    Fetched(Fetch, Rc<Stored>),
    Replay,
    /// A differ gets a message from a watcher.
    Receive(usize, Message),
    Wake(usize),
    Work(Task),
    Finish {
        differ: usize,
        number: u64,
        outcome: Outcome,
    },
}

pub struct Simulation {
    pub rng: Rng,
    pub now: Time,
    pub faults: Faults,
    pub failing_reads: FailingReads,
    pub features: Features,
    pub server: Server,
    pub watchers: [Watcher; 2],
    pub differs: [Differ; 2],
    pub appliers: [Applier; 2],
    /// The steps so far in words, if they are being recorded.
    pub log: Option<Vec<String>>,
    /// The guard that has been taken out.
    pub without: Option<Guard>,
    pub judge: Judge,
    pub rollout_judge: RolloutJudge,
    agenda: BTreeMap<(Time, u64), Step>,
    last_number: u64,
    /// When each differ gets the last message that is on its way in order.
    stream_ends: [Time; 2],
}

impl Simulation {
    pub fn new(seed: u64, without: Option<Guard>) -> Self {
        let mut rng = Rng::with_seed(seed);
        let features =
            if seed < FIRST_ROLLOUT_SEED { Features::pick(&mut rng) } else { Features::of_rollouts(&mut rng) };
        Self {
            faults: Faults::pick(&mut rng),
            failing_reads: FailingReads::default(),
            rng,
            now: 0,
            server: Server::new(features.admission, without),
            features,
            watchers: [Watcher::new(true, 0), Watcher::new(false, 1)],
            differs: Default::default(),
            appliers: Default::default(),
            log: None,
            without,
            judge: Judge::default(),
            rollout_judge: RolloutJudge::default(),
            agenda: BTreeMap::new(),
            last_number: 0,
            stream_ends: [0; 2],
        }
    }

    pub fn run(&mut self) -> Result<(), Breach> {
        self.begin();
        self.run_until_rest()?;
        if self.rng.bool() {
            self.judge.note_restart_at_rest();
            self.faults.ended_at = Some(self.now);
            self.restart_some();
            self.run_until_rest()?;
        }
        Ok(())
    }

    fn run_until_rest(&mut self) -> Result<(), Breach> {
        self.after(HEARTBEAT, Step::Heartbeat);
        for _ in 0..MAX_STEPS {
            self.schedule_watches();
            let Some(((due, _), step)) = self.agenda.pop_first() else {
                return match self.features.guards {
                    Some(_) => self.rollout_judge.at_rest(&self.server),
                    None => self.judge.at_rest(&self.server),
                };
            };
            self.now = due.max(self.now + 1);
            if self.faults.ended_at.is_some_and(|ended| self.now > ended + MAX_TIME_TO_REST) {
                break;
            }
            self.take(step)?;
            self.perhaps_crash();
        }
        Promise::Converges.broken("it does not come to rest".into())
    }

    fn take(&mut self, step: Step) -> Result<(), Breach> {
        match step {
            Step::Interfere(..) | Step::FailOver | Step::RestartAll | Step::StripMarkAndDrop(_)
                if self.faults.ended_at.is_some() => {}
            Step::Disturb(left) => self.disturb(left),
            Step::Interfere(slot, name) => self.interfere(slot, name),
            Step::FailOver => self.fail_over(),
            Step::RestartAll => self.restart_all(),
            Step::StripMarkAndDrop(slot) => self.strip_mark_and_drop(slot),
            Step::RemoveOrphanFinalizer(slot) => self.remove_orphan_finalizer(slot),
            Step::RestoreRevision(slot) => self.restore_revision(slot),
            Step::FinishJob(name, uid) => self.finish_job(name, uid),
            Step::DeleteBundle => self.delete_rolled_out_bundle(),
            Step::Heartbeat => self.heartbeat(),
            Step::Watch(watcher, watch) => self.advance_watch(watcher, watch),
            Step::Fetch(fetch) => self.answer_fetch(fetch),
            Step::Fetched(fetch, stored) => self.finish_fetch(fetch, &stored),
            Step::Replay => self.replay(),
            Step::Receive(differ, _) if !self.differs[differ].is_running => {}
            Step::Receive(differ, message) => {
                self.note(|| format!("differ {differ} receives {}", describe::message(&message)));
                let without = match self.without {
                    // Without these nothing would ever come to rest, so they go only for the restart.
                    Some(Guard::TrackingDigest | Guard::FieldOwnership) if !self.judge.has_restarted_at_rest() => None,
                    other => other,
                };
                self.differs[differ].receive(message, without);
                self.poll_differ(differ);
            }
            Step::Wake(differ) => self.poll_differ(differ),
            Step::Work(task) => return self.work(task),
            Step::Finish { differ, number, outcome } => {
                self.note(|| format!("differ {differ} gets #{number}: {}", describe::outcome(&outcome)));
                self.differs[differ].finish(number, outcome, self.now);
                self.poll_differ(differ);
            }
        }
        Ok(())
    }

    /// The heartbeats end when nothing else is left to do and no differ has missed a message.
    fn heartbeat(&mut self) {
        let is_up_to_date = |differ: &Differ| {
            let expected = differ.scheduler.expected_position();
            self.watchers.iter().any(|watcher| watcher.is_active && expected == Some(watcher.position.next()))
        };
        if self.agenda.is_empty() && self.differs.iter().all(|differ| !differ.is_running || is_up_to_date(differ)) {
            return;
        }
        if self.faults.ended_at.is_some() {
            self.delete_what_is_stuck();
        }
        for watcher in 0..self.watchers.len() {
            self.publish(watcher, Body::Heartbeat);
        }
        self.after(HEARTBEAT, Step::Heartbeat);
    }

    /// Sends a watcher's message to every differ, unless that watcher stands by.
    pub fn publish(&mut self, watcher: usize, body: Body) {
        let watcher = &mut self.watchers[watcher];
        if !watcher.is_active {
            return;
        }
        watcher.position = watcher.position.next();
        let message = Message { position: watcher.position, body, progress: watcher.progress(&self.server, self.now) };
        for differ in 0..self.differs.len() {
            if !self.differs[differ].is_running {
                continue;
            }
            for delay in self.faults.deliveries(&mut self.rng) {
                let mut due = self.now + delay;
                if !self.faults.reorders(&mut self.rng) {
                    due = due.max(self.stream_ends[differ]);
                    self.stream_ends[differ] = due;
                }
                self.after(due - self.now, Step::Receive(differ, message.clone()));
            }
        }
    }

    /// Puts a request or a reply on the bus, and says whether it arrives in time.
    pub fn send(&mut self, step: Step) -> bool {
        let delays = self.faults.deliveries(&mut self.rng);
        for delay in &delays {
            self.after(*delay, step.clone());
        }
        delays.iter().any(|delay| *delay < SILENCE)
    }

    pub fn time_out(&mut self, differ: usize, number: u64) {
        let outcome = Err(ApiError::new(Category::Unavailable, "no answer"));
        self.after(SILENCE, Step::Finish { differ, number, outcome });
    }

    pub fn after(&mut self, delay: Time, step: Step) {
        let number = self.next_number();
        self.agenda.insert((self.now + delay, number), step);
    }

    pub fn next_number(&mut self) -> u64 {
        self.last_number += 1;
        self.last_number
    }

    pub fn note(&mut self, describe: impl FnOnce() -> String) {
        if let Some(log) = &mut self.log {
            log.push(format!("{:>6} {}", self.now, describe()));
        }
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())]
    }
}
