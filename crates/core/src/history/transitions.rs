//! Finds the problems that came and went between two statuses.
//!
//! Going by what is stored, a restart tells nothing twice, and a fault that passes before it is reported tells nothing.

use jiff::Timestamp;

use super::{Record, What};
use crate::bundle::{BundleStatus, Condition, HealthReason, ObjectStatus, SYNCED, SyncReason};
use crate::message::BundleId;
use crate::text::counted;

/// The reason for which an object needs a person, if it does.
fn problem_of(object: &ObjectStatus) -> Option<String> {
    let health = object.health.filter(|health| health.is_problem()).map(|health| health.to_string());
    object.sync.is_problem().then(|| object.sync.to_string()).or(health)
}

/// A fault of the declaration as a whole, such as a revision that cannot be read.
fn flaw(status: &BundleStatus) -> Option<&Condition> {
    let is_of_an_object = status.objects.first().is_some_and(|worst| worst.sync == SyncReason::Invalid);
    status.condition(SYNCED).filter(|synced| synced.reason == "Invalid" && !is_of_an_object)
}

pub(crate) fn transitions(bundle: &BundleId, old: &BundleStatus, new: &BundleStatus, now: Timestamp) -> Vec<Record> {
    let record = |what, object: Option<&ObjectStatus>, reason: String, text: &str| Record {
        reason,
        ..Record::new(bundle, what, object.map(|found| found.object.clone()), text, now)
    };
    fn find<'a>(status: &'a BundleStatus, wanted: &ObjectStatus) -> Option<&'a ObjectStatus> {
        status.objects.iter().find(|other| other.object == wanted.object)
    }
    let mut records = Vec::new();
    for (object, reason) in new.objects.iter().filter_map(|object| Some((object, problem_of(object)?))) {
        if find(old, object).and_then(problem_of).as_ref() != Some(&reason) {
            records.push(record(What::Problem, Some(object), reason, &object.message));
        }
    }
    if let Some(new) = flaw(new).filter(|new| flaw(old).is_none_or(|old| old.message != new.message)) {
        records.push(record(What::Problem, None, new.reason.clone(), &new.message));
    }

    // An object is left out of the list only in favour of worse ones.
    let is_fine = |object: &ObjectStatus| {
        object.sync == SyncReason::InSync && !object.health.is_some_and(HealthReason::is_problem)
    };
    let rest_is_fine = new.objects.last().is_none_or(is_fine) || new.objects.len() >= new.counts.objects;
    for (object, reason) in old.objects.iter().filter_map(|object| Some((object, problem_of(object)?))) {
        if find(new, object).map_or(rest_is_fine, is_fine) {
            records.push(record(What::Resolved, Some(object), reason.clone(), &format!("it is no longer {reason}")));
        }
    }

    let generation = new.observed_generation;
    if new.is(SYNCED, generation) && !old.is(SYNCED, generation) {
        let (objects, changes) = (counted(new.counts.objects, "object"), &new.changes);
        let done = [
            (changes.created, "created"),
            (changes.adopted, "adopted"),
            (changes.changed, "changed"),
            (changes.pruned, "pruned"),
        ];
        let done = done.iter().filter(|(count, _)| *count > 0).map(|(count, verb)| format!(", {count} {verb}"));
        let text = format!("generation {generation} is in sync: {objects}{}", done.collect::<String>());
        records.push(record(What::Synced, None, String::new(), &text));
    }
    records
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// Each object is a name, a sync reason and a health reason.
    fn status(synced: &str, declared: usize, objects: &[[&str; 3]]) -> BundleStatus {
        let objects = objects
            .iter()
            .map(|[name, sync, health]| json!({"kind": "Job", "name": name, "sync": sync, "health": health}));
        let holds = if synced == "InSync" { "True" } else { "False" };
        serde_json::from_value(json!({
            "counts": {"objects": declared, "synced": 0, "healthy": 0},
            "objects": objects.collect::<Vec<_>>(),
            "conditions": [{
                "type": SYNCED, "status": holds, "reason": synced, "message": "why",
                "observedGeneration": 0, "lastTransitionTime": "2030-01-01T00:00:00Z",
            }],
        }))
        .unwrap()
    }

    #[test]
    fn a_problem_is_told_when_it_comes_and_when_it_is_known_to_have_gone() {
        let fine = status("InSync", 1, &[["a", "InSync", "Healthy"]]);
        let forbidden = status("Forbidden", 1, &[["a", "Forbidden", "Healthy"]]);
        let table = [
            (&fine, fine.clone(), vec![]),
            (&fine, forbidden.clone(), vec!["Forbidden"]),
            (&fine, status("InSync", 1, &[["a", "InSync", "Degraded"]]), vec!["Degraded"]),
            (&fine, status("Waiting", 1, &[["a", "Waiting", "NoStatusYet"]]), vec![]),
            (&fine, status("Invalid", 0, &[]), vec!["Invalid"]),
            (&fine, status("Invalid", 1, &[["a", "Invalid", "Healthy"]]), vec!["Invalid"]),
            (&forbidden, forbidden.clone(), vec![]),
            (&forbidden, fine.clone(), vec!["Resolved", "Synced"]),
            (&forbidden, status("Progressing", 1, &[["a", "Progressing", "Healthy"]]), vec![]),
            (&forbidden, status("Immutable", 500, &[["b", "Immutable", "Healthy"]]), vec!["Immutable"]),
            (&forbidden, status("InSync", 500, &[["b", "InSync", "Healthy"]]), vec!["Resolved", "Synced"]),
        ];
        for (old, new, expected) in table {
            let records = transitions(&BundleId::default(), old, &new, Timestamp::UNIX_EPOCH);
            assert_eq!(records.iter().map(Record::title).collect::<Vec<_>>(), expected, "{new:?}");
        }
    }
}
