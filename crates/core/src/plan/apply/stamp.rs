//! Works out the tracking annotation that an apply puts on the object.
//!
//! It is written in the same request as the change, so what it says of that change outlasts any crash.

use serde_json::Value;

use super::Plan;
use crate::diff::Path;
use crate::kubernetes::object::{items, map_at, text};
use crate::kubernetes::{kinds, pods};
use crate::model::bundle_id::BundleId;
use crate::model::declaration::keep_of;
use crate::model::tracking::{self, Tracking};

/// These bound the annotation.
const MOST_USED: usize = 200;
const MOST_CARRIED: usize = 20;

impl Plan<'_> {
    /// The part that follows from the declaration alone.
    pub(super) fn new_tracking(&self, bundle: &BundleId) -> Tracking {
        let key = &self.declaration.key;
        let shared_list = kinds::traits(key).shared_list;
        Tracking {
            format: tracking::FORMAT,
            bundle: bundle.to_string(),
            uid: bundle.uid.clone(),
            object: key.id(),
            digest: self.declaration.digest.clone(),
            replicas: self.replicas_path().and_then(|path| path.get(&self.declared)?.as_i64()),
            pull_secrets: shared_list.map(|list| each(&self.declared[list], "name")).unwrap_or_default(),
            keep: keep_of(key, &self.declared),
            owners: each(&self.declared["metadata"]["ownerReferences"], "uid"),
            ..Tracking::default()
        }
    }

    /// Puts the tracking on the declaration. While that is the same, so is the annotation, whichever version wrote it.
    pub(super) fn stamp(&mut self, new: &mut Tracking) {
        if self.is_current
            && let Some(live) = self.live
        {
            let stored = live.object["metadata"]["annotations"][tracking::ANNOTATION].clone();
            map_at(&mut self.declared, &["metadata", "annotations"]).insert(tracking::ANNOTATION.into(), stored);
            return;
        }
        new.hook = self.history.hook.clone();
        // A failure that was there before must not fail the rollout that mends it.
        if new.hook.is_none() && !self.history.is_failure_stale {
            new.at = Some(self.history.generation);
        }
        let is_workload = pods::pod_spec(&self.declared).is_some();
        if (is_workload || self.crd.is_some()) && new.hook.is_none() {
            // An object that was handed over has no digest, and is new to this Bundle.
            new.since = match self.tracking {
                Some(last) if !last.digest.is_empty() => last.since,
                _ => Some(self.history.generation),
            };
        }
        if is_workload {
            new.used = self.used_by_earlier_pods();
        }
        new.carried = self.carried();
        new.ignored = self.still_ignored().iter().map(Path::pointer).collect();
        new.put_on(&mut self.declared);
    }

    /// What the pods of a workload name, and will not once it has this declaration.
    pub fn used_by_earlier_pods(&self) -> Option<Vec<String>> {
        let mut used: Vec<String> = match self.live {
            Some(live) => pods::references(&live.object).into_iter().collect(),
            None => self.history.used_by_orphaned_pods.clone()?,
        };
        // Until a workload is healthy, the pods of the change before may still run too.
        if !self.history.is_healthy
            && let Some(Tracking { used: Some(earlier), .. }) = self.tracking
        {
            used.retain(|reference| !earlier.contains(reference));
            used.splice(..0, earlier.iter().cloned());
        }
        let current = pods::references(&self.declared);
        used.retain(|reference| !current.contains(reference));
        used.truncate(MOST_USED);
        Some(used)
    }

    fn carried(&self) -> Vec<String> {
        let paths = self.liftable();
        if self.live.is_none() || paths.is_empty() || self.declared_with_exempt() == self.declared {
            return Vec::new();
        }
        if paths.len() > MOST_CARRIED {
            return vec![Path::default().pointer()];
        }
        paths.iter().map(Path::pointer).collect()
    }
}

/// One field of each item of a list.
pub(super) fn each(list: &Value, field: &str) -> Vec<String> {
    items(list).iter().map(|item| text(&item[field]).into()).collect()
}
