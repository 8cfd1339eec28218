//! Finds the problems that come and go as a Bundle's stored status changes.
//!
//! Going by what is stored, a restart records nothing twice, and a fault that passes before it is reported leaves no record.

use jiff::Timestamp;

use super::{EventType, Record};
use crate::bundle::{
    BundleStatus, Condition, ObjectRef, ObjectStatus, ROLLED_OUT, RolloutReason, SOURCE_READY, SYNCED, SourceReason,
    SyncReason,
};
use crate::model::bundle_id::BundleId;
use crate::text::counted;

const MOST_OPEN: usize = 1000;

/// What has been recorded of one Bundle.
#[derive(Default)]
pub(crate) struct StatusEvents {
    /// The problems that have not been seen to end, each with its reason.
    open: Vec<(ObjectRef, &'static str)>,
    /// A fault of the declaration as a whole, such as a revision that cannot be read.
    flaw: Option<String>,
    /// The id of a rollout that needs a person, and its reason.
    stopped: Option<(String, RolloutReason)>,
    /// The reason and message of a source that gives nothing.
    source_problem: Option<(String, String)>,
    /// The generation that is in sync.
    synced: Option<i64>,
}

impl StatusEvents {
    /// Only then does it look at the objects that have no problem.
    pub fn has_open_problems(&self) -> bool {
        !self.open.is_empty()
    }

    /// The records for what is new in a status.
    pub fn advance(&mut self, bundle: &BundleId, status: &BundleStatus, now: Timestamp) -> Vec<Record> {
        let mut records = Vec::new();
        let mut record = |what, object: Option<&ObjectRef>, reason: &str, text: &str| {
            records.push(Record { reason: reason.into(), ..Record::new(bundle, what, object.cloned(), text, now) });
        };
        // An object is left out of the list only in favour of worse ones.
        let is_fine = |object: &ObjectStatus| object.sync == SyncReason::InSync && object.problem().is_none();
        let rest_is_fine = status.objects.last().is_none_or(is_fine) || status.objects.len() >= status.counts.objects;
        self.open.retain(|(object, reason)| {
            let has_ended = status.objects.iter().find(|listed| listed.object == *object).map_or(rest_is_fine, is_fine);
            if has_ended {
                record(EventType::Resolved, Some(object), reason, &format!("it is no longer {reason}"));
            }
            !has_ended
        });
        for (listed, reason) in status.objects.iter().filter_map(|listed| Some((listed, listed.problem()?))) {
            let known = self.open.iter().position(|(object, _)| *object == listed.object);
            if known.map(|index| self.open.remove(index).1) != Some(reason) {
                record(EventType::Problem, Some(&listed.object), reason, &listed.message);
            }
            self.open.push((listed.object.clone(), reason));
        }
        self.open.drain(..self.open.len().saturating_sub(MOST_OPEN));

        let is_of_an_object = status.objects.first().is_some_and(|worst| worst.sync == SyncReason::Invalid);
        let flaw =
            status.condition(SYNCED).filter(|synced| synced.reason == SyncReason::Invalid.name() && !is_of_an_object);
        let before = std::mem::replace(&mut self.flaw, flaw.map(|flaw| flaw.message.clone()));
        if before != self.flaw
            && let Some(flaw) = flaw
        {
            record(EventType::Problem, None, &flaw.reason, &flaw.message);
        }

        // A refusal is reported as `Invalid`.
        let needs_person = |reason: &RolloutReason| reason.is_problem() && *reason != RolloutReason::Refused;
        let rolled_out = status.condition(ROLLED_OUT);
        let reason = rolled_out.and_then(|condition| RolloutReason::named(&condition.reason)).filter(needs_person);
        let id = status.rollouts().and_then(|rollouts| Some(rollouts.current.as_ref()?.id.clone()));
        let before = std::mem::replace(&mut self.stopped, id.zip(reason));
        if self.stopped.is_some()
            && before != self.stopped
            && let Some(condition) = rolled_out
        {
            record(EventType::Problem, None, &condition.reason, &condition.message);
        }

        let is_problem = |it: &Condition| SourceReason::named(&it.reason).is_some_and(SourceReason::is_problem);
        match status.condition(SOURCE_READY) {
            Some(source) if is_problem(source) => {
                let problem = Some((source.reason.clone(), source.message.clone()));
                if std::mem::replace(&mut self.source_problem, problem) != self.source_problem {
                    record(EventType::Problem, None, &source.reason, &source.message);
                }
            }
            Some(source) if source.status == "True" => {
                if let Some((reason, _)) = self.source_problem.take() {
                    record(EventType::Resolved, None, &reason, &format!("the source is no longer {reason}"));
                }
            }
            _ => {}
        }

        let generation = status.observed_generation;
        let changes = &status.changes;
        let before = std::mem::replace(&mut self.synced, status.is(SYNCED, generation).then_some(generation));
        if self.synced.is_some() && before != self.synced {
            let done = [
                (changes.created, "created"),
                (changes.adopted, "adopted"),
                (changes.changed, "changed"),
                (changes.pruned, "pruned"),
            ];
            let done: String =
                done.iter().filter(|(count, _)| *count > 0).map(|(count, verb)| format!(", {count} {verb}")).collect();
            let objects = counted(status.counts.objects, "object");
            let from = status.source.as_ref().map(|source| format!("; from {source}")).unwrap_or_default();
            let revision = status.rollouts().and_then(|rollouts| rollouts.current.as_ref()?.revision);
            let subject = revision.map_or(format!("generation {generation}"), |number| format!("revision {number}"));
            let reason = if status.source.is_some() { Record::OF_SOURCE } else { "" };
            record(EventType::Synced, None, reason, &format!("{subject} is in sync: {objects}{done}{from}"));
        }
        records
    }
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
    fn a_problem_is_recorded_once_when_it_comes_and_once_when_it_is_known_to_have_gone() {
        let one = |sync, health| status(sync, 1, &[["a", sync, health]]);
        let steps = [
            (one("InSync", "Healthy"), vec!["Synced"]),
            (one("InSync", "Healthy"), vec![]),
            (one("InSync", "Degraded"), vec!["Degraded"]),
            (one("Forbidden", "Healthy"), vec!["Forbidden"]),
            (one("Progressing", "Healthy"), vec![]),
            (one("Forbidden", "Healthy"), vec![]),
            (one("Waiting", "NoStatusYet"), vec![]),
            (one("InSync", "Healthy"), vec!["Resolved", "Synced"]),
            (status("Invalid", 0, &[]), vec!["Invalid"]),
            (status("Invalid", 0, &[]), vec![]),
            (one("Invalid", "Healthy"), vec!["Invalid"]),
            (status("Immutable", 500, &[["b", "Immutable", "Healthy"]]), vec!["Immutable"]),
            (status("InSync", 500, &[["b", "InSync", "Healthy"]]), vec!["Resolved", "Resolved", "Synced"]),
        ];
        let mut events = StatusEvents::default();
        for (step, (status, expected)) in steps.into_iter().enumerate() {
            let records = events.advance(&BundleId::default(), &status, Timestamp::UNIX_EPOCH);
            assert_eq!(records.iter().map(Record::title).collect::<Vec<_>>(), expected, "step {step}");
        }
    }
}
