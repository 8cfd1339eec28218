//! Errors in a file, and the lines that they name.

use serde_json::Value;

/// Why input was refused, and where.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
#[error("line {line}: {cause}")]
pub struct Error {
    pub line: usize,
    pub cause: String,
}

/// Takes a document and its first line. An error ends the reading.
pub(super) type Each<'a> = dyn FnMut(usize, Value) -> Result<(), Error> + 'a;

pub(super) fn line_breaks(bytes: &[u8]) -> usize {
    bytes.iter().filter(|byte| **byte == b'\n').count()
}
