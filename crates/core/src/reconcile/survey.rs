//! What a Bundle's state machine tells those who only look: the metrics and the gateway.

use super::Reconciler;
use super::conditions::object_status;
use crate::bundle::{HEALTHY, HealthReason, SYNCED, SyncReason};
use crate::protocol::query::{Page, Selection};

/// Numbers of Bundles and objects, indexed by reason.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Stats {
    pub bundles_by_sync: [usize; SyncReason::ALL.len()],
    pub bundles_by_health: [usize; HealthReason::ALL.len()],
    pub objects_by_sync: [usize; SyncReason::ALL.len()],
    pub objects_by_health: [usize; HealthReason::ALL.len()],
    /// The objects that wait for room, indexed by lane.
    pub queued: [usize; 2],
}

impl Reconciler {
    /// Adds this Bundle to a census, with the reasons that its stored status has.
    pub fn count_into(&self, census: &mut Stats) {
        let reason = |name| Some(self.context.stored_status()?.condition(name)?.reason.as_str());
        let sync = reason(SYNCED).and_then(SyncReason::named).unwrap_or(SyncReason::Progressing);
        let health = reason(HEALTHY).and_then(HealthReason::named).unwrap_or(HealthReason::Progressing);
        census.bundles_by_sync[sync as usize] += 1;
        census.bundles_by_health[health as usize] += 1;
        let add =
            |sums: &mut [usize], counts: &[usize]| sums.iter_mut().zip(counts).for_each(|(sum, count)| *sum += count);
        add(&mut census.objects_by_sync, &self.ledger.by_sync);
        add(&mut census.objects_by_health, &self.ledger.by_health);
        add(&mut census.queued, &self.queued.each_ref().map(|queue| queue.len()));
    }

    /// A page of all objects, as the status would list them. There is none while the Bundle is being told anew.
    pub fn page(&self, selection: &Selection) -> Option<Page> {
        let (keys, total) = selection.pick(self.ledger.reasons());
        let object = |key| Some(object_status(key, self.ledger.report(key)?, &self.ledger));
        self.context.is_complete().then(|| Page { objects: keys.into_iter().filter_map(object).collect(), total })
    }

    /// Whether the object's repairs are backing off.
    pub fn is_contested(&self, key: &crate::kubernetes::object::ObjectKey) -> bool {
        self.entries.get(key).is_some_and(|entry| entry.fights.contest().is_some())
    }
}
