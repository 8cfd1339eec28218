//! Decides when the Bundle itself is written: its finalizer and its status.

use std::time::Duration;

use jiff::Timestamp;

use super::conditions::{conditions, object_status};
use super::fallback;
use super::index::StatusIndex;
use super::memory::{Memory, Remembered};
use crate::bundle::*;
use crate::kubernetes::backoff::Backoff;
use crate::kubernetes::object::ObjectKey;
use crate::protocol::message::{Action, Outcome};
use crate::protocol::quiet_objects::QuietObjects;
use crate::reconcile::after;
use crate::reconcile::bundle_state::BundleState;
use crate::reconcile::dispatch::Event;
use crate::rollout::permit::Permit;

const MOST_OBJECTS: usize = 100;
const MOST_REPAIRS: usize = 10;
const MOST_ADOPTIONS: usize = 20;

/// The least time between writes that change no condition's reason.
const COALESCE: Duration = Duration::from_millis(250);
/// The most time between such writes while one repair follows another. Each write slows the repairs that it meets.
const WHILE_REPAIRING: Duration = Duration::from_secs(4);
/// How long work may be under way before the status says so. The time between such writes doubles twice.
const WHILE_WRITING: Duration = Duration::from_secs(1);
/// The same while objects that were right are only being checked again, as after a restart.
const WHILE_CHECKING: Duration = Duration::from_secs(30);
/// How long a new Bundle is left unwritten for the fetcher, whose write would otherwise conflict.
const WHILE_FETCHING: Duration = Duration::from_secs(5);
/// The objects whose progress is worth a write, so that Bundles that share a lane do not spend it on status.
const WORTH_A_WRITE: usize = 100;

#[derive(Default)]
pub struct StatusWriter {
    generation: i64,
    changes: Changes,
    adoptions: Vec<Adoption>,
    repairs: Repairs,
    memory: Memory,
    /// Whether a fact about an object has changed since a status was last made.
    has_unstored_facts: bool,
    /// Whether its objects have been under check ever since this differ began, or lost track.
    is_catching_up: bool,
    /// Whether a whole status has turned out to be too large for this generation.
    is_short: bool,
    /// The version of the index for which the stored status is right.
    reported: Option<u64>,
    in_flight: Option<(Box<Action>, QuietObjects)>,
    last_write: Timestamp,
    busy_since: Option<Timestamp>,
    fetching_since: Option<Timestamp>,
    retry_at: Timestamp,
    backoff: Backoff,
    wake: Option<Timestamp>,
}

impl StatusWriter {
    /// Goes on from the status that an earlier process wrote.
    pub fn resume(&mut self, stored: &BundleStatus) {
        self.repairs = stored.repairs.clone();
        self.memory = Memory::of(stored);
        self.generation = stored.observed_generation;
        self.changes = stored.changes.clone();
        self.adoptions = stored.adoptions.clone();
        self.is_short = fallback::is_short(stored);
        self.start_catching_up();
    }

    pub fn start_catching_up(&mut self) {
        self.is_catching_up = true;
    }

    /// No work gets done without an applier, so that time does not count towards saying that work is under way.
    pub fn applier_missed(&mut self) {
        self.busy_since = None;
    }

    pub fn note_warnings(&mut self, key: &ObjectKey, warnings: Vec<String>) {
        self.remember(key, self.memory.with_warnings(key, warnings));
    }

    pub fn bundle_changed(&mut self) {
        self.reported = None;
        self.retry_at = Timestamp::UNIX_EPOCH;
    }

    pub fn remembered(&self, key: &ObjectKey) -> Remembered {
        self.memory.get(key)
    }

    pub fn scaled_objects(&self) -> Vec<ObjectKey> {
        self.memory.scaled_objects()
    }

    pub fn is_writing(&self) -> bool {
        self.in_flight.is_some()
    }

    pub fn remember(&mut self, key: &ObjectKey, remembered: Remembered) {
        if remembered.facts != self.memory.get(key).facts {
            self.has_unstored_facts = true;
        }
        if self.memory.set(key, remembered) {
            self.reported = None;
        }
    }

    pub fn note(&mut self, event: &Event, key: &ObjectKey, generation: i64) {
        self.start_generation(generation);
        self.reported = None;
        match event {
            Event::Created => self.changes.created = self.changes.created.saturating_add(1),
            Event::Changed => self.changes.changed = self.changes.changed.saturating_add(1),
            Event::Pruned => self.changes.pruned = self.changes.pruned.saturating_add(1),
            Event::Adopted { from, changed } => {
                if !changed.is_empty() {
                    self.changes.changed = self.changes.changed.saturating_add(1);
                    self.adoptions
                        .push(Adoption { object: key.into(), paths: changed.iter().take(5).cloned().collect() });
                    self.adoptions.truncate(MOST_ADOPTIONS);
                }
                self.changes.adopted = self.changes.adopted.saturating_add(1);
                self.changes.adopted_from.extend(from.iter().map(ToString::to_string));
                self.changes.adopted_from.sort();
                self.changes.adopted_from.dedup();
            }
            Event::Repaired(repair) => {
                self.repairs.count = self.repairs.count.saturating_add(1);
                self.repairs.recent.insert(0, repair.clone());
                self.repairs.recent.truncate(MOST_REPAIRS);
            }
            Event::Replaced | Event::Released | Event::Refused(..) => {}
        }
    }

    fn start_generation(&mut self, generation: i64) {
        if self.generation != generation {
            self.generation = generation;
            self.changes = Changes::default();
            self.adoptions.clear();
            self.is_short = false;
            self.busy_since = None;
        }
    }

    pub fn next_wake(&self) -> Option<Timestamp> {
        self.wake
    }

    pub fn finish(&mut self, outcome: Outcome, bundle: &mut BundleState, now: Timestamp) {
        let Some((action, quiet_objects)) = self.in_flight.take() else { return };
        self.reported = None;
        match outcome {
            Ok(written) => {
                self.backoff.reset();
                bundle.written(*action, quiet_objects, written.resource_version);
            }
            Err(error) if error.is_too_large() && !self.is_short => self.is_short = true,
            Err(error) => {
                // If the Bundle has changed since, the next try needs no delay.
                if let Action::Status { resource_version, .. } | Action::Finalizers { resource_version, .. } = *action
                    && bundle.meta().is_some_and(|meta| meta.resource_version == resource_version)
                {
                    self.retry_at = after(now, self.backoff.delay_after(error.category));
                }
            }
        }
    }

    /// The write that is due. `kinds` is worked out only when a status is.
    pub fn poll(
        &mut self,
        bundle: &BundleState,
        index: &StatusIndex,
        is_rollout_busy: bool,
        kinds: impl FnOnce() -> Vec<GroupKind>,
        now: Timestamp,
    ) -> Option<Action> {
        self.wake = None;
        self.start_generation(bundle.generation());
        let is_checking = is_rollout_busy || bundle.is_listing() || bundle.dependencies().is_checking();
        if index.sums().checking + index.sums().writing > 0 || is_checking {
            self.busy_since.get_or_insert(now);
        } else {
            self.busy_since = None;
            self.is_catching_up = false;
        }
        if bundle.is_new_and_fetching() {
            let end = after(*self.fetching_since.get_or_insert(now), WHILE_FETCHING);
            if now < end {
                self.wake = Some(end);
                return None;
            }
        }
        if !self.may_write(now) {
            return None;
        }
        let meta = bundle.meta()?;
        let resource_version = meta.resource_version.clone();
        let action = if let Some(finalizers) = new_finalizers(bundle, index, &meta.finalizers) {
            Action::Finalizers { resource_version, finalizers }
        } else {
            let is_about_to_go = bundle.is_deleting() && !bundle.has_finalizer();
            if self.reported == Some(index.version()) || is_about_to_go {
                return None;
            }
            Action::Status { resource_version, status: self.due_status(bundle, index, &meta.status, kinds, now)? }
        };
        Some(self.start(action))
    }

    fn start(&mut self, action: Action) -> Action {
        let mut kept = action.clone();
        let quiet_objects = QuietObjects::take_from_action(&mut kept);
        self.in_flight = Some((Box::new(kept), quiet_objects));
        action
    }

    /// The write that takes back what the stored status says is true, if it is due.
    pub fn poll_blind(&mut self, bundle: &BundleState, why: &str, now: Timestamp) -> Option<Action> {
        self.wake = None;
        self.reported = None;
        self.busy_since = None;
        if !self.may_write(now) {
            return None;
        }
        let meta = bundle.meta()?;
        let status = Box::new(fallback::blind(&bundle.whole_status()?, why, now)?);
        Some(self.start(Action::Status { resource_version: meta.resource_version.clone(), status }))
    }

    fn may_write(&mut self, now: Timestamp) -> bool {
        if self.in_flight.is_none() && now < self.retry_at {
            self.wake = Some(self.retry_at);
        }
        self.in_flight.is_none() && self.retry_at <= now
    }

    /// Whether a stored status that names a problem may still be right, while that is being tried again after a restart.
    fn may_have_same_problem(&self, index: &StatusIndex, stored: &BundleStatus) -> bool {
        let sums = index.sums();
        let is_settled = |reason: SyncReason| ![SyncReason::InSync, SyncReason::Progressing].contains(&reason);
        self.is_catching_up
            && stored.observed_generation == self.generation
            && stored.condition(SYNCED).and_then(|synced| SyncReason::named(&synced.reason)).is_some_and(is_settled)
            && stored.repairs == self.repairs
            && !self.has_unstored_facts
            && sums.counts.healthy + sums.checking + sums.writing >= stored.counts.healthy
    }

    /// Whether all that is known so far agrees with a stored status that is in sync.
    fn may_be_as_stored(&self, index: &StatusIndex, stored: &BundleStatus) -> bool {
        let Counts { objects, synced, healthy } = index.sums().counts;
        stored.is(SYNCED, self.generation)
            && stored.repairs == self.repairs
            && !self.has_unstored_facts
            && synced + index.sums().checking >= objects
            && healthy + index.sums().checking >= stored.counts.healthy
    }

    /// Whether a stored status that says `Progressing` lacks no more than a little of that progress.
    fn has_only_progressed(&self, index: &StatusIndex, stored: &BundleStatus) -> bool {
        // A failure that is being retried is `Progressing` too, but idle.
        let is_all_under_way =
            index.sums().by_sync[SyncReason::Progressing as usize] <= index.sums().checking + index.sums().writing;
        stored.condition(SYNCED).is_some_and(|synced| synced.reason == SyncReason::Progressing.name())
            && is_all_under_way
            && stored.objects.iter().all(|object| object.problem().is_none())
            && stored.repairs == self.repairs
            && !self.has_unstored_facts
            && index.sums().counts.synced.abs_diff(stored.counts.synced) < WORTH_A_WRITE
    }

    /// When a status may be written that changes no condition's reason.
    fn coalesced_until(&self) -> Timestamp {
        let earliest = after(self.last_write, COALESCE);
        match &self.repairs.recent[..] {
            [last, before, ..] if last.time <= after(before.time, COALESCE) => {
                after(last.time, COALESCE).clamp(earliest, after(self.last_write, WHILE_REPAIRING))
            }
            _ => earliest,
        }
    }

    fn due_status(
        &mut self,
        bundle: &BundleState,
        index: &StatusIndex,
        stored: &BundleStatus,
        kinds: impl FnOnce() -> Vec<GroupKind>,
        now: Timestamp,
    ) -> Option<Box<BundleStatus>> {
        let hook = bundle.rollout().current().and_then(|rollout| rollout.running_hooks().next());
        let cause = hook.and_then(|run| self.memory.get(&(&run.object).into()).facts.cause);
        let conditions = conditions(bundle, index, bundle.account(cause.as_deref()), stored, now);
        let same_generation = stored.observed_generation == self.generation;
        let same_reasons = conditions.iter().map(|new| &new.reason).eq(stored.conditions.iter().map(|old| &old.reason));
        let due = match self.busy_since {
            _ if !bundle.kinds_are_stored() || bundle.was_told_to_orphan() != stored.orphaning => now,
            _ if bundle.rollout().awaits_storing() => now,
            Some(since) if self.may_be_as_stored(index, stored) || self.may_have_same_problem(index, stored) => {
                after(since, WHILE_CHECKING)
            }
            // Were this written after some time, the writes would grow with the square of the Bundles that share a lane.
            Some(_) if same_generation && same_reasons && self.has_only_progressed(index, stored) => return None,
            Some(since) => {
                let so_far = Duration::try_from(self.last_write.duration_since(since)).unwrap_or_default();
                after(since.max(self.last_write), so_far.clamp(WHILE_WRITING, 4 * WHILE_WRITING))
            }
            None if same_generation && same_reasons && stored.refreshed.as_ref() == bundle.refreshed() => {
                self.coalesced_until()
            }
            None => now,
        };
        if now < due {
            self.wake = Some(due);
            return None;
        }
        self.memory.forget_departed(bundle, index);
        self.has_unstored_facts = false;
        let mut status = BundleStatus {
            observed_generation: self.generation,
            conditions,
            source: bundle.source().and_then(|source| source.resolved.clone().map(Box::new)),
            counts: index.sums().counts,
            changes: self.changes.clone(),
            adoptions: self.adoptions.clone(),
            rollout: bundle.rollout().to_store(),
            objects: index.ranked().take(MOST_OBJECTS).map(|(key, report)| object_status(key, report, index)).collect(),
            warnings: bundle.declared().warnings.clone(),
            repairs: self.repairs.clone(),
            kinds: kinds(),
            jobs: self.memory.jobs(),
            records: self.memory.records(),
            pruned_generation: bundle.pruned_generation(),
            orphaning: bundle.was_told_to_orphan(),
            refreshed: bundle.refreshed().cloned(),
            unknown_fields: stored.unknown_fields.clone(),
        };
        let object_warnings: Vec<String> = status.object_warnings().take(MOST_OBJECTS).collect();
        status.warnings.extend(bundle.source().into_iter().flat_map(|source| source.warnings.clone()));
        status.warnings.extend(object_warnings);
        if self.is_short {
            fallback::shorten(&mut status);
        }
        if bundle.has_stored(&status) {
            self.reported = Some(index.version());
            return None;
        }
        self.last_write = now;
        Some(Box::new(status))
    }
}

/// The Bundle's finalizers, if trueup's is to be added or removed.
fn new_finalizers(bundle: &BundleState, index: &StatusIndex, stored: &[String]) -> Option<Vec<String>> {
    if !bundle.is_deleting() {
        let is_missing = bundle.options().writes() && !bundle.has_finalizer() && !bundle.is_unfetched();
        return is_missing.then(|| [stored, &[FINALIZER.into()]].concat());
    }
    let may_skip = |failure: Option<&str>| !bundle.options().writes() || (failure.is_some() && bundle.must_go());
    let is_done = index.sums().unfinished == 0 && bundle.unlisted_kinds().all(|(_, failure)| may_skip(failure));
    if is_done && bundle.permit() == Permit::Everything && bundle.has_finalizer() {
        return Some(stored.iter().filter(|finalizer| *finalizer != FINALIZER).cloned().collect());
    }
    None
}
