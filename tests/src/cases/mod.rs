//! Plays the case files in `tests/cases`, whose README gives their format.

mod deletions;
mod format;
mod player;
mod suite;

pub use format::Case;
pub use suite::{Play, Restarts, play_all};
