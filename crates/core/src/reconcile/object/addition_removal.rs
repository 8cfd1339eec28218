//! Keeps track of which hand-added fields can be removed.
//!
//! kubectl comes to own the defaults of whatever it creates. Removing one changes nothing and its owner stays, so each
//! is tried only once.

use serde_json::Value;

use crate::diff::{Found, Path};

/// A field with its value. With another value it is another addition.
pub type Addition = (Path, Value);

#[derive(Debug, Clone, Default)]
pub struct AdditionRemoval {
    irremovable: Vec<Addition>,
    /// Whether a dry run has sorted out the additions that were there at first, so that a restart writes nothing.
    dry_runs_are_done: bool,
    /// Whether removing several at once has been refused.
    one_at_a_time: bool,
}

impl AdditionRemoval {
    pub fn removable(&self, added: &[Path], object: &Value) -> Vec<Addition> {
        let added = added.iter().filter_map(|path| Some((path.clone(), path.get(object)?.clone())));
        let most = if self.one_at_a_time { 1 } else { usize::MAX };
        added.filter(|addition| !self.irremovable.contains(addition)).take(most).collect()
    }

    pub fn needs_dry_run(&self) -> bool {
        !self.dry_runs_are_done
    }

    pub fn end_dry_runs(&mut self) {
        self.dry_runs_are_done = true;
    }

    /// Learns from a removal. `restored` has the fields that the server has filled in again.
    pub fn tried(&mut self, restored: Vec<Addition>) {
        for default in restored {
            self.give_up(default);
        }
    }

    /// One addition that must stay does not keep the others: from now on they are tried one at a time.
    pub fn refused(&mut self, additions: Vec<Addition>) {
        self.one_at_a_time = true;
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
