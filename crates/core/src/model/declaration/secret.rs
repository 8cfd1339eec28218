//! Gives a declared Secret the one form in which it is compared and applied.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::Value;

use crate::kubernetes::object::as_map;

const SECRET_FIELDS: [&str; 5] = ["apiVersion", "kind", "metadata", "type", "immutable"];

/// Moves `stringData` into `data`, since the server never removes a key that was applied as `stringData`.
///
/// A value that is not valid is left out, so that it goes no further than this.
pub(super) fn fold_string_data(secret: &mut Value) -> Result<(), String> {
    let fields = as_map(secret);
    let mut data = serde_json::Map::new();
    let mut flaw = None;
    for (field, encoded) in [("data", true), ("stringData", false)] {
        let entries = match fields.remove(field) {
            Some(Value::Object(entries)) => entries,
            None | Some(Value::Null) => continue,
            Some(_) => {
                flaw = Some(format!("{field} must be a map"));
                continue;
            }
        };
        for (entry, value) in entries {
            let bytes = match value {
                Value::Null => Ok(Vec::new()),
                Value::String(plain) if !encoded => Ok(plain.into_bytes()),
                Value::String(base64) => LENIENT_BASE64
                    .decode(base64.replace(['\r', '\n'], ""))
                    .map_err(|_| "is not base64; encode it, or move it to stringData"),
                _ => Err("is not a string; put it in quotes"),
            };
            match bytes {
                Ok(bytes) => {
                    data.insert(entry, STANDARD.encode(bytes).into());
                }
                Err(why) => flaw = Some(format!("{field}.{entry} {why}")),
            }
        }
    }
    // A misspelt `stringData` keeps its name, for the server to refuse.
    for (field, value) in fields.iter_mut() {
        if !SECRET_FIELDS.contains(&field.as_str()) {
            *value = "withheld".into();
        }
    }
    if !data.is_empty() {
        fields.insert("data".into(), data.into());
    }
    match flaw {
        Some(why) => Err(why),
        None => Ok(()),
    }
}

/// Go, unlike the standard engine, accepts unused bits in the last character.
const LENIENT_BASE64: base64::engine::GeneralPurpose = base64::engine::GeneralPurpose::new(
    &base64::alphabet::STANDARD,
    base64::engine::GeneralPurposeConfig::new().with_decode_allow_trailing_bits(true),
);
