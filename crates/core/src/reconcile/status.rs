//! Decides when the Bundle itself is written: its finalizer and its status.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;

use super::conditions::{conditions, object_status};
use super::context::Context;
use super::ledger::Ledger;
use super::{Event, after};
use crate::bundle::*;
use crate::kubernetes::backoff::Backoff;
use crate::kubernetes::object::{ObjectKey, is_older};
use crate::protocol::message::{Action, Outcome};

const MOST_OBJECTS: usize = 100;
const MOST_REPAIRS: usize = 10;

/// The least time between writes that change no condition's reason.
const COALESCE: Duration = Duration::from_millis(250);
/// How long work may be under way before the status says so. The time between such writes doubles twice.
const WHILE_WRITING: Duration = Duration::from_secs(1);
/// The same while objects that were right are only being checked again, as after a restart.
const WHILE_CHECKING: Duration = Duration::from_secs(30);
/// The objects whose progress is worth a write, so that Bundles that take turns do not spend their turns on status.
const WORTH_TELLING: usize = 100;

#[derive(Default)]
pub(super) struct Reporter {
    generation: i64,
    changes: Changes,
    repairs: Repairs,
    jobs: BTreeMap<ObjectKey, JobRecord>,
    /// The version of the ledger for which the stored status is right.
    reported: Option<u64>,
    in_flight: Option<Action>,
    last_write: Timestamp,
    busy_since: Option<Timestamp>,
    retry_at: Timestamp,
    backoff: Backoff,
    wake: Option<Timestamp>,
}

impl Reporter {
    /// Goes on from the status that an earlier process wrote.
    pub fn resume(&mut self, stored: &BundleStatus) {
        self.repairs = stored.repairs.clone();
        self.jobs = stored.jobs.iter().map(|job| ((&job.object).into(), job.clone())).collect();
        (self.generation, self.changes) = (stored.observed_generation, stored.changes.clone());
    }

    pub fn bundle_changed(&mut self) {
        (self.reported, self.retry_at) = (None, Timestamp::UNIX_EPOCH);
    }

    pub fn job(&self, key: &ObjectKey) -> Option<&JobRecord> {
        self.jobs.get(key)
    }

    pub fn set_job(&mut self, key: &ObjectKey, job: Option<JobRecord>) {
        if self.jobs.get(key) != job.as_ref() {
            self.jobs.remove(key);
            self.jobs.extend(job.map(|job| (key.clone(), job)));
            self.reported = None;
        }
    }

    pub fn note(&mut self, event: &Event, generation: i64) {
        self.start_generation(generation);
        self.reported = None;
        match event {
            Event::Created => self.changes.created = self.changes.created.saturating_add(1),
            Event::Changed => self.changes.changed = self.changes.changed.saturating_add(1),
            Event::Pruned => self.changes.pruned = self.changes.pruned.saturating_add(1),
            Event::Adopted { from } => {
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
        if std::mem::replace(&mut self.generation, generation) != generation {
            (self.changes, self.busy_since) = Default::default();
        }
    }

    pub fn next_wake(&self) -> Option<Timestamp> {
        self.wake
    }

    pub fn finish(&mut self, outcome: Outcome, context: &mut Context, now: Timestamp) {
        let (Some(action), Some(standing)) = (self.in_flight.take(), &mut context.standing) else { return };
        self.reported = None;
        let written = match outcome {
            Ok(written) => written,
            Err(refusal) => {
                if let Action::Status { resource_version, .. } | Action::Finalizers { resource_version, .. } = action
                    && resource_version == standing.resource_version
                {
                    self.retry_at = after(now, self.backoff.delay_after(refusal.category));
                }
                return;
            }
        };
        self.backoff.reset();
        if !is_older(&written.resource_version, &standing.resource_version) {
            standing.resource_version = written.resource_version;
            match action {
                Action::Status { status, .. } => standing.status = *status,
                Action::Finalizers { finalizers, .. } => standing.finalizers = finalizers,
                Action::Object { .. } | Action::Event { .. } => {}
            }
        }
    }

    /// The write that is due. `kinds` is worked out only when a status is.
    pub fn poll(
        &mut self,
        context: &Context,
        ledger: &Ledger,
        kinds: impl FnOnce() -> Vec<GroupKind>,
        now: Timestamp,
    ) -> Option<Action> {
        self.wake = None;
        self.start_generation(context.desired.generation);
        let is_busy =
            ledger.checking + ledger.writing > 0 || context.unsurveyed().any(|(_, failure)| failure.is_none());
        self.busy_since = is_busy.then(|| self.busy_since.unwrap_or(now));
        let standing = context.standing.as_ref().filter(|_| self.in_flight.is_none())?;
        if now < self.retry_at {
            self.wake = Some(self.retry_at);
            return None;
        }
        let resource_version = standing.resource_version.clone();
        self.in_flight = match wanted_finalizer(context, ledger) {
            Some(wanted) if wanted != context.has_finalizer() => {
                let others = standing.finalizers.iter().filter(|finalizer| *finalizer != FINALIZER).cloned();
                Some(Action::Finalizers {
                    resource_version,
                    finalizers: others.chain(wanted.then(|| FINALIZER.into())).collect(),
                })
            }
            _ if self.reported == Some(ledger.version) || (context.desired.deleting && !context.has_finalizer()) => {
                None
            }
            _ => self
                .due_status(context, ledger, &standing.status, kinds, now)
                .map(|status| Action::Status { resource_version, status }),
        };
        self.in_flight.clone()
    }

    /// Whether all that is known so far agrees with a stored status that is in sync.
    fn may_be_as_stored(&self, ledger: &Ledger, stored: &BundleStatus) -> bool {
        let Counts { objects, synced, healthy } = ledger.counts;
        stored.is(SYNCED, self.generation)
            && stored.repairs == self.repairs
            && synced + ledger.checking >= objects
            && healthy + ledger.checking >= stored.counts.healthy
    }

    /// Whether a stored status that says `Progressing` lacks no more than a little of that progress.
    fn has_only_progressed(&self, ledger: &Ledger, stored: &BundleStatus) -> bool {
        // A failure that is being retried is `Progressing` too, but idle.
        let is_all_under_way = ledger.by_sync[SyncReason::Progressing as usize] <= ledger.checking + ledger.writing;
        stored.condition(SYNCED).is_some_and(|synced| synced.reason == SyncReason::Progressing.name())
            && is_all_under_way
            && stored.objects.iter().all(|object| object.problem().is_none())
            && stored.repairs == self.repairs
            && ledger.counts.synced.abs_diff(stored.counts.synced) < WORTH_TELLING
    }

    fn due_status(
        &mut self,
        context: &Context,
        ledger: &Ledger,
        stored: &BundleStatus,
        kinds: impl FnOnce() -> Vec<GroupKind>,
        now: Timestamp,
    ) -> Option<Box<BundleStatus>> {
        let conditions = conditions(context, ledger, stored, now);
        let same_generation = stored.observed_generation == self.generation;
        let same_reasons = conditions.iter().map(|new| &new.reason).eq(stored.conditions.iter().map(|old| &old.reason));
        let due = match self.busy_since {
            _ if !context.kinds_are_stored() => now,
            Some(since) if self.may_be_as_stored(ledger, stored) => after(since, WHILE_CHECKING),
            // Were this written after some time, the writes would grow with the square of the Bundles that take turns.
            Some(_) if same_generation && same_reasons && self.has_only_progressed(ledger, stored) => return None,
            Some(since) => {
                let so_far = Duration::try_from(self.last_write.duration_since(since)).unwrap_or_default();
                after(since.max(self.last_write), so_far.clamp(WHILE_WRITING, 4 * WHILE_WRITING))
            }
            None if same_generation && same_reasons => after(self.last_write, COALESCE),
            None => now,
        };
        if now < due {
            self.wake = Some(due);
            return None;
        }
        if context.desired.content.flaws.is_empty() {
            self.jobs.retain(|key, _| ledger.report(key).is_some_and(|report| report.declared));
        }
        let status = BundleStatus {
            observed_generation: self.generation,
            conditions,
            counts: ledger.counts,
            changes: self.changes.clone(),
            objects: ledger
                .ranked()
                .take(MOST_OBJECTS)
                .map(|(key, report)| object_status(key, report, ledger))
                .collect(),
            repairs: self.repairs.clone(),
            kinds: kinds(),
            jobs: self.jobs.values().cloned().collect(),
            unknown_fields: stored.unknown_fields.clone(),
        };
        if status == *stored {
            self.reported = Some(ledger.version);
            return None;
        }
        self.last_write = now;
        Some(Box::new(status))
    }
}

/// Whether the Bundle should have its finalizer, if that matters.
fn wanted_finalizer(context: &Context, ledger: &Ledger) -> Option<bool> {
    if !context.desired.deleting {
        return context.options().writes().then_some(true);
    }
    let may_skip = |failure: Option<&str>| !context.options().writes() || (failure.is_some() && context.must_go());
    (ledger.undone == 0 && context.unsurveyed().all(|(_, failure)| may_skip(failure))).then_some(false)
}
