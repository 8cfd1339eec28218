//! Runs the Bundles of one partition, and decides whose commands go next.
//!
//! The watcher's messages go to [`Scheduler::receive`], and the appliers' replies to [`Scheduler::finish`].
//! [`Scheduler::poll`] then returns what is to be done. There is one way to recover from a lost message: all Bundles
//! stop until the watcher has replayed the partition.

mod effects;
mod event_log;
mod load;
mod shares;

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::sync::Arc;

use jiff::Timestamp;

pub use self::effects::{Effect, InFlight, Outgoing, Report};
use self::event_log::{EventLog, EventQuota};
pub use self::load::Load;
use self::shares::Shares;
use crate::model::bundle_id::BundleId;
use crate::protocol::message::{Action, Lane, Origin, Reply, Update};
use crate::protocol::query::{Answer, Query};
use crate::protocol::quiet_objects::QuietObjects;
use crate::protocol::stream::{Body, Position, ReplayCause};
use crate::reconcile::{Capacity, CommandTarget, DEADLINE, Dispatch, Effort, Reconciler, Stats};

/// The commands for objects that one Bundle may have in flight in each lane.
pub const MAX_PER_BUNDLE: usize = 24;
/// The most bulk commands that one partition may have in flight. Its [`Load`] may allow fewer. Repairs have no such
/// limit, so that one Bundle's storm delays no other Bundle's repair.
pub const MAX_BULK: usize = 28;
/// The same for writes of a status or a finalizer.
pub const MAX_BUNDLE_WRITES: usize = 4;

/// What each namespace may have in flight even when others have used up those two limits.
pub const RESERVED_BULK: usize = 2;
pub const RESERVED_BUNDLE_WRITES: usize = 1;

pub struct Scheduler {
    /// That of the last message, while none has been missed since a replay began.
    position: Option<Position>,
    bundles: HashMap<BundleId, Box<ScheduledBundle>>,
    /// The Bundles that have had an update or an outcome since the last poll.
    changed: Vec<BundleId>,
    timers: BTreeSet<(Timestamp, BundleId)>,
    /// The Bundles that have objects left to evaluate. They get a slice each, in rotation.
    backlog: VecDeque<BundleId>,
    effort: Effort,
    /// With the Bundles that have more bulk commands than the partition takes. They send one each, in rotation.
    bulk: Shares<BundleId>,
    /// With the writes of a status or a finalizer that have to wait. Each Bundle has at most one.
    bundle_writes: Shares<(Box<Dispatch>, QuietObjects)>,
    /// Why the watcher cannot see, and why this differ cannot. With either, no object is written.
    watcher_blindness: Option<String>,
    own_blindness: Option<String>,
    event_log: EventLog,
    effects: Vec<Effect>,
}

impl Default for Scheduler {
    fn default() -> Self {
        Self {
            position: None,
            bundles: HashMap::new(),
            changed: Vec::new(),
            timers: BTreeSet::new(),
            backlog: VecDeque::new(),
            effort: Effort::All,
            bulk: Shares::new(MAX_BULK, RESERVED_BULK),
            bundle_writes: Shares::new(MAX_BUNDLE_WRITES, RESERVED_BUNDLE_WRITES),
            watcher_blindness: None,
            own_blindness: None,
            event_log: EventLog::default(),
            effects: Vec::new(),
        }
    }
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
    is_in_backlog: bool,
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
            is_in_backlog: false,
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
            Body::Heartbeat => {
                self.set_watcher_blindness(None);
                self.report_stats();
            }
            Body::Blind(why) => {
                self.set_watcher_blindness(Some(why));
                self.report_stats();
            }
            Body::ReplayBegins => {
                self.effects.push(Effect::ReplayBegan);
                self.effort = Effort::UrgentOnly;
                self.forget_observations();
                self.set_watcher_blindness(None);
            }
            Body::ReplayEnds => {
                self.effort = Effort::All;
                // A Bundle that a complete replay lacks has been deleted.
                self.bundles.retain(|_, bundle| !bundle.awaits_replay);
            }
        }
    }

    /// Takes the reason for which this differ cannot do its job, or that it can.
    pub fn set_blindness(&mut self, why: Option<String>) {
        if self.own_blindness != why {
            self.own_blindness = why;
            self.on_sight_changed();
        }
    }

    /// Takes what this partition shares the appliers with, for the polls that follow.
    pub fn set_load(&mut self, load: Load) {
        self.bulk.set_limit(load.bulk_limit());
        self.bundle_writes.set_limit(load.bundle_write_limit());
    }

    /// Whether this partition counts in the [`Load`] of the others.
    pub fn is_busy(&self) -> bool {
        self.bulk.is_anything_in_flight()
    }

    fn set_watcher_blindness(&mut self, why: Option<String>) {
        if self.watcher_blindness != why {
            self.watcher_blindness = why;
            self.on_sight_changed();
        }
    }

    fn on_sight_changed(&mut self) {
        if !self.bundles.is_empty() {
            let why = self.own_blindness.clone().or(self.watcher_blindness.clone());
            self.effects.push(Effect::Report(Report::Blindness(why)));
        }
        // In the order of their names, so that the same inputs give the same effects.
        self.changed.extend(self.bundles.keys().cloned().collect::<BTreeSet<_>>());
    }

    fn update_bundle(&mut self, id: BundleId, updates: Vec<Update>, origin: Option<Arc<Origin>>) {
        if updates.contains(&Update::Gone) {
            self.bundles.remove(&id);
            return;
        }
        let bundle = self.bundles.entry(id.clone()).or_insert_with(|| Box::new(ScheduledBundle::new(id.clone())));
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
        if self.has_backlog()
            && let Some(id) = self.backlog.pop_front()
            && let Some(bundle) = self.bundles.get_mut(&id)
        {
            bundle.is_in_backlog = false;
            self.changed.push(id);
        }
        let mut changed = std::mem::take(&mut self.changed);
        changed.dedup();
        for id in changed {
            // No Bundle overtakes those that are queued.
            let max_bulk = if self.bulk.is_anything_queued() { 0 } else { MAX_PER_BUNDLE };
            self.poll_bundle(id, max_bulk, now);
        }
        while self.effort == Effort::All
            && let Some(id) = self.bulk.dequeue()
        {
            if let Some(bundle) = self.bundles.get_mut(&id) {
                bundle.is_in_bulk_queue = false;
            }
            self.poll_bundle(id, 1, now);
        }
        while let Some((mut dispatch, quiet_objects)) = self.bundle_writes.dequeue() {
            if let Action::Status { status, .. } = &mut dispatch.command.action {
                quiet_objects.put_back(status);
            }
            // Its guard is the Bundle's resourceVersion, so the wait has made it no less safe.
            dispatch.command.deadline = now + DEADLINE;
            self.bundle_writes.start(&dispatch.command.bundle.namespace);
            self.effects.push(Effect::send(dispatch.command.bundle.clone(), *dispatch));
        }
        std::mem::take(&mut self.effects)
    }

    fn poll_bundle(&mut self, id: BundleId, max_bulk: usize, now: Timestamp) {
        let Some(bundle) = self.bundles.get_mut(&id) else { return };
        let own_bulk = MAX_PER_BUNDLE.saturating_sub(bundle.bulk_in_flight);
        let shared_bulk = self.bulk.room(&id.namespace);
        let capacity = Capacity {
            repair: MAX_PER_BUNDLE.saturating_sub(bundle.repairs_in_flight),
            bulk: own_bulk.min(shared_bulk).min(max_bulk),
        };
        let blindness = self.own_blindness.as_ref().or(self.watcher_blindness.as_ref());
        let dispatches = match blindness {
            Some(why) => bundle.reconciler.poll_blind(why, now).into_iter().collect(),
            None => bundle.reconciler.poll(now, capacity, self.effort),
        };
        for mut dispatch in dispatches {
            if dispatch.target == CommandTarget::Bundle {
                let quiet_objects = QuietObjects::take_from_action(&mut dispatch.command.action);
                self.bundle_writes.enqueue(&id.namespace, (Box::new(dispatch), quiet_objects));
                continue;
            }
            match dispatch.lane {
                Lane::Repair => bundle.repairs_in_flight += 1,
                Lane::Bulk => {
                    bundle.bulk_in_flight += 1;
                    self.bulk.start(&id.namespace);
                }
            }
            self.effects.push(Effect::send(id.clone(), dispatch));
        }
        let records = bundle.reconciler.take_records();
        self.event_log.add(&id, &mut bundle.event_quota, records, now, &mut self.effects);

        if let Some(due) = bundle.wake {
            self.timers.remove(&(due, id.clone()));
        }
        bundle.wake =
            if blindness.is_some() { bundle.reconciler.next_blind_wake() } else { bundle.reconciler.next_wake() };
        if let Some(due) = bundle.wake {
            self.timers.insert((due, id.clone()));
        }

        if bundle.reconciler.has_backlog() && !bundle.is_in_backlog {
            bundle.is_in_backlog = true;
            self.backlog.push_back(id.clone());
        }
        // A Bundle that is at its own limit goes on when one of its commands finishes.
        let waits_for_partition = bundle.reconciler.wants(Lane::Bulk) && bundle.bulk_in_flight < MAX_PER_BUNDLE;
        if waits_for_partition && !bundle.is_in_bulk_queue && blindness.is_none() {
            bundle.is_in_bulk_queue = true;
            self.bulk.enqueue(&id.namespace.clone(), id);
        }
    }

    /// Takes the outcome of a command.
    pub fn finish(&mut self, command: InFlight, reply: impl Into<Reply>, now: Timestamp) {
        let Reply { outcome, warnings } = reply.into();
        let InFlight { bundle: id, target, lane, origin } = command;
        match (&target, lane) {
            (CommandTarget::Bundle, _) => self.bundle_writes.finish(&id.namespace),
            (_, Lane::Bulk) => self.bulk.finish(&id.namespace),
            (_, Lane::Repair) => {}
        }
        let Some(bundle) = self.bundles.get_mut(&id) else { return };
        match &target {
            CommandTarget::Bundle => {
                if let Err(error) = &outcome {
                    self.effects.push(Effect::Report(Report::BundleWriteFailed(id.clone(), error.clone())));
                }
                bundle.reconciler.finish(&target, outcome, now);
            }
            CommandTarget::Pods
            | CommandTarget::Trial(..)
            | CommandTarget::Hook
            | CommandTarget::Restore
            | CommandTarget::Dependency => {
                bundle.bulk_in_flight = bundle.bulk_in_flight.saturating_sub(1);
                bundle.reconciler.finish(&target, outcome, now);
            }
            CommandTarget::Object(key) => {
                // A stale replay may have dropped the Bundle meanwhile, and a later one made it anew with no commands.
                match lane {
                    Lane::Repair => bundle.repairs_in_flight = bundle.repairs_in_flight.saturating_sub(1),
                    Lane::Bulk => bundle.bulk_in_flight = bundle.bulk_in_flight.saturating_sub(1),
                }
                if outcome.is_ok() {
                    bundle.reconciler.note_warnings(key, warnings);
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
        self.effort = Effort::All;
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

    /// Whether `poll` has more to do at once. A message or an outcome that has come should go first.
    pub fn has_backlog(&self) -> bool {
        self.effort == Effort::All && !self.backlog.is_empty()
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
