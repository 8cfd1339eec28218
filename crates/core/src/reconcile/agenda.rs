//! The objects that are to be evaluated again: now, at a time, when a gate opens, or when a lane has capacity.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use jiff::Timestamp;

use super::status::gate::Gate;
use super::{Capacity, Effort, Key};
use crate::plan::order::Stage;
use crate::protocol::message::Lane;

#[derive(Default)]
pub(super) struct Agenda {
    /// Those that have just changed. They go before the ones that are due only because all are being checked.
    urgent: BTreeSet<Key>,
    due: BTreeSet<Key>,
    timers: BTreeSet<(Timestamp, Key)>,
    timer_of: HashMap<Key, Timestamp>,
    gated: BTreeMap<Gate, BTreeSet<Key>>,
    /// Indexed by lane.
    queued: [BTreeSet<(Stage, Key)>; 2],
}

impl Agenda {
    pub fn add(&mut self, key: Key) {
        if !self.urgent.contains(&key) {
            self.due.insert(key);
        }
    }

    pub fn add_urgent(&mut self, key: Key) {
        self.due.remove(&key);
        self.urgent.insert(key);
    }

    pub fn has_due(&self) -> bool {
        !self.urgent.is_empty() || !self.due.is_empty()
    }

    /// Replaces the object's timer.
    pub fn set_timer(&mut self, key: &Key, time: Option<Timestamp>) {
        if let Some(earlier) = self.timer_of.remove(key) {
            self.timers.remove(&(earlier, key.clone()));
        }
        if let Some(time) = time {
            self.timer_of.insert(key.clone(), time);
            self.timers.insert((time, key.clone()));
        }
    }

    pub fn await_gate(&mut self, key: Key, gate: Gate) {
        self.gated.entry(gate).or_default().insert(key);
    }

    pub fn await_capacity(&mut self, key: Key, lane: Lane, stage: Stage) {
        self.queued[lane as usize].insert((stage, key));
    }

    pub fn fire_timers(&mut self, now: Timestamp) {
        while let Some((_, key)) = self.timers.first().filter(|(time, _)| *time <= now).cloned() {
            self.set_timer(&key, None);
            self.add(key);
        }
    }

    pub fn next_timer(&self) -> Option<Timestamp> {
        self.timers.first().map(|(time, _)| *time)
    }

    pub fn queued(&self, lane: Lane) -> usize {
        self.queued[lane as usize].len()
    }

    /// Takes out the objects whose gate has opened. It takes none while something is due, since that may close a gate.
    pub fn take_released(&mut self, is_open: impl Fn(&Gate) -> bool) -> Vec<(Gate, BTreeSet<Key>)> {
        if self.has_due() {
            return Vec::new();
        }
        self.gated.extract_if(.., |gate, _| is_open(gate)).collect()
    }

    /// The next object to evaluate.
    pub fn pop(&mut self, capacity: &mut Capacity, effort: Effort) -> Option<Key> {
        let pressing = self.urgent.pop_first().or_else(|| self.pop_queued(Lane::Repair, capacity));
        if pressing.is_some() || effort == Effort::UrgentOnly {
            return pressing;
        }
        self.due.pop_first().or_else(|| self.pop_queued(Lane::Bulk, capacity))
    }

    fn pop_queued(&mut self, lane: Lane, capacity: &mut Capacity) -> Option<Key> {
        if *capacity.of(lane) == 0 {
            return None;
        }
        self.queued[lane as usize].pop_first().map(|(_, key)| key)
    }
}
