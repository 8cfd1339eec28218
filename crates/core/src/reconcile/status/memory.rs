//! What the status remembers of single objects, so that it outlasts a restart.

use std::collections::BTreeMap;

use super::index::StatusIndex;
use crate::bundle::{BundleStatus, Facts, JobRecord, ObjectRecord};
use crate::kubernetes::object::ObjectKey;
use crate::reconcile::bundle_state::BundleState;

/// More would not fit in a Bundle. The rest are remembered only until a restart.
const MOST_RECORDS: usize = 2000;

/// The objects whose warnings are kept, and the warnings of each. A deprecated API has the same one for thousands.
const MOST_WARNED: usize = 20;
const MOST_WARNINGS: usize = 5;

/// What is remembered of one object.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Remembered {
    /// If it is a Job with a time to live that has been started.
    pub job: Option<JobRecord>,
    pub facts: Facts,
}

#[derive(Default)]
pub struct Memory(BTreeMap<ObjectKey, Remembered>);

impl Memory {
    pub fn of(stored: &BundleStatus) -> Self {
        let mut memory = Self::default();
        for job in &stored.jobs {
            memory.0.entry((&job.object).into()).or_default().job = Some(job.clone());
        }
        for record in &stored.records {
            memory.0.entry((&record.object).into()).or_default().facts = record.facts.clone();
        }
        memory
    }

    pub fn get(&self, key: &ObjectKey) -> Remembered {
        self.0.get(key).cloned().unwrap_or_default()
    }

    /// Says whether that is a change.
    pub fn set(&mut self, key: &ObjectKey, remembered: Remembered) -> bool {
        if remembered == Remembered::default() {
            return self.0.remove(key).is_some();
        }
        self.0.insert(key.clone(), remembered.clone()) != Some(remembered)
    }

    /// What would be remembered of an object with these as its warnings, as far as there is room for them.
    pub fn with_warnings(&self, key: &ObjectKey, mut warnings: Vec<String>) -> Remembered {
        let mut remembered = self.get(key);
        let mut warned = self.0.iter().filter(|(other, known)| !known.facts.warnings.is_empty() && *other != key);
        if warnings.is_empty() || warned.nth(MOST_WARNED - 1).is_none() {
            warnings.truncate(MOST_WARNINGS);
            remembered.facts.warnings = warnings;
        }
        remembered
    }

    /// Forgets the objects that are known to be none of the Bundle's any more.
    pub fn forget_departed(&mut self, bundle: &BundleState, index: &StatusIndex) {
        if !bundle.flaws().is_empty() {
            return;
        }
        self.0.retain(|key, remembered| {
            let report = index.report(key);
            if !report.is_some_and(|report| report.is_declared()) {
                remembered.job = None;
            }
            let may_exist = report.is_some() || bundle.unlisted_kinds().any(|(kind, _)| *kind == key.group_kind());
            may_exist && *remembered != Remembered::default()
        });
    }

    pub fn scaled_objects(&self) -> Vec<ObjectKey> {
        self.0.iter().filter(|(_, remembered)| remembered.facts.scaled).map(|(key, _)| key.clone()).collect()
    }

    pub fn jobs(&self) -> Vec<JobRecord> {
        self.0.values().filter_map(|remembered| remembered.job.clone()).collect()
    }

    /// Those that protect an object come first.
    pub fn records(&self) -> Vec<ObjectRecord> {
        let with_facts = self.0.iter().filter(|(_, remembered)| remembered.facts != Facts::default());
        let mut records: Vec<ObjectRecord> = with_facts
            .map(|(key, remembered)| ObjectRecord { object: key.into(), facts: remembered.facts.clone() })
            .collect();
        records.sort_by_key(|record| record.facts.keep.is_none());
        records.truncate(MOST_RECORDS);
        records
    }
}
