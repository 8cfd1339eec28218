//! Turns the objects that a Bundle lists into declarations, each with one key and one digest.

mod annotations;
mod content;
mod encryption;
mod identity;
mod list;
mod object;
mod secret;

pub use annotations::{keep_marks, keep_of, wave_of};
pub use content::Content;
pub use encryption::check_decrypted;
pub use identity::check_identity;
pub use list::flatten;
pub use object::{Declaration, digest};
