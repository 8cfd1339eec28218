//! Keeps track of which hand-added fields can be removed.
//!
//! kubectl comes to own the defaults of whatever it creates. Removing one changes nothing and its owner stays, so each
//! is tried only once.

use serde_json::Value;

use crate::diff::{Found, Path};

/// A field with its value. With another value it is another addition.
pub(super) type Addition = (Path, Value);

#[derive(Default)]
pub(super) struct Tidying {
    irremovable: Vec<Addition>,
    /// Whether a dry run has sorted out the additions that were there at first, so that a restart writes nothing.
    pub rehearsed: bool,
    /// Whether removing several at once has been refused.
    singly: bool,
}

impl Tidying {
    pub fn removable(&self, added: &[Path], object: &Value) -> Vec<Addition> {
        let added = added.iter().filter_map(|path| Some((path.clone(), path.get(object)?.clone())));
        added
            .filter(|addition| !self.irremovable.contains(addition))
            .take(if self.singly { 1 } else { usize::MAX })
            .collect()
    }

    /// Learns from the object after a removal, and returns the fields that it has changed.
    pub fn accepted(&mut self, additions: Vec<Addition>, after: &Value) -> Vec<Path> {
        self.rehearsed = true;
        let mut changed = Vec::new();
        for (path, value) in additions {
            let left = path.get(after);
            changed.extend((left != Some(&value)).then(|| path.clone()));
            left.into_iter().for_each(|default| self.give_up((path.clone(), default.clone())));
        }
        changed
    }

    /// One addition that must stay does not keep the others: from now on they are tried one at a time.
    pub fn refused(&mut self, additions: Vec<Addition>) {
        self.singly = true;
        if let Ok([only]) = <[Addition; 1]>::try_from(additions) {
            self.give_up(only);
        }
    }

    /// Only the last value of a field is remembered, and only so many fields, so that edits cannot fill the memory.
    fn give_up(&mut self, addition: Addition) {
        self.irremovable.retain(|(path, _)| *path != addition.0);
        self.irremovable.drain(..self.irremovable.len().saturating_sub(2 * Found::FEW));
        self.irremovable.push(addition);
    }
}
