//! Which Bundles declare each object.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use crate::kubernetes::object::ObjectKey;

pub(super) type BundleUid = Arc<str>;

/// The objects that one Bundle declares, each with the version of its kind. [`Claims`] shares the keys.
pub(super) type Declared = BTreeMap<Arc<ObjectKey>, Box<str>>;

#[derive(Default)]
pub(super) struct Claims(HashMap<Arc<ObjectKey>, Vec<BundleUid>>);

impl Claims {
    /// The Bundles that declare an object, with the one that has done so longest first.
    pub fn claimants(&self, key: &ObjectKey) -> &[BundleUid] {
        self.0.get(key).map_or(&[], Vec::as_slice)
    }

    pub fn is_declared(&self, key: &ObjectKey) -> bool {
        self.0.contains_key(key)
    }

    /// Replaces one Bundle's claims. Returns the objects that it has added, dropped or moved to another version.
    pub fn replace(&mut self, uid: &BundleUid, before: &Declared, after: &Declared) -> BTreeSet<ObjectKey> {
        let keys = before.keys().chain(after.keys());
        let changed: BTreeSet<&Arc<ObjectKey>> = keys.filter(|key| before.get(*key) != after.get(*key)).collect();
        for key in changed.iter().copied() {
            let claimants = self.0.entry(key.clone()).or_default();
            claimants.retain(|claimant| claimant != uid);
            if after.contains_key(key) {
                // Nearly every object has one claimant, and `push` alone would allocate for four.
                claimants.reserve_exact(1);
                claimants.push(uid.clone());
            }
            if claimants.is_empty() {
                self.0.remove(key);
            }
        }
        changed.into_iter().map(|key| ObjectKey::clone(key)).collect()
    }
}
