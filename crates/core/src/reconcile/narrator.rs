//! Turns what happens to one Bundle into records for the feed.

use jiff::Timestamp;

use super::Event;
use super::context::Context;
use super::origins::Rollout;
use crate::events::{EventType, Record, StatusEvents};
use crate::kubernetes::object::ObjectKey;

#[derive(Default)]
pub(super) struct Narrator {
    pub rollout: Rollout,
    pub records: Vec<Record>,
    story: StatusEvents,
    /// The resourceVersion of the Bundle whose status was last read.
    read: Option<String>,
}

impl Narrator {
    pub fn note(&mut self, event: &Event, key: &ObjectKey, context: &Context, now: Timestamp) {
        let (what, text) = match event {
            Event::Repaired(repair) => return self.records.push(Record::of_repair(&context.bundle, repair)),
            Event::Pruned => (EventType::Pruned, "deleted it, since it is no longer declared"),
            Event::Replaced => (EventType::Replaced, "deleted it, to create it anew, since an immutable field differs"),
            Event::Released => (EventType::Released, "let go of it, and did not delete it"),
            // A rollout is told as a whole, and a problem once the status has it.
            Event::Created | Event::Changed | Event::Adopted { .. } | Event::Refused(..) => return,
        };
        let record = Record::new(&context.bundle, what, Some(key.into()), text, now);
        self.records.push(Record { trace_id: self.rollout.trace_id(now), ..record });
    }

    /// Tells what is new in the stored status. The first that it sees was told by whoever wrote it.
    pub fn follow_status(&mut self, context: &Context, now: Timestamp) {
        let Some(standing) = &context.standing else { return };
        if self.read.as_ref() == Some(&standing.resource_version) {
            return;
        }
        let is_news = self.read.replace(standing.resource_version.clone()).is_some();
        for mut record in self.story.tell(&context.bundle, &standing.status, now) {
            if standing.status.observed_generation == context.desired.generation {
                record.trace_id = self.rollout.trace_id(now);
                record.duration_ms = if record.what == EventType::Synced { self.rollout.finish(now) } else { None };
            }
            self.records.extend(is_news.then_some(record));
        }
    }
}
