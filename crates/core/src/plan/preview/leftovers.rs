//! Foresees what becomes of the objects that a Bundle tracks and would no longer declare.
//!
//! The verdict is that of [`prune`]. This gathers the facts for it as the index does, and says what the reconciler
//! would wait for.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::history::Past;
use crate::bundle::{BundleStatus, HealthReason, Options};
use crate::health;
use crate::kubernetes::object::ObjectKey;
use crate::kubernetes::{kinds, pods};
use crate::model::bundle_id::BundleId;
use crate::model::declaration::wave_of;
use crate::model::live::Live;
use crate::plan::apply::Plan;
use crate::plan::culprit::{self, Clue};
use crate::plan::order::{self, DeleteStage, DeleteStep};
use crate::plan::prune::{self, Container, Leftover, Occasion, Unreadable, Verdict};
use crate::plan::reason::Reason;

/// Another Bundle, which is not being deleted.
#[derive(Debug, Clone)]
pub struct Neighbour {
    pub id: BundleId,
    pub status: BundleStatus,
    /// What is known to be in its declaration.
    pub declared: BTreeSet<ObjectKey>,
    pub readability: Readability,
}

/// How the watcher fares with a Bundle's declaration.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Readability {
    Readable,
    /// Some or all of it is lost or malformed.
    Flawed,
    /// A request for its revision fails.
    Outage,
}

/// An object that carries the Bundle's tracking, and is not in the new declaration.
pub struct Tracked {
    pub key: ObjectKey,
    pub live: Live,
    pub past: Past,
    /// Whether a CRD defines its kind.
    pub is_custom: bool,
    /// The other Bundles whose ServiceAccount has turned out not to be allowed to write it.
    pub denied: Vec<BundleId>,
}

/// How an object of the new declaration bears on pruning.
#[derive(Debug, Clone)]
pub struct Progress {
    pub key: ObjectKey,
    /// Whether its declaration would not be brought into force.
    pub is_unapplied: bool,
    /// What the server's refusal of it points at.
    pub points_at: Vec<Clue>,
    /// What its old pods may need until it is healthy.
    needs: Vec<ObjectKey>,
    /// For a workload or custom object that is yet to become healthy, the generation at which it joins the Bundle.
    unhealthy_since: Option<i64>,
}

impl Progress {
    pub fn unapplied(key: &ObjectKey) -> Self {
        Self { is_unapplied: true, ..Self::applied(key) }
    }

    pub fn applied(key: &ObjectKey) -> Self {
        Self { key: key.clone(), is_unapplied: false, points_at: Vec::new(), needs: Vec::new(), unhealthy_since: None }
    }

    /// That of an object whose plan is carried out.
    pub fn planned(key: &ObjectKey, plan: &Plan, live: Option<&Live>, is_custom: bool) -> Self {
        let mut progress = Self::applied(key);
        if !is_custom && pods::pod_spec(&plan.declared).is_none() {
            return progress;
        }
        let Some(live) = live else { return Self { unhealthy_since: Some(i64::MAX), ..progress } };
        let health = if is_custom { health::custom(&live.object) } else { health::builtin(&live.object) };
        if plan.is_current && health.reason == HealthReason::Healthy {
            return progress;
        }
        let tracking = if plan.is_tracked { live.tracking.as_ref() } else { None };
        progress.unhealthy_since = tracking.map_or(Some(i64::MAX), |tracking| tracking.since);
        if !plan.is_current || tracking.is_some_and(|tracking| tracking.used.is_some()) {
            progress.needs = prune::needs(key, live);
        }
        progress
    }

    /// Whether its refusal points at a leftover.
    pub fn blames(&self, Tracked { key, live, .. }: &Tracked) -> bool {
        !self.points_at.is_empty()
            && culprit::aliases(key, &live.object).iter().any(|alias| self.points_at.contains(alias))
    }
}

#[derive(Debug, Clone, PartialEq)]
pub enum Fate {
    Delete,
    /// It is deleted before the rest is applied, since the refusal of this declared object points at it.
    DeleteFirst(ObjectKey),
    /// It is deleted once this no longer holds.
    DeleteLater(Reason),
    HandOver(BundleId),
    /// Another Bundle stands in the way of deleting it.
    HeldBack(Reason),
    Keep(Reason),
    /// It is already being deleted.
    Terminating,
}

/// The facts about a Bundle, as they are once the new declaration is stored.
pub struct Pruning<'a> {
    pub bundle: &'a BundleId,
    pub options: &'a Options,
    pub status: &'a BundleStatus,
    /// One for each declared object.
    pub declared: &'a [Progress],
    pub neighbours: &'a [Neighbour],
    /// The Bundles in `dependsOn` that are missing or not Ready.
    pub unready_dependencies: &'a [String],
    pub now: Timestamp,
}

impl Pruning<'_> {
    /// The other Bundle on whose permission to write the object the verdict rests.
    ///
    /// If a dry run shows that it lacks that permission, the caller adds it to `denied` and asks again.
    pub fn bundle_to_check(&self, object: &Tracked) -> Option<BundleId> {
        match self.verdict(object) {
            Verdict::HandOver(other) | Verdict::InDoubt(other) => Some(other),
            _ => None,
        }
    }

    /// The fate of each of `objects`, in their order.
    pub fn fates(&self, objects: &[Tracked]) -> Vec<Fate> {
        let mut fates: Vec<Fate> = objects.iter().map(|object| self.own_fate(object)).collect();

        let mut needed: Vec<(&ObjectKey, Vec<ObjectKey>)> = Vec::new();
        for declared in self.declared.iter().filter(|declared| !declared.needs.is_empty()) {
            needed.push((&declared.key, declared.needs.clone()));
        }
        for (object, fate) in objects.iter().zip(&fates) {
            if matches!(fate, Fate::DeleteLater(_) | Fate::HeldBack(_)) && has_pods(object) {
                needed.push((&object.key, prune::needs(&object.key, &object.live)));
            }
        }
        for (object, fate) in objects.iter().zip(&mut fates) {
            if *fate == Fate::Delete
                && let Some((workload, _)) = needed.iter().find(|(_, needs)| needs.contains(&object.key))
            {
                *fate = Fate::DeleteLater(Reason::KeptForPods(Box::new((*workload).clone())));
            }
        }

        let is_retained =
            |fate: &Fate| matches!(fate, Fate::DeleteLater(Reason::KeptForPods(_) | Reason::KeptForSuccessors));
        if fates.iter().any(is_retained) {
            for (object, fate) in objects.iter().zip(&mut fates) {
                if *fate == Fate::Delete && self.stage(object).step >= DeleteStep::Containers {
                    *fate = Fate::DeleteLater(Reason::KeptWithOthers);
                }
            }
        }

        let lingering = objects.iter().filter(|object| self.holds_up_later_deletes(object));
        if let Some(first) = lingering.map(|object| self.stage(object)).min() {
            for (object, fate) in objects.iter().zip(&mut fates) {
                if *fate == Fate::Delete && self.stage(object) > first {
                    *fate = Fate::DeleteLater(Reason::PruneAwaitsEarlierDeletes);
                }
            }
        }
        fates
    }

    /// An object's fate, before the other leftovers are taken into account.
    fn own_fate(&self, object: &Tracked) -> Fate {
        if object.live.is_terminating() {
            return Fate::Terminating;
        }
        match self.verdict(object) {
            Verdict::Delete => self.time_of_delete(object),
            Verdict::HandOver(claimant) => Fate::HandOver(claimant),
            Verdict::Orphan(protection) => Fate::Keep(Reason::Protected(Box::new(protection))),
            Verdict::KeepTracked => Fate::Keep(Reason::KeptSincePruneIsOff),
            Verdict::InDoubt(other) => Fate::HeldBack(Reason::InDoubt(other.to_string())),
            Verdict::Contains(occupant) => match Reason::containing(occupant, self.bundle) {
                reason @ Reason::Contains(_) => Fate::Keep(reason),
                reason => Fate::HeldBack(reason),
            },
        }
    }

    fn verdict(&self, object: &Tracked) -> Verdict {
        let Tracked { key, live, .. } = object;
        let container = Container::of(key, &live.object);
        let mut claimants = Vec::new();
        let mut unreadable = Vec::new();
        let mut occupant = None;
        for other in self.neighbours {
            if other.declared.contains(key) {
                claimants.push(other.id.clone());
            }
            if other.as_unreadable().is_some_and(|it| it.may_declare(key, container.as_ref(), &self.bundle.namespace)) {
                unreadable.push(other.id.clone());
            }
            if let (None, Some(container)) = (&occupant, &container) {
                occupant = container.occupant(&other.id, other.declared.iter());
            }
        }
        let leftover = Leftover {
            claimants: &claimants,
            unreadable: &unreadable,
            occupant: occupant.as_ref(),
            ..self.alone(object)
        };
        let mut declared = self.declared.iter().map(|declared| &declared.key);
        prune::verdict(&leftover, |is_inside| declared.find(|key| is_inside(key)).cloned())
    }

    fn time_of_delete(&self, object: &Tracked) -> Fate {
        if self.options.suspend {
            return Fate::DeleteLater(Reason::Suspended);
        }
        if let Some(until) = self.options.held_until(&object.key, self.now) {
            return Fate::DeleteLater(Reason::Held(until));
        }
        if !self.options.writes() {
            return Fate::DeleteLater(Reason::WouldBePruned);
        }
        if !self.unready_dependencies.is_empty() {
            return Fate::DeleteLater(Reason::AwaitingDependencies(self.unready_dependencies.to_vec()));
        }
        if let Some(refused) = self.declared.iter().find(|declared| declared.blames(object)) {
            return Fate::DeleteFirst(refused.key.clone());
        }
        if self.declared.iter().any(|declared| declared.is_unapplied) {
            return Fate::DeleteLater(Reason::PruneAwaitsApplied);
        }
        let created = object.live.tracking.as_ref().and_then(|tracking| tracking.since).unwrap_or_default();
        let replaced_after = Some(created.max(self.status.pruned_generation));
        if has_pods(object) && self.declared.iter().any(|declared| declared.unhealthy_since > replaced_after) {
            return Fate::DeleteLater(Reason::KeptForSuccessors);
        }
        Fate::Delete
    }

    /// The facts about an object in which no other Bundle has a part.
    fn alone<'a>(&'a self, Tracked { key, live, past, denied, .. }: &'a Tracked) -> Leftover<'a> {
        Leftover {
            key,
            live,
            bundle: self.bundle,
            options: self.options,
            occasion: Occasion::Dropped,
            declared_keep: past.declared_keep(),
            claimants: &[],
            unreadable: &[],
            denied,
            occupant: None,
        }
    }

    /// Whether the deletes of later stages wait for it.
    fn holds_up_later_deletes(&self, object: &Tracked) -> bool {
        let lingers = object.live.is_terminating() || self.options.held_until(&object.key, self.now).is_some();
        lingers && prune::protection(&self.alone(object)).is_none()
    }

    fn stage(&self, Tracked { key, live, is_custom, .. }: &Tracked) -> DeleteStage {
        let is_own_permission =
            order::binds(key, &live.object, &self.bundle.namespace, &self.options.service_account_name);
        DeleteStage::new(key, wave_of(&live.object).unwrap_or_default(), *is_custom, is_own_permission)
    }
}

impl Neighbour {
    fn as_unreadable(&self) -> Option<Unreadable> {
        match self.readability {
            Readability::Readable => None,
            Readability::Flawed => Some(Unreadable::flawed(&self.id.namespace, &self.status)),
            Readability::Outage => Some(Unreadable::Outage),
        }
    }
}

/// Whether it is a workload whose pods may still run.
fn has_pods(Tracked { key, live, .. }: &Tracked) -> bool {
    let is_finished = kinds::traits(key).expires && health::finished_at(&live.object).is_some();
    pods::pod_spec(&live.object).is_some() && !is_finished
}
