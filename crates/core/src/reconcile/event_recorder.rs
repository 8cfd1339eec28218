//! Turns what happens to one Bundle into event records.

use jiff::Timestamp;

use super::bundle_state::BundleState;
use super::dispatch::Event;
use super::origins::RolloutTrace;
use crate::events::{EventType, Record, StatusEvents};
use crate::kubernetes::object::ObjectKey;

#[derive(Default)]
pub(super) struct EventRecorder {
    pub rollout: RolloutTrace,
    records: Vec<Record>,
    status_events: StatusEvents,
    /// The resourceVersion of the Bundle whose status was last read.
    last_read: Option<String>,
}

impl EventRecorder {
    pub fn take_records(&mut self) -> Vec<Record> {
        std::mem::take(&mut self.records)
    }

    pub fn note(&mut self, event: &Event, key: &ObjectKey, bundle: &BundleState, now: Timestamp) {
        let (event_type, text) = match event {
            Event::Repaired(repair) => {
                self.records.push(Record::of_repair(bundle.id(), repair));
                return;
            }
            Event::Pruned => (EventType::Pruned, "deleted it, since it is no longer declared"),
            Event::Replaced => (EventType::Replaced, "deleted it, to create it anew, since an immutable field differs"),
            Event::Released => (EventType::Released, "let go of it, and did not delete it"),
            // A rollout is recorded as a whole, and a problem once the status has it.
            Event::Created | Event::Changed | Event::Adopted { .. } | Event::Refused(..) => return,
        };
        let record = Record::new(bundle.id(), event_type, Some(key.into()), text, now);
        self.records.push(Record { trace_id: self.rollout.trace_id(now), ..record });
    }

    /// Records what is new in the stored status. The first that it sees was recorded by whoever wrote it.
    pub fn follow_status(&mut self, bundle: &BundleState, now: Timestamp) {
        let Some(meta) = bundle.meta() else { return };
        if self.last_read.as_ref() == Some(&meta.resource_version) {
            return;
        }
        let is_first = self.last_read.is_none();
        self.last_read = Some(meta.resource_version.clone());
        let whole = if self.status_events.has_open_problems() { bundle.whole_status() } else { None };
        for mut record in self.status_events.advance(bundle.id(), whole.as_ref().unwrap_or(&meta.status), now) {
            if meta.status.observed_generation == bundle.generation() {
                record.trace_id = self.rollout.trace_id(now);
                if record.what == EventType::Synced {
                    record.duration_ms = self.rollout.finish(now);
                }
            }
            if !is_first {
                self.records.push(record);
            }
        }
    }
}
