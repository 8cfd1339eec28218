//! Everything that reaches the terminal.

pub mod changes;
pub mod diff;
pub mod findings;
pub mod option_change;
pub mod progress;
pub mod published;
mod story;
mod text;

pub use text::*;
