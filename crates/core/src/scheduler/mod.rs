//! Runs the Bundles of one partition, and decides whose commands go next.
//!
//! The watcher's messages go to [`Scheduler::receive`], and the appliers' replies to [`Scheduler::finish`].
//! [`Scheduler::poll`] then returns what is to be done. There is one way to recover from a lost message: all Bundles
//! stop until the watcher has replayed the partition.

mod effects;
mod event_log;

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::sync::Arc;

use jiff::Timestamp;

pub use self::effects::{Effect, InFlight, Outgoing, Report};
use self::event_log::{EventLog, EventQuota};
use crate::model::bundle_id::BundleId;
use crate::protocol::message::{Lane, Origin, Outcome, Update};
use crate::protocol::query::{Answer, Query};
use crate::protocol::stream::{Body, Position, ReplayCause};
use crate::reconcile::{Capacity, CommandTarget, DEADLINE, Dispatch, Reconciler, Stats};

/// The commands for objects that one Bundle may have in flight in each lane.
pub const MAX_PER_BUNDLE: usize = 24;
/// The bulk commands that one partition may have in flight. Repairs have no such limit, so that one Bundle's storm
/// delays no other Bundle's repair.
pub const MAX_BULK: usize = 28;
/// The writes of a status or a finalizer that one partition may have in flight.
pub const MAX_BUNDLE_WRITES: usize = 4;

#[derive(Default)]
pub struct Scheduler {
    /// That of the last message, while none has been missed since a replay began.
    position: Option<Position>,
    bundles: HashMap<BundleId, ScheduledBundle>,
    /// The Bundles that have had an update or an outcome since the last poll.
    changed: Vec<BundleId>,
    timers: BTreeSet<(Timestamp, BundleId)>,
    bulk_in_flight: usize,
    /// The Bundles that have more bulk commands than the partition takes. They send one each, in rotation.
    bulk_queue: VecDeque<BundleId>,
    bundle_writes_in_flight: usize,
    /// Writes of a status or a finalizer that have to wait. Each Bundle has at most one.
    bundle_write_queue: VecDeque<Dispatch>,
    event_log: EventLog,
    effects: Vec<Effect>,
}

struct ScheduledBundle {
    reconciler: Reconciler,
    repairs_in_flight: usize,
    bulk_in_flight: usize,
    /// Its entry in `timers`.
    wake: Option<Timestamp>,
    /// Whether its observations were forgotten, and the watcher has not mentioned it since.
    awaits_replay: bool,
    is_in_bulk_queue: bool,
    event_quota: EventQuota,
}

impl ScheduledBundle {
    fn new(id: BundleId) -> Self {
        Self {
            reconciler: Reconciler::new(id),
            repairs_in_flight: 0,
            bulk_in_flight: 0,
            wake: None,
            awaits_replay: false,
            is_in_bulk_queue: false,
            event_quota: EventQuota::default(),
        }
    }
}

impl Scheduler {
    /// Takes a message from the watcher. `origin` is the watch event behind its updates.
    ///
    /// A new scheduler ignores all messages until a replay begins, and its caller has to ask for that one.
    pub fn receive(&mut self, position: Position, body: Body, origin: Option<Arc<Origin>>) {
        if !matches!(body, Body::ReplayBegins) {
            let Some(last) = self.position else { return };
            if position.epoch != last.epoch {
                return self.lose_track(ReplayCause::NewEpoch);
            }
            if position != last.next() {
                return self.lose_track(ReplayCause::Gap);
            }
        }
        self.position = Some(position);
        match body {
            Body::Updates(id, updates) => self.update_bundle(id, updates, origin),
            Body::Heartbeat => self.report_stats(),
            Body::ReplayBegins => {
                self.effects.push(Effect::ReplayBegan);
                self.forget_observations();
            }
            // A Bundle that a complete replay lacks has been deleted.
            Body::ReplayEnds => self.bundles.retain(|_, bundle| !bundle.awaits_replay),
        }
    }

    fn update_bundle(&mut self, id: BundleId, updates: Vec<Update>, origin: Option<Arc<Origin>>) {
        if updates.contains(&Update::Gone) {
            self.bundles.remove(&id);
            return;
        }
        let bundle = self.bundles.entry(id.clone()).or_insert_with(|| ScheduledBundle::new(id.clone()));
        bundle.awaits_replay = false;
        for update in updates {
            bundle.reconciler.update(update, origin.as_ref());
        }
        self.changed.push(id);
    }

    /// Does what is due, and returns all effects since the last call.
    ///
    /// `event_backlog` counts the [`Effect::WriteEvent`]s and [`Effect::PublishRecords`] that are still under way.
    pub fn poll(&mut self, now: Timestamp, event_backlog: usize) -> Vec<Effect> {
        self.event_log.set_backlog(event_backlog);
        while self.next_wake().is_some_and(|due| due <= now)
            && let Some((_, id)) = self.timers.pop_first()
        {
            self.changed.push(id);
        }
        for id in std::mem::take(&mut self.changed) {
            // No Bundle overtakes those that are queued.
            let max_bulk = if self.bulk_queue.is_empty() { MAX_PER_BUNDLE } else { 0 };
            self.poll_bundle(id, max_bulk, now);
        }
        while self.bulk_in_flight < MAX_BULK
            && let Some(id) = self.bulk_queue.pop_front()
        {
            if let Some(bundle) = self.bundles.get_mut(&id) {
                bundle.is_in_bulk_queue = false;
            }
            self.poll_bundle(id, 1, now);
        }
        while self.bundle_writes_in_flight < MAX_BUNDLE_WRITES
            && let Some(mut dispatch) = self.bundle_write_queue.pop_front()
        {
            // Its guard is the Bundle's resourceVersion, so the wait has made it no less safe.
            dispatch.command.deadline = now + DEADLINE;
            self.bundle_writes_in_flight += 1;
            self.effects.push(Effect::send(dispatch.command.bundle.clone(), dispatch));
        }
        std::mem::take(&mut self.effects)
    }

    fn poll_bundle(&mut self, id: BundleId, max_bulk: usize, now: Timestamp) {
        let Some(bundle) = self.bundles.get_mut(&id) else { return };
        let own_bulk = MAX_PER_BUNDLE.saturating_sub(bundle.bulk_in_flight);
        let shared_bulk = MAX_BULK.saturating_sub(self.bulk_in_flight);
        let capacity = Capacity {
            repair: MAX_PER_BUNDLE.saturating_sub(bundle.repairs_in_flight),
            bulk: own_bulk.min(shared_bulk).min(max_bulk),
        };
        for dispatch in bundle.reconciler.poll(now, capacity) {
            if dispatch.target == CommandTarget::Bundle {
                self.bundle_write_queue.push_back(dispatch);
                continue;
            }
            match dispatch.lane {
                Lane::Repair => bundle.repairs_in_flight += 1,
                Lane::Bulk => {
                    bundle.bulk_in_flight += 1;
                    self.bulk_in_flight += 1;
                }
            }
            self.effects.push(Effect::send(id.clone(), dispatch));
        }
        let records = bundle.reconciler.take_records();
        self.event_log.add(&id, &mut bundle.event_quota, records, now, &mut self.effects);

        if let Some(due) = bundle.wake {
            self.timers.remove(&(due, id.clone()));
        }
        bundle.wake = bundle.reconciler.next_wake();
        if let Some(due) = bundle.wake {
            self.timers.insert((due, id.clone()));
        }

        // A Bundle that is at its own limit goes on when one of its commands finishes.
        let waits_for_partition = bundle.reconciler.wants(Lane::Bulk) && bundle.bulk_in_flight < MAX_PER_BUNDLE;
        if waits_for_partition && !bundle.is_in_bulk_queue {
            bundle.is_in_bulk_queue = true;
            self.bulk_queue.push_back(id);
        }
    }

    /// Takes the outcome of a command.
    pub fn finish(&mut self, command: InFlight, outcome: Outcome, now: Timestamp) {
        let InFlight { bundle: id, target, lane, origin } = command;
        match (&target, lane) {
            (CommandTarget::Bundle, _) => self.bundle_writes_in_flight -= 1,
            (CommandTarget::Object(_), Lane::Bulk) => self.bulk_in_flight -= 1,
            (CommandTarget::Object(_), Lane::Repair) => {}
        }
        let Some(bundle) = self.bundles.get_mut(&id) else { return };
        match &target {
            CommandTarget::Bundle => {
                if let Err(error) = &outcome {
                    self.effects.push(Effect::Report(Report::BundleWriteFailed(id.clone(), error.clone())));
                }
                bundle.reconciler.finish(&target, outcome, now);
            }
            CommandTarget::Object(key) => {
                // A stale replay may have dropped the Bundle meanwhile, and a later one made it anew with no commands.
                match lane {
                    Lane::Repair => bundle.repairs_in_flight = bundle.repairs_in_flight.saturating_sub(1),
                    Lane::Bulk => bundle.bulk_in_flight = bundle.bulk_in_flight.saturating_sub(1),
                }
                let was_contested = bundle.reconciler.is_contested(key);
                if let Some(event) = bundle.reconciler.finish(&target, outcome, now) {
                    let report = Report::Object { bundle: id.clone(), key: key.clone(), event, origin, at: now };
                    self.effects.push(Effect::Report(report));
                }
                if !was_contested && bundle.reconciler.is_contested(key) {
                    self.effects.push(Effect::Report(Report::Contested));
                }
            }
        }
        self.changed.push(id);
    }

    /// To be called when not even a heartbeat has come for too long.
    pub fn on_silence(&mut self) {
        if self.position.is_some() {
            self.lose_track(ReplayCause::Silence);
        }
    }

    fn lose_track(&mut self, cause: ReplayCause) {
        self.position = None;
        self.report_stats();
        self.forget_observations();
        self.effects.push(Effect::RequestReplay(cause));
    }

    fn forget_observations(&mut self) {
        for bundle in self.bundles.values_mut() {
            if !bundle.awaits_replay {
                bundle.awaits_replay = true;
                bundle.reconciler.forget_observations();
            }
        }
    }

    fn report_stats(&mut self) {
        let mut stats = Box::<Stats>::default();
        for bundle in self.bundles.values() {
            bundle.reconciler.count_into(&mut stats);
        }
        self.effects.push(Effect::Report(Report::Stats { is_following: self.position.is_some(), stats }));
    }

    /// The position that the next message must have. There is none while a replay is awaited.
    pub fn expected_position(&self) -> Option<Position> {
        self.position.map(Position::next)
    }

    /// When `poll` next has something to do, if nothing else happens.
    pub fn next_wake(&self) -> Option<Timestamp> {
        self.timers.first().map(|(due, _)| *due)
    }

    pub fn answer(&self, query: &Query) -> Answer {
        match query {
            Query::History => Answer::History(self.event_log.history()),
            Query::Objects(id, selection) => {
                let page = self.bundles.get(id).and_then(|bundle| bundle.reconciler.page(selection));
                page.map_or(Answer::Unknown, Answer::Objects)
            }
        }
    }
}
