//! All that a step of a rollout may rest on, besides its own record.

use std::fmt::Display;

use jiff::Timestamp;

use super::hooks::Hooks;
use crate::bundle::{ObjectRef, Options};
use crate::kubernetes::object::ObjectKey;
use crate::protocol::message::Revisions;

#[derive(Clone, Copy)]
pub struct Facts<'a> {
    pub options: &'a Options,
    pub revisions: Option<&'a Revisions>,
    pub hooks: &'a Hooks,
    /// The parts of the declaration that could not be read.
    pub flaws: &'a [String],
    /// The values of the annotations `trueup.dev/approved` and `trueup.dev/refresh`.
    pub approved: Option<&'a str>,
    pub refresh: Option<&'a str>,
    /// Why the fetcher has found that the revision needs approval.
    pub source_approval: Option<&'a str>,
    pub are_dependencies_ready: bool,
    /// Whether a Bundle that is being deleted leaves its objects, or has no time for hooks.
    pub skips_delete_hooks: bool,
    pub objects: Objects<'a>,
    /// Each is there once the rollout has asked for it, and it has been made.
    pub survey: Option<&'a Survey>,
    pub trials: Option<&'a Trials>,
    pub now: Timestamp,
}

/// How far the objects have come, hooks aside.
#[derive(Clone, Copy, Default)]
pub struct Objects<'a> {
    /// Whether every object has been looked at. Until then the rest says little.
    pub are_known: bool,
    pub are_applied: bool,
    pub are_healthy: bool,
    /// Whether all are in sync or held, and nothing awaits pruning.
    pub are_in_sync: bool,
    /// Whether a Bundle that is being deleted has nothing left but its own permissions.
    pub are_gone: bool,
    pub lowest_unready_wave: Option<i64>,
    /// An object that this rollout has changed, and that is degraded.
    pub degraded: Option<Problem<'a>>,
    /// The object that the others wait for.
    pub laggard: Option<Problem<'a>>,
}

pub type Problem<'a> = (&'a ObjectKey, &'a dyn Display);

/// What the objects were like before the rollout wrote anything.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Survey {
    /// Whether every kind could be listed.
    pub is_complete: bool,
    /// Those that are marked as hooks, and stay ordinary.
    pub ordinary: Vec<ObjectRef>,
    /// Whether a declared object that is in a namespace exists.
    pub has_existing: bool,
    /// How many objects the Bundle has, and how many of them the revision would delete.
    pub tracked: usize,
    pub deleted: usize,
}

/// What dry runs have shown of the new and changed objects.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Trials {
    /// The first object that is refused, and why.
    pub refusal: Option<String>,
    pub changes_something: bool,
}
