//! Finds what other Bundles have to say against deleting an object that one Bundle tracks and does not declare.

use std::collections::BTreeSet;

use super::Index;
use super::claims::BundleUid;
use crate::kubernetes::kinds::{self, CRD_GROUP, CRD_KIND};
use crate::kubernetes::object::{GroupKind, Gvk, ObjectKey};
use crate::model::bundle_id::BundleId;
use crate::plan::prune::Container;
use crate::protocol::message::Occupant;

impl Index {
    /// The other Bundles that cannot be read, and may well declare the object.
    pub(super) fn unreadable_for(&self, holder: &BundleId, key: &ObjectKey) -> Vec<BundleId> {
        let others =
            self.unreadable.iter().filter_map(|uid| self.bundles.get(uid)).filter(|other| other.id() != holder);
        let concerned = others.filter(|other| {
            let container = self.container(key);
            other.as_unreadable().is_some_and(|other| other.may_declare(key, container.as_ref(), &holder.namespace))
        });
        concerned.map(|other| other.id().clone()).collect()
    }

    /// Something of another Bundle's in a Namespace or CRD. This walks all claims, and only such a leftover costs that.
    pub(super) fn occupant_of(&self, holder: &BundleId, key: &ObjectKey) -> Option<Occupant> {
        let container = self.container(key)?;
        let others = self.by_name.values().filter_map(|uid| self.bundles.get(uid));
        let mut others = others.filter(|other| other.id() != holder && !other.stored.deleting);
        others.find_map(|other| container.occupant(other.id(), other.declared.keys()))
    }

    fn container(&self, key: &ObjectKey) -> Option<Container> {
        if !kinds::traits(key).container {
            return None;
        }
        if key.kind != CRD_KIND {
            return Some(Container::Namespace(key.name.clone()));
        }
        let crd = &self.crds.as_ref()?.get(&key.name)?.crd;
        Some(Container::Crd(GroupKind { group: crd.group.clone(), kind: crd.kind.clone() }))
    }

    /// Queues what a change of one Bundle means for the leftovers of the others.
    ///
    /// `was_outage` is absent if the Bundle could be read before.
    pub(super) fn refresh_neighbours(&mut self, uid: &BundleUid, was_outage: Option<bool>) {
        let is_outage = self.outage_of(uid);
        if is_outage.is_some() {
            self.unreadable.insert(uid.clone());
        } else {
            self.unreadable.remove(uid);
        }
        // Nothing is published before the first list ends, and then everything is replayed.
        if !self.has_listed_bundles {
            return;
        }
        let containers =
            [Gvk::new("v1", "Namespace"), Gvk::new(&format!("{CRD_GROUP}/v1"), CRD_KIND)].map(|gvk| gvk.group_kind());
        let mut leftovers = BTreeSet::new();
        for (gvk, watched) in &self.kinds {
            if is_outage == was_outage && !containers.contains(&gvk.group_kind()) {
                continue;
            }
            for (user, bundle) in watched.bundles.iter().filter_map(|user| self.bundles.get_key_value(user)) {
                if user != uid {
                    let undeclared =
                        watched.store.tracked_by(user, gvk).filter(|key| !bundle.declared.contains_key(key));
                    leftovers.extend(undeclared.map(|key| (user.clone(), key)));
                }
            }
        }
        for (user, key) in &leftovers {
            self.queue_object(user, key);
        }
    }

    /// Whether a Bundle is unreadable because of an outage. Absent if it can be read, or does not exist.
    pub(super) fn outage_of(&self, uid: &str) -> Option<bool> {
        Some(self.bundles.get(uid)?.as_unreadable()?.is_outage)
    }
}
