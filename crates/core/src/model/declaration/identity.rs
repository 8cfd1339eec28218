//! Checks that a value names one Kubernetes object.

use serde_json::Value;

use super::hook::{Dialect, GENERATED};
use crate::kubernetes::object::{ObjectKey, text};
use crate::text::line;

pub(super) const LONGEST_NAME: usize = 253;

/// Says what keeps a value from naming a Kubernetes object.
pub fn check_identity(object: &Value) -> Result<(), String> {
    if !object.is_object() {
        return Err("is not a Kubernetes object, but a list or a plain value".into());
    }
    let metadata = &object["metadata"];
    let is_generated = metadata["name"].is_null() && metadata["generateName"].is_string();
    if is_generated && Dialect::of(object).is_none() {
        return Err("has a generateName, but unless it is a hook, trueup needs a metadata.name to find it again".into());
    }
    check_url_segments("apiVersion", &object["apiVersion"], 2)?;
    check_url_segments("kind", &object["kind"], 1)?;
    let name = if is_generated { "generateName" } else { "name" };
    check_url_segments(&format!("metadata.{name}"), &metadata[name], 1)?;
    let namespace = &metadata["namespace"];
    if !namespace.is_null() && namespace != "" {
        check_url_segments("metadata.namespace", namespace, 1)?;
    }
    Ok(())
}

/// The key of a declared object, with the namespace that it names.
pub fn key_of(object: &Value) -> ObjectKey {
    let mut key = ObjectKey::of(object);
    if key.name.is_empty() {
        key.name = format!("{}{GENERATED}", text(&object["metadata"]["generateName"]));
    }
    key
}

/// Requires a field to be a string that is safe in the path of a URL.
fn check_url_segments(field: &str, value: &Value, max_segments: usize) -> Result<(), String> {
    let is_segment =
        |segment: &str| !matches!(segment, "" | "." | "..") && segment.len() <= LONGEST_NAME && !segment.contains('%');
    match value {
        Value::Null => Err(format!("has no {field}")),
        Value::String(name) if name.split('/').all(is_segment) && name.split('/').count() <= max_segments => Ok(()),
        Value::String(name) => Err(format!("has {:?} as its {field}, which is not valid", line(name, 80))),
        _ => Err(format!("has a {field} that is not a string (put it in quotes)")),
    }
}
