//! Builds the parts of a merge patch of a spec, so that they keep the fields that this version does not know.
//!
//! A merge patch leaves alone the fields of a map that it does not name, but replaces a list whole. So each entry that
//! stays in a list is copied from the stored JSON, and never from its typed form.

use jiff::Timestamp;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::revision;
use crate::bundle::{BundleStatus, Packed, Revision};
use crate::kubernetes::object::{as_map, items};

/// The list of `wanted` entries. One that equals a stored entry in every known field is that stored entry.
pub fn list<T: PartialEq + Serialize + DeserializeOwned>(stored: &[Value], wanted: &[T]) -> Value {
    let mut unused: Vec<(T, &Value)> =
        stored.iter().filter_map(|json| Some((T::deserialize(json).ok()?, json))).collect();
    let mut entries = Vec::new();
    for entry in wanted {
        match unused.iter().position(|(known, _)| known == entry) {
            Some(index) => entries.push(unused.remove(index).1.clone()),
            None => entries.push(json!(entry)),
        }
    }
    Value::Array(entries)
}

/// The patch of a spec that makes `new` its current revision.
///
/// The current revision's fields lie directly in `packed`, so an unknown field there may belong to either. It both
/// stays in `packed` and goes with the revision into `earlier`, where the server drops it unless its schema has it.
/// A rollback brings the unknown fields of the revision that it restores back into `packed`.
pub fn next_revision(stored_spec: &Value, status: &BundleStatus, new: Revision) -> serde_json::Result<Value> {
    let mut stored_current = stored_spec["packed"].clone();
    let packed: Option<Packed> = serde_json::from_value(stored_current.clone())?;
    let needed = status.rollouts().map(|rollouts| rollouts.needed_revisions()).unwrap_or_default();
    let next = revision::advance(packed.as_ref(), new, &needed);
    if packed.is_none() {
        return Ok(json!({"resources": null, "packed": next}));
    }
    let stored_earlier = as_map(&mut stored_current).remove("earlier").unwrap_or_default();
    let mut stored = vec![stored_current.clone()];
    stored.extend_from_slice(items(&stored_earlier));

    let mut packed = json!({});
    if let Some(number) = next.current.restores
        && let Some(Value::Object(restored)) = stored.iter().find(|kept| kept["revision"] == number)
    {
        for (name, value) in restored {
            packed[name] = replacement(&stored_current[name], value);
        }
    }
    as_map(&mut packed).append(as_map(&mut json!(next.current)));
    // A null removes the value that the previous revision had.
    packed["restores"] = json!(next.current.restores);
    packed["earlier"] = list(&stored, &next.earlier);
    Ok(json!({"resources": null, "packed": packed}))
}

/// The patch of a spec that declares one of its revisions again, if it keeps that.
pub fn restoring(stored_spec: &Value, status: &BundleStatus, number: u64, now: Timestamp) -> Option<Value> {
    let packed: Packed = serde_json::from_value(stored_spec["packed"].clone()).ok()?;
    let restored = packed.revisions().find(|kept| kept.revision == number)?.clone();
    let created_at = now.round(jiff::Unit::Second).ok()?;
    next_revision(stored_spec, status, Revision { created_at, restores: Some(number), ..restored }).ok()
}

/// The merge patch that turns `old` into exactly `new`.
fn replacement(old: &Value, new: &Value) -> Value {
    let (Value::Object(old_fields), Value::Object(new_fields)) = (old, new) else { return new.clone() };
    let mut patch = json!({});
    for name in old_fields.keys() {
        patch[name] = Value::Null;
    }
    for (name, value) in new_fields {
        patch[name] = replacement(&old[name], value);
    }
    patch
}

#[cfg(test)]
mod tests {
    use serde::Deserialize;

    use super::*;
    use crate::bundle::Dependency;

    fn stored_revision(number: u64, mut more: Value) -> Value {
        let mut known = json!({
            "revision": number, "secrets": ["s"], "digest": "d", "objects": 1, "createdAt": "2030-01-01T00:00:00Z",
        });
        as_map(&mut known).append(as_map(&mut more));
        known
    }

    /// `spec.packed` after a new revision is published over `packed`.
    fn after_publishing(packed: &Value, restores: Option<u64>) -> Value {
        let mut spec = json!({"packed": packed});
        let new = Revision { restores, ..Revision::deserialize(stored_revision(0, json!({}))).unwrap() };
        let patch = next_revision(&spec, &BundleStatus::default(), new).unwrap();
        json_patch::merge(&mut spec, &patch);
        spec["packed"].take()
    }

    #[test]
    fn an_entry_that_stays_in_a_list_keeps_its_unknown_fields() {
        let stored = json!([{"name": "a", "note": 1}, {"name": "b", "note": 2}, {"name": "a", "note": 3}]);
        let wanted = ["c", "a", "a"].map(|name| Dependency { name: name.into() });
        let expected = json!([{"name": "c"}, {"name": "a", "note": 1}, {"name": "a", "note": 3}]);
        assert_eq!(list(items(&stored), &wanted), expected);
    }

    #[test]
    fn a_new_revision_keeps_the_unknown_fields_of_packed_and_of_each_revision() {
        let first = stored_revision(1, json!({"author": "ci"}));
        let second = stored_revision(2, json!({"limit": 5, "restores": 1}));
        let mut packed = second.clone();
        packed["earlier"] = json!([first]);
        assert_eq!(
            after_publishing(&packed, None),
            stored_revision(3, json!({"limit": 5, "earlier": [second, first]}))
        );
    }

    #[test]
    fn a_rollback_restores_the_unknown_fields_of_its_revision_unmixed() {
        let first = stored_revision(1, json!({"origin": {"git": {"tag": "v1"}}}));
        let second = stored_revision(2, json!({"origin": {"git": {"branch": "main"}, "signed": true}}));
        let mut packed = second.clone();
        packed["earlier"] = json!([first]);
        let expected = json!({"origin": {"git": {"tag": "v1"}}, "restores": 1, "earlier": [second, first]});
        assert_eq!(after_publishing(&packed, Some(1)), stored_revision(3, expected));
    }
}
