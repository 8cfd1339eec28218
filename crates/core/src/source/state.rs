//! How a Bundle's source stands, from what is stored on the Bundle.

use serde::{Deserialize, Serialize};

use super::order::{Lost, Position};
use super::record::{Content, Record};
use crate::bundle::{Packed, Resolved, Source, SourceReason};
use crate::model::origins::Origins;

/// All that is stored of a source.
#[derive(Debug, Clone)]
pub struct Stored {
    pub fingerprint: String,
    pub packed: Option<Packed>,
    pub record: Option<Record>,
    /// The annotation `trueup.dev/pinned`, which holds the fingerprint that the source had then.
    pub pinned: Option<String>,
    origins: Origins,
    repository: Option<String>,
}

/// The values of a Bundle's annotations.
#[derive(Clone, Copy, Default)]
pub struct Annotations<'a> {
    pub record: Option<&'a str>,
    pub pinned: Option<&'a str>,
    pub origins: Option<&'a str>,
}

/// What the differ needs to know.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct SourceState {
    pub reason: SourceReason,
    pub message: String,
    /// Whether the current revision is one that the source as it is now has given, or that a person has chosen.
    pub has_content: bool,
    pub resolved: Option<Resolved>,
    pub refreshed: Option<String>,
    /// Why nothing may be pruned.
    pub hold: Option<String>,
    pub approval: Option<String>,
    pub warnings: Vec<String>,
    /// The repository with whose other Bundles it may trade objects. Only the watcher needs this and the next.
    #[serde(skip)]
    pub repository: Option<String>,
    /// What has left it, and is the cause of `hold`.
    #[serde(skip)]
    pub lost: Option<Lost>,
}

/// What becomes of objects that a source has given.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Course {
    Publish,
    /// The current revision has them.
    Keep,
    /// The Bundle is pinned, or they are what has just been rolled back.
    Withhold,
}

impl Stored {
    pub fn new(source: &Source, packed: Option<Packed>, annotations: Annotations) -> Self {
        Self {
            fingerprint: source.fingerprint(),
            record: Record::read(annotations.record),
            pinned: annotations.pinned.filter(|_| packed.is_some()).map(Into::into),
            origins: Origins::read(annotations.origins),
            repository: Position::of(source).map(|(repository, _)| repository),
            packed,
        }
    }

    fn last_content(&self) -> Option<&Content> {
        self.record.as_ref()?.content.as_ref()
    }

    /// The last that a source has given, if the current revision has that.
    pub fn current_content(&self) -> Option<&Content> {
        let current = &self.packed.as_ref()?.current;
        self.last_content().filter(|content| content.digest == current.digest)
    }

    /// The last that a source has given, if an automatic rollback has undone that. Only such a one has no origin.
    pub fn undone_content(&self) -> Option<&Content> {
        if self.is_rolled_back() && self.current_content().is_none() { self.last_content() } else { None }
    }

    fn is_rolled_back(&self) -> bool {
        self.packed.as_ref().is_some_and(|it| it.current.restores.is_some() && self.origins.of(&it.current).is_none())
    }

    /// The arguments say whether the objects are those of the current revision, and those that were undone.
    pub fn course(&self, are_current: bool, are_undone: bool) -> Course {
        match self.undone_content() {
            _ if self.pinned.is_some() => Course::Withhold,
            Some(_) if are_undone => Course::Withhold,
            // Only a new revision ends RolledBack.
            None if are_current => Course::Keep,
            _ => Course::Publish,
        }
    }

    pub fn resolved(&self) -> Option<&Resolved> {
        let from_history = || self.origins.source_of(&self.packed.as_ref()?.current);
        self.current_content().map(|content| &content.commit).or_else(from_history)
    }

    pub fn state(&self) -> SourceState {
        let content = self.current_content().or(self.undone_content());
        let has_content = content.is_some_and(|content| content.source == self.fingerprint)
            || self.pinned.as_ref() == Some(&self.fingerprint);
        let record = self.record.as_ref();
        let (reason, message) = match record.filter(|record| record.source == self.fingerprint) {
            _ if self.pinned.is_some() => {
                let why =
                    "a rollback has pinned the Bundle, so it does not follow its source; `trueup resume` lifts that";
                (SourceReason::Pinned, why.into())
            }
            Some(record) if record.reason.is_problem() || record.reason == SourceReason::Fetching => {
                (record.reason, record.message.clone())
            }
            Some(record) if has_content && record.reason == SourceReason::Current => {
                (record.reason, record.message.clone())
            }
            _ => {
                (SourceReason::Fetching, "it is being fetched; if this lasts, check that the fetcher is running".into())
            }
        };
        let hold = match record {
            Some(record) => record.hold.as_ref().map(|hold| hold.why.clone()),
            // A hold may have been lost with the record.
            None => self.pinned.is_none().then(|| "the source has not been fetched".into()),
        };
        SourceState {
            reason,
            message,
            has_content,
            resolved: self.resolved().cloned(),
            refreshed: record.and_then(|record| record.refreshed.clone()),
            hold,
            approval: self.current_content().and_then(|content| content.approval.clone()),
            warnings: self.current_content().map(|content| content.warnings.clone()).unwrap_or_default(),
            repository: self.repository.clone(),
            lost: record.and_then(|record| Some(record.hold.as_ref()?.lost.clone())),
        }
    }
}
