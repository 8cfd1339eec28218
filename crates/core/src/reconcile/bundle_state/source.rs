//! What the Bundle's state says about its source.

use super::BundleState;
use crate::bundle::{CONFIRMING, SourceReason};
use crate::plan::reason::Reason;
use crate::protocol::message::BundleMeta;
use crate::source::state::SourceState;

pub(super) fn prune_hold(meta: &BundleMeta) -> Option<&str> {
    meta.source.as_ref()?.hold.as_deref()
}

impl BundleState {
    pub fn source(&self) -> Option<&SourceState> {
        self.meta()?.source.as_deref()
    }

    /// Whether it has a source that has never given a revision.
    pub fn is_unfetched(&self) -> bool {
        self.source().is_some() && self.revisions().is_none()
    }

    /// Whether it has no status yet, and nothing to say but that its source is being fetched.
    pub fn is_new_and_fetching(&self) -> bool {
        self.is_unfetched()
            && self.source().is_some_and(|source| source.reason == SourceReason::Fetching)
            && self.stored_status().is_some_and(|status| status.observed_generation == 0)
    }

    /// Why it is not in sync, if its source is new or has been edited.
    pub fn awaited_source(&self) -> Option<Reason> {
        let source = self.source().filter(|source| !source.has_content && !self.is_deleting())?;
        Some(Reason::AwaitingSource(match source.reason {
            SourceReason::Fetching => source.message.clone(),
            reason => format!("{reason}: {}", source.message),
        }))
    }

    /// Why nothing may be pruned at present.
    pub fn prune_hold(&self) -> Option<&str> {
        prune_hold(self.meta()?)
    }

    /// The refresh that the status may echo. One that asks for the source is echoed once the fetcher has answered it.
    pub fn refreshed(&self) -> Option<&String> {
        let asked = self.refresh()?;
        match self.source().filter(|_| !asked.starts_with(CONFIRMING) && !self.is_deleting()) {
            Some(source) if source.refreshed.as_ref() != Some(asked) => self.stored_status()?.refreshed.as_ref(),
            _ => Some(asked),
        }
    }
}
