//! Reads YAML and JSON into the values that kubectl would send.
//!
//! ```
//! use serde_json::json;
//! use trueup_core::manifest::Reader;
//!
//! let mut documents = Vec::new();
//! Reader::default().read(b"mode: 0644\nopen: no\n---\n# nothing\n", |_line, value| Ok(documents.push(value)))?;
//! assert_eq!(documents, [json!({"mode": 420, "open": false})]);
//! # Ok::<(), trueup_core::manifest::Error>(())
//! ```

mod scalar;
mod yaml;

use std::borrow::Cow;

use serde_json::Value;

/// The deepest nesting of maps and lists in a document.
pub const MAX_DEPTH: usize = 100;
/// The most values in one document, with aliases expanded.
pub const MAX_VALUES: usize = 8_000_000;
/// The most bytes that aliases may add to all that one [`Reader`] reads.
pub const MAX_ALIAS_BYTES: usize = 256 << 20;

/// Why input was refused, and where.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
#[error("line {line}: {cause}")]
pub struct Error {
    pub line: usize,
    pub cause: String,
}

/// Reads any number of files, within one limit for them all.
#[derive(Debug)]
pub struct Reader {
    alias_bytes: usize,
    most_alias_bytes: usize,
}

impl Default for Reader {
    fn default() -> Self {
        Self::with_alias_limit(MAX_ALIAS_BYTES)
    }
}

impl Reader {
    /// A reader with another limit than [`MAX_ALIAS_BYTES`].
    pub fn with_alias_limit(bytes: usize) -> Self {
        Self { alias_bytes: 0, most_alias_bytes: bytes }
    }

    /// Hands each document that is not empty to `each`, with its first line. An error from `each` ends the reading.
    pub fn read(
        &mut self,
        bytes: &[u8],
        mut each: impl FnMut(usize, Value) -> Result<(), String>,
    ) -> Result<(), Error> {
        let text = decode(bytes)?;
        let mut each = |line, value| each(line, value).map_err(|cause| Error { line, cause });
        if is_json(&text) {
            return read_json(&text, &mut each);
        }
        yaml::read(&text, self, &mut each)
    }
}

type Each<'a> = dyn FnMut(usize, Value) -> Result<(), Error> + 'a;

fn decode(bytes: &[u8]) -> Result<Cow<'_, str>, Error> {
    let broken = |line| Error { line, cause: "this is not UTF-8 or UTF-16 text; save the file as UTF-8".into() };
    let wide = |bytes: &[u8], unit: fn([u8; 2]) -> u16| {
        let (units, odd) = bytes.as_chunks();
        let text = String::from_utf16(&units.iter().copied().map(unit).collect::<Vec<_>>());
        text.ok().filter(|_| odd.is_empty()).map(Cow::Owned).ok_or_else(|| broken(1))
    };
    let text = match bytes {
        [0xFF, 0xFE, rest @ ..] => wide(rest, u16::from_le_bytes)?,
        [0xFE, 0xFF, rest @ ..] => wide(rest, u16::from_be_bytes)?,
        [0xEF, 0xBB, 0xBF, bytes @ ..] | bytes => Cow::Borrowed(
            str::from_utf8(bytes).map_err(|error| broken(1 + line_breaks(&bytes[..error.valid_up_to()])))?,
        ),
    };
    // The YAML parser would take a NUL for the end of the input, and lose all that follows.
    text.find('\0').map_or(Ok(()), |at| Err(broken(1 + line_breaks(&text.as_bytes()[..at]))))?;
    Ok(text)
}

fn line_breaks(bytes: &[u8]) -> usize {
    bytes.iter().filter(|byte| **byte == b'\n').count()
}

/// Whether all of the text is JSON values, one after another. YAML in flow style starts the same way.
fn is_json(text: &str) -> bool {
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<serde::de::IgnoredAny>();
    text.trim_start().starts_with(['{', '[']) && values.all(|value| value.is_ok())
}

fn read_json(text: &str, each: &mut Each) -> Result<(), Error> {
    let (mut line, mut counted) = (1, 0);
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
        Value::Array(items) => items.iter_mut().for_each(drop_fractions),
        Value::Object(fields) => fields.values_mut().for_each(drop_fractions),
        _ => {}
    }
}

/// Measures valid JSON before a tree is built of it.
fn check_size(json: &str) -> Result<(), String> {
    let (mut depth, mut values, mut quoted, mut escaped) = (0, 0, false, false);
    for byte in json.bytes() {
        match byte {
            _ if escaped => escaped = false,
            b'\\' => escaped = true,
            b'"' => quoted = !quoted,
            _ if quoted => {}
            b'[' | b'{' => (depth, values) = (depth + 1, values + CONTAINER_VALUES),
            b']' | b'}' => depth -= 1,
            b',' => values += 1,
            _ => {}
        }
        check_limits(depth, values)?;
    }
    Ok(())
}

/// A map or list takes the memory of several plain values.
const CONTAINER_VALUES: usize = 4;

fn check_limits(depth: usize, values: usize) -> Result<(), String> {
    if depth > MAX_DEPTH {
        return Err(format!("this is nested more than {MAX_DEPTH} deep"));
    }
    if values > MAX_VALUES {
        return Err(format!("this document has over {MAX_VALUES} values; split it into several"));
    }
    Ok(())
}
