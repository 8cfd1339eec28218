//! Reads a stream of JSON documents.

use serde_json::Value;

use super::error::{Each, Error, line_breaks};
use super::limits::{CONTAINER_VALUES, check_limits};
use super::scalar;

/// Whether all of the text is JSON values, one after another. YAML in flow style starts the same way.
pub(super) fn is_json(text: &str) -> bool {
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<serde::de::IgnoredAny>();
    text.trim_start().starts_with(['{', '[']) && values.all(|value| value.is_ok())
}

pub(super) fn read(text: &str, each: &mut Each) -> Result<(), Error> {
    let mut line = 1;
    let mut counted = 0;
    let mut documents = serde_json::Deserializer::from_str(text).into_iter::<&serde_json::value::RawValue>();
    while let Some(Ok(document)) = documents.next() {
        let start = documents.byte_offset() - document.get().len();
        line += line_breaks(&text.as_bytes()[counted..start]);
        counted = start;
        check_size(document.get()).map_err(|cause| Error { line, cause })?;
        let failed =
            |error: serde_json::Error| Error { line: line + error.line().saturating_sub(1), cause: error.to_string() };
        let mut value = serde_json::from_str(document.get()).map_err(failed)?;
        drop_fractions(&mut value);
        each(line, value)?;
    }
    Ok(())
}

fn drop_fractions(value: &mut Value) {
    match value {
        Value::Number(number) if number.is_f64() => {
            *number = number.as_f64().and_then(scalar::as_go_writes).unwrap_or(number.clone())
        }
        Value::Array(items) => {
            for item in items {
                drop_fractions(item);
            }
        }
        Value::Object(fields) => {
            for field in fields.values_mut() {
                drop_fractions(field);
            }
        }
        _ => {}
    }
}

/// Measures valid JSON before a tree is built of it.
fn check_size(json: &str) -> Result<(), String> {
    let mut depth = 0;
    let mut values = 0;
    let mut quoted = false;
    let mut escaped = false;
    for byte in json.bytes() {
        match byte {
            _ if escaped => escaped = false,
            b'\\' => escaped = true,
            b'"' => quoted = !quoted,
            _ if quoted => {}
            b'[' | b'{' => {
                depth += 1;
                values += CONTAINER_VALUES;
            }
            b']' | b'}' => depth -= 1,
            b',' => values += 1,
            _ => {}
        }
        check_limits(depth, values)?;
    }
    Ok(())
}
