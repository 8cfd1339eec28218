//! Turns the objects that a Bundle lists into declarations, each with one key and one digest.

mod annotations;
mod containers;
mod content;
mod encryption;
mod hook;
mod identity;
mod list;
mod object;
mod secret;

pub use annotations::{keep_marks, keep_of, wave_of};
pub use containers::served_kinds;
pub use content::Content;
pub use encryption::check_decrypted;
pub use hook::{DeletePolicy, Dialect, Hook, Phase, check_hook, is_helm_test};
pub use identity::{check_identity, key_of};
pub use list::flatten;
pub use object::{Declaration, digest};
