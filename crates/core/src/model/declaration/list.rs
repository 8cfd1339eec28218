//! Takes the objects out of a `List`.

use serde_json::Value;

use super::identity::LONGEST_NAME;
use crate::kubernetes::object::text;

/// The object itself, or the items of a `*List`, which are completed one at a time.
pub fn flatten(mut object: Value) -> Box<dyn Iterator<Item = Value>> {
    let kind = text(&object["kind"]);
    let unnamed = text(&object["metadata"]["name"]).is_empty();
    let is_list = object.get("items").is_some_and(|items| items.is_array() || (items.is_null() && unnamed));
    let item_kind = match kind.strip_suffix("List") {
        Some(item_kind) if is_list => item_kind,
        _ => return Box::new(std::iter::once(object)),
    };
    // The API server leaves these out of the items of a typed list. Each item gets a copy, so they must be short.
    let shared: Vec<_> = [("kind", item_kind), ("apiVersion", text(&object["apiVersion"]))]
        .into_iter()
        .filter(|(_, value)| !item_kind.is_empty() && (1..=2 * LONGEST_NAME + 1).contains(&value.len()))
        .map(|(field, value)| (field, Value::from(value)))
        .collect();
    let items = if let Value::Array(items) = object["items"].take() { items } else { Vec::new() };
    Box::new(items.into_iter().flat_map(move |mut item| {
        if let Value::Object(fields) = &mut item {
            for (field, value) in &shared {
                fields.entry(*field).or_insert_with(|| value.clone());
            }
        }
        flatten(item)
    }))
}
