//! What a Bundle's status remembers of single objects, so that it outlasts a restart.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::ObjectRef;

/// The facts about one object. Most objects have none, and then no record.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct ObjectRecord {
    #[serde(flatten)]
    pub object: ObjectRef,
    #[serde(flatten)]
    pub facts: Facts,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct Facts {
    /// How its declaration protects it, where the object itself does not show that.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub keep: Option<Keep>,
    /// Whether its replicas are, or have just been, left to a scaler that the Bundle declares.
    #[serde(skip_serializing_if = "is_default")]
    pub scaled: bool,
    /// The digest of a declaration that was in force when somebody replaced the object.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replaced_at: Option<String>,
    /// Whether this Bundle declares it while another has it.
    #[serde(skip_serializing_if = "is_default")]
    pub awaited: bool,
    /// Whether it had a status before its CRD lost the place for one.
    #[serde(skip_serializing_if = "is_default")]
    pub had_status: bool,
    /// What its pods, or the lack of them, last said of why it is not healthy.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cause: Option<String>,
    /// Fields that have left its declaration, and stay because another manager applies them too.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub kept_fields: Vec<KeptField>,
    /// What the API server warned of when the object was last applied.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct KeptField {
    /// The field.
    pub path: String,
    /// The field manager that applies it.
    pub manager: String,
}

/// When an object is not deleted.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Keep {
    /// When it leaves the declaration.
    OnPrune,
    /// When its Bundle is deleted.
    OnDeletion,
    /// A word that this version does not know protects in every case.
    #[serde(other)]
    Always,
}

impl Keep {
    /// The protection that several give together.
    pub fn combined(all: impl IntoIterator<Item = Option<Self>>) -> Option<Self> {
        all.into_iter().flatten().reduce(|one, other| if one == other { one } else { Self::Always })
    }
}

pub(super) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
