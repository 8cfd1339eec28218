//! One partition's part in the metrics.

use trueup_core::bundle::{HEALTHY, HealthReason, SYNCED, SyncReason};
use trueup_core::reconcile::{Event, Stats};
use trueup_runtime::metrics::{self, PLAIN, Share};

/// A counter that appears only with its first increase hides that increase from `rate`.
pub fn start_counters() {
    for change in Event::CHANGES {
        metrics::CHANGES.with_label_values(&[change]);
    }
    for cause in ["gap", "epoch", "silence"] {
        metrics::RESYNCS.with_label_values(&[cause]);
    }
    for result in ["written", "limited", "failed"] {
        metrics::EVENTS.with_label_values(&[result]);
    }
    metrics::FIGHTS.with_label_values(PLAIN);
    metrics::REPAIR_DURATION.with_label_values(PLAIN);
}

/// The shares are taken back when the partition moves to another differ.
pub struct Gauges(Vec<Share>);

impl Gauges {
    pub fn new() -> Self {
        let mut shares = vec![Share::new(&metrics::PARTITIONS, PLAIN, 0)];
        for gauge in [&metrics::BUNDLES, &metrics::OBJECTS] {
            shares.extend(SyncReason::ALL.iter().map(|reason| Share::new(gauge, &[SYNCED, reason.name()], 0)));
            shares.extend(HealthReason::ALL.iter().map(|reason| Share::new(gauge, &[HEALTHY, reason.name()], 0)));
        }
        shares.extend(["repair_objects", "bulk_objects"].map(|queue| Share::new(&metrics::QUEUE_DEPTH, &[queue], 0)));
        Self(shares)
    }

    pub fn set(&mut self, is_following: bool, census: &Stats) {
        let Stats { bundles_by_sync, bundles_by_health, objects_by_sync, objects_by_health, queued } = census;
        let values: [&[usize]; 6] =
            [&[is_following.into()], bundles_by_sync, bundles_by_health, objects_by_sync, objects_by_health, queued];
        self.0.iter_mut().zip(values.into_iter().flatten()).for_each(|(share, value)| share.set(*value));
    }
}
