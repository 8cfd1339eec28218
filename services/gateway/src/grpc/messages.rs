//! Converts between the core's types and the messages of the API.

use jiff::Timestamp;
use trueup_core::bundle::rollout_status::{HookRun, Rollout};
use trueup_core::bundle::{Condition, ObjectRef, ObjectStatus, Resolved};
use trueup_core::events::{BundleName, Record};

use super::incident::word;
use crate::directory::Summary;
use crate::v1;

pub fn count(number: usize) -> u32 {
    number.try_into().unwrap_or(u32::MAX)
}

pub fn time(time: Timestamp) -> Option<prost_types::Timestamp> {
    Some(std::time::SystemTime::from(time).into())
}

pub fn read_time(time: prost_types::Timestamp) -> Option<Timestamp> {
    Timestamp::new(time.seconds, time.nanos).ok()
}

impl From<ObjectRef> for v1::ObjectName {
    fn from(ObjectRef { group, kind, namespace, name }: ObjectRef) -> Self {
        Self { group, kind, namespace, name }
    }
}

impl From<ObjectStatus> for v1::ObjectState {
    fn from(status: ObjectStatus) -> Self {
        Self {
            sync: status.sync_name().into(),
            health: status.health_name().unwrap_or_default().into(),
            object: Some(status.object.into()),
            phase: status.phase.unwrap_or_default(),
            message: status.message,
            drifted: status.drifted,
            yielded: status.yielded,
            added: status.added,
            health_field: status.health_field.unwrap_or_default(),
            values: status.values.into_iter().map(|(name, value)| (name, value.to_string())).collect(),
        }
    }
}

pub fn bundle(summary: &Summary) -> v1::Bundle {
    let condition = |Condition { name, status, reason, message, last_transition_time, .. }| v1::Condition {
        r#type: name,
        status,
        reason,
        message,
        last_transition_time: time(last_transition_time),
    };
    v1::Bundle {
        namespace: summary.name.namespace.clone(),
        name: summary.name.name.clone(),
        uid: summary.uid.clone(),
        generation: summary.generation,
        observed: summary.observed,
        revision: summary.revision,
        mode: format!("{:?}", summary.mode),
        suspend: summary.suspend,
        deleting: summary.deleting,
        create_time: time(summary.created_at),
        conditions: summary.conditions.iter().cloned().map(condition).collect(),
        objects: count(summary.counts.objects),
        synced_objects: count(summary.counts.synced),
        healthy_objects: count(summary.counts.healthy),
        repairs: summary.repairs,
        state: word(summary.state),
        source: summary.source.as_ref().map(|source| v1::Source {
            repository: source.repository.clone(),
            description: source.description.clone(),
            commit: source.commit.clone().map(Into::into),
            pinned: source.pinned,
        }),
        depends_on: summary.details.depends_on.iter().map(ToString::to_string).collect(),
        rollout: summary.details.rollout.clone().map(Into::into),
    }
}

impl From<Resolved> for v1::Commit {
    fn from(Resolved { resolved, author, subject, .. }: Resolved) -> Self {
        Self { id: resolved, author, subject }
    }
}

impl From<Rollout> for v1::Rollout {
    fn from(rollout: Rollout) -> Self {
        let hook = |run: HookRun| v1::HookRun {
            object: Some(run.object.into()),
            stage: word(run.stage),
            state: word(run.state),
            message: run.message,
        };
        Self {
            step: word(rollout.step),
            obstacle: rollout.failure.map(|failure| failure.message).or(rollout.obstacle).unwrap_or_default(),
            hooks: rollout.hooks.into_iter().map(hook).collect(),
        }
    }
}

impl From<Record> for v1::Event {
    fn from(record: Record) -> Self {
        Self {
            time: time(record.time),
            namespace: record.bundle.namespace,
            bundle: record.bundle.name,
            r#type: format!("{:?}", record.what),
            object: record.object.map(Into::into),
            reason: record.reason,
            message: record.message,
            paths: record.paths,
            manager: record.manager,
            duration: record
                .duration_ms
                .and_then(|duration| std::time::Duration::from_millis(duration).try_into().ok()),
            trace_id: record.trace_id.unwrap_or_default(),
        }
    }
}

impl v1::Event {
    /// There is none for a type that is newer than this program.
    #[doc(hidden)]
    pub fn into_record(self) -> Option<Record> {
        let object = |v1::ObjectName { group, kind, namespace, name }| ObjectRef { group, kind, namespace, name };
        let duration = self.duration.and_then(|duration| std::time::Duration::try_from(duration).ok());
        Some(Record {
            time: read_time(self.time?)?,
            bundle: BundleName { namespace: self.namespace, name: self.bundle },
            bundle_uid: String::new(),
            what: serde_json::from_value(self.r#type.into()).ok()?,
            object: self.object.map(object),
            reason: self.reason,
            message: self.message,
            paths: self.paths,
            manager: self.manager,
            duration_ms: duration.and_then(|duration| duration.as_millis().try_into().ok()),
            trace_id: Some(self.trace_id).filter(|id| !id.is_empty()),
        })
    }
}
