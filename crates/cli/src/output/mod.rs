//! Everything that reaches the terminal.

pub mod changes;
pub mod findings;
pub mod option_change;
pub mod progress;
pub mod published;
mod text;

pub use text::*;
