//! Ties commands and repairs to the edit or declaration that they follow from.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use crate::protocol::message::Origin;

/// A trace that is longer or larger than this is of no use, and would grow for as long as a failure is retried.
const LONGEST_TRACE: SignedDuration = SignedDuration::from_mins(10);
const MOST_TRACED: usize = 500;

impl Origin {
    pub(super) fn is_recent(&self, now: Timestamp) -> bool {
        now.duration_since(self.seen_at) < LONGEST_TRACE
    }

    /// The time was taken on another host, so it can seem to be ahead.
    pub fn age(&self, now: Timestamp) -> std::time::Duration {
        now.duration_since(self.seen_at).try_into().unwrap_or_default()
    }

    pub(super) fn age_ms(&self, now: Timestamp) -> u64 {
        self.age(now).as_micros().div_ceil(1000).try_into().unwrap_or(u64::MAX)
    }
}

/// The origin of the generation that is not in sync yet.
#[derive(Default)]
pub(super) struct RolloutTrace {
    generation: i64,
    origin: Option<Arc<Origin>>,
    commands: usize,
}

impl RolloutTrace {
    pub fn declared(&mut self, generation: i64, origin: Option<&Arc<Origin>>) {
        if generation != self.generation {
            *self = Self { generation, origin: origin.cloned(), commands: 0 };
        }
    }

    /// The origin for one more command.
    pub fn take_part(&mut self, now: Timestamp) -> Option<Arc<Origin>> {
        self.commands = self.commands.saturating_add(1);
        self.origin.clone().filter(|origin| self.commands <= MOST_TRACED && origin.is_recent(now))
    }

    pub fn trace_id(&self, now: Timestamp) -> Option<String> {
        self.origin.as_ref().filter(|origin| origin.is_recent(now))?.trace_id.clone()
    }

    /// Ends it, and returns how many milliseconds it took.
    pub fn finish(&mut self, now: Timestamp) -> Option<u64> {
        self.origin.take().map(|origin| origin.age_ms(now))
    }
}
