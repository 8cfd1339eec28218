//! The status of a Bundle.

use std::fmt;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::Resolved;
use super::record::{KeptField, ObjectRecord, is_default};
use super::rollout_status::{Rollouts, StoredRollouts};
use super::tolerant::{self, UnknownParts};
use crate::kubernetes::object::{GroupKind, ObjectKey};

/// The state of a Bundle's objects. It names fields, and has no values but those that `report` asks for.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct BundleStatus {
    /// The generation of the spec that this status describes.
    #[serde(default)]
    pub observed_generation: i64,
    /// Ready, Synced, Healthy and RolledOut, and SourceReady if there is a source.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
    /// What a source has given the current revision from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<Box<Resolved>>,
    /// How many objects are declared, in sync and healthy.
    #[serde(default)]
    pub counts: Counts,
    /// What was done to reach this generation.
    #[serde(default)]
    pub changes: Changes,
    /// The first 20 objects that were changed as they were adopted for this generation.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub adoptions: Vec<Adoption>,
    /// How far the declared revision has come, and how the earlier ones have ended.
    #[doc(hidden)]
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<Rollouts>")]
    pub rollout: Option<StoredRollouts>,
    /// At most 100 objects, those with problems first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub objects: Vec<ObjectStatus>,
    /// Options that match no declared object, unknown annotations, and the API server's warnings. They block nothing.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
    /// The drift that was undone.
    #[serde(default)]
    pub repairs: Repairs,
    /// The kinds of which the Bundle may have objects. Pruning looks only at these.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub kinds: Vec<GroupKind>,
    /// The Jobs with a time to live that have been started, so that none runs twice.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub jobs: Vec<JobRecord>,
    /// What trueup must remember of some objects, and cannot read from them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub records: Vec<ObjectRecord>,
    /// The last generation that left no replaced workload behind. What is created after it may be such a replacement.
    #[serde(default, skip_serializing_if = "is_default")]
    pub pruned_generation: i64,
    /// Whether the Bundle was deleted with `--cascade=orphan`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub orphaning: bool,
    /// The value of the annotation `trueup.dev/refresh` that this status has taken into account.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub refreshed: Option<String>,
    /// The fields that this version does not know, which are written back as they were read.
    #[serde(flatten)]
    #[schemars(skip)]
    pub(crate) unknown_fields: Map<String, Value>,
}

impl BundleStatus {
    pub fn condition(&self, name: &str) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.name == name)
    }

    /// The record of its rollouts, if there is one that this version can read.
    #[doc(hidden)]
    pub fn rollouts(&self) -> Option<&Rollouts> {
        match &self.rollout {
            Some(StoredRollouts::Known(rollouts)) => Some(rollouts),
            Some(StoredRollouts::Unknown(_)) | None => None,
        }
    }

    /// What the API server has warned of, and the dropped fields that others keep, each with its object.
    pub fn object_warnings(&self) -> impl Iterator<Item = String> {
        let kept = |KeptField { path, manager }: &KeptField| {
            format!(
                "{path} has left the declaration, and stays because {manager} applies it too; to remove it, add {manager} to `supersedes`"
            )
        };
        self.records.iter().flat_map(move |ObjectRecord { object, facts }| {
            let warnings = facts.warnings.iter().cloned().chain(facts.kept_fields.iter().map(kept));
            warnings.map(move |warning| format!("{object}: {warning}"))
        })
    }

    /// Whether a condition is true of the given generation of the spec.
    pub fn is(&self, name: &str, generation: i64) -> bool {
        self.observed_generation == generation && self.condition(name).is_some_and(|found| found.status == "True")
    }
}

pub const READY: &str = "Ready";
pub const SYNCED: &str = "Synced";
pub const HEALTHY: &str = "Healthy";
pub const ROLLED_OUT: &str = "RolledOut";
pub const SOURCE_READY: &str = "SourceReady";

/// One aspect of the Bundle's state.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Condition {
    /// Ready, Synced, Healthy, RolledOut or SourceReady.
    #[serde(rename = "type")]
    pub name: String,
    /// True or False.
    pub status: String,
    /// Why, in one word.
    pub reason: String,
    /// The object, the field and the way out.
    pub message: String,
    /// The generation of the spec that the condition describes.
    #[serde(default)]
    #[schemars(!default)]
    pub observed_generation: i64,
    /// When the status last changed.
    #[schemars(with = "String", extend("format" = "date-time"))]
    pub last_transition_time: Timestamp,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Counts {
    /// Declared objects.
    pub objects: usize,
    /// Declared objects that are in sync.
    pub synced: usize,
    /// Declared objects that are healthy.
    pub healthy: usize,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Changes {
    /// Objects that were created.
    pub created: usize,
    /// Objects that got a new declaration, or that were changed as they were adopted.
    pub changed: usize,
    /// Objects that existed already and were taken over.
    pub adopted: usize,
    /// Objects that were deleted.
    pub pruned: usize,
    /// The deployment tools that had written the adopted objects.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub adopted_from: Vec<String>,
}

/// An object that differed from its declaration when it was adopted.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Adoption {
    #[serde(flatten)]
    pub object: ObjectRef,
    /// The first few fields that were changed.
    pub paths: Vec<String>,
}

/// The name of an object.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ObjectRef {
    /// The API group; absent for the core group.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub group: String,
    /// The kind.
    pub kind: String,
    /// The namespace; absent for a cluster-scoped object.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub namespace: String,
    /// The name.
    pub name: String,
}

impl From<&ObjectKey> for ObjectRef {
    fn from(key: &ObjectKey) -> Self {
        let ObjectKey { group, kind, namespace, name } = key.clone();
        Self { group, kind, namespace, name }
    }
}

impl From<&ObjectRef> for ObjectKey {
    fn from(object: &ObjectRef) -> Self {
        let ObjectRef { group, kind, namespace, name } = object.clone();
        Self { group, kind, namespace, name }
    }
}

impl fmt::Display for ObjectRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        ObjectKey::from(self).fmt(f)
    }
}

/// The state of one object.
// `tolerant.rs` reads and writes it. The serde attributes here shape only its schema.
#[derive(Debug, Clone, PartialEq, JsonSchema)]
#[non_exhaustive]
pub struct ObjectStatus {
    #[serde(flatten)]
    pub object: ObjectRef,
    /// InSync, or why not.
    #[schemars(with = "String")]
    pub sync: SyncReason,
    /// Healthy, or why not. Absent until the Bundle's ServiceAccount is known to have access to the object.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub health: Option<HealthReason>,
    /// The field of the object that its health rests on.
    #[serde(rename = "healthField", skip_serializing_if = "Option::is_none")]
    pub health_field: Option<String>,
    /// The object's own `status.phase`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub phase: Option<String>,
    /// What is wrong, and the way out.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub message: String,
    /// Declared fields that differ and are not being repaired.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub drifted: Vec<String>,
    /// Declared fields that are left to another controller.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub yielded: Vec<String>,
    /// Undeclared fields that only kubectl, Helm, Argo CD or Flux own.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub added: Vec<String>,
    /// The values that `spec.report` asks for.
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    #[schemars(schema_with = "free_form")]
    pub values: Map<String, Value>,
    #[schemars(skip)]
    pub(crate) unknown: UnknownParts,
}

impl ObjectStatus {
    /// The reason for which it needs a person, if it does.
    pub(crate) fn problem(&self) -> Option<&'static str> {
        let health = self.health.filter(|health| health.is_problem()).map(HealthReason::name);
        self.sync.is_problem().then(|| self.sync.name()).or(health)
    }
}

fn free_form(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
    schemars::json_schema!({"type": "object", "x-kubernetes-preserve-unknown-fields": true})
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Repairs {
    /// How many repairs were made.
    pub count: u64,
    /// The last 10, newest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub recent: Vec<Repair>,
}

/// One write that undid drift.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Repair {
    /// When it was made.
    #[schemars(with = "String", extend("format" = "date-time"))]
    pub time: Timestamp,
    /// The object that had drifted.
    pub object: ObjectRef,
    /// The fields that were put back; `/` when the object was created again.
    pub paths: Vec<String>,
    /// The field manager that caused the drift; `unknown` where the server has recorded none.
    pub manager: String,
    /// What was done instead, and why the server has recorded no manager for that.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub untraced: Option<String>,
    /// The milliseconds from when the drift was seen to when the server had taken the repair.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub duration_ms: Option<u64>,
    /// The id of its trace.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub trace_id: Option<String>,
}

/// A Job with a time to live that has been started.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct JobRecord {
    #[serde(flatten)]
    pub object: ObjectRef,
    /// The digest of the declaration that was run.
    pub digest: String,
    /// Its health when it was last seen.
    #[serde(deserialize_with = "tolerant::job_health")]
    #[schemars(with = "String")]
    pub health: HealthReason,
    /// When its time to live ends, once it has finished.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>", extend("format" = "date-time"))]
    pub expires_at: Option<Timestamp>,
}

/// Defines an enum whose values are shown by their names.
macro_rules! reasons {
    ($(#[$doc:meta])* $name:ident { $($reason:ident),* }) => {
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        pub enum $name {
            $($reason),*
        }

        impl $name {
            /// Every reason, in order.
            pub const ALL: &[Self] = &[$(Self::$reason),*];

            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$reason => stringify!($reason)),*
                }
            }

            /// The reason of that name.
            pub fn named(name: &str) -> Option<Self> {
                Self::ALL.iter().copied().find(|reason| reason.name() == name)
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(self.name())
            }
        }
    };
}

reasons! {
    /// Why an object is, or is not, as declared. A Bundle has the first of its objects' reasons in this order.
    SyncReason {
        Suspended, Invalid, Forbidden, KindUnknown, FieldsDropped, Immutable, OwnedElsewhere, Contested, Progressing,
        Waiting, Held, Drifted, InSync
    }
}

reasons! {
    /// Why an object is, or is not, healthy. A Bundle has the first of its objects' reasons in this order.
    HealthReason { Degraded, StatusPruned, NoStatusYet, Progressing, Healthy }
}

reasons! {
    /// How far the rollout of the declared revision has come.
    #[non_exhaustive]
    RolloutReason { Checking, Refused, AwaitingApproval, Progressing, Failed, RolledBack, Complete }
}

reasons! {
    /// Whether the current revision has what the source gives, or why not.
    #[non_exhaustive]
    SourceReason { Fetching, Unreachable, Unauthorized, NotFound, Unverified, RenderFailed, Empty, Pinned, Current }
}

impl SourceReason {
    /// Whether the source gives nothing.
    pub fn is_problem(self) -> bool {
        !matches!(self, Self::Fetching | Self::Pinned | Self::Current)
    }
}

impl SyncReason {
    /// Whether it needs a person, as opposed to being asked for or passing by itself.
    pub fn is_problem(self) -> bool {
        !matches!(self, Self::Suspended | Self::Progressing | Self::Waiting | Self::Held | Self::InSync)
    }
}

impl RolloutReason {
    /// Whether it needs a person, as opposed to passing by itself.
    pub fn is_problem(self) -> bool {
        !matches!(self, Self::Checking | Self::Progressing | Self::Complete)
    }
}

impl HealthReason {
    /// Whether it needs a person, as opposed to passing by itself.
    pub fn is_problem(self) -> bool {
        matches!(self, Self::Degraded | Self::StatusPruned)
    }
}
