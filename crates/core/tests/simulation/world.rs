//! The clock and the bus: takes one step at a time, in the order that the seed gives.

use std::collections::BTreeMap;
use std::rc::Rc;

use fastrand::Rng;
use jiff::Timestamp;
use trueup_core::kubernetes::api_error::{ApiError, Category};
use trueup_core::protocol::message::Outcome;
use trueup_core::protocol::sequence::Position;

use crate::applier::{Applier, Phase, Task};
use crate::describe;
use crate::differ::Differ;
use crate::object::Name;
use crate::promise::{Breach, Judge, Promise};
use crate::schedule::Weather;
use crate::server::Server;
use crate::teeth::Guard;
use crate::watcher::{BUNDLE_WATCH, Body, Watcher};

/// Milliseconds. No two steps have the same time.
pub type Time = u64;

const HEARTBEAT: Time = 2000;
/// How long a differ waits for a sign of the applier that has its command, or for a replay.
const SILENCE: Time = 4000;
/// After the faults, this is enough for the longest backoff several times over.
const PATIENCE: Time = 300_000;
const MOST_STEPS: usize = 20_000;

pub fn timestamp(time: Time) -> Timestamp {
    Timestamp::from_millisecond(1_900_000_000_000 + time as i64).unwrap()
}

#[derive(Clone)]
pub enum Step {
    /// With the number of those that are still to come.
    Disturb(usize),
    Strike(usize, Name),
    FailOver,
    Heartbeat,
    /// A watcher, and which of its watches.
    Watch(usize, usize),
    Resync,
    Hear(usize, Position, Body),
    Wake(usize),
    Work(Task),
    /// A differ, and the number of its command.
    Finish(usize, u64, Outcome),
}

pub struct World {
    pub rng: Rng,
    pub now: Time,
    pub weather: Weather,
    pub server: Server,
    pub watchers: [Watcher; 2],
    pub differs: [Differ; 2],
    pub appliers: [Applier; 2],
    pub steps: Option<Vec<String>>,
    pub without: Option<Guard>,
    pub judge: Judge,
    agenda: BTreeMap<(Time, u64), Step>,
    numbers: u64,
    /// When each differ gets the last message that is on its way in order.
    stream_ends: [Time; 2],
}

impl World {
    pub fn new(seed: u64, without: Option<Guard>) -> Self {
        let mut rng = Rng::with_seed(seed);
        Self {
            weather: Weather::pick(&mut rng),
            rng,
            now: 0,
            server: Server::new(without),
            watchers: Default::default(),
            differs: Default::default(),
            appliers: Default::default(),
            steps: None,
            without,
            judge: Judge::default(),
            agenda: BTreeMap::new(),
            numbers: 0,
            stream_ends: [0; 2],
        }
    }

    pub fn note(&mut self, step: impl FnOnce() -> String) {
        if let Some(steps) = &mut self.steps {
            steps.push(format!("{:>6} {}", self.now, step()));
        }
    }

    pub fn after(&mut self, delay: Time, step: Step) {
        self.numbers += 1;
        self.agenda.insert((self.now + delay, self.numbers), step);
    }

    /// Plays until nothing is left to do.
    pub fn run(&mut self) -> Result<(), Breach> {
        self.begin();
        self.after(HEARTBEAT, Step::Heartbeat);
        for _ in 0..MOST_STEPS {
            self.notify_watches();
            let Some(((due, _), step)) = self.agenda.pop_first() else { return self.judge.at_rest(&self.server) };
            self.now = due.max(self.now + 1);
            if self.weather.calm_since.is_some_and(|since| self.now > since + PATIENCE) {
                break;
            }
            self.take(step)?;
            self.perhaps_crash();
        }
        Promise::Converges.broken("it does not come to rest".into())
    }

    fn take(&mut self, step: Step) -> Result<(), Breach> {
        match step {
            Step::Disturb(left) => self.disturb(left),
            Step::Strike(slot, name) => self.strike(slot, name),
            Step::FailOver if self.weather.calm_since.is_some() => {}
            Step::FailOver => self.fail_over(),
            Step::Heartbeat => self.heartbeat(),
            Step::Watch(watcher, watch) => self.watch(watcher, watch),
            Step::Resync => {
                let first = self.rng.usize(..2);
                let is_ready = |watcher: &Watcher| watcher.active && watcher.watches[BUNDLE_WATCH].position.is_some();
                if let Some(watcher) = [first, 1 - first].into_iter().find(|index| is_ready(&self.watchers[*index])) {
                    let replay = self.watchers[watcher].replay(&self.server, self.now);
                    self.publish(watcher, replay);
                }
            }
            Step::Hear(differ, position, body) if self.differs[differ].running => {
                self.note(|| format!("differ {differ} hears {position:?} {}", describe::body(&body)));
                self.differs[differ].receive(position, body, self.without);
                self.poll(differ);
            }
            Step::Hear(..) => {}
            Step::Wake(differ) => self.poll(differ),
            Step::Work(task) => return self.work(task),
            Step::Finish(differ, number, outcome) => {
                self.note(|| format!("differ {differ} gets #{number}: {}", describe::outcome(&outcome)));
                self.differs[differ].finish(number, outcome, self.now);
                self.poll(differ);
            }
        }
        Ok(())
    }

    fn heartbeat(&mut self) {
        let follows = |differ: &Differ| {
            self.watchers
                .iter()
                .any(|watcher| watcher.active && differ.position == Some((watcher.epoch, watcher.sequence)))
        };
        if self.agenda.is_empty() && self.differs.iter().all(|differ| !differ.running || follows(differ)) {
            return;
        }
        (0..2).for_each(|watcher| self.publish(watcher, vec![Body::Heartbeat]));
        self.after(HEARTBEAT, Step::Heartbeat);
    }

    fn newest(&self, watch: usize) -> usize {
        self.server.object_history.get(watch).map_or(self.server.bundle_history.len(), Vec::len) - 1
    }

    fn notify_watches(&mut self) {
        for watch in 0..=BUNDLE_WATCH {
            let newest = Some(self.newest(watch));
            for watcher in 0..2 {
                let state = &mut self.watchers[watcher].watches[watch];
                if !state.is_due && state.position != newest {
                    state.is_due = true;
                    let delay = state.stalled_until.saturating_sub(self.now) + self.rng.u64(1..10);
                    self.after(delay, Step::Watch(watcher, watch));
                }
            }
        }
    }

    fn watch(&mut self, watcher: usize, watch: usize) {
        let newest = self.newest(watch);
        let state = &mut self.watchers[watcher].watches[watch];
        state.is_due = false;
        if self.now < state.stalled_until || state.position == Some(newest) {
            return;
        }
        let next = state.position.filter(|_| !std::mem::take(&mut state.expired)).map(|position| position + 1);
        state.position = next.or(Some(newest));
        if self.watchers[watcher].active {
            let news = self.watchers[watcher].news(&self.server, next.is_none().then_some(watch), self.now);
            self.publish(watcher, news);
        }
    }

    fn publish(&mut self, watcher: usize, bodies: Vec<Body>) {
        for body in if self.watchers[watcher].active { bodies } else { Vec::new() } {
            self.watchers[watcher].sequence += 1;
            let position = (self.watchers[watcher].epoch, self.watchers[watcher].sequence);
            for differ in 0..2 {
                if !self.differs[differ].running {
                    continue;
                }
                for delay in self.weather.deliveries(&mut self.rng) {
                    let mut due = self.now + delay;
                    if !self.weather.reorders(&mut self.rng) {
                        due = due.max(self.stream_ends[differ]);
                        self.stream_ends[differ] = due;
                    }
                    self.after(due - self.now, Step::Hear(differ, position, body.clone()));
                }
            }
        }
    }

    fn poll(&mut self, index: usize) {
        let (differ, now) = (&mut self.differs[index], self.now);
        if differ.running && differ.position.is_none() && differ.asked_at.is_none_or(|asked| now > asked + SILENCE / 4)
        {
            differ.asked_at = Some(now);
            self.send(Step::Resync);
        }
        for planned in self.differs[index].poll(&mut self.numbers, now) {
            self.note(|| format!("differ {index} sends #{}: {}", planned.number, describe::command(&planned)));
            let hold = self.ambush(&planned.command);
            let (number, planned) = (planned.number, Rc::new(planned));
            let delays = self.weather.deliveries(&mut self.rng);
            self.time_out_unless(delays.iter().any(|delay| *delay < SILENCE), index, number);
            for delay in delays {
                let applier = self.rng.usize(..2);
                let (planned, life, phase) = (planned.clone(), self.appliers[applier].life, Phase::CheckView);
                self.after(
                    delay,
                    Step::Work(Task { planned, differ: index, applier, life, phase, hold, read_at: 0, sent_at: 0 }),
                );
            }
        }
        let differ = &mut self.differs[index];
        differ.alarm.take_if(|alarm| *alarm <= now);
        if let Some(wake) = differ.next_wake().filter(|wake| differ.alarm.is_none_or(|alarm| *wake < alarm)) {
            differ.alarm = Some(wake);
            self.after(wake.saturating_sub(now), Step::Wake(index));
        }
    }

    /// Puts a message on the bus, and says whether it arrives in time.
    pub fn send(&mut self, step: Step) -> bool {
        let delays = self.weather.deliveries(&mut self.rng);
        delays.iter().for_each(|delay| self.after(*delay, step.clone()));
        delays.iter().any(|delay| *delay < SILENCE)
    }

    pub fn time_out_unless(&mut self, is_answered: bool, differ: usize, number: u64) {
        if !is_answered {
            self.after(SILENCE, Step::Finish(differ, number, Err(ApiError::new(Category::Unavailable, "no answer"))));
        }
    }
}
