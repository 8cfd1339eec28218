//! What a user can do with Bundles, for the command line and for services that act on a user's behalf.
//!
//! It never prints. Results and warnings are values.

#![deny(clippy::print_stdout, clippy::print_stderr)]

mod bundles;
pub mod preview;
mod warning;

pub use bundles::{Bundle, Handle, MANAGER, Metadata, packed_spec};
pub use warning::Warning;
