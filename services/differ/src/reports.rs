//! Turns the scheduler's reports into log lines and metrics.

use jiff::Timestamp;
use trueup_core::bundle::{HEALTHY, HealthReason, SOURCE_READY, SYNCED, SourceReason, SyncReason};
use trueup_core::kubernetes::object::ObjectKey;
use trueup_core::model::bundle_id::BundleId;
use trueup_core::protocol::message::Origin;
use trueup_core::protocol::stream::ReplayCause;
use trueup_core::reconcile::{Event, Stats};
use trueup_core::scheduler::Report;
use trueup_runtime::metrics::{self, PLAIN, Share};

/// A counter that appears only with its first increase hides that increase from `rate`.
pub fn start_counters() {
    for change in Event::CHANGES {
        metrics::CHANGES.with_label_values(&[change]);
    }
    for cause in ReplayCause::ALL {
        metrics::RESYNCS.with_label_values(&[cause.label()]);
    }
    for result in ["written", "limited", "failed"] {
        metrics::EVENTS.with_label_values(&[result]);
    }
    metrics::FIGHTS.with_label_values(PLAIN);
    metrics::REPAIR_DURATION.with_label_values(PLAIN);
}

pub fn record(report: Report, gauges: &mut Gauges) {
    match report {
        Report::Object { bundle, key, event, origin, at } => record_event(&bundle, &key, event, origin.as_deref(), at),
        Report::Blindness(Some(why)) => tracing::warn!("the Bundles of a partition are not being kept: {why}"),
        Report::Blindness(None) => tracing::info!("the Bundles of a partition are being kept again"),
        Report::Contested => metrics::FIGHTS.with_label_values(PLAIN).inc(),
        Report::BundleWriteFailed(bundle, error) => {
            tracing::debug!(%bundle, "a write to the Bundle will be retried: {}", error.message);
        }
        Report::EventLimited => metrics::EVENTS.with_label_values(&["limited"]).inc(),
        Report::Stats { is_following, stats } => gauges.set(is_following, &stats),
    }
}

/// Logs and counts what a command has done to an object.
fn record_event(bundle: &BundleId, key: &ObjectKey, event: Event, origin: Option<&Origin>, at: Timestamp) {
    let bundle = bundle.to_string();
    let object = key.to_string();
    let trace_id = origin.and_then(|origin| origin.trace_id.as_deref());
    if let Event::Refused(reason, why) = &event {
        tracing::warn!(bundle, object, %reason, why, trace_id, "not in sync");
    }
    let Some(change) = event.change() else { return };
    metrics::CHANGES.with_label_values(&[change]).inc();
    let Event::Repaired(repair) = event else {
        tracing::info!(bundle, object, trace_id, "{change}");
        return;
    };
    if let Some(origin) = origin {
        metrics::REPAIR_DURATION.with_label_values(PLAIN).observe(origin.age(at).as_secs_f64());
    }
    let paths = repair.paths.join(" ");
    tracing::info!(
        bundle,
        object,
        paths,
        manager = repair.manager,
        duration_ms = repair.duration_ms,
        trace_id,
        "{change}"
    );
}

/// One partition's part of the gauges. It is taken back when the partition moves to another differ.
pub struct Gauges {
    partitions: Share,
    bundles_by_sync: Vec<Share>,
    bundles_by_health: Vec<Share>,
    bundles_by_source: Vec<Share>,
    objects_by_sync: Vec<Share>,
    objects_by_health: Vec<Share>,
    queued: [Share; 2],
}

impl Gauges {
    pub fn new() -> Self {
        let by_sync =
            |gauge| SyncReason::ALL.iter().map(|reason| Share::new(gauge, &[SYNCED, reason.name()], 0)).collect();
        let by_health =
            |gauge| HealthReason::ALL.iter().map(|reason| Share::new(gauge, &[HEALTHY, reason.name()], 0)).collect();
        let of_source = |reason: &SourceReason| Share::new(&metrics::BUNDLES, &[SOURCE_READY, reason.name()], 0);
        Self {
            partitions: Share::new(&metrics::PARTITIONS, PLAIN, 0),
            bundles_by_sync: by_sync(&metrics::BUNDLES),
            bundles_by_health: by_health(&metrics::BUNDLES),
            bundles_by_source: SourceReason::ALL.iter().map(of_source).collect(),
            objects_by_sync: by_sync(&metrics::OBJECTS),
            objects_by_health: by_health(&metrics::OBJECTS),
            queued: ["repair_objects", "bulk_objects"].map(|queue| Share::new(&metrics::QUEUE_DEPTH, &[queue], 0)),
        }
    }

    fn set(&mut self, is_following: bool, stats: &Stats) {
        self.partitions.set(usize::from(is_following));
        set_each(&mut self.bundles_by_sync, &stats.bundles_by_sync);
        set_each(&mut self.bundles_by_health, &stats.bundles_by_health);
        set_each(&mut self.bundles_by_source, &stats.bundles_by_source);
        set_each(&mut self.objects_by_sync, &stats.objects_by_sync);
        set_each(&mut self.objects_by_health, &stats.objects_by_health);
        set_each(&mut self.queued, &stats.queued);
    }
}

fn set_each(shares: &mut [Share], values: &[usize]) {
    for (share, value) in shares.iter_mut().zip(values) {
        share.set(*value);
    }
}
