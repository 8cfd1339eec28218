//! Tells what has happened in one partition: to the log, the metrics, the gateways and Kubernetes Events.

use std::time::Duration;

use jiff::Timestamp;
use tokio::task::JoinSet;
use trueup_core::events::{EventBuffer, EventType, Record, TokenBucket};
use trueup_core::kubernetes::api_error::Category;
use trueup_core::kubernetes::object::ObjectKey;
use trueup_core::model::bundle_id::BundleId;
use trueup_core::protocol::message::{Action, Command, Lane, Origin};
use trueup_core::reconcile::{DEADLINE, Event};
use trueup_proto::{Wire, subject};
use trueup_runtime::bus::Bus;
use trueup_runtime::metrics::{self, PLAIN};

/// The records that are kept for a gateway that starts later.
const HISTORY: usize = 500;
/// The messages and Events that may be on their way.
const MOST_SENDING: usize = 256;

/// Problems have an allowance of their own, so that no storm of repairs hides one.
type Allowances = [TokenBucket; 2];

/// The Events that one Bundle may still have.
pub struct Quota {
    allowances: Allowances,
    left_out: u64,
}

impl Default for Quota {
    fn default() -> Self {
        Self { allowances: [TokenBucket::new(20, Duration::from_secs(5)); 2], left_out: 0 }
    }
}

pub struct Journal {
    bus: Bus,
    subject: String,
    history: EventBuffer,
    /// For the Events of all Bundles of the partition.
    allowances: Allowances,
    sending: JoinSet<()>,
}

impl Journal {
    pub fn new(bus: Bus, partition: usize) -> Self {
        let (history, allowances) = (EventBuffer::new(HISTORY), [TokenBucket::new(100, Duration::from_secs(1)); 2]);
        Self { bus, subject: subject::event(partition), history, allowances, sending: JoinSet::new() }
    }

    pub fn history(&self) -> Vec<Record> {
        self.history.records().map(|record| Record::clone(record)).collect()
    }

    pub fn record(&mut self, bundle: &BundleId, quota: &mut Quota, records: Vec<Record>, now: Timestamp) {
        while self.sending.try_join_next().is_some() {}
        for record in &records {
            self.history.add(record.clone());
            let sort = usize::from(record.what == EventType::Problem);
            // The conditions already say that it is in sync, and an Event would be one more request for each rollout.
            if record.what == EventType::Synced {
                continue;
            }
            if self.sending.len() < MOST_SENDING && quota.allowances[sort].take(now) && self.allowances[sort].take(now)
            {
                let action =
                    Action::Event { record: Box::new(record.clone()), left_out: std::mem::take(&mut quota.left_out) };
                let command = Command { bundle: bundle.clone(), generation: 0, deadline: now + DEADLINE, action };
                self.sending.spawn(write_event(self.bus.clone(), command));
            } else {
                quota.left_out += 1;
                metrics::EVENTS.with_label_values(&["limited"]).inc();
            }
        }
        if !records.is_empty() && self.sending.len() < 2 * MOST_SENDING {
            let (bus, subject) = (self.bus.clone(), self.subject.clone());
            self.sending.spawn(async move { drop(bus.publish(&subject, records.encode()).await) });
        }
    }
}

/// An Event is tried once.
async fn write_event(bus: Bus, command: Command) {
    let bundle = command.bundle.clone();
    let result = match crate::command::request(&bus, Lane::Bulk, command).await {
        Ok(_) => "written",
        // Its Bundle or its namespace is on the way out, or another applier was faster.
        Err(refusal) if matches!(refusal.category, Category::Conflict | Category::NoNamespace | Category::Exists) => {
            return;
        }
        Err(refusal) => {
            tracing::debug!(%bundle, "an Event is lost: {}", refusal.message);
            "failed"
        }
    };
    metrics::EVENTS.with_label_values(&[result]).inc();
}

/// Logs and counts what a command has done to an object.
pub fn log(bundle: &BundleId, object: &ObjectKey, event: Event, origin: Option<&Origin>, now: Timestamp) {
    let (bundle, object) = (&bundle.to_string(), &object.to_string());
    let trace_id = origin.and_then(|origin| origin.trace_id.as_deref());
    if let Event::Refused(reason, why) = &event {
        tracing::warn!(bundle, object, %reason, why, trace_id, "not in sync");
    }
    let Some(change) = event.change() else { return };
    metrics::CHANGES.with_label_values(&[change]).inc();
    let Event::Repaired(repair) = event else { return tracing::info!(bundle, object, trace_id, "{change}") };
    if let Some(origin) = origin {
        metrics::REPAIR_DURATION.with_label_values(PLAIN).observe(origin.age(now).as_secs_f64());
    }
    let (paths, manager, duration_ms) = (repair.paths.join(" "), repair.manager, repair.duration_ms);
    tracing::info!(bundle, object, paths, manager, duration_ms, trace_id, "{change}");
}
