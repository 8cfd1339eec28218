//! Gives a Bundle a source, reads what that names, and stores what it gives.

mod declare;
mod inputs;
mod schemas;
mod store;

use trueup_core::bundle::Source;
use trueup_core::source::git_url::GitUrl;
use trueup_core::source::reference::Reference;

pub use self::declare::{SourceChanges, declare};
pub use self::inputs::{Input, InputKind, Inputs};
pub use self::schemas::complete;
pub use self::store::{Basis, Stored, needed_approval, store};

/// Its repository, reference and path, with nothing that may be secret.
pub fn describe(source: &Source) -> String {
    let Some(git) = &source.git else { return "a source that this version does not know".into() };
    let url = GitUrl::parse(&git.url).map_or("a URL that is not valid".into(), |url| url.to_string());
    let path = if source.path.is_empty() { String::new() } else { format!(", path {}", source.path) };
    format!("{url}, {}{path}", Reference::of(git))
}
