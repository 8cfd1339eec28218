//! The most recent records, in bounded memory.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::Arc;

use super::{BundleName, Record};

/// So that one busy Bundle does not push out the history of the others.
const PER_BUNDLE: usize = 250;

/// Records, numbered in the order in which they came.
pub struct EventBuffer {
    capacity: usize,
    last: u64,
    records: BTreeMap<u64, Arc<Record>>,
    by_bundle: HashMap<BundleName, VecDeque<u64>>,
}

impl EventBuffer {
    pub fn new(capacity: usize) -> Self {
        Self { capacity, last: 0, records: BTreeMap::new(), by_bundle: HashMap::new() }
    }

    /// Adds a record, unless it is known or older than all that a full history of its Bundle holds.
    pub fn add(&mut self, record: Record) -> bool {
        let numbers = self.by_bundle.entry(record.bundle.clone()).or_default();
        let known = || numbers.iter().filter_map(|number| self.records.get(number));
        // A repair that was read from a status may lack fields which an older CRD prunes.
        let is_same = |old: &Arc<Record>| {
            (old.time, old.what, &old.object, &old.reason) == (record.time, record.what, &record.object, &record.reason)
        };
        let is_full = numbers.len() >= PER_BUNDLE;
        if known().any(is_same) || (is_full && known().all(|old| old.time > record.time)) {
            return false;
        }
        if is_full && let Some(oldest) = numbers.pop_front() {
            self.records.remove(&oldest);
        }
        self.last += 1;
        numbers.push_back(self.last);
        self.records.insert(self.last, Arc::new(record));
        if self.records.len() > self.capacity
            && let Some((_, oldest)) = self.records.pop_first()
            && let Some(numbers) = self.by_bundle.get_mut(&oldest.bundle)
            && numbers.pop_front().is_some()
            && numbers.is_empty()
        {
            self.by_bundle.remove(&oldest.bundle);
        }
        true
    }

    /// The number of the newest record.
    pub fn position(&self) -> u64 {
        self.last
    }

    pub fn records(&self) -> impl Iterator<Item = &Arc<Record>> {
        self.records.values()
    }

    /// The records that came after `position`, with their numbers.
    pub fn after(&self, position: u64) -> impl Iterator<Item = (u64, &Arc<Record>)> {
        self.records.range(position.saturating_add(1)..).map(|(number, record)| (*number, record))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::events::EventType;
    use crate::model::bundle_id::BundleId;

    fn record(bundle: &str, second: i64) -> Record {
        let bundle = BundleId { name: bundle.into(), ..BundleId::default() };
        Record::new(&bundle, EventType::Pruned, None, "", jiff::Timestamp::from_second(second).unwrap())
    }

    #[test]
    fn a_flood_from_one_bundle_pushes_out_only_its_own_records_and_none_is_kept_twice() {
        let mut buffer = EventBuffer::new(1000);
        assert!(buffer.add(record("quiet", 0)) && !buffer.add(record("quiet", 0)));
        for second in 0..5000 {
            assert!(buffer.add(record("busy", second)));
        }
        assert!(!buffer.add(record("busy", 7)));
        assert_eq!(buffer.records().count(), 1 + PER_BUNDLE);
        assert_eq!(buffer.records().next().unwrap().bundle.name, "quiet");
        assert_eq!(
            buffer.after(buffer.position() - 1).map(|(_, last)| last.time.as_second()).collect::<Vec<_>>(),
            [4999]
        );
    }

    #[test]
    fn a_flood_of_bundles_stays_within_the_capacity() {
        let mut buffer = EventBuffer::new(10);
        for number in 0..100 {
            assert!(buffer.add(record(&number.to_string(), 0)));
        }
        assert_eq!((buffer.records().count(), buffer.by_bundle.len()), (10, 10));
    }
}
