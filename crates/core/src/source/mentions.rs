//! Which objects a source that cannot be rendered may come to declare, going by the words in its files.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::select::Selection;
use crate::bundle::SourceReason;
use crate::kubernetes::object::Document;

const MOST_WORDS: usize = 50_000;
/// The length of what kustomize appends to a generated name.
const HASH_SUFFIX: usize = 10;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Mentions {
    Words(BTreeSet<String>),
    /// Its files could not all be read.
    Anything,
}

/// Text in UTF-16 has a NUL between its letters.
fn words_in(text: &str) -> BTreeSet<String> {
    let text = text.replace('\0', "");
    let words = text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| (1..=253).contains(&word.len()));
    words.map(str::to_ascii_lowercase).collect()
}

impl Mentions {
    pub fn nothing() -> Self {
        Self::Words(BTreeSet::new())
    }

    /// A file that is past a limit, or an LFS pointer, declares nothing.
    pub fn in_files(selection: &mut Selection) -> Self {
        selection.rewind();
        let mut mentions = Self::nothing();
        for (place, file) in selection.files.clone() {
            match selection.read(&place, &file.id) {
                Ok(bytes) => mentions.add(&String::from_utf8_lossy(&bytes)),
                Err(problem) if problem.reason == SourceReason::RenderFailed => {}
                Err(_) => return Self::Anything,
            }
        }
        mentions
    }

    pub fn in_objects(objects: &[Document]) -> Self {
        let mut mentions = Self::nothing();
        objects.iter().for_each(|object| mentions.add(&String::from_utf8_lossy(&object.0)));
        mentions
    }

    pub fn add(&mut self, text: &str) {
        if let Self::Words(words) = self {
            words.extend(words_in(text));
            if words.len() > MOST_WORDS {
                *self = Self::Anything;
            }
        }
    }

    /// A name counts if each of its parts occurs, since a kustomization may put it together from several.
    pub fn include(&self, name: &str) -> bool {
        let Self::Words(words) = self else { return true };
        let stem =
            name.rsplit_once('-').filter(|(_, suffix)| suffix.len() == HASH_SUFFIX).map_or(name, |(stem, _)| stem);
        words_in(stem).is_subset(words)
    }
}
