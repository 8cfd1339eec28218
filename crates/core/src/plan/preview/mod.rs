//! What the reconciler would do, worked out beforehand from facts that a user can read.

mod fields;
mod history;
mod leftovers;

pub use self::fields::Preview;
pub use self::history::Past;
pub use self::leftovers::{Fate, Neighbour, Progress, Pruning, Readability, Tracked};
