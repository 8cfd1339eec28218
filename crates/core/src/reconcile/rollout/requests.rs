//! Sends the commands of a rollout within the Bundle's capacity, each kind one at a time and with back-off.

use jiff::Timestamp;

use crate::kubernetes::api_error::Category;
use crate::kubernetes::backoff::Backoff;
use crate::protocol::message::{Command, Lane};
use crate::reconcile::after;
use crate::reconcile::dispatch::{Capacity, CommandTarget, Dispatch};

/// Room for one command.
#[derive(Default)]
pub struct Slot {
    state: State,
    backoff: Backoff,
}

#[derive(Default, PartialEq)]
enum State {
    #[default]
    Free,
    Taken,
    PutOff(Timestamp),
}

impl Slot {
    pub fn is_taken(&self) -> bool {
        self.state == State::Taken
    }

    /// The next command may follow at once.
    pub fn release(&mut self) {
        self.state = State::Free;
    }

    /// The next command waits, for longer after a refusal than after an outage or with no failure.
    pub fn put_off(&mut self, failure: Option<Category>, now: Timestamp) {
        self.state = State::PutOff(after(now, self.backoff.delay_after(failure.unwrap_or(Category::Conflict))));
    }

    pub fn end_backoff(&mut self) {
        self.backoff.reset();
        if !self.is_taken() {
            self.release();
        }
    }
}

/// The commands of one poll.
pub struct Outbox<'a> {
    capacity: &'a mut Capacity,
    pub now: Timestamp,
    pub dispatches: Vec<Dispatch>,
    pub wake: Option<Timestamp>,
    pub lacks_capacity: bool,
}

impl<'a> Outbox<'a> {
    pub fn new(capacity: &'a mut Capacity, now: Timestamp) -> Self {
        Self { capacity, now, dispatches: Vec::new(), wake: None, lacks_capacity: false }
    }

    /// Whether a slot's back-off is over. If it is not, the poll is repeated once it is.
    pub fn is_due(&mut self, slot: &Slot) -> bool {
        match slot.state {
            State::Taken => false,
            State::PutOff(until) if self.now < until => {
                self.wake = self.wake.into_iter().chain([until]).min();
                false
            }
            State::Free | State::PutOff(_) => true,
        }
    }

    pub fn has_room(&mut self) -> bool {
        self.lacks_capacity |= self.capacity.bulk == 0;
        self.capacity.bulk > 0
    }

    pub fn may_send(&mut self, slot: &Slot) -> bool {
        self.is_due(slot) && self.has_room()
    }

    pub fn send(&mut self, slot: &mut Slot, target: CommandTarget, command: Command) {
        slot.state = State::Taken;
        self.push(target, command);
    }

    pub fn push(&mut self, target: CommandTarget, command: Command) {
        self.capacity.bulk -= 1;
        self.dispatches.push(Dispatch { target, lane: Lane::Bulk, command, origin: None, blame: None });
    }
}
