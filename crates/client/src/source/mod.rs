//! Gives a Bundle a source, reads what that names, has it rendered, and stores what it gives.

mod declare;
mod inputs;
mod observer;
mod rendering;
mod schemas;
mod store;

use trueup_core::bundle::Source;
use trueup_core::source::upstream::Upstream;

pub use self::declare::{Followed, SourceChanges, declare};
pub use self::inputs::{Input, InputKind, Inputs, Supplies};
pub use self::observer::Observer;
pub use self::rendering::Session;
pub use self::schemas::complete;
pub use self::store::{Basis, Stored, needed_approval, store};

/// Its repository, reference and path, with nothing that may be secret.
pub fn describe(source: &Source) -> String {
    let Ok(Upstream { url, reference, .. }) = Upstream::of(source) else { return "a source that is not valid".into() };
    let path = if source.path.is_empty() { String::new() } else { format!(", path {}", source.path) };
    format!("{url}, {reference}{path}")
}
