//! What a user can do to a Bundle that exists.
//!
//! Each action returns as soon as it is stored. [`crate::wait`] tells when it has taken effect.

mod approve;
mod delete;
mod hold;
mod planned;
mod refresh;
mod rollback;
mod suspend;

pub use approve::approve;
pub use delete::{Deletion, delete};
pub use hold::{HoldTarget, end_hold, hold};
pub use planned::{Action, Plan};
pub use refresh::refresh;
pub(crate) use refresh::{confirm, new_refresh};
pub use rollback::roll_back;
pub use suspend::{resume, suspend};
