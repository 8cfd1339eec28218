//! Whether a command is still valid. The applier asks in the order of this file, and drops it at the first refusal.

use jiff::Timestamp;

use crate::message::{Action, Command, Write};
use crate::refusal::{Category, Refusal};

const CHANGED: &str = "the Bundle has changed since this was planned";

fn require(holds: bool, why_not: &str) -> Result<(), Refusal> {
    if holds { Ok(()) } else { Err(Refusal::new(Category::Conflict, why_not)) }
}

/// Checks a command against the applier's watch of its Bundle, which may be behind.
pub fn check_view(command: &Command, generation: i64, writes: bool) -> Result<(), Refusal> {
    require(!command.writes_object() || (generation == command.generation && writes), CHANGED)
}

pub fn is_delete(command: &Command) -> bool {
    matches!(command.action, Action::Object { write: Write::Delete { .. }, .. })
}

/// Whether the server itself must be asked for the Bundle first, since a delete cannot be taken back.
pub fn needs_fresh_read(command: &Command) -> bool {
    is_delete(command)
}

/// Checks a command against the uid and generation that the server has just given for its Bundle's name, if any.
pub fn check_fresh_read(command: &Command, stored: Option<(&str, i64)>) -> Result<(), Refusal> {
    require(stored == Some((&command.bundle.uid, command.generation)), CHANGED)
}

pub fn check_deadline(command: &Command, now: Timestamp) -> Result<(), Refusal> {
    require(
        now <= command.deadline,
        "its deadline passed before its turn came; if that persists, add appliers or check the clocks",
    )
}
