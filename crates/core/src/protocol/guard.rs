//! Whether a command is still valid. The applier asks in the order of this file, and drops it at the first error.

use jiff::Timestamp;
use json_patch::jsonptr::PointerBuf;
use serde::Deserialize;
use serde_json::Value;

use crate::bundle::BundleStatus;
use crate::kubernetes::api_error::{ApiError, Category};
use crate::kubernetes::object::Document;
use crate::model::tracking;
use crate::protocol::message::NO_VERSION;
use crate::protocol::message::{Action, Command, Write};

const CHANGED: &str = "the Bundle has changed since this was planned";

fn require(condition: bool, why_not: &str) -> Result<(), ApiError> {
    if condition { Ok(()) } else { Err(ApiError::new(Category::Conflict, why_not)) }
}

/// Checks a command against the applier's watch of its Bundle, which may be behind.
pub fn check_watched_bundle(command: &Command, generation: i64, writes: bool) -> Result<(), ApiError> {
    let changes_objects = command.writes_object() || matches!(command.action, Action::Restore { .. });
    require(!changes_objects || (generation == command.generation && writes), CHANGED)
}

pub fn is_delete(command: &Command) -> bool {
    matches!(command.action, Action::Object { write: Write::Delete { .. }, .. })
}

/// Whether it is a delete, or starts a hook, which may do worse.
pub fn may_destroy(command: &Command) -> bool {
    let is_apply = matches!(command.action, Action::Object { write: Write::Apply(_), .. });
    is_delete(command) || (is_apply && command.bundle_version.is_some())
}

/// Whether the server itself must be asked for the Bundle first: before a delete, and before any write that can put
/// another declaration on an existing object.
///
/// An object's resourceVersion does not prove the Bundle current, since a watch of objects can be ahead of
/// the watch of Bundles. A create overwrites nothing, and a repair only restores the declaration that the object's
/// tracking names, so neither pays for the read. A hook does, since a create that comes late would run it twice.
pub fn needs_fresh_read(command: &Command) -> bool {
    match &command.action {
        _ if command.bundle_version.is_some() => true,
        Action::Object { dry_run: false, write, .. } => match write {
            Write::Delete { .. } => true,
            Write::Apply(body) => !only_creates(body),
            Write::Patch(patch) => !keeps_tracking(patch),
            Write::Create(_) => false,
        },
        _ => false,
    }
}

pub fn only_creates(body: &Document) -> bool {
    #[derive(Deserialize)]
    struct Body {
        metadata: Value,
    }
    serde_json::from_slice(&body.0).is_ok_and(|body: Body| body.metadata["resourceVersion"] == NO_VERSION)
}

fn keeps_tracking(patch: &Document) -> bool {
    #[derive(Deserialize)]
    struct Operation {
        path: PointerBuf,
    }
    let tracking = PointerBuf::from_tokens(["metadata", "annotations", tracking::ANNOTATION]);
    serde_json::from_slice(&patch.0)
        .is_ok_and(|patch: Vec<Operation>| !patch.iter().any(|operation| tracking.starts_with(&operation.path)))
}

/// What the server has just given for the name of a command's Bundle.
pub struct FreshRead<'a> {
    pub uid: &'a str,
    pub generation: i64,
    pub resource_version: &'a str,
}

pub fn check_fresh_read(command: &Command, stored: Option<FreshRead>) -> Result<(), ApiError> {
    let is_unchanged = |stored: FreshRead| {
        let has_version = command.bundle_version.as_ref().is_none_or(|version| version == stored.resource_version);
        stored.uid == command.bundle.uid && stored.generation == command.generation && has_version
    };
    require(stored.is_some_and(is_unchanged), CHANGED)
}

/// Checks an automatic rollback against the status and the generation that the server has just given.
pub fn check_restore(status: &BundleStatus, generation: Option<i64>, revision: u64) -> Result<(), ApiError> {
    let rollout = status.rollouts().and_then(|rollouts| rollouts.current.as_ref());
    let asked_for =
        rollout.filter(|it| Some(it.last_generation) == generation).and_then(|it| it.failure.as_ref()?.restoring);
    require(asked_for == Some(revision), CHANGED)
}

/// A status is guarded by its Bundle's resourceVersion, and must get through to say that the clocks disagree.
pub fn check_deadline(command: &Command, now: Timestamp) -> Result<(), ApiError> {
    require(
        now <= command.deadline || matches!(command.action, Action::Status { .. }),
        "its deadline passed before an applier could start it; if that persists, add appliers or check the clocks",
    )
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_deletes_and_changes_of_declaration_cost_a_read() {
        let apply = |version: &str| Write::Apply(Document::new(&json!({"metadata": {"resourceVersion": version}})));
        let patch = |path: &str| Write::Patch(Document::new(&json!([{"op": "remove", "path": path}])));
        let table = [
            (apply(NO_VERSION), false, false),
            (apply("7"), false, true),
            (apply("7"), true, false),
            (patch("/data/a"), false, false),
            (patch("/metadata/annotations/other"), false, false),
            (patch("/metadata/annotations/trueup.dev~1tracking"), false, true),
            (patch("/metadata/annotations"), false, true),
            (Write::Patch(Document::default()), false, true),
            (Write::Delete { uid: "u".into(), resource_version: "7".into(), orphan: false }, false, true),
        ];
        for (row, (write, dry_run, reads)) in table.into_iter().enumerate() {
            let action = Action::Object {
                resource: Default::default(),
                namespace: "ns".into(),
                name: "a".into(),
                write,
                dry_run,
                fingerprint: None,
            };
            let command = Command {
                bundle: Default::default(),
                generation: 1,
                deadline: Timestamp::MAX,
                bundle_version: None,
                action,
            };
            assert_eq!(needs_fresh_read(&command), reads, "row {row}");
        }
    }
}
