//! The Bundles whose new declaration is still being read.
//!
//! Declarations are read side by side, so they arrive in any order. Yet when an object moves from one Bundle to
//! another, the first must not prune it before the second is known to declare it. So a Bundle's leftovers wait for every
//! read that was under way when it was last freed to prune: by its own declaration, by another Bundle giving up a claim,
//! or by the end of a hold.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use super::claims::BundleUid;
use crate::kubernetes::object::ObjectKey;
use crate::model::bundle_id::BundleId;

/// Orders the starts of reads, and other events among them.
pub(super) type Moment = u64;

#[derive(Default)]
pub(super) struct Loading {
    now: Moment,
    /// When each read that is awaited of a Bundle was announced.
    reads: BTreeMap<BundleId, VecDeque<Moment>>,
    /// The leftovers that each of those Bundles holds up.
    held: BTreeMap<BundleId, BTreeSet<(BundleUid, ObjectKey)>>,
}

impl Loading {
    pub fn now(&self) -> Moment {
        self.now
    }

    pub fn start(&mut self, id: BundleId) {
        self.now += 1;
        self.reads.entry(id).or_default().push_back(self.now);
    }

    pub fn is_under_way(&self, id: &BundleId) -> bool {
        self.reads.contains_key(id)
    }

    /// Ends a Bundle's oldest read, and returns the leftovers that it has held up.
    pub fn finish(&mut self, id: &BundleId) -> BTreeSet<(BundleUid, ObjectKey)> {
        if let Some(reads) = self.reads.get_mut(id) {
            reads.pop_front();
            if reads.is_empty() {
                self.reads.remove(id);
            }
        }
        self.held.remove(id).unwrap_or_default()
    }

    /// The same for all of its reads.
    pub fn cancel(&mut self, id: &BundleId) -> BTreeSet<(BundleUid, ObjectKey)> {
        self.reads.remove(id);
        self.finish(id)
    }

    /// A Bundle that may turn out to declare a leftover of `holder`, which was freed to prune at `freed_at`.
    pub fn hold_up(&mut self, holder: &BundleUid, freed_at: Moment, key: &ObjectKey) -> Option<BundleId> {
        let began_before = |reads: &VecDeque<Moment>| reads.front().is_some_and(|began| *began <= freed_at);
        let (other, _) = self.reads.iter().find(|(other, reads)| other.uid != **holder && began_before(reads))?;
        self.held.entry(other.clone()).or_default().insert((holder.clone(), key.clone()));
        Some(other.clone())
    }
}
