//! Reads the annotations by which a declared object tells trueup how to treat it.

use serde_json::Value;

use crate::bundle::{PRUNE, RECREATE, WAVE};
use crate::kubernetes::kinds;
use crate::kubernetes::object::ObjectKey;

pub(super) fn check_annotations(object: &Value) -> Result<(), String> {
    if wave_of(object).is_none() {
        return Err(format!("the annotation {WAVE} must be a whole number in quotes, such as \"1\""));
    }
    let annotations = &object["metadata"]["annotations"];
    if !annotations.is_null() && !annotations.is_object() {
        return Err("metadata.annotations must be a map".into());
    }
    let is_flag = |value: &Value| value.is_null() || value == "true" || value == "false";
    match [PRUNE, RECREATE].into_iter().find(|name| !is_flag(&annotations[name])) {
        Some(name) => Err(format!("the annotation {name} must be \"true\" or \"false\", in quotes")),
        None => Ok(()),
    }
}

/// An object's wave, unless its annotation is not a number.
pub fn wave_of(object: &Value) -> Option<i64> {
    match &object["metadata"]["annotations"][WAVE] {
        Value::Null => Some(0),
        wave => wave.as_str()?.trim().parse().ok(),
    }
}

/// Whether trueup may ever delete the object, by its annotation or else by its kind.
pub fn is_deletable(key: &ObjectKey, object: &Value) -> bool {
    match &object["metadata"]["annotations"][PRUNE] {
        Value::Null => !kinds::traits(key).precious,
        prune => prune == "true",
    }
}
