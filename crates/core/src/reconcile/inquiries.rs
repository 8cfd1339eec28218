//! Decides when the pods of unhealthy workloads are looked at. No watch shows them, and a healthy Bundle costs nothing.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;

use super::status::index::StatusIndex;
use super::{Key, after};
use crate::health::cause::Workload;

/// Of one Bundle. They are looked at one at a time.
const MOST_WORKLOADS: usize = 20;
/// Between these, the pause is a quarter of the time for which the workload has said the same.
const SHORTEST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(super) struct Inquiries {
    schedule: BTreeMap<Key, Entry>,
    in_flight: Option<Key>,
}

struct Entry {
    symptom: String,
    since: Timestamp,
    is_over: bool,
    /// Absent once nothing more can be learnt.
    due: Option<Timestamp>,
}

impl Inquiries {
    /// Follows the reports, and returns the workload to look at now, if there is `room` for that.
    pub fn poll(&mut self, index: &StatusIndex, room: usize, now: Timestamp) -> Option<Workload> {
        let mut known = std::mem::take(&mut self.schedule);
        let soon = after(now, SHORTEST_PAUSE);
        for (key, inquiry) in index.inquiries().take(MOST_WORKLOADS) {
            let entry = match known.remove(key) {
                Some(entry) if entry.symptom == inquiry.symptom => entry,
                earlier => {
                    let due = earlier.and_then(|entry| entry.due).map_or(soon, |due| due.min(soon));
                    Entry { symptom: inquiry.symptom.clone(), since: now, is_over: inquiry.is_over, due: Some(due) }
                }
            };
            self.schedule.insert(key.clone(), entry);
        }
        if self.next_wake()? > now {
            return None;
        }
        let (key, entry) =
            self.schedule.iter_mut().filter(|(_, entry)| entry.due.is_some()).min_by_key(|(_, entry)| entry.due)?;
        if room == 0 {
            self.postpone(soon);
            return None;
        }
        let age = Duration::try_from(now.duration_since(entry.since)).unwrap_or_default();
        entry.due = Some(after(now, (age / 4).clamp(SHORTEST_PAUSE, LONGEST_PAUSE)));
        let workload = index.report(key)?.inquiry.as_ref()?.workload.clone();
        self.in_flight = Some(key.clone());
        Some(workload)
    }

    fn postpone(&mut self, until: Timestamp) {
        for due in self.schedule.values_mut().filter_map(|entry| entry.due.as_mut()) {
            *due = until.max(*due);
        }
    }

    /// The look has failed, and is tried again when it is next due.
    pub fn fail(&mut self) {
        self.in_flight = None;
    }

    /// Returns the workload that has been looked at, if it is still of interest.
    pub fn finish(&mut self) -> Option<Key> {
        let key = self.in_flight.take()?;
        let entry = self.schedule.get_mut(&key)?;
        if entry.is_over {
            entry.due = None;
        }
        Some(key)
    }

    pub fn next_wake(&self) -> Option<Timestamp> {
        if self.in_flight.is_some() {
            return None;
        }
        self.schedule.values().filter_map(|entry| entry.due).min()
    }
}
