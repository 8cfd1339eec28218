//! What each object last reported, indexed so that gates and the status never walk the whole Bundle.

use std::collections::{BTreeSet, HashMap};

use super::Key;
use super::context::Context;
use crate::bundle::{Counts, HealthReason, SyncReason};
use crate::diff::Path;
use crate::health::Health;
use crate::kubernetes::kinds;
use crate::kubernetes::object::ObjectKey;

/// An object's place in the order of applying. Deletion goes the other way.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Stage {
    pub wave: i64,
    /// False for Namespaces and CRDs, which go first in their wave.
    pub contained: bool,
}

impl Stage {
    pub fn new(key: &ObjectKey, wave: i64) -> Self {
        Self { wave, contained: !kinds::traits(key).container }
    }
}

/// Something about the rest of the Bundle that an object waits for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Gate {
    /// The Bundles in `dependsOn` are Ready.
    Dependencies,
    /// Every lower wave is in sync and healthy.
    Wave(i64),
    /// The Namespaces and CRDs up to this wave have been tried.
    Containers(i64),
    /// The Bundle has its finalizer, and its status every declared kind.
    Prepared,
    /// All of the declaration could be read.
    Readable,
    /// Every declared object is applied.
    Applied,
    /// Everything that is to be deleted before this stage is gone.
    Turn(Stage),
}

/// Whether something is about to change a report, which is then not worth writing yet.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Activity {
    Idle,
    /// It is not known yet whether anything needs doing.
    Checking,
    Writing,
}

#[derive(Debug, Clone, PartialEq)]
pub(super) struct Report {
    pub declared: bool,
    pub stage: Stage,
    pub sync: SyncReason,
    pub message: String,
    pub activity: Activity,
    pub gate: Option<Gate>,
    /// Absent where the Bundle's account may have no right to know.
    pub health: Option<Health>,
    /// Whether the current declaration has been applied.
    pub applied: bool,
    /// Whether it is undeclared, and is or will be deleted.
    pub doomed: bool,
    /// Whether it is undeclared, and the Bundle has done all that it will for it.
    pub done: bool,
    pub drifted: Vec<Path>,
    pub yielded: Vec<Path>,
    pub added: Vec<Path>,
}

impl Report {
    pub fn checking(declared: bool, stage: Stage) -> Self {
        Self {
            declared,
            stage,
            sync: SyncReason::Progressing,
            message: "it is being checked".into(),
            activity: Activity::Checking,
            gate: None,
            health: None,
            applied: false,
            doomed: false,
            done: false,
            drifted: Vec::new(),
            yielded: Vec::new(),
            added: Vec::new(),
        }
    }

    /// An object whose health is not known keeps the Bundle from being healthy.
    fn health_reason(&self) -> HealthReason {
        let unknown = if self.declared { HealthReason::Progressing } else { HealthReason::Healthy };
        self.health.as_ref().map_or(unknown, |health| health.reason)
    }

    fn rank(&self, key: &Key) -> Rank {
        // Of the objects with one reason, those that only wait for others come last.
        let is_plain = self.added.is_empty() && self.yielded.is_empty();
        (self.sync, self.gate.is_some(), self.health_reason(), is_plain, key.clone())
    }
}

type Rank = (SyncReason, bool, HealthReason, bool, Key);

#[derive(Default)]
pub(super) struct Ledger {
    reports: HashMap<Key, Report>,
    ranked: BTreeSet<Rank>,
    unhealthy: BTreeSet<(HealthReason, bool, Key)>,
    /// Declared objects that are not both in sync and healthy.
    unready: BTreeSet<(i64, Key)>,
    busy_containers: BTreeSet<(i64, Key)>,
    unapplied: BTreeSet<Key>,
    doomed: BTreeSet<(Stage, Key)>,
    pub by_sync: [usize; SyncReason::ALL.len()],
    pub by_health: [usize; HealthReason::ALL.len()],
    pub counts: Counts,
    pub checking: usize,
    pub writing: usize,
    undeclared_checking: usize,
    /// Undeclared objects for which something remains to be done.
    pub undone: usize,
    /// Rises with every change.
    pub version: u64,
}

impl Ledger {
    pub fn set(&mut self, key: &Key, report: Option<Report>) {
        if self.reports.get(key) == report.as_ref() {
            return;
        }
        self.version += 1;
        if let Some(old) = self.reports.remove(key) {
            self.index(key, &old, false);
        }
        if let Some(new) = report {
            self.index(key, &new, true);
            self.reports.insert(key.clone(), new);
        }
    }

    fn index(&mut self, key: &Key, report: &Report, add: bool) {
        fn enter<T: Ord>(set: &mut BTreeSet<T>, item: T, belongs: bool, add: bool) {
            match (belongs, add) {
                (true, true) => set.insert(item),
                (true, false) => set.remove(&item),
                _ => false,
            };
        }
        let count = |counter: &mut usize, counts: bool| {
            *counter = if add { *counter + usize::from(counts) } else { *counter - usize::from(counts) }
        };
        let Report { declared, stage, activity, .. } = *report;
        let (synced, healthy) = (report.sync == SyncReason::InSync, report.health_reason() == HealthReason::Healthy);
        enter(&mut self.ranked, report.rank(key), true, add);
        enter(&mut self.unhealthy, (report.health_reason(), !synced, key.clone()), !healthy, add);
        enter(&mut self.unready, (stage.wave, key.clone()), declared && !(synced && healthy), add);
        enter(
            &mut self.busy_containers,
            (stage.wave, key.clone()),
            declared && !stage.contained && activity != Activity::Idle,
            add,
        );
        enter(&mut self.unapplied, key.clone(), declared && !report.applied, add);
        enter(&mut self.doomed, (stage, key.clone()), report.doomed, add);
        count(&mut self.by_sync[report.sync as usize], true);
        count(&mut self.by_health[report.health_reason() as usize], true);
        count(&mut self.counts.objects, declared);
        count(&mut self.counts.synced, declared && synced);
        count(&mut self.counts.healthy, declared && healthy);
        count(&mut self.checking, activity == Activity::Checking);
        count(&mut self.writing, activity == Activity::Writing);
        count(&mut self.undeclared_checking, !declared && activity == Activity::Checking);
        count(&mut self.undone, !declared && !report.done);
    }

    pub fn is_open(&self, gate: Gate, context: &Context) -> bool {
        self.blocker(gate).is_none()
            && match gate {
                Gate::Dependencies => context.unready().is_empty(),
                Gate::Prepared => context.has_finalizer() && context.kinds_are_stored(),
                Gate::Readable => context.desired.content.flaws.is_empty(),
                Gate::Turn(_) => {
                    self.undeclared_checking == 0 && context.unsurveyed().all(|(_, failure)| failure.is_some())
                }
                Gate::Wave(_) | Gate::Containers(_) | Gate::Applied => true,
            }
    }

    /// The first object that keeps a gate closed.
    pub fn blocker(&self, gate: Gate) -> Option<&Key> {
        match gate {
            Gate::Wave(wave) => self.unready.first().filter(|(lowest, _)| *lowest < wave).map(|(_, key)| key),
            Gate::Containers(wave) => {
                self.busy_containers.first().filter(|(lowest, _)| *lowest <= wave).map(|(_, key)| key)
            }
            Gate::Applied => self.unapplied.first(),
            Gate::Turn(stage) => self.doomed.last().filter(|(highest, _)| *highest > stage).map(|(_, key)| key),
            Gate::Dependencies | Gate::Prepared | Gate::Readable => None,
        }
    }

    pub fn report(&self, key: &ObjectKey) -> Option<&Report> {
        self.reports.get(key)
    }

    /// A declared object for which `matches` holds. This walks the Bundle, and is only for deleting a container.
    pub fn find_declared(&self, matches: impl Fn(&ObjectKey) -> bool) -> Option<&Key> {
        self.reports.iter().filter(|(key, report)| report.declared && matches(key)).map(|(key, _)| key).min()
    }

    /// Every object, those with the worst problems first.
    pub fn ranked(&self) -> impl Iterator<Item = (&Key, &Report)> {
        self.ranked.iter().filter_map(|(.., key)| self.reports.get_key_value(key))
    }

    /// The same with only their reasons, which takes no lookup.
    pub fn reasons(&self) -> impl Iterator<Item = (&ObjectKey, SyncReason, HealthReason)> {
        self.ranked.iter().map(|(sync, _, health, _, key)| (&**key, *sync, *health))
    }

    pub fn least_healthy(&self) -> Option<(HealthReason, &Key)> {
        self.unhealthy.first().map(|(reason, _, key)| (*reason, key))
    }
}
