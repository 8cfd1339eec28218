//! What each object last reported, indexed so that gates and the status never walk the whole Bundle.

use std::collections::{BTreeSet, HashMap};

use super::report::{Activity, Report, Role};
use crate::bundle::{Counts, HealthReason, SyncReason};
use crate::kubernetes::object::ObjectKey;
use crate::plan::order::{Stage, Step};
use crate::reconcile::Key;

/// The order in which the status lists objects: the worst problem first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    sync: SyncReason,
    /// Of the objects with one reason, those that only wait for others come last.
    awaits_gate: bool,
    health: HealthReason,
    has_no_paths: bool,
    key: Key,
}

#[derive(Default)]
pub struct Sums {
    pub by_sync: [usize; SyncReason::ALL.len()],
    pub by_health: [usize; HealthReason::ALL.len()],
    pub counts: Counts,
    pub checking: usize,
    pub writing: usize,
    /// Undeclared objects for which something remains to be done.
    pub unfinished: usize,
    undeclared_checking: usize,
}

#[derive(Default)]
pub struct StatusIndex {
    reports: HashMap<Key, Report>,
    ranked: BTreeSet<Rank>,
    /// With whether each is out of sync, which makes its health say less.
    unhealthy: BTreeSet<(HealthReason, bool, Key)>,
    /// Declared objects that are not both in sync and healthy, by wave.
    unready: BTreeSet<(i64, Key)>,
    busy_containers: BTreeSet<(i64, Key)>,
    unapplied: BTreeSet<Key>,
    pending_deletes: BTreeSet<(Stage, Key)>,
    sums: Sums,
    version: u64,
}

/// Whether a report enters the indexes or leaves them.
#[derive(Clone, Copy)]
enum Edit {
    Add,
    Remove,
}

impl Edit {
    fn set<T: Ord>(self, set: &mut BTreeSet<T>, item: T) {
        match self {
            Self::Add => set.insert(item),
            Self::Remove => set.remove(&item),
        };
    }

    fn count(self, counter: &mut usize) {
        match self {
            Self::Add => *counter += 1,
            Self::Remove => *counter -= 1,
        }
    }
}

impl StatusIndex {
    pub fn set(&mut self, key: &Key, report: Option<Report>) {
        if self.reports.get(key) == report.as_ref() {
            return;
        }
        self.version += 1;
        if let Some(old) = self.reports.remove(key) {
            self.edit(Edit::Remove, key, &old);
        }
        if let Some(new) = report {
            self.edit(Edit::Add, key, &new);
            self.reports.insert(key.clone(), new);
        }
    }

    fn edit(&mut self, edit: Edit, key: &Key, report: &Report) {
        let sync = report.reason.sync();
        let health = report.health_reason();
        let has_no_paths = report.added.is_empty() && report.yielded.is_empty();
        let awaits_gate = report.gate.is_some();
        edit.set(&mut self.ranked, Rank { sync, awaits_gate, health, has_no_paths, key: key.clone() });
        if health != HealthReason::Healthy {
            edit.set(&mut self.unhealthy, (health, sync != SyncReason::InSync, key.clone()));
        }
        edit.count(&mut self.sums.by_sync[sync as usize]);
        edit.count(&mut self.sums.by_health[health as usize]);
        match report.activity {
            Activity::Idle => {}
            Activity::Checking => edit.count(&mut self.sums.checking),
            Activity::Writing => edit.count(&mut self.sums.writing),
        }
        if report.is_declared() {
            self.edit_declared(edit, key, report);
        } else {
            self.edit_undeclared(edit, key, report);
        }
    }

    fn edit_declared(&mut self, edit: Edit, key: &Key, report: &Report) {
        let is_synced = report.reason.sync() == SyncReason::InSync;
        let is_healthy = report.health_reason() == HealthReason::Healthy;
        edit.count(&mut self.sums.counts.objects);
        if is_synced {
            edit.count(&mut self.sums.counts.synced);
        }
        if is_healthy {
            edit.count(&mut self.sums.counts.healthy);
        }
        if !is_synced || !is_healthy {
            edit.set(&mut self.unready, (report.stage.wave, key.clone()));
        }
        if report.stage.step == Step::Containers && report.activity != Activity::Idle {
            edit.set(&mut self.busy_containers, (report.stage.wave, key.clone()));
        }
        if report.role == Role::Unapplied {
            edit.set(&mut self.unapplied, key.clone());
        }
    }

    fn edit_undeclared(&mut self, edit: Edit, key: &Key, report: &Report) {
        if report.activity == Activity::Checking {
            edit.count(&mut self.sums.undeclared_checking);
        }
        if matches!(report.role, Role::PendingDelete | Role::Terminating) {
            edit.set(&mut self.pending_deletes, (report.stage, key.clone()));
        }
        if matches!(report.role, Role::Leftover | Role::PendingDelete) {
            edit.count(&mut self.sums.unfinished);
        }
    }

    /// Rises with every change.
    pub fn version(&self) -> u64 {
        self.version
    }

    pub fn sums(&self) -> &Sums {
        &self.sums
    }

    pub fn report(&self, key: &ObjectKey) -> Option<&Report> {
        self.reports.get(key)
    }

    pub fn unready_below(&self, wave: i64) -> Option<&ObjectKey> {
        let (lowest, key) = self.unready.first()?;
        (*lowest < wave).then_some(key)
    }

    pub fn busy_container_up_to(&self, wave: i64) -> Option<&ObjectKey> {
        let (lowest, key) = self.busy_containers.first()?;
        (*lowest <= wave).then_some(key)
    }

    pub fn first_unapplied(&self) -> Option<&ObjectKey> {
        self.unapplied.first().map(|key| &**key)
    }

    pub fn pending_delete_before(&self, stage: Stage) -> Option<&ObjectKey> {
        let (highest, key) = self.pending_deletes.last()?;
        (*highest > stage).then_some(key)
    }

    pub fn undeclared_are_checked(&self) -> bool {
        self.sums.undeclared_checking == 0
    }

    /// A declared object for which `matches` holds. This walks the Bundle, and is only for deleting a container.
    pub fn find_declared(&self, matches: impl Fn(&ObjectKey) -> bool) -> Option<ObjectKey> {
        let found = self.reports.iter().filter(|(key, report)| report.is_declared() && matches(key));
        found.map(|(key, _)| &**key).min().cloned()
    }

    /// Every object, those with the worst problems first.
    pub fn ranked(&self) -> impl Iterator<Item = (&Key, &Report)> {
        self.ranked.iter().filter_map(|rank| self.reports.get_key_value(&rank.key))
    }

    /// The same with only their reasons, which takes no lookup.
    pub fn reasons(&self) -> impl Iterator<Item = (&ObjectKey, SyncReason, HealthReason)> {
        self.ranked.iter().map(|rank| (&*rank.key, rank.sync, rank.health))
    }

    pub fn least_healthy(&self) -> Option<(HealthReason, &Key)> {
        self.unhealthy.first().map(|(reason, _, key)| (*reason, key))
    }
}
