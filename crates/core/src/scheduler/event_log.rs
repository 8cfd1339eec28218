//! Keeps the recent records of one partition, and decides which of them become Kubernetes Events.

use std::time::Duration;

use jiff::Timestamp;

use super::effects::{Effect, Report};
use crate::events::{EventBuffer, EventType, Record, TokenBucket};
use crate::model::bundle_id::BundleId;
use crate::protocol::message::{Action, Command};
use crate::reconcile::DEADLINE;

/// The records that are kept for a gateway that starts later.
const HISTORY: usize = 500;
/// With this many Events and publications under way, no Event is written. With twice as many, nothing is published.
const MAX_EVENT_BACKLOG: usize = 256;

/// Problems have a bucket of their own, so that no storm of repairs hides one.
struct RateLimit {
    problems: TokenBucket,
    others: TokenBucket,
}

impl RateLimit {
    fn new(burst: u32, interval: Duration) -> Self {
        Self { problems: TokenBucket::new(burst, interval), others: TokenBucket::new(burst, interval) }
    }

    fn take(&mut self, record: &Record, now: Timestamp) -> bool {
        match record.what {
            EventType::Problem => self.problems.take(now),
            _ => self.others.take(now),
        }
    }
}

/// The limit on the Events of one Bundle.
pub(super) struct EventQuota {
    limit: RateLimit,
    /// The records that got no Event since the last one that did.
    left_out: u64,
}

impl Default for EventQuota {
    fn default() -> Self {
        Self { limit: RateLimit::new(20, Duration::from_secs(5)), left_out: 0 }
    }
}

pub(super) struct EventLog {
    history: EventBuffer,
    /// For the Events of all Bundles of the partition together.
    limit: RateLimit,
    /// The Events and publications that are under way.
    backlog: usize,
}

impl Default for EventLog {
    fn default() -> Self {
        Self { history: EventBuffer::new(HISTORY), limit: RateLimit::new(100, Duration::from_secs(1)), backlog: 0 }
    }
}

impl EventLog {
    pub fn history(&self) -> Vec<Record> {
        self.history.records().map(|record| Record::clone(record)).collect()
    }

    pub fn set_backlog(&mut self, backlog: usize) {
        self.backlog = backlog;
    }

    pub fn add(
        &mut self,
        bundle: &BundleId,
        quota: &mut EventQuota,
        records: Vec<Record>,
        now: Timestamp,
        effects: &mut Vec<Effect>,
    ) {
        for record in &records {
            self.history.add(record.clone());
            // The conditions already say that it is in sync, and an Event would be one more request for each rollout.
            // They do not say when which commit arrived.
            if record.what == EventType::Synced && record.reason != Record::OF_SOURCE {
                continue;
            }
            if self.backlog < MAX_EVENT_BACKLOG && quota.limit.take(record, now) && self.limit.take(record, now) {
                let left_out = std::mem::take(&mut quota.left_out);
                let action = Action::Event { record: Box::new(record.clone()), left_out };
                let command = Command {
                    bundle_version: None,
                    bundle: bundle.clone(),
                    generation: 0,
                    deadline: now + DEADLINE,
                    action,
                };
                effects.push(Effect::WriteEvent(command));
                self.backlog += 1;
            } else {
                quota.left_out += 1;
                effects.push(Effect::Report(Report::EventLimited));
            }
        }
        if !records.is_empty() && self.backlog < 2 * MAX_EVENT_BACKLOG {
            effects.push(Effect::PublishRecords(records));
            self.backlog += 1;
        }
    }
}
