//! The difference between two documents field by field, with the values of Secrets hidden.

use std::cell::Cell;
use std::hash::{BuildHasher, RandomState};

use serde_json::Value;
use trueup_core::diff::{self, Change};
use trueup_core::kubernetes::kinds;
use trueup_core::kubernetes::object::ObjectKey;
use trueup_core::model::live::LAST_APPLIED;

/// What stands in a [`Change`] for a value of a Secret.
pub const HIDDEN: &str = "(hidden)";
const SHORTEST_COPY: usize = 100;

pub fn between(mut actual: Value, mut desired: Value) -> Vec<Change> {
    let hasher = RandomState::new();
    let mark = format!("{:x}:", hasher.hash_one(HIDDEN));
    // Each value first becomes a digest of itself, so that equal ones still compare equal.
    let digest = |value: &mut Value| *value = format!("{mark}{:x}", hasher.hash_one(&*value)).into();
    let is_secret = [&actual, &desired].iter().any(|document| document["kind"] == "Secret");
    [&mut actual, &mut desired].into_iter().for_each(|document| for_secret_values(document, is_secret, &digest));
    let mut changes = diff::changes(&actual, &desired);
    changes
        .iter_mut()
        .flat_map(|change| change.actual.iter_mut().chain(&mut change.desired))
        .for_each(|value| hide(value, &mark));
    changes
}

/// An object without the values of the Secrets that it is or holds.
pub fn masked(mut object: Value) -> Value {
    let has_any = Cell::new(false);
    let hide = |value: &mut Value| {
        has_any.set(true);
        *value = HIDDEN.into();
    };
    for_secret_values(&mut object, false, &hide);
    if has_any.get() {
        for_copies(&mut object, &hide);
    }
    object
}

/// Many tools keep a copy of an object in an annotation, some of them compressed.
fn for_copies(object: &mut Value, act: &impl Fn(&mut Value)) {
    let may_be_copy = |name: &str, text: &str| {
        let is_suspect =
            text.len() >= SHORTEST_COPY || text.to_ascii_lowercase().contains("data") || name.contains("secret.value");
        is_suspect && !name.starts_with("trueup.dev/")
    };
    let annotations = object.pointer_mut("/metadata/annotations").and_then(Value::as_object_mut).into_iter().flatten();
    annotations
        .filter(|(name, copy)| *name == LAST_APPLIED || may_be_copy(name, copy.as_str().unwrap_or_default()))
        .for_each(|(_, copy)| act(copy));
}

fn for_secret_values(value: &mut Value, is_secret: bool, act: &impl Fn(&mut Value)) {
    if is_secret || (value["kind"].is_string() && kinds::is_secret(&ObjectKey::of(value))) || value["kind"] == "Secret"
    {
        for_copies(value, act);
        for pointer in ["/data", "/stringData"] {
            match value.pointer_mut(pointer) {
                Some(Value::Object(entries)) => entries.values_mut().for_each(act),
                other => other.into_iter().for_each(act),
            }
        }
    } else {
        parts(value).for_each(|inner| for_secret_values(inner, false, act));
    }
}

fn hide(value: &mut Value, mark: &str) {
    if value.as_str().is_some_and(|text| text.starts_with(mark)) {
        *value = HIDDEN.into();
    }
    parts(value).for_each(|inner| hide(inner, mark));
}

fn parts(value: &mut Value) -> Box<dyn Iterator<Item = &mut Value> + '_> {
    match value {
        Value::Object(fields) => Box::new(fields.values_mut()),
        Value::Array(items) => Box::new(items.iter_mut()),
        _ => Box::new(std::iter::empty()),
    }
}
