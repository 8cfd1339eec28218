//! What trueup did and found, as records for people. It names fields, never their values.

pub mod action;
mod buffer;
mod status_events;
mod token_bucket;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

pub use buffer::EventBuffer;
pub(crate) use status_events::StatusEvents;
pub use token_bucket::TokenBucket;

use crate::bundle::{API_VERSION, KIND, MANAGER, ObjectRef, Repair};
use crate::model::bundle_id::BundleId;
use crate::text::{line, some_of};

/// The annotation of a Kubernetes Event that holds its [`Record`], and the label by which such Events are listed.
pub const ANNOTATION: &str = "trueup.dev/record";
/// The annotation that names the version of that JSON.
const FORMAT: (&str, &str) = ("trueup.dev/record-format", "1");

/// One thing that happened.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Record {
    pub time: Timestamp,
    pub bundle: BundleName,
    /// Tells the Bundle from an earlier one of the same name, which may have been somebody else's.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub bundle_uid: String,
    #[serde(rename = "type")]
    pub what: EventType,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub object: Option<ObjectRef>,
    /// The reason of a problem or of the one that is resolved, or [`Self::OF_SOURCE`].
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub reason: String,
    /// A sentence that says all of it but the time and the Bundle.
    pub message: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub paths: Vec<String>,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub manager: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub duration_ms: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub trace_id: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct BundleName {
    pub namespace: String,
    pub name: String,
}

impl From<&BundleId> for BundleName {
    fn from(id: &BundleId) -> Self {
        Self { namespace: id.namespace.clone(), name: id.name.clone() }
    }
}

impl std::fmt::Display for BundleName {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum EventType {
    Repaired,
    Pruned,
    /// Deleted, to be created anew with another value in an immutable field.
    Replaced,
    /// Orphaned, or handed over to another Bundle.
    Released,
    Problem,
    Resolved,
    /// The Bundle is in sync with its latest spec.
    Synced,
    /// Somebody has acted on the Bundle through the gateway.
    Action,
}

impl Record {
    /// The reason of a `Synced` that names a commit.
    pub const OF_SOURCE: &str = "Source";

    pub fn new(bundle: &BundleId, what: EventType, object: Option<ObjectRef>, text: &str, now: Timestamp) -> Self {
        Self {
            time: Timestamp::from_millisecond(now.as_millisecond()).unwrap_or(now),
            bundle: bundle.into(),
            bundle_uid: bundle.uid.clone(),
            what,
            message: object.as_ref().map_or_else(|| text.into(), |object| format!("{object}: {text}")),
            object,
            reason: String::new(),
            paths: Vec::new(),
            manager: String::new(),
            duration_ms: None,
            trace_id: None,
        }
    }

    pub fn of_repair(bundle: &BundleId, repair: &Repair) -> Self {
        let Repair { time, object, paths, manager, untraced, duration_ms, trace_id } = repair.clone();
        let done = if paths == ["/"] { "created it again".into() } else { format!("put back {}", some_of(&paths)) };
        let took = duration_ms.map(|duration| format!(" in {duration} ms")).unwrap_or_default();
        let cause = match manager.as_str() {
            "unknown" => untraced.unwrap_or("a change that left no trace of its author".into()),
            manager => format!("a change by {manager}"),
        };
        let record =
            Self::new(bundle, EventType::Repaired, Some(object), &format!("{done}{took}, after {cause}"), time);
        Self { paths, manager, duration_ms, trace_id, ..record }
    }

    /// The one word for it: the reason of a problem or of an action, or else its type.
    pub fn title(&self) -> String {
        if matches!(self.what, EventType::Problem | EventType::Action) {
            self.reason.clone()
        } else {
            format!("{:?}", self.what)
        }
    }

    /// The Kubernetes Event that tells it. `left_out` counts the records before it that got none.
    pub fn to_event(&self, left_out: u64) -> Value {
        let BundleName { namespace, name } = &self.bundle;
        let trace = self.trace_id.as_ref().map(|id| format!(" (trace {id})")).unwrap_or_default();
        let more = if left_out > 0 { format!(" ({left_out} earlier events were left out)") } else { String::new() };
        let stem: String = name.chars().take(200).collect();
        let time = format!("{:.0}", self.time);
        let record = serde_json::to_string(self).unwrap_or_default();
        // A command that arrives twice makes one Event.
        let mark = hex::encode(&Sha256::digest(&record)[..4]);
        json!({
            "apiVersion": "v1",
            "kind": "Event",
            "metadata": {
                // Events of one second are shown in the order of their names.
                "name": format!("{}.{:x}{mark}", stem.trim_end_matches(['.', '-']), self.time.as_millisecond()),
                "labels": {ANNOTATION: "true"},
                "annotations": {ANNOTATION: record, FORMAT.0: FORMAT.1},
            },
            "involvedObject": {"apiVersion": API_VERSION, "kind": KIND, "namespace": namespace, "name": name, "uid": self.bundle_uid},
            "type": if self.what == EventType::Problem { "Warning" } else { "Normal" },
            "reason": self.title(),
            "message": format!("{}{trace}{more}", line(&self.message, 900)),
            "source": {"component": MANAGER},
            "reportingComponent": MANAGER,
            "firstTimestamp": time,
            "lastTimestamp": time,
            "count": 1,
        })
    }

    /// Reads what [`Record::to_event`] wrote. One that speaks of another namespace than its own is forged.
    pub fn from_event(event: &Value) -> Option<Self> {
        let record: Self = serde_json::from_str(crate::kubernetes::object::annotation(event, ANNOTATION)?).ok()?;
        (event["metadata"]["namespace"] == record.bundle.namespace).then_some(record)
    }
}
