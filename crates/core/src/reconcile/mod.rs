//! The state machine of one Bundle: updates, outcomes and the time go in, and commands come out.
//!
//! To follow one repair: [`Reconciler::update`] stores the observed object in its [`Entry`], `decide` finds the drift,
//! `send` builds the command, and `finish` takes in the outcome. `ledger` keeps the sums that `status` reports, so that
//! the work for one event does not grow with the Bundle.

mod conditions;
mod context;
mod decide;
mod entry;
mod fights;
mod finish;
mod ledger;
mod narrator;
mod origins;
mod prune;
mod refused;
mod send;
mod status;
mod survey;
mod tidying;
mod vitals;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use self::context::Context;
use self::entry::{Entry, Step};
use self::ledger::{Gate, Ledger, Stage};
use self::narrator::Narrator;
use self::status::Reporter;
pub use self::survey::Stats;
use crate::bundle::{Repair, SYNCED, SyncReason};
use crate::events::Record;
use crate::kubernetes::object::{Gvk, ObjectKey};
use crate::model::bundle_id::BundleId;
use crate::protocol::message::{Command, Desired, KindState, Lane, Origin, Outcome, Update};

/// How long a command may wait to be started.
pub const DEADLINE: Duration = Duration::from_secs(5);

type Key = Arc<ObjectKey>;

/// What a command is about. Each has at most one command in flight.
#[derive(Debug, Clone, PartialEq)]
pub enum CommandTarget {
    Bundle,
    Object(Key),
}

/// A command to send. Its outcome goes to [`Reconciler::finish`], always, and once.
#[derive(Debug)]
pub struct Dispatch {
    pub ticket: CommandTarget,
    pub lane: Lane,
    pub command: Command,
    /// The edit or declaration that it follows from, where that is known.
    pub origin: Option<Arc<Origin>>,
    /// What it undoes, if it is a repair.
    pub blame: Option<Blame>,
}

/// The fields that have drifted, and who changed them.
#[derive(Debug, Clone, PartialEq)]
pub struct Blame {
    pub paths: Vec<String>,
    pub manager: String,
}

/// How many more commands for objects each lane takes.
#[derive(Debug, Clone, Copy)]
pub struct Capacity {
    pub repair: usize,
    pub bulk: usize,
}

impl Capacity {
    pub fn of(&mut self, lane: Lane) -> &mut usize {
        match lane {
            Lane::Repair => &mut self.repair,
            Lane::Bulk => &mut self.bulk,
        }
    }
}

/// Something that has happened to an object, for the log.
#[derive(Debug, Clone, PartialEq)]
pub enum Event {
    Created,
    Changed,
    Adopted { from: Vec<&'static str> },
    Repaired(Repair),
    Pruned,
    Replaced,
    Released,
    Refused(SyncReason, String),
}

impl Event {
    /// The word for each way in which an object can be changed.
    pub const CHANGES: [&str; 7] = ["created", "changed", "adopted", "repaired", "pruned", "replaced", "released"];

    /// The word for it, unless it is a refusal.
    pub fn change(&self) -> Option<&'static str> {
        let [created, changed, adopted, repaired, pruned, replaced, released] = Self::CHANGES;
        Some(match self {
            Self::Created => created,
            Self::Changed => changed,
            Self::Adopted { .. } => adopted,
            Self::Repaired(_) => repaired,
            Self::Pruned => pruned,
            Self::Replaced => replaced,
            Self::Released => released,
            Self::Refused(..) => return None,
        })
    }
}

pub struct Reconciler {
    context: Context,
    /// Boxed, since the nodes of the map are often half empty.
    entries: BTreeMap<Key, Box<Entry>>,
    ledger: Ledger,
    reporter: Reporter,
    narrator: Narrator,
    /// Entries to look at again: now, when there is room in a lane, when a gate opens, or at a time.
    dirty: BTreeSet<Key>,
    queued: [BTreeSet<(Stage, Key)>; 2],
    gated: HashMap<Gate, BTreeSet<Key>>,
    timers: BTreeSet<(Timestamp, Key)>,
}

impl Reconciler {
    pub fn new(bundle: BundleId) -> Self {
        Self {
            context: Context::new(bundle),
            entries: BTreeMap::new(),
            ledger: Ledger::default(),
            reporter: Reporter::default(),
            narrator: Narrator::default(),
            dirty: BTreeSet::new(),
            queued: Default::default(),
            gated: HashMap::new(),
            timers: BTreeSet::new(),
        }
    }

    pub fn update(&mut self, update: Update, origin: Option<&Arc<Origin>>) {
        match update {
            Update::Desired(desired) => {
                self.narrator.rollout.declared(desired.generation, origin);
                self.declare(desired);
            }
            Update::BundleMeta(standing) => {
                let first = self.context.standing.is_none();
                if self.context.stand(standing) {
                    self.dirty.extend(self.entries.keys().cloned());
                }
                if let (true, Some(standing)) = (first, &self.context.standing) {
                    self.reporter.resume(&standing.status);
                }
                self.reporter.bundle_changed();
            }
            Update::Kind(gvk, state) => self.set_kind(gvk, state),
            Update::Observed(observed) => {
                let (key, entry) = self.entry(&observed.key);
                if entry.observe(observed) {
                    entry.origin = origin.cloned();
                    self.recheck_if_undeclared(key);
                }
            }
            Update::Gone => self.forget_observations(),
        }
    }

    /// Stops all work until the watcher has told everything anew. Settled forms are kept, so that costs no request.
    pub fn forget_observations(&mut self) {
        self.context.forget();
        for key in self.entries.keys().cloned().collect::<Vec<_>>() {
            self.entries.entry(key.clone()).and_modify(|entry| entry.forget_observation());
            self.recheck(key);
        }
    }

    /// Takes in the outcome of a command.
    pub fn finish(&mut self, ticket: &CommandTarget, outcome: Outcome, now: Timestamp) -> Option<Event> {
        let CommandTarget::Object(key) = ticket else {
            self.reporter.finish(outcome, &mut self.context, now);
            return None;
        };
        let event = self.entries.get_mut(key)?.finish(outcome, &self.context, now);
        self.dirty.insert(key.clone());
        event.inspect(|event| {
            self.reporter.note(event, self.context.desired.generation);
            self.narrator.note(event, key, &self.context, now);
        })
    }

    /// Does what is due, and returns the commands that follow from it.
    pub fn poll(&mut self, now: Timestamp, mut room: Capacity) -> Vec<Dispatch> {
        let mut dispatches = Vec::new();
        if !self.context.is_complete() {
            return dispatches;
        }
        self.narrator.follow_status(&self.context, now);
        while self.timers.first().is_some_and(|(due, _)| *due <= now) {
            self.dirty.extend(self.timers.pop_first().map(|(_, key)| key));
        }
        while let Some(key) = self.next_entry(&mut room) {
            dispatches.extend(self.evaluate(key, now, &mut room));
        }
        let kinds = || self.context.inventory(|kind| of_kind(&self.entries, &kind.in_any_version()).next().is_some());
        if let Some(action) = self.reporter.poll(&self.context, &self.ledger, kinds, now) {
            let command = self.context.command(&self.context.bundle, action, now);
            let origin = self.narrator.rollout.take_part(now);
            dispatches.push(Dispatch { ticket: CommandTarget::Bundle, lane: Lane::Bulk, command, origin, blame: None });
        }
        dispatches
    }

    /// What has happened since the last call, for the feed.
    pub fn take_records(&mut self) -> Vec<Record> {
        std::mem::take(&mut self.narrator.records)
    }

    /// When `poll` next has something to do, if nothing else happens.
    pub fn next_wake(&self) -> Option<Timestamp> {
        let due = self.timers.first().map(|(due, _)| *due).into_iter().chain(self.reporter.next_wake()).min();
        due.filter(|_| self.context.is_complete())
    }

    /// Whether `poll` would send more, given room.
    pub fn wants(&self, lane: Lane) -> bool {
        self.context.is_complete() && !self.queued[lane as usize].is_empty()
    }

    /// The entry of an object, made if need be, with the one copy of its key that everything shares.
    fn entry(&mut self, key: &ObjectKey) -> (Key, &mut Entry) {
        let key = self.entries.get_key_value(key).map_or_else(|| Arc::new(key.clone()), |(key, _)| key.clone());
        (key.clone(), self.entries.entry(key.clone()).or_insert_with(|| Entry::new(key).into()))
    }

    fn declare(&mut self, mut desired: Desired) {
        let (declarations, deleting) = (std::mem::take(&mut desired.content.declarations), desired.deleting);
        let change = self.context.desire(desired, &declarations);
        self.reporter.bundle_changed();
        let mut declared = BTreeSet::new();
        for declaration in declarations.into_iter().filter(|_| !deleting) {
            let (key, entry) = self.entry(&declaration.key);
            if entry.declare(Some(declaration)) {
                self.recheck(key.clone());
            }
            declared.insert(key);
        }
        for key in self.entries.keys().cloned().collect::<Vec<_>>() {
            let Some(entry) = self.entries.get_mut(&key) else { continue };
            let is_declared = declared.contains(&key);
            if !is_declared {
                entry.declare(None);
            }
            if change.options {
                entry.start_over(change.account);
            }
            if change.options || !is_declared {
                self.recheck(key);
            }
        }
    }

    fn set_kind(&mut self, gvk: Gvk, state: KindState) {
        let is_listed = matches!(state, KindState::Listed(_));
        let Some(redefined) = self.context.set_kind(gvk.clone(), state) else { return };
        for key in of_kind(&self.entries, &gvk).cloned().collect::<Vec<_>>() {
            let Some(entry) = self.entries.get_mut(&key) else { continue };
            entry.start_over(redefined);
            // Whatever is still there is told again along with the next complete list.
            if !is_listed && entry.declaration.as_ref().is_none_or(|declaration| declaration.version == gvk.version) {
                entry.forget_observation();
            }
            self.recheck(key);
        }
        self.reporter.bundle_changed();
    }

    /// Takes back what the ledger says of an entry, so that no gate opens on it before it is looked at again.
    fn recheck(&mut self, key: Key) {
        if let Some(entry) = self.entries.get(&key) {
            self.ledger.set(&key, Some(entry.unchecked()));
            self.dirty.insert(key);
        }
    }

    fn recheck_if_undeclared(&mut self, key: Key) {
        match self.entries.get(&key) {
            Some(entry) if entry.declaration.is_none() => self.recheck(key),
            _ => drop(self.dirty.insert(key)),
        }
    }

    fn next_entry(&mut self, room: &mut Capacity) -> Option<Key> {
        if self.dirty.is_empty() {
            let opened = self.gated.extract_if(|gate, _| self.ledger.is_open(*gate, &self.context));
            self.dirty.extend(opened.flat_map(|(_, keys)| keys));
        }
        self.dirty.pop_first().or_else(|| {
            let mut lanes = [Lane::Repair, Lane::Bulk].into_iter().filter(|lane| *room.of(*lane) > 0);
            lanes.find_map(|lane| self.queued[lane as usize].pop_first()).map(|(_, key)| key)
        })
    }

    fn evaluate(&mut self, key: Key, now: Timestamp, room: &mut Capacity) -> Option<Dispatch> {
        let entry = self.entries.get_mut(&key)?;
        // The stored status is all that tells, after a restart, that a missing object was once applied.
        entry.passed_gates |= self.context.options().writes()
            && self.context.stored_status().is_some_and(|status| status.is(SYNCED, self.context.desired.generation));
        let job = self.reporter.job(&key).cloned();
        let evaluation = entry.evaluate(&self.context, &self.ledger, job, now, room);
        if let Some(due) = std::mem::replace(&mut entry.wake, evaluation.wake) {
            self.timers.remove(&(due, key.clone()));
        }
        self.timers.extend(evaluation.wake.map(|due| (due, key.clone())));
        self.reporter.set_job(&key, evaluation.job);
        let stage = evaluation.report.stage;
        self.ledger.set(&key, Some(evaluation.report));
        match evaluation.step {
            Step::Rest if entry.pending.is_none() && entry.wake.is_none() => {
                (entry.origin, entry.overtaken) = (None, None)
            }
            Step::Rest => {}
            Step::Drop => {
                self.entries.remove(&key);
                self.ledger.set(&key, None);
            }
            Step::Await(gate) => drop(self.gated.entry(gate).or_default().insert(key)),
            Step::Queue(lane) => drop(self.queued[lane as usize].insert((stage, key))),
            Step::Send(lane, command) => {
                let pending = entry.pending.as_ref()?;
                let origin = if lane == Lane::Bulk { self.narrator.rollout.take_part(now) } else { None };
                let (origin, blame) = (origin.or(pending.origin.clone()), pending.intent.drift().map(Blame::of));
                return Some(Dispatch { ticket: CommandTarget::Object(key), lane, command: *command, origin, blame });
            }
        }
        None
    }
}

fn of_kind<'a>(entries: &'a BTreeMap<Key, Box<Entry>>, gvk: &'a Gvk) -> impl Iterator<Item = &'a Key> {
    let keys = entries.range::<ObjectKey, _>(gvk.key("", "")..).map(|(key, _)| key);
    keys.take_while(|key| key.group == gvk.group && key.kind == gvk.kind)
}

fn after(now: Timestamp, delay: Duration) -> Timestamp {
    now.checked_add(delay).unwrap_or(Timestamp::MAX)
}
