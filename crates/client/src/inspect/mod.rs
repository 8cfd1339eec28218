//! Looks at a Bundle's objects, and at what they own, as the user.

mod object;
mod permission;
mod pulse;
mod relatives;

pub use self::object::{Inspected, Occurrence, inspect};
pub use self::permission::may_watch;
pub use self::pulse::Pulse;
pub use self::relatives::Relatives;
