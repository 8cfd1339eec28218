//! A differ: the real [`Scheduler`], and the loop that carries out its effects.

use std::collections::BTreeMap;
use std::rc::Rc;

use trueup_core::model::bundle_id::BundleId;
use trueup_core::protocol::message::{Command, Outcome};
use trueup_core::protocol::stream::Body;
use trueup_core::scheduler::{Effect, InFlight, Outgoing, Scheduler};

use crate::applier::{Phase, Task};
use crate::describe;
use crate::guards::{self, Guard, StreamDisguise};
use crate::simulation::{SILENCE, Simulation, Step, Time, timestamp};
use crate::watcher::{Message, Progress};

/// A command, with what the judge needs to know of its origin.
pub struct Planned {
    pub number: u64,
    pub command: Command,
    pub at: Time,
    /// That of the last message which the differ had received about the Bundle.
    pub view: Progress,
}

#[derive(Default)]
pub struct Differ {
    pub is_running: bool,
    pub scheduler: Scheduler,
    /// When to ask for a replay, while one is needed.
    replay_request_due: Option<Time>,
    /// The earliest [`Step::Wake`] that is scheduled for its timers.
    alarm: Option<Time>,
    in_flight: BTreeMap<u64, InFlight>,
    /// Only the judge reads this.
    views: BTreeMap<BundleId, Progress>,
    disguise: StreamDisguise,
}

impl Differ {
    pub fn started() -> Self {
        Self { is_running: true, replay_request_due: Some(0), ..Self::default() }
    }

    pub fn receive(&mut self, message: Message, without: Option<Guard>) {
        let expected = self.scheduler.expected_position();
        let position = guards::disguise_position(without, &message, expected);
        if expected != Some(position) {
            return self.scheduler.receive(position, message.body, None);
        }
        if let Body::Updates(id, _) = &message.body {
            self.views.insert(id.clone(), message.progress);
        }
        self.scheduler.receive(position, self.disguise.body(without, message.body), None);
    }

    /// Takes the first outcome of a command, as a request does on the bus.
    pub fn finish(&mut self, number: u64, outcome: Outcome, now: Time) {
        if let Some(command) = self.in_flight.remove(&number) {
            self.scheduler.finish(command, outcome, timestamp(now));
        }
    }
}

impl Simulation {
    pub fn poll_differ(&mut self, which: usize) {
        let now = self.now;
        for effect in self.differs[which].scheduler.poll(timestamp(now), 0) {
            match effect {
                Effect::Send(outgoing) => self.send_command(which, outgoing),
                Effect::RequestReplay(_) => self.differs[which].replay_request_due = Some(now),
                Effect::ReplayBegan => self.differs[which].replay_request_due = None,
                // These change no Bundle and no object.
                Effect::WriteEvent(_) | Effect::PublishRecords(_) | Effect::Report(_) => {}
            }
        }
        if self.differs[which].replay_request_due.is_some_and(|due| due <= now) {
            self.differs[which].replay_request_due = Some(now + SILENCE / 4);
            self.send(Step::Replay);
        }

        let differ = &mut self.differs[which];
        differ.alarm.take_if(|alarm| *alarm <= now);
        // Other messages may come before the next slice of a backlog.
        let next_slice = differ.scheduler.has_backlog().then(|| timestamp(now + 1));
        let Some(wake) = differ.scheduler.next_wake().into_iter().chain(next_slice).min() else { return };
        let wake = timestamp(0).duration_until(wake).as_millis().max(0) as Time;
        if differ.alarm.is_none_or(|alarm| wake < alarm) {
            differ.alarm = Some(wake);
            self.after(wake.saturating_sub(now), Step::Wake(which));
        }
    }

    fn send_command(&mut self, which: usize, Outgoing { command, in_flight, .. }: Outgoing) {
        let number = self.next_number();
        let differ = &mut self.differs[which];
        let view = differ.views[&in_flight.bundle];
        differ.in_flight.insert(number, in_flight);
        let planned = Rc::new(Planned { number, command, at: self.now, view });
        self.note(|| format!("differ {which} sends #{number}: {}", describe::command(&planned.command)));

        let pause = self.perhaps_pause_write(&planned.command);
        let delays = self.faults.deliveries(&mut self.rng);
        if delays.iter().all(|delay| *delay >= SILENCE) {
            self.time_out(which, number);
        }
        for delay in delays {
            let applier = self.rng.usize(..2);
            let task = Task {
                planned: planned.clone(),
                differ: which,
                applier,
                life: self.appliers[applier].life,
                phase: Phase::CheckWatch,
                pause,
                read_at: 0,
                sent_at: 0,
            };
            self.after(delay, Step::Work(task));
        }
    }
}
