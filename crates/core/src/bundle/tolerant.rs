//! Reads a status that a newer version may have written, and writes it back with what this version does not know.

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::{Map, Value};

use super::{HealthReason, ObjectRef, ObjectStatus, SyncReason};

/// What the typed fields hold for a reason that this version does not know. It claims neither success nor failure.
const UNKNOWN_SYNC: SyncReason = SyncReason::Progressing;
const UNKNOWN_HEALTH: HealthReason = HealthReason::Progressing;

/// The parts of a stored [`ObjectStatus`] that this version does not know.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct UnknownParts {
    sync: Option<String>,
    health: Option<String>,
    fields: Map<String, Value>,
}

impl ObjectStatus {
    /// The name of the sync reason as it is stored. For one that this version does not know, `sync` is `Progressing`.
    pub fn sync_name(&self) -> &str {
        match &self.unknown.sync {
            Some(name) if self.sync == UNKNOWN_SYNC => name,
            _ => self.sync.name(),
        }
    }

    /// The name of the health reason as it is stored. For one that this version does not know, `health` is
    /// `Progressing`.
    pub fn health_name(&self) -> Option<&str> {
        match &self.unknown.health {
            Some(name) if self.health == Some(UNKNOWN_HEALTH) => Some(name),
            _ => self.health.map(HealthReason::name),
        }
    }
}

/// The JSON of an [`ObjectStatus`]. It is read with owned fields, and written with borrowed ones.
#[derive(Serialize, Deserialize)]
#[serde(bound(
    serialize = "Object: Serialize, Text: Serialize + AsRef<str>, Paths: Serialize + AsRef<[String]>, Rest: Serialize"
))]
#[serde(rename_all = "camelCase")]
struct Stored<Object, Text, Paths, Rest> {
    #[serde(flatten)]
    object: Object,
    sync: Text,
    #[serde(skip_serializing_if = "Option::is_none")]
    health: Option<Text>,
    #[serde(skip_serializing_if = "Option::is_none")]
    health_field: Option<Text>,
    #[serde(skip_serializing_if = "Option::is_none")]
    phase: Option<Text>,
    #[serde(default, skip_serializing_if = "is_empty_text")]
    message: Text,
    #[serde(default, skip_serializing_if = "is_empty_list")]
    drifted: Paths,
    #[serde(default, skip_serializing_if = "is_empty_list")]
    yielded: Paths,
    #[serde(default, skip_serializing_if = "is_empty_list")]
    added: Paths,
    #[serde(skip_serializing_if = "Option::is_none")]
    values: Option<Rest>,
    #[serde(flatten)]
    unknown_fields: Rest,
}

fn is_empty_text(text: &impl AsRef<str>) -> bool {
    text.as_ref().is_empty()
}

fn is_empty_list(list: &impl AsRef<[String]>) -> bool {
    list.as_ref().is_empty()
}

impl Serialize for ObjectStatus {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self { object, sync: _, health: _, health_field, phase, message, drifted, yielded, added, values, unknown } =
            self;
        let stored = Stored {
            object,
            sync: self.sync_name(),
            health: self.health_name(),
            health_field: health_field.as_deref(),
            phase: phase.as_deref(),
            message: message.as_str(),
            drifted,
            yielded,
            added,
            values: Some(values).filter(|values| !values.is_empty()),
            unknown_fields: &unknown.fields,
        };
        stored.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for ObjectStatus {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let stored = Stored::<ObjectRef, String, Vec<String>, Map<String, Value>>::deserialize(deserializer)?;
        let mut unknown = UnknownParts { fields: stored.unknown_fields, ..UnknownParts::default() };
        let sync = SyncReason::named(&stored.sync);
        if sync.is_none() {
            unknown.sync = Some(stored.sync);
        }
        let mut health = stored.health.as_deref().and_then(HealthReason::named);
        if health.is_none() && stored.health.is_some() {
            health = Some(UNKNOWN_HEALTH);
            unknown.health = stored.health;
        }
        Ok(Self {
            object: stored.object,
            sync: sync.unwrap_or(UNKNOWN_SYNC),
            health,
            health_field: stored.health_field,
            phase: stored.phase,
            message: stored.message,
            drifted: stored.drifted,
            yielded: stored.yielded,
            added: stored.added,
            values: stored.values.unwrap_or_default(),
            unknown,
        })
    }
}

/// The record of a Job keeps it from running twice, so it must be read whatever its health is called.
pub(super) fn job_health<'de, D: Deserializer<'de>>(deserializer: D) -> Result<HealthReason, D::Error> {
    let name = String::deserialize(deserializer)?;
    Ok(HealthReason::named(&name).unwrap_or(UNKNOWN_HEALTH))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::bundle::BundleStatus;

    fn newer_status() -> Value {
        json!({
            "observedGeneration": 3,
            "conditions": [{
                "type": "Fetched", "status": "False", "reason": "Unreachable", "message": "why",
                "observedGeneration": 3, "lastTransitionTime": "2030-01-01T00:00:00Z",
            }],
            "counts": {"objects": 2, "synced": 1, "healthy": 1},
            "changes": {"created": 0, "changed": 0, "adopted": 0, "pruned": 0},
            "objects": [
                {"kind": "Job", "name": "a", "sync": "Quarantined", "health": "Flapping", "since": {"wave": 2}},
                {"group": "apps", "kind": "Deployment", "name": "b", "sync": "InSync", "added": ["/spec/paused"]},
            ],
            "repairs": {"count": 0},
            "fleet": {"cluster": "abc"},
        })
    }

    #[test]
    fn unknown_reasons_conditions_and_fields_are_read_and_written_back() {
        let status: BundleStatus = serde_json::from_str(&newer_status().to_string()).unwrap();
        let reasons: Vec<_> = status.objects.iter().map(|object| (object.sync_name(), object.health_name())).collect();
        assert_eq!(reasons, [("Quarantined", Some("Flapping")), ("InSync", None)]);
        assert_eq!(status.objects[0].sync, SyncReason::Progressing);
        assert_eq!(status.objects[0].unknown.fields.keys().collect::<Vec<_>>(), ["since"]);
        assert_eq!(json!(status), newer_status());

        let next = BundleStatus { observed_generation: 4, objects: Vec::new(), ..status };
        assert_eq!(json!(next)["fleet"], json!({"cluster": "abc"}));
    }

    #[test]
    fn a_reason_that_is_set_replaces_the_unknown_one() {
        let mut object = ObjectStatus::deserialize(&newer_status()["objects"][0]).unwrap();
        object.sync = SyncReason::InSync;
        object.health = None;
        assert_eq!(json!(object), json!({"kind": "Job", "name": "a", "sync": "InSync", "since": {"wave": 2}}));
    }

    #[test]
    fn a_job_of_unknown_health_and_a_condition_without_a_generation_are_read() {
        let status = BundleStatus::deserialize(json!({
            "jobs": [{"kind": "Job", "name": "a", "digest": "d", "health": "Flapping"}],
            "conditions": [{
                "type": "Audited", "status": "True", "reason": "Passed", "message": "",
                "lastTransitionTime": "2030-01-01T00:00:00Z",
            }],
        }))
        .unwrap();
        assert_eq!(status.jobs[0].digest, "d");
        assert_eq!(status.condition("Audited").unwrap().reason, "Passed");
    }
}
