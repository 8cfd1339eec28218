//! Who has made each revision, and from what. The Bundle's annotation `trueup.dev/origins` keeps that.
//!
//! An entry names its revision by number and digest, since a client that does not know of it may publish too.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::bundle::{Packed, Resolved, Revision};

const FORMAT: u32 = 1;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Origin {
    /// What was done, such as `apply -f manifests`.
    pub from: String,
    /// The user, as the client that published it has reported. The audit log has the proof.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub by: String,
    /// For a revision that a source has given.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<Resolved>,
}

impl From<Resolved> for Origin {
    fn from(source: Resolved) -> Self {
        Self { from: source.short(), by: source.author.clone(), source: Some(source) }
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.source {
            Some(source) => source.fmt(f),
            None if self.by.is_empty() => f.write_str(&self.from),
            None => write!(f, "{}, by {}", self.from, self.by),
        }
    }
}

#[derive(Debug, Clone, Default)]
pub struct Origins(BTreeMap<String, Origin>);

impl Origins {
    /// An annotation that cannot be read gives none.
    pub fn read(annotation: Option<&str>) -> Self {
        #[derive(Deserialize)]
        struct Stored {
            v: u32,
            revisions: BTreeMap<String, Origin>,
        }
        let stored = annotation.and_then(|text| serde_json::from_str::<Stored>(text).ok());
        Self(stored.filter(|stored| stored.v == FORMAT).map(|stored| stored.revisions).unwrap_or_default())
    }

    pub fn of(&self, revision: &Revision) -> Option<&Origin> {
        self.0.get(&key(revision))
    }

    /// What a source has given a revision's content from, also if the revision only restores that.
    pub fn source_of(&self, revision: &Revision) -> Option<&Resolved> {
        let suffix = format!("-{}", short_digest(revision));
        self.0.iter().filter(|(key, _)| key.ends_with(&suffix)).find_map(|(_, origin)| origin.source.as_ref())
    }

    /// The annotation for `packed`, whose current revision is new and has `origin`.
    pub fn with(mut self, packed: &Packed, origin: Origin) -> String {
        // A restored revision may outlast the one that names its commit.
        let is_needed = |known: &String, origin: &Origin, kept: &Revision| {
            *known == key(kept) || (origin.source.is_some() && known.ends_with(&format!("-{}", short_digest(kept))))
        };
        self.0.retain(|known, origin| packed.revisions().any(|kept| is_needed(known, origin, kept)));
        self.0.insert(key(&packed.current), origin);
        json!({"v": FORMAT, "revisions": self.0}).to_string()
    }
}

fn key(revision: &Revision) -> String {
    format!("{}-{}", revision.revision, short_digest(revision))
}

fn short_digest(revision: &Revision) -> String {
    revision.digest.chars().take(8).collect()
}
