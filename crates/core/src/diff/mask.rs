//! Follows ignored and yielded paths down a document.

use serde_json::Value;

use super::path::{Path, picks, selects};

/// The paths that a walk must leave alone, each cut down to the steps that remain from the current place.
#[derive(Debug, Clone, Default)]
pub(crate) struct Mask<'a>(Vec<&'a [String]>);

impl<'a> Mask<'a> {
    pub fn new(paths: &'a [Path]) -> Self {
        Self(paths.iter().map(Path::steps).collect())
    }

    /// Whether a path ends here or above.
    pub fn covers(&self) -> bool {
        self.0.iter().any(|rest| rest.is_empty())
    }

    /// Whether no path reaches this place.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn field(&self, name: &str) -> Self {
        self.descend(|step| step == "*" || step == name)
    }

    pub fn item(&self, index: usize, item: &Value) -> Self {
        self.descend(|step| picks(step, index, item))
    }

    /// The step `key=value` by which a path picks this item.
    pub fn selector(&self, item: &Value) -> Option<&'a str> {
        self.0.iter().filter_map(|rest| rest.first()).map(String::as_str).find(|step| selects(step, item))
    }

    fn descend(&self, follows: impl Fn(&str) -> bool) -> Self {
        let next = |rest: &&'a [String]| match rest.split_first() {
            Some((step, rest)) => follows(step).then_some(rest),
            None => Some(*rest),
        };
        Self(self.0.iter().filter_map(next).collect())
    }
}
