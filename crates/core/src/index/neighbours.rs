//! Finds what other Bundles have to say against deleting an object that one Bundle tracks and does not declare.

use std::collections::BTreeSet;

use super::Index;
use super::bundles::IndexedBundle;
use super::claims::BundleUid;
use crate::bundle::{API_VERSION, KIND};
use crate::kubernetes::kinds::{self, CRD_KIND};
use crate::kubernetes::object::{Gvk, ObjectKey};
use crate::model::bundle_id::BundleId;
use crate::plan::prune::Container;
use crate::protocol::message::{Observed, Occupant, Presence};

impl Index {
    /// Adds what the other Bundles mean for an object that `holder` does not declare.
    pub(super) fn add_neighbours(&self, holder: &IndexedBundle, observed: &mut Observed) {
        let repository = holder.repository();
        let holder = holder.id();
        let container = container_of(observed);
        for (uid, (its_repository, lost)) in &self.in_transit {
            if **uid != holder.uid
                && repository == Some(its_repository.as_str())
                && lost.may_include(&observed.key)
                && let Some(other) = self.bundles.get(uid)
            {
                observed.unreadable.push(other.id().clone());
            }
        }
        for (uid, unreadable) in &self.unreadable {
            if **uid != holder.uid
                && unreadable.may_declare(&observed.key, container.as_ref(), &holder.namespace)
                && let Some(other) = self.bundles.get(uid)
            {
                observed.unreadable.push(other.id().clone());
            }
        }
        observed.occupant = container.and_then(|container| self.occupant_of(holder, &container)).map(Box::new);
    }

    /// Something of another Bundle's in a Namespace or CRD. This walks all claims, and only such a leftover costs that.
    fn occupant_of(&self, holder: &BundleId, container: &Container) -> Option<Occupant> {
        let others = self.by_name.values().filter_map(|uid| self.bundles.get(uid));
        let mut others = others.filter(|other| other.id() != holder && !other.stored.deleting);
        others.find_map(|other| container.occupant(other.id(), other.declared.keys().map(AsRef::as_ref)))
    }

    /// Notes what a Bundle may declare unread, and if that has changed, queues the leftovers of all others.
    pub(super) fn refresh_unreadable(&mut self, uid: &BundleUid) {
        let unreadable = self.bundles.get(uid).and_then(|bundle| bundle.as_unreadable());
        if self.unreadable.get(uid) == unreadable.as_ref() {
            return;
        }
        match unreadable {
            Some(unreadable) => self.unreadable.insert(uid.clone(), unreadable),
            None => self.unreadable.remove(uid),
        };
        self.queue_leftovers_of_others(uid, |_| true, |_| true);
    }

    /// Notes what has left a Bundle that holds its pruning. If that has changed, queues the leftovers that it concerns.
    ///
    /// An object can leave a Bundle before that has taken it over. The hold must then protect it in the one before.
    pub(super) fn refresh_in_transit(&mut self, uid: &BundleUid) {
        let of = |bundle: &IndexedBundle| {
            Some((bundle.repository()?.to_owned(), bundle.stored.source.as_ref()?.lost.clone()?))
        };
        let after = self.bundles.get(uid).and_then(|bundle| of(bundle));
        if self.in_transit.get(uid) == after.as_ref() {
            return;
        }
        let before = match after.clone() {
            Some(after) => self.in_transit.insert(uid.clone(), after),
            None => self.in_transit.remove(uid),
        };
        let changed: Vec<_> = before.into_iter().chain(after).collect();
        // The Bundle that gains them has been written when a hold ends, but may still be being read.
        for bundle in self.bundles.values_mut() {
            if changed.iter().any(|(repository, _)| bundle.repository() == Some(repository.as_str())) {
                bundle.freed_at = self.loading.now();
            }
        }
        self.queue_leftovers_of_others(uid, |_| true, |key| changed.iter().any(|(_, lost)| lost.may_include(key)));
    }

    /// Queues the leftover Namespaces and CRDs of others that may hold a Bundle, or an object whose claim has changed.
    pub(super) fn refresh_containers(&mut self, id: &BundleId, changed: &BTreeSet<ObjectKey>) {
        let is_container = |gvk: &Gvk| kinds::traits(&gvk.key("", "")).container;
        let itself = Gvk::new(API_VERSION, KIND).key(&id.namespace, &id.name);
        let is_concerned = |key: &ObjectKey| changed.iter().chain([&itself]).any(|inner| may_contain(key, inner));
        self.queue_leftovers_of_others(&id.uid, is_container, is_concerned);
    }

    fn queue_leftovers_of_others(
        &mut self,
        except: &str,
        is_of_kind: impl Fn(&Gvk) -> bool,
        is_concerned: impl Fn(&ObjectKey) -> bool,
    ) {
        // Nothing is published before the first list ends, and then everything is replayed.
        if !self.has_listed_bundles {
            return;
        }
        let mut leftovers = BTreeSet::new();
        for (gvk, watched) in self.kinds.iter().filter(|(gvk, _)| is_of_kind(gvk)) {
            for uid in watched.bundles.iter().filter(|uid| ***uid != *except) {
                let Some(bundle) = self.bundles.get(uid) else { continue };
                for key in watched.store.tracked_by(uid, gvk) {
                    if !bundle.declared.contains_key(&key) && is_concerned(&key) {
                        leftovers.insert((uid.clone(), key));
                    }
                }
            }
        }
        for (uid, key) in &leftovers {
            self.queue_object(uid, key);
        }
    }
}

/// It is read from the object itself, since the watch of CRDs may be behind, or unable to read this one.
fn container_of(observed: &Observed) -> Option<Container> {
    let Presence::Present(snapshot) = &observed.presence else { return None };
    if !kinds::traits(&observed.key).container {
        return None;
    }
    Container::of(&observed.key, &snapshot.object.parse().ok()?)
}

/// Judges a Namespace or CRD by its name alone. That of a CRD is `PLURAL.GROUP`.
fn may_contain(container: &ObjectKey, inner: &ObjectKey) -> bool {
    if container.kind == CRD_KIND {
        container.name.split_once('.').is_some_and(|(_, group)| group == inner.group)
    } else {
        container.name == inner.namespace
    }
}
