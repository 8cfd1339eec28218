//! Finds where an object does not fit its schema: types, enums, bounds and required fields.

use serde_json::Value;

use super::schema::IMPLIED;
use crate::diff::{Path, Trail};
use crate::kubernetes::object::{items, text};
use crate::text::some_of;

const MOST: usize = 20;

/// The keywords that bound a number, a length or a count, from below and from above.
pub(super) const BOUNDS: [(&str, &str); 4] =
    [("minimum", "maximum"), ("minLength", "maxLength"), ("minItems", "maxItems"), ("minProperties", "maxProperties")];

pub(super) struct Misfit {
    pub field: Path,
    pub fault: Fault,
}

pub(super) enum Fault {
    /// It goes on from the name of the field, and quotes nothing of the object.
    Value(String),
    /// A webhook may still fill it in.
    Missing,
}

pub(super) fn misfits(schema: &Value, object: &Value) -> Vec<Misfit> {
    let mut found = Vec::new();
    check(schema, object, Trail::Root, &mut found);
    found.truncate(MOST);
    found
}

fn check(schema: &Value, value: &Value, trail: Trail, found: &mut Vec<Misfit>) {
    if value.is_null() || found.len() >= MOST {
        return;
    }
    if let Some(fault) = fault(schema, value) {
        return found.push(Misfit { field: trail.path(), fault: Fault::Value(fault) });
    }
    let is_skipped = |name: &str| matches!(trail, Trail::Root) && (IMPLIED.contains(&name) || name == "status");
    if let Value::Object(fields) = value {
        for name in items(&schema["required"]).iter().map(text).filter(|name| !is_skipped(name)).take(MOST) {
            let property = &schema["properties"][name];
            if value[name].is_null() && property["default"].is_null() && property["nullable"] != true {
                found.push(Misfit { field: trail.step(name).path(), fault: Fault::Missing });
            }
        }
        for (name, value) in fields.iter().filter(|(name, _)| !is_skipped(name)) {
            check(
                schema["properties"].get(name).unwrap_or(&schema["additionalProperties"]),
                value,
                trail.step(name),
                found,
            );
        }
    }
    for (index, item) in items(value).iter().enumerate() {
        check(&schema["items"], item, trail.step(&index.to_string()), found);
    }
}

fn fault(schema: &Value, value: &Value) -> Option<String> {
    const MOST_COMPARED: usize = 500;
    let [number, length, item_count, field_count] = BOUNDS;
    let (kind, size, bounds) = match value {
        Value::Null | Value::Bool(_) => ("boolean", None, number),
        Value::Number(own) => (if own.is_f64() { "number" } else { "integer" }, own.as_f64(), number),
        Value::String(text) => ("string", Some(text.chars().count() as f64), length),
        Value::Array(items) => ("array", Some(items.len() as f64), item_count),
        // Pruning and defaults change the count of fields.
        Value::Object(_) => ("object", None, field_count),
    };
    let wanted = text(&schema["type"]);
    if !wanted.is_empty() && wanted != kind && (wanted, kind) != ("number", "integer") {
        return Some(format!("is of the type {kind}, and must be of the type {wanted}"));
    }
    let allowed = items(&schema["enum"]);
    if (1..=MOST_COMPARED).contains(&allowed.len()) && !value.is_object() && !allowed.contains(value) {
        return Some(format!("must be one of {}", some_of(allowed)));
    }
    let size = size?;
    let (lower, upper) = bounds;
    let is_broken = |keyword: &str, is_beyond: fn(&f64, &f64) -> bool| {
        schema[keyword]
            .as_f64()
            .filter(|bound| is_beyond(&size, bound))
            .map(|bound| format!("breaks its {keyword} of {bound}"))
    };
    is_broken(lower, f64::lt).or_else(|| is_broken(upper, f64::gt))
}
