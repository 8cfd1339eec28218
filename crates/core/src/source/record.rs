//! What the fetcher has found of a Bundle's source. It is the annotation `trueup.dev/source`.
//!
//! It is written along with `spec.packed`, so the two always agree. The status could not hold it: that has one writer.

use serde::{Deserialize, Serialize};

use super::order::Lost;
use crate::bundle::{Resolved, SourceReason};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Record {
    v: u32,
    /// The fingerprint of the source that the reason is about.
    pub source: String,
    pub reason: SourceReason,
    pub message: String,
    /// The value of `trueup.dev/refresh` that has been answered.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub refreshed: Option<String>,
    /// The last that a source has given.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub content: Option<Content>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hold: Option<PruneHold>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Content {
    /// The fingerprint of the source that gave it.
    pub source: String,
    /// The digest of the revision that holds it.
    pub digest: String,
    pub commit: Resolved,
    /// What it was made from. While that is the same, nothing is rendered.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub inputs: Option<Inputs>,
    /// Why its rollout needs approval, whatever the Bundle's options are.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approval: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Inputs {
    /// The key of the files.
    pub files: String,
    /// A digest of what is used of each Secret and ConfigMap. The object's uid is part of it, so it confirms no guess.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub versions: Vec<String>,
    /// Whether the files declare Bundles of the same repository. After a restart, only a render tells which.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub declares_bundles: bool,
}

/// Objects have left the Bundle that another may be about to declare, so nothing is pruned.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct PruneHold {
    pub lost: Lost,
    pub why: String,
}

impl Record {
    const FORMAT: u32 = 1;

    pub fn new(source: String) -> Self {
        let reason = SourceReason::Fetching;
        let message = String::new();
        Self { v: Self::FORMAT, source, reason, message, refreshed: None, content: None, hold: None }
    }

    /// One that cannot be read counts as none, and the source is fetched anew.
    pub fn read(annotation: Option<&str>) -> Option<Self> {
        serde_json::from_str(annotation?).ok().filter(|record: &Self| record.v == Self::FORMAT)
    }

    /// Whether it is worth a write. The words in which a server is down may differ at each try.
    pub fn is_news_beside(&self, stored: &Self) -> bool {
        match self.reason {
            SourceReason::Unreachable => *stored != Self { message: stored.message.clone(), ..self.clone() },
            _ => stored != self,
        }
    }
}
