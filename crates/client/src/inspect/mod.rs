//! Looks at a Bundle's objects, and at what they own, as the user.

mod object;
mod relatives;

pub use self::object::{Inspected, Occurrence, Pulse, inspect};
pub use self::relatives::Relatives;
