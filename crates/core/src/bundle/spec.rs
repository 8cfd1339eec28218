//! The spec of a Bundle.

use std::collections::BTreeMap;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::record::is_default;
use super::{PruneLimit, RolloutOptions, Source};
use crate::kubernetes::kinds;
use crate::kubernetes::object::ObjectKey;

pub(crate) const INLINE_ROLLBACK: &str = "rollout.onFailure: Rollback needs earlier revisions, and inline resources have none; \
    declare the objects with `trueup apply`, or use Stay";

/// The objects to keep, and how to keep them.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "has(self.source) ? !has(self.resources) : has(self.resources) != has(self.packed)",
    "message": "set exactly one of resources and packed, or else source; to declare nothing, write resources: []",
}, {
    "rule": "!has(self.source) || !has(oldSelf.packed) || has(self.packed)",
    "message": "this would drop the Bundle's revisions in packed; change it with `kubectl apply`, not `kubectl replace`",
}, {
    "rule": "!has(self.rollout) || !has(self.resources) || !has(self.rollout.onFailure) || self.rollout.onFailure != 'Rollback'",
    "message": INLINE_ROLLBACK,
}]))]
#[non_exhaustive]
pub struct BundleSpec {
    /// The objects, kept verbatim. A List with items is flattened. An object with no namespace gets the Bundle's.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("items" = {"type": "object", "x-kubernetes-preserve-unknown-fields": true}))]
    pub resources: Option<Vec<Value>>,
    /// Where the objects come from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<Source>,
    /// The objects as a revision in Secrets. `trueup apply` or the fetcher sets this.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub packed: Option<Packed>,
    #[serde(flatten)]
    pub options: Options,
}

/// Every field of a Bundle's spec but its content.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct Options {
    /// Enforce repairs drift. Observe reports it and changes nothing.
    pub mode: Mode,
    /// No object is written while this is true.
    pub suspend: bool,
    /// Objects that are not written until a given time, to protect a hot fix.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub holds: Vec<Hold>,
    /// Whether objects that are no longer declared are deleted.
    pub prune: bool,
    /// Whether the objects are deleted along with the Bundle, or left as orphans.
    pub deletion_policy: DeletionPolicy,
    /// Remove deletes undeclared fields that only kubectl, Helm, Argo CD or Flux own. Keep only reports them.
    pub manual_additions: ManualAdditions,
    /// Fields that are set when their object is created, and then left alone.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub ignore: Vec<Ignore>,
    /// Field managers that trueup takes over from, besides kubectl, Helm, Argo CD and Flux.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64))]
    pub supersedes: Vec<String>,
    /// Rules that replace the built-in ones for the health of a kind.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64))]
    pub health: Vec<HealthRule>,
    /// Values of objects that are copied to `status.objects[].values`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32))]
    pub report: Vec<ReportRule>,
    /// The guards through which a new revision passes.
    #[serde(skip_serializing_if = "is_default")]
    pub rollout: RolloutOptions,
    /// Bundles that must be Ready before a new or changed object is applied.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub depends_on: Vec<Dependency>,
    /// The ServiceAccount, in the Bundle's namespace, as which every object is written.
    #[schemars(length(max = 253), regex(pattern = r"^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$"))]
    pub service_account_name: String,
}

/// The ServiceAccount that `trueup grant` makes, and that a Bundle uses unless it names another.
pub const DEFAULT_ACCOUNT: &str = "trueup";

impl Default for Options {
    fn default() -> Self {
        Self {
            mode: Mode::Enforce,
            suspend: false,
            holds: Vec::new(),
            prune: true,
            deletion_policy: DeletionPolicy::Delete,
            manual_additions: ManualAdditions::Keep,
            ignore: Vec::new(),
            supersedes: Vec::new(),
            health: Vec::new(),
            report: Vec::new(),
            rollout: RolloutOptions::default(),
            depends_on: Vec::new(),
            service_account_name: DEFAULT_ACCOUNT.into(),
        }
    }
}

impl Options {
    /// What stands in for options that cannot be read: nothing is written, and deleting the Bundle orphans.
    #[doc(hidden)]
    pub fn inert() -> Self {
        Self { mode: Mode::Observe, ..Self::default() }
    }

    /// The same for a Bundle that has a source. Nobody watches a push as they watch an apply, so more is guarded.
    #[doc(hidden)]
    pub fn with_source(mut self) -> Self {
        self.rollout.preflight.get_or_insert(true);
        self.rollout.prune_limit.get_or_insert(PruneLimit::Percent(50));
        self
    }

    /// Whether objects may be written at all.
    pub fn writes(&self) -> bool {
        self.mode == Mode::Enforce && !self.suspend
    }

    /// The end of the longest hold on an object that is still in force.
    #[doc(hidden)]
    pub fn held_until(&self, key: &ObjectKey, now: Timestamp) -> Option<Timestamp> {
        self.holds.iter().filter(|hold| hold.until > now && hold.covers(key)).map(|hold| hold.until).max()
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Mode {
    Enforce,
    Observe,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum DeletionPolicy {
    Delete,
    Orphan,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ManualAdditions {
    Keep,
    Remove,
}

/// One object that is not written for a while.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Hold {
    /// The object's kind, as Kind or Kind.group.
    pub kind: String,
    /// The object's name.
    pub name: String,
    /// The object's namespace. Without it, the hold covers that kind and name in every namespace.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    /// When the hold ends, such as 2030-01-31T18:00:00Z.
    #[schemars(with = "String", extend("format" = "date-time"))]
    pub until: Timestamp,
}

impl Hold {
    #[doc(hidden)]
    pub fn covers(&self, key: &ObjectKey) -> bool {
        let anywhere = key.namespace.is_empty();
        kinds::is_named(&self.kind, &key.group, &key.kind)
            && self.name == key.name
            && self
                .namespace
                .as_ref()
                .is_none_or(|namespace| anywhere || namespace.is_empty() || *namespace == key.namespace)
    }
}

/// Fields of one kind, or of one object, that are left alone.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Ignore {
    /// The kind that the rule is for, as Kind or Kind.group.
    pub kind: String,
    /// The object that the rule is for. Without it, all objects of the kind.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// JSON Pointers, in which a step `key=value` picks a list item and `*` picks all.
    #[schemars(inner(regex(pattern = "^/.")))]
    pub paths: Vec<String>,
}

/// The health of one kind, as CEL expressions over the object as `self`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct HealthRule {
    /// The kind that the rule is for, as Kind or Kind.group.
    pub kind: String,
    /// True when the object is healthy. While it is false or reads a missing field, the object is progressing.
    #[schemars(length(min = 1, max = 2048))]
    pub healthy: String,
    /// True when the object has failed. It outranks `healthy`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 2048))]
    pub degraded: Option<String>,
}

/// Values to show of one kind, or of one object. It is refused for Secrets.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct ReportRule {
    /// The kind that the rule is for, as Kind or Kind.group.
    pub kind: String,
    /// The object that the rule is for. Without it, all objects of the kind.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// CEL expressions over the object as `self`, by name. One that reads a missing field is left out.
    pub values: BTreeMap<String, String>,
}

impl ReportRule {
    pub fn new(kind: String, name: Option<String>, values: BTreeMap<String, String>) -> Self {
        Self { kind, name, values }
    }
}

/// Another Bundle.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Dependency {
    /// The Bundle's name; NAMESPACE/NAME for one in another namespace, which the ServiceAccount must be allowed to get.
    pub name: String,
}

impl Dependency {
    /// The namespace and name of the Bundle that it means, for a Bundle in `own_namespace`.
    pub fn target<'a>(&'a self, own_namespace: &'a str) -> (&'a str, &'a str) {
        self.name.split_once('/').unwrap_or((own_namespace, &self.name))
    }
}

/// The current revision and those before it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Packed {
    #[serde(flatten)]
    pub current: Revision,
    /// Earlier revisions, newest first, for `trueup rollback`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub earlier: Vec<Revision>,
}

impl Packed {
    /// Every revision that is kept, newest first.
    pub fn revisions(&self) -> impl Iterator<Item = &Revision> {
        std::iter::once(&self.current).chain(&self.earlier)
    }
}

/// One set of objects, compressed and cut into immutable Secrets.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Revision {
    /// The revision's number, counted from 1.
    pub revision: u64,
    /// The Secrets, in the Bundle's namespace, that hold its parts, in order.
    #[schemars(length(min = 1, max = 256))]
    pub secrets: Vec<String>,
    /// The SHA-256 of the parts.
    pub digest: String,
    /// How many objects it declares.
    pub objects: usize,
    /// When it became the current revision.
    #[schemars(with = "String", extend("format" = "date-time"))]
    pub created_at: Timestamp,
    /// The earlier revision that it restores, if it is a rollback.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub restores: Option<u64>,
}
