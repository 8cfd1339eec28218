//! The annotation that ties an object to its Bundle. It is all that trueup stores on an object.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::bundle::Keep;
use crate::diff::Path;
use crate::kubernetes::object::{ObjectKey, map_at};

pub const ANNOTATION: &str = "trueup.dev/tracking";
pub const FORMAT: u32 = 1;

/// Where an object has its tracking.
pub fn path() -> Path {
    Path::of(["metadata", "annotations", ANNOTATION])
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Tracking {
    #[serde(rename = "v")]
    pub format: u32,
    /// The Bundle as `namespace/name`, for people. Only the uid identifies it.
    pub bundle: String,
    pub uid: String,
    /// The object's own id, which tells it from a copy.
    pub object: String,
    /// The digest of the declaration that was last applied; empty after a handover.
    pub digest: String,
    /// The Bundle's generation at which that was, which tells a rollout what it has changed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub at: Option<i64>,
    /// For a hook, the run that it was made for: `PHASE/ROLLOUT/ATTEMPT`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hook: Option<String>,
    /// The declared replicas, to see when the number changes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replicas: Option<i64>,
    /// The declared names in a list that others add to, to see when one is dropped.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub pull_secrets: Vec<String>,
    /// How the declaration protects the object. That holds even if somebody removes the mark.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub keep: Option<Keep>,
    /// For a workload or a custom object, the Bundle's generation at which it was created or adopted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub since: Option<i64>,
    /// For a workload that has been changed, what its earlier pods name and its new ones do not, as `Kind/name`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub used: Option<Vec<String>>,
    /// The uids of the declared owners, whose references are not set a second time.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub owners: Vec<String>,
    /// The paths at which live values were applied instead of the declared ones.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub carried: Vec<String>,
    /// The paths of changes that the server has accepted and ignored.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ignored: Vec<String>,
}

impl Tracking {
    /// Reads the annotation of the object `key`. A copy of another object's annotation counts as none.
    pub fn parse(annotation: &str, key: &ObjectKey) -> Option<Self> {
        serde_json::from_str::<Self>(annotation).ok().filter(|tracking| tracking.object == key.id())
    }

    pub fn put_on(&self, object: &mut Value) {
        let annotation = serde_json::to_string(self).unwrap_or_default();
        map_at(object, &["metadata", "annotations"]).insert(ANNOTATION.into(), annotation.into());
    }
}
