//! What one evaluation of a CEL expression may spend, and on what.

use std::collections::HashMap;
use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::{Mutex, PoisonError};

use cel::ExecutionError;
use regex::{Regex, RegexBuilder};

/// About the number of values that one evaluation may read.
const BUDGET: i64 = 200_000;
/// A pattern is priced by the first of these sizes, in KiB, that it fits into once it is compiled.
const PATTERN_SIZES: [usize; 5] = [4, 32, 256, 2048, 10_240];

#[derive(Default)]
pub(super) struct Budget {
    spent: AtomicI64,
    /// The compiled patterns and their sizes, so that a loop pays for compiling only once.
    patterns: Mutex<HashMap<String, (Regex, usize)>>,
}

impl Budget {
    pub fn is_spent(&self) -> bool {
        self.spent.load(Ordering::Relaxed) > BUDGET
    }

    /// Charges for a value's size, and `factor` for each of its items.
    pub fn read(&self, value: cel::Value, factor: i64) -> Result<cel::Value, ExecutionError> {
        let item_count = match &value {
            cel::Value::List(items) => items.len(),
            cel::Value::Map(map) => map.map.len(),
            _ => 0,
        };
        self.spend(weight(&value) + item_count as i64 * (factor - 1))?;
        Ok(value)
    }

    /// CEL's `matches`. A few characters can compile to megabytes, and a search takes up to that times the text.
    pub fn matches(&self, text: &str, pattern: &str) -> Result<bool, ExecutionError> {
        let mut patterns = self.patterns.lock().unwrap_or_else(PoisonError::into_inner);
        if !patterns.contains_key(pattern) {
            patterns.insert(pattern.into(), self.compile(pattern)?);
        }
        let (regex, size) = &patterns[pattern];
        self.spend((text.len() * size / 64) as i64)?;
        Ok(regex.is_match(text))
    }

    fn compile(&self, pattern: &str) -> Result<(Regex, usize), ExecutionError> {
        for size in PATTERN_SIZES {
            self.spend((16 * pattern.len() + 8 * size) as i64)?;
            match RegexBuilder::new(pattern).size_limit(size << 10).build() {
                Ok(regex) => return Ok((regex, size)),
                Err(regex::Error::CompiledTooBig(_)) => {}
                Err(_) => break,
            }
        }
        Err(ExecutionError::function_error("matches", "the pattern is not valid"))
    }

    fn spend(&self, cost: i64) -> Result<(), ExecutionError> {
        self.spent.fetch_add(cost, Ordering::Relaxed);
        if self.is_spent() { Err(ExecutionError::function_error("rule", "over budget")) } else { Ok(()) }
    }
}

fn weight(value: &cel::Value) -> i64 {
    1 + match value {
        cel::Value::List(items) => items.iter().map(weight).sum(),
        cel::Value::Map(map) => map.map.values().map(weight).sum(),
        cel::Value::String(text) => text.len() as i64 / 64,
        cel::Value::Bytes(bytes) => bytes.len() as i64 / 64,
        _ => 0,
    }
}
