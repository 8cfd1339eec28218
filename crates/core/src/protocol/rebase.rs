//! Gets a write through to an object whose status changes faster than a request reaches the server.
//!
//! A guard on the resourceVersion would fail every time. So the applier reads the object, and if all but its status is
//! as the differ saw it, guards the write by the uid alone. A patch also tests the rest, so it is as safe as before. An
//! apply or a delete can overtake an edit that is made within the one round trip between the read and the write.

use serde_json::{Value, json};

use crate::kubernetes::object::{Document, map_at};
use crate::protocol::message::Write;

const GUARDED_METADATA: [&str; 5] = ["labels", "annotations", "ownerReferences", "finalizers", "deletionTimestamp"];

/// `stored` is the object as the server has just given it.
pub fn without_version(write: Write, stored: &Value) -> Write {
    match write {
        Write::Apply(body) => {
            let mut body = body.parse().unwrap_or_default();
            map_at(&mut body, &["metadata"]).remove("resourceVersion");
            Write::Apply(Document::new(&body))
        }
        Write::Patch(patch) => {
            let operations: Vec<Value> = serde_json::from_slice(&patch.0).unwrap_or_default();
            let operations =
                operations.into_iter().filter(|operation| operation["path"] != "/metadata/resourceVersion");
            Write::Patch(Document::new(&tests(stored).chain(operations).collect::<Vec<_>>()))
        }
        Write::Delete { uid, orphan, .. } => Write::Delete { uid, resource_version: String::new(), orphan },
        Write::Create(_) => write,
    }
}

/// To the server, a field that is absent passes the test for null.
fn tests(stored: &Value) -> impl Iterator<Item = Value> {
    let test = |path: &[&str], value: &Value| json!({"op": "test", "path": json_patch::jsonptr::PointerBuf::from_tokens(path.iter().copied()), "value": value});
    let content = stored.as_object().into_iter().flatten().filter(|(name, _)| *name != "metadata" && *name != "status");
    let metadata = GUARDED_METADATA.into_iter().map(move |name| test(&["metadata", name], &stored["metadata"][name]));
    content.map(move |(name, value)| test(&[name], value)).chain(metadata)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::live::Live;

    #[test]
    fn a_rebased_patch_passes_a_change_of_the_status_and_no_other() {
        let metadata = json!({"uid": "u", "resourceVersion": "1", "labels": {}, "annotations": {}, "ownerReferences": [],
            "finalizers": [], "deletionTimestamp": null});
        let seen = json!({"metadata": metadata, "spec": {"list": [1, 2]}, "status": {"beat": 1}});
        let live = Live::new(seen.clone());
        let mut target = seen.clone();
        target["spec"]["list"] = json!([1]);
        let Write::Patch(patch) = without_version(Write::Patch(Document::new(&live.patch_to(&target))), &seen) else {
            panic!("a patch stays a patch");
        };
        let patch: json_patch::Patch = serde_json::from_slice(&patch.0).unwrap();
        for (changed, passes) in [("/status/beat", true), ("/spec/list/0", false), ("/metadata/annotations", false)] {
            let mut stored = seen.clone();
            stored["metadata"]["resourceVersion"] = "2".into();
            *stored.pointer_mut(changed).unwrap() = 9.into();
            assert_eq!(Live::new(stored.clone()).fingerprint() == live.fingerprint(), passes, "{changed}");
            assert_eq!(json_patch::patch(&mut stored, &patch).is_ok(), passes, "{changed}");
            assert_eq!(stored["metadata"]["resourceVersion"], "2");
        }
    }
}
