//! The changes to a CRD that stop it from losing something.

use serde_json::{Value, json};

use super::definition::Version;
use super::schema::{PRESERVE, Pruned, schema_for};
use crate::diff::Path;
use crate::text::some_of;

impl Version {
    fn add(&self, path: &str, value: Value) -> Value {
        json!({"op": "add", "path": format!("/spec/versions/{}{path}", self.index), "value": value})
    }

    pub(super) fn preserve_at(&self, schema: &Path) -> Value {
        self.add(&format!("/schema/openAPIV3Schema{}/{PRESERVE}", schema.pointer()), true.into())
    }

    /// The operation of a JSON Patch that keeps a pruned field.
    pub(super) fn keep(&self, pruned: &Pruned) -> Value {
        match pruned.field.steps().last() {
            Some(name) if !pruned.bare => {
                let property = pruned.schema.child("properties").child(name).pointer();
                self.add(&format!("/schema/openAPIV3Schema{property}"), pruned.wanted.clone())
            }
            _ => self.preserve_at(&pruned.schema),
        }
    }

    pub(super) fn keep_status(&self) -> Value {
        if self.schema.has_status() {
            return self.preserve_at(&Path::of(["properties", "status"]));
        }
        let bare = self.schema.properties.is_empty();
        let wanted = schema_for(&json!({}));
        self.keep(&Pruned { field: Path::of(["status"]), schema: Path::default(), bare, wanted })
    }

    pub(super) fn add_status_subresource(&self) -> Value {
        // An `add` of all of `subresources` would replace `scale`, and one of `status` needs `subresources` to exist.
        if self.scale.is_empty() {
            self.add("/subresources", json!({"status": {}}))
        } else {
            self.add("/subresources/status", json!({}))
        }
    }

    /// Names the fields that are lost, and the exact change that keeps them.
    pub(crate) fn explain_pruned(&self, pruned: &[Pruned]) -> String {
        let fields = some_of(&pruned.iter().map(|pruned| &pruned.field).collect::<Vec<_>>());
        let mut operations: Vec<Value> = Vec::new();
        for operation in pruned.iter().map(|pruned| self.keep(pruned)) {
            if !operations.contains(&operation) && operations.len() < 3 {
                operations.push(operation);
            }
        }
        let crd = &self.crd;
        let command = command(crd, &operations);
        if pruned.iter().all(|pruned| pruned.bare) {
            format!(
                "the CRD {crd} drops {fields}, since its schema there is an object without {PRESERVE}; fix it with: {command}"
            )
        } else {
            format!(
                "the schema of the CRD {crd} lacks {fields}; correct the spelling, or add to the schema with: {command}"
            )
        }
    }

    pub(crate) fn explain_pruned_status(&self) -> String {
        let command = command(&self.crd, &[self.keep_status()]);
        format!(
            "the CRD {} prunes all that is written to the status, since its schema has neither properties nor {PRESERVE} there; fix it with: {command}",
            self.crd
        )
    }

    pub(crate) fn explain_missing_subresource(&self) -> String {
        let command = command(&self.crd, &[self.add_status_subresource()]);
        format!(
            "the CRD {} has no status subresource, so a controller that writes to /status gets 404; add it with: {command}",
            self.crd
        )
    }
}

/// The shell command that applies a patch to a CRD.
pub(super) fn command(crd: &str, operations: &[Value]) -> String {
    let quoted = |text: &str| format!("'{}'", text.replace('\'', r"'\''"));
    let is_plain = crd.bytes().all(|c| c.is_ascii_alphanumeric() || c == b'.' || c == b'-');
    format!(
        "kubectl patch crd {} --type=json -p {}",
        if is_plain { crd.into() } else { quoted(crd) },
        quoted(&json!(operations).to_string())
    )
}
