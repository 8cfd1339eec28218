//! The sums over Bundles that the metrics show.

use super::agenda::Agenda;
use super::bundle_state::BundleState;
use super::status::index::StatusIndex;
use crate::bundle::{HEALTHY, HealthReason, SOURCE_READY, SYNCED, SourceReason, SyncReason};
use crate::protocol::message::Lane;

/// Numbers of Bundles and objects, indexed by reason.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Stats {
    pub bundles_by_sync: [usize; SyncReason::ALL.len()],
    pub bundles_by_health: [usize; HealthReason::ALL.len()],
    pub bundles_by_source: [usize; SourceReason::ALL.len()],
    pub objects_by_sync: [usize; SyncReason::ALL.len()],
    pub objects_by_health: [usize; HealthReason::ALL.len()],
    /// The objects that wait for capacity, indexed by lane.
    pub queued: [usize; 2],
}

impl Stats {
    /// Adds one Bundle, with the reasons that its stored status has.
    pub(super) fn add(&mut self, bundle: &BundleState, index: &StatusIndex, agenda: &Agenda) {
        let reason = |name| Some(bundle.stored_status()?.condition(name)?.reason.as_str());
        let sync = reason(SYNCED).and_then(SyncReason::named).unwrap_or(SyncReason::Progressing);
        let health = reason(HEALTHY).and_then(HealthReason::named).unwrap_or(HealthReason::Progressing);
        self.bundles_by_sync[sync as usize] += 1;
        self.bundles_by_health[health as usize] += 1;
        if let Some(source) = reason(SOURCE_READY).and_then(SourceReason::named) {
            self.bundles_by_source[source as usize] += 1;
        }
        let sums = index.sums();
        for (total, count) in self.objects_by_sync.iter_mut().zip(sums.by_sync) {
            *total += count;
        }
        for (total, count) in self.objects_by_health.iter_mut().zip(sums.by_health) {
            *total += count;
        }
        for lane in [Lane::Repair, Lane::Bulk] {
            self.queued[lane as usize] += agenda.queued(lane);
        }
    }
}
