//! Whether the garbage collector would delete an object as soon as it is created, since all of its owners are gone.

use serde::Deserialize;

use super::guard;
use super::message::Write;
use crate::kubernetes::object::{Document, Gvk};

/// The finalizer of an object that waits for its dependents to be deleted.
const FOREGROUND_FINALIZER: &str = "foregroundDeletion";

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct OwnerReference {
    api_version: String,
    pub kind: String,
    pub name: String,
    uid: String,
}

/// The object that has an owner's kind and name.
pub struct Namesake<'a> {
    pub uid: &'a str,
    pub is_deleting: bool,
    pub finalizers: &'a [String],
}

impl OwnerReference {
    pub fn gvk(&self) -> Gvk {
        Gvk::new(&self.api_version, &self.kind)
    }

    /// Whether the garbage collector takes the owner for gone, given an object that has its name.
    pub fn is_gone_despite(&self, namesake: &Namesake) -> bool {
        let awaits_dependents = namesake.finalizers.iter().any(|finalizer| finalizer == FOREGROUND_FINALIZER);
        namesake.uid != self.uid || (namesake.is_deleting && awaits_dependents)
    }

    fn is_complete(&self) -> bool {
        [&self.api_version, &self.kind, &self.name, &self.uid].iter().all(|part| !part.is_empty())
    }
}

/// The owners of the object that a write creates. A malformed reference gives none, and is left to the server to refuse.
pub fn of_create(write: &Write) -> Vec<OwnerReference> {
    #[derive(Deserialize)]
    struct Body {
        metadata: Metadata,
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Metadata {
        owner_references: Vec<OwnerReference>,
    }
    let body = match write {
        Write::Apply(body) if mentions_owners(body) && guard::only_creates(body) => body,
        Write::Create(body) if mentions_owners(body) => body,
        _ => return Vec::new(),
    };
    match serde_json::from_slice(&body.0) {
        Ok(Body { metadata }) if metadata.owner_references.iter().all(OwnerReference::is_complete) => {
            metadata.owner_references
        }
        _ => Vec::new(),
    }
}

/// This spares nearly every object from being parsed.
fn mentions_owners(body: &Document) -> bool {
    str::from_utf8(&body.0).is_ok_and(|body| body.contains("\"ownerReferences\""))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::protocol::message::NO_VERSION;

    fn reference(uid: &str) -> Value {
        json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web", "uid": uid, "controller": true})
    }

    #[test]
    fn only_a_create_with_sound_references_has_owners_to_read() {
        let table = [
            (NO_VERSION, json!([reference("a"), reference("b")]), 2),
            ("7", json!([reference("a")]), 0),
            (NO_VERSION, json!([]), 0),
            (NO_VERSION, json!(null), 0),
            (NO_VERSION, json!([reference("a"), reference("")]), 0),
            (NO_VERSION, json!([reference("a"), {"name": "web"}]), 0),
        ];
        for (version, references, count) in table {
            let body = json!({"metadata": {"resourceVersion": version, "ownerReferences": references}});
            assert_eq!(of_create(&Write::Apply(Document::new(&body))).len(), count, "{body}");
        }
    }

    #[test]
    fn an_owner_is_gone_if_it_is_replaced_or_waits_for_its_dependents() {
        let owner = OwnerReference::deserialize(reference("a")).unwrap();
        let table = [
            ("a", false, "other", false),
            ("b", false, "other", true),
            ("a", true, "other", false),
            ("a", true, "orphan", false),
            ("a", false, FOREGROUND_FINALIZER, false),
            ("a", true, FOREGROUND_FINALIZER, true),
        ];
        for (row, (uid, is_deleting, finalizer, is_gone)) in table.into_iter().enumerate() {
            let namesake = Namesake { uid, is_deleting, finalizers: &[finalizer.into()] };
            assert_eq!(owner.is_gone_despite(&namesake), is_gone, "row {row}");
        }
    }
}
