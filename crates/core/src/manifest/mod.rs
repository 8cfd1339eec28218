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

mod error;
mod json;
mod limits;
mod lines;
mod scalar;
mod yaml;

use std::borrow::Cow;

use serde_json::Value;

pub use error::Error;
pub use limits::{MAX_ALIAS_BYTES, MAX_DEPTH, MAX_VALUES};
#[doc(hidden)]
pub use lines::Lines;

use self::error::line_breaks;
use self::limits::AliasBudget;

/// Reads any number of files, within one limit for them all.
#[derive(Debug)]
pub struct Reader {
    aliases: AliasBudget,
}

impl Default for Reader {
    fn default() -> Self {
        Self::with_alias_limit(MAX_ALIAS_BYTES)
    }
}

impl Reader {
    /// A reader with another limit than [`MAX_ALIAS_BYTES`].
    pub fn with_alias_limit(bytes: usize) -> Self {
        Self { aliases: AliasBudget::new(bytes) }
    }

    /// Hands each document that is not empty to `each`, with its first line. An error from `each` ends the reading.
    pub fn read(
        &mut self,
        bytes: &[u8],
        mut each: impl FnMut(usize, Value) -> Result<(), String>,
    ) -> Result<(), Error> {
        let text = decode(bytes)?;
        let mut each = |line, value| each(line, value).map_err(|cause| Error { line, cause });
        if json::is_json(&text) {
            return json::read(&text, &mut each);
        }
        yaml::read(&text, &mut self.aliases, &mut each)
    }
}

/// The first document of a file, or null if it has none.
#[doc(hidden)]
pub fn first_document(bytes: &[u8]) -> Result<Value, Error> {
    let mut first = None;
    Reader::with_alias_limit(16 << 20).read(bytes, |_, document| {
        first.get_or_insert(document);
        Ok(())
    })?;
    Ok(first.unwrap_or_default())
}

/// Whether a file in a folder is read.
#[doc(hidden)]
pub fn has_manifest_ending(name: &str) -> bool {
    let ending = name.rsplit_once('.').map_or("", |(_, ending)| ending);
    ["yaml", "yml", "json"].iter().any(|known| ending.eq_ignore_ascii_case(known))
}

#[doc(hidden)]
pub fn decode(bytes: &[u8]) -> Result<Cow<'_, str>, Error> {
    let broken = |line| Error { line, cause: "this is not UTF-8 or UTF-16 text; save the file as UTF-8".into() };
    let wide = |bytes: &[u8], unit: fn([u8; 2]) -> u16| {
        let (units, odd) = bytes.as_chunks();
        let text = String::from_utf16(&units.iter().copied().map(unit).collect::<Vec<_>>());
        match text {
            Ok(text) if odd.is_empty() => Ok(Cow::Owned(text)),
            _ => Err(broken(1)),
        }
    };
    let text = match bytes {
        [0xFF, 0xFE, rest @ ..] => wide(rest, u16::from_le_bytes)?,
        [0xFE, 0xFF, rest @ ..] => wide(rest, u16::from_be_bytes)?,
        [0xEF, 0xBB, 0xBF, bytes @ ..] | bytes => Cow::Borrowed(
            str::from_utf8(bytes).map_err(|error| broken(1 + line_breaks(&bytes[..error.valid_up_to()])))?,
        ),
    };
    // The YAML parser would take a NUL for the end of the input, and lose all that follows.
    if let Some(at) = text.find('\0') {
        return Err(broken(1 + line_breaks(&text.as_bytes()[..at])));
    }
    Ok(text)
}
