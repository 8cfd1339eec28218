//! What a preview says. `trueup diff -o json` prints these types.

use std::fmt;

use serde::Serialize;
use trueup_core::bundle::{ObjectRef, Options};
use trueup_core::diff::Change;
use trueup_core::kubernetes::object::ObjectKey;

use crate::Warning;

#[derive(Default)]
pub struct Previews {
    /// The objects of which there is something to say.
    pub objects: Vec<Previewed>,
    /// Why the rollout would wait for approval.
    pub approval: Option<String>,
    /// While there is one, the preview is incomplete.
    pub unseen: Vec<Unseen>,
    /// The Bundle's options, with the requested changes.
    pub options: Options,
    pub warnings: Vec<Warning>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Previewed {
    pub object: ObjectRef,
    pub effect: Effect,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub leftover: Option<Leftover>,
    /// The phase in which it would run, if it is a hook.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hook: Option<&'static str>,
    /// Whether the change replaces the pods of a workload.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub restarts_pods: bool,
    /// Whether it is blocked by something at which `trueup apply` fails at once.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub fails_apply: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub changes: Vec<Change>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub added_by_hand: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Effect {
    Create,
    Change,
    /// It is deleted and created anew.
    Recreate,
    Delete,
    /// It cannot be applied.
    Blocked,
    None,
}

/// What becomes of an object that is no longer declared.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Leftover {
    Deleted,
    DeletedLater,
    HandedOver,
    /// Another Bundle stands in the way of deleting it.
    HeldBack,
    Kept,
    Terminating,
}

/// Something that the preview needed, and could not look at.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Unseen {
    pub what: String,
    pub why: String,
    #[serde(skip)]
    pub loss: Loss,
}

/// What a preview lacks for want of something.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Loss {
    /// Objects that are known to concern the Bundle are left out.
    Objects,
    /// What it says may be wrong.
    Certainty,
    /// The dry runs show all the same what the server would store, and only a fault's explanation may be lacking.
    Explanation,
}

impl Previewed {
    pub(super) fn new(key: &ObjectKey, effect: Effect) -> Self {
        Self {
            object: key.into(),
            effect,
            leftover: None,
            hook: None,
            restarts_pods: false,
            fails_apply: effect == Effect::Blocked,
            changes: Vec::new(),
            added_by_hand: Vec::new(),
            note: None,
        }
    }

    pub(super) fn noted(key: &ObjectKey, effect: Effect, note: impl fmt::Display) -> Self {
        Self { note: Some(note.to_string()), ..Self::new(key, effect) }
    }

    pub(super) fn has_something_to_say(&self) -> bool {
        self.effect != Effect::None || self.hook.is_some() || self.note.is_some() || !self.added_by_hand.is_empty()
    }
}

impl fmt::Display for Unseen {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "could not look at {}: {}", self.what, self.why)
    }
}
