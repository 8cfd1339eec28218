//! What each object last reported, indexed so that gates and the status never walk the whole Bundle.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use super::links::LinkIndex;
use super::report::{Activity, Inquiry, Report, Role};
use crate::bundle::{Counts, HealthReason, SyncReason};
use crate::kubernetes::object::ObjectKey;
use crate::plan::order::{DeleteStage, Stage, Step};
use crate::reconcile::Key;

/// The status lists first the objects that need a person: for their sync reason, and then for their health.
#[derive(Clone, Copy)]
enum Urgency {
    OutOfSync,
    Unhealthy,
    Ordinary,
}

/// The order of the objects of one urgency: the worst first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    sync: SyncReason,
    /// Of the objects with one reason, those that only wait for others come last.
    awaits_gate: bool,
    health: HealthReason,
    has_nothing_to_show: bool,
    key: Key,
}

impl Rank {
    fn of(key: &Key, report: &Report) -> Self {
        let sync = report.reason.sync();
        let has_nothing_to_show =
            report.added.is_empty() && report.yielded.is_empty() && report.reported.is_none() && report.is_declared();
        let awaits_gate = report.gate.is_some() && sync != SyncReason::InSync;
        Self { sync, awaits_gate, health: report.health_reason(), has_nothing_to_show, key: key.clone() }
    }

    fn urgency(&self) -> Urgency {
        match (self.sync.is_problem(), self.health.is_problem()) {
            (true, _) => Urgency::OutOfSync,
            (false, true) => Urgency::Unhealthy,
            (false, false) => Urgency::Ordinary,
        }
    }
}

#[derive(Default)]
pub struct Sums {
    pub by_sync: [usize; SyncReason::ALL.len()],
    pub by_health: [usize; HealthReason::ALL.len()],
    pub counts: Counts,
    /// Objects that are held, and have their declaration.
    pub held: usize,
    pub checking: usize,
    pub writing: usize,
    /// Undeclared objects for which something remains to be done.
    pub unfinished: usize,
    /// Those of them that are not on their way to deletion.
    pub leftovers: usize,
    pub undeclared_checking: usize,
}

#[derive(Default)]
pub struct StatusIndex {
    reports: HashMap<Key, Arc<Report>>,
    /// Indexed by urgency.
    ranked: [BTreeSet<Rank>; 3],
    inquiries: BTreeSet<(HealthReason, Key)>,
    /// With whether each is out of sync, which makes its health say less.
    unhealthy: BTreeSet<(HealthReason, bool, Key)>,
    /// Declared objects that are not both in sync and healthy, by wave.
    unready: BTreeSet<(i64, Key)>,
    /// Declared objects that are being checked or written, and that a later step may wait for.
    busy: BTreeSet<(Stage, Key)>,
    unapplied: BTreeSet<Key>,
    /// Unhealthy workloads and custom objects, by the generation at which they were created.
    newcomers: BTreeSet<(i64, Key)>,
    /// Degraded objects, by the generation at which they got their declaration.
    degraded: BTreeSet<(i64, Key)>,
    pending_deletes: BTreeSet<(DeleteStage, Key)>,
    retained: BTreeSet<Key>,
    hooks: BTreeSet<Key>,
    links: LinkIndex,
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
        if self.report(key) == report.as_ref() {
            return;
        }
        self.version += 1;
        if let Some(old) = self.reports.remove(key) {
            self.edit(Edit::Remove, key, &old);
        }
        if let Some(new) = report {
            let new = self.shared(key, new);
            self.edit(Edit::Add, key, &new);
            self.reports.insert(key.clone(), new);
        }
    }

    /// Most objects report the same as those that are ranked next to them, and then keep no copy of their own.
    fn shared(&self, key: &Key, report: Report) -> Arc<Report> {
        let rank = Rank::of(key, &report);
        let ranked = &self.ranked[rank.urgency() as usize];
        let neighbours = [ranked.range(..&rank).next_back(), ranked.range(&rank..).next()];
        let mut reports = neighbours.into_iter().flatten().filter_map(|neighbour| self.reports.get(&neighbour.key));
        reports.find(|other| ***other == report).cloned().unwrap_or_else(|| Arc::new(report))
    }

    fn edit(&mut self, edit: Edit, key: &Key, report: &Report) {
        let sync = report.reason.sync();
        let health = report.health_reason();
        if report.inquiry.is_some() {
            edit.set(&mut self.inquiries, (health, key.clone()));
        }
        match report.activity {
            Activity::Idle => {}
            Activity::Checking => edit.count(&mut self.sums.checking),
            Activity::Writing => edit.count(&mut self.sums.writing),
        }
        if report.role == Role::Hook {
            return edit.set(&mut self.hooks, key.clone());
        }
        let rank = Rank::of(key, report);
        edit.set(&mut self.ranked[rank.urgency() as usize], rank);
        if health != HealthReason::Healthy {
            edit.set(&mut self.unhealthy, (health, sync != SyncReason::InSync, key.clone()));
        }
        edit.count(&mut self.sums.by_sync[sync as usize]);
        edit.count(&mut self.sums.by_health[health as usize]);
        match (edit, &report.links) {
            (Edit::Add, Some(links)) => self.links.add(key, links),
            (Edit::Remove, Some(links)) => self.links.remove(key, links),
            (_, None) => {}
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
        // A hot fix holds up nothing else.
        let is_held = report.reason.sync() == SyncReason::Held && report.role == Role::Applied;
        if is_held {
            edit.count(&mut self.sums.held);
        }
        if let Some(generation) = report.degraded_since {
            edit.set(&mut self.degraded, (generation, key.clone()));
        }
        if !(is_synced || is_held) || !is_healthy {
            edit.set(&mut self.unready, (report.stage.wave, key.clone()));
        }
        if report.stage.step != Step::Admission && report.activity != Activity::Idle {
            edit.set(&mut self.busy, (report.stage, key.clone()));
        }
        if let Some(generation) = report.unhealthy_since {
            edit.set(&mut self.newcomers, (generation, key.clone()));
        }
        if report.role == Role::Unapplied {
            edit.set(&mut self.unapplied, key.clone());
        }
    }

    fn edit_undeclared(&mut self, edit: Edit, key: &Key, report: &Report) {
        if report.activity == Activity::Checking {
            edit.count(&mut self.sums.undeclared_checking);
        }
        match report.role {
            Role::Leftover => edit.count(&mut self.sums.leftovers),
            Role::PendingDelete(stage) => edit.set(&mut self.pending_deletes, (stage, key.clone())),
            Role::Retained => edit.set(&mut self.retained, key.clone()),
            Role::Abandoned | Role::Unapplied | Role::Applied | Role::Hook => return,
        }
        edit.count(&mut self.sums.unfinished);
    }

    pub fn links(&self) -> &LinkIndex {
        &self.links
    }

    /// The objects whose decision may have changed with the reports of others, since the last call.
    pub fn take_affected(&mut self) -> Vec<ObjectKey> {
        self.links.take_affected()
    }

    /// Rises with every change.
    pub fn version(&self) -> u64 {
        self.version
    }

    pub fn sums(&self) -> &Sums {
        &self.sums
    }

    pub fn report(&self, key: &ObjectKey) -> Option<&Report> {
        self.reports.get(key).map(Arc::as_ref)
    }

    pub fn unready_below(&self, wave: i64) -> Option<&ObjectKey> {
        let (lowest, key) = self.unready.first()?;
        (*lowest < wave).then_some(key)
    }

    pub fn lowest_unready_wave(&self) -> Option<i64> {
        self.unready.first().map(|(wave, _)| *wave)
    }

    /// A degraded object that got its declaration at this generation or later.
    pub fn degraded_since(&self, generation: i64) -> Option<&ObjectKey> {
        let (newest, key) = self.degraded.last()?;
        (*newest >= generation).then_some(key)
    }

    /// Whether all is deleted or let go, but what gives the Bundle's ServiceAccount its permissions.
    pub fn has_only_own_permissions_left(&self) -> bool {
        self.sums.leftovers == 0 && self.pending_deletes.first().is_none_or(|(stage, _)| stage.is_own_permission())
    }

    pub fn busy_before(&self, stage: Stage) -> Option<&ObjectKey> {
        let (earliest, key) = self.busy.first()?;
        (*earliest < stage).then_some(key)
    }

    pub fn unhealthy_created_after(&self, generation: i64) -> Option<&ObjectKey> {
        let (newest, key) = self.newcomers.last()?;
        (*newest > generation).then_some(key)
    }

    pub fn hooks(&self) -> Vec<ObjectKey> {
        self.hooks.iter().map(|key| ObjectKey::clone(key)).collect()
    }

    pub fn first_retained(&self) -> Option<&ObjectKey> {
        self.retained.first().map(|key| &**key)
    }

    pub fn first_unapplied(&self) -> Option<&ObjectKey> {
        self.unapplied.first().map(|key| &**key)
    }

    pub fn pending_delete_before(&self, stage: DeleteStage) -> Option<&ObjectKey> {
        let (earliest, key) = self.pending_deletes.first()?;
        (*earliest < stage).then_some(key)
    }

    /// A declared object for which `matches` holds. This walks the Bundle, and is only for deleting a container.
    pub fn find_declared(&self, matches: impl Fn(&ObjectKey) -> bool) -> Option<ObjectKey> {
        let found = self.reports.iter().filter(|(key, report)| report.is_declared() && matches(key));
        found.map(|(key, _)| &**key).min().cloned()
    }

    /// Every object, those with the worst problems first.
    pub fn ranked(&self) -> impl Iterator<Item = (&Key, &Report)> {
        self.ranked.iter().flatten().filter_map(|rank| Some((&rank.key, self.report(&rank.key)?)))
    }

    /// The object whose sync reason is the Bundle's.
    pub fn least_synced(&self) -> Option<(&Key, &Report)> {
        let key = &self.ranked.iter().filter_map(BTreeSet::first).min()?.key;
        Some((key, self.report(key)?))
    }

    /// The unhealthy workloads, the worst first.
    pub fn inquiries(&self) -> impl Iterator<Item = (&Key, &Inquiry)> {
        self.inquiries.iter().filter_map(|(_, key)| Some((key, self.reports.get(key)?.inquiry.as_deref()?)))
    }

    /// The same with only their reasons, which takes no lookup.
    pub fn reasons(&self) -> impl Iterator<Item = (&ObjectKey, SyncReason, HealthReason)> {
        self.ranked.iter().flatten().map(|rank| (&*rank.key, rank.sync, rank.health))
    }

    pub fn least_healthy(&self) -> Option<(HealthReason, &Key)> {
        self.unhealthy.first().map(|(reason, _, key)| (*reason, key))
    }
}
