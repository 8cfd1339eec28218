//! The bounds on what a file may cost to read.

/// The deepest nesting of maps and lists in a document.
pub const MAX_DEPTH: usize = 100;
/// The most values in one document, with aliases expanded.
pub const MAX_VALUES: usize = 8_000_000;
/// The most bytes that aliases may add to all that one [`Reader`](super::Reader) reads.
pub const MAX_ALIAS_BYTES: usize = 256 << 20;

/// A map or list takes the memory of several plain values.
pub(super) const CONTAINER_VALUES: usize = 4;

pub(super) fn check_limits(depth: usize, values: usize) -> Result<(), String> {
    if depth > MAX_DEPTH {
        return Err(format!("this is nested more than {MAX_DEPTH} deep"));
    }
    if values > MAX_VALUES {
        return Err(format!("this document has over {MAX_VALUES} values; split it into several"));
    }
    Ok(())
}

/// The bytes that expanding aliases has added, and may add.
#[derive(Debug)]
pub(super) struct AliasBudget {
    spent: usize,
    limit: usize,
}

impl AliasBudget {
    pub fn new(limit: usize) -> Self {
        Self { spent: 0, limit }
    }

    pub fn spend(&mut self, bytes: usize) -> Result<(), String> {
        self.spent += bytes;
        if self.spent > self.limit {
            return Err(format!(
                "aliases expand to over {} MiB; write the content out, or less of it",
                self.limit >> 20
            ));
        }
        Ok(())
    }
}
