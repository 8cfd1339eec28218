//! Decides whose an object is.

use crate::model::bundle_id::BundleId;
use crate::model::live::Live;
use crate::model::tracking::Tracking;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Ownership<'a> {
    /// It carries this Bundle's tracking.
    Ours(&'a Tracking),
    /// Another Bundle had it first.
    Other(&'a BundleId),
    /// It is free to be created or adopted.
    Nobody,
}

/// `holder` is the Bundle that is known to hold the object: one that exists, and [`can_hold`] it.
pub fn verdict<'a>(bundle: &BundleId, live: Option<&'a Live>, holder: Option<&'a BundleId>) -> Ownership<'a> {
    if let Some(tracking) = live.and_then(|live| live.tracked_by(&bundle.uid)) {
        return Ownership::Ours(tracking);
    }
    match holder {
        Some(other) if other != bundle => Ownership::Other(other),
        _ => Ownership::Nobody,
    }
}

/// Whether the Bundle that an object's tracking names, and that exists, holds the object.
///
/// One that does not watch the kind could never let go of it. Tracking that trueup did not write counts for nothing.
pub fn can_hold(bundle: &BundleId, watches_kind: bool, live: &Live) -> bool {
    watches_kind && live.tracked_by(&bundle.uid).is_some()
}

impl Ownership<'_> {
    /// Whether the declaration with this digest is the one that was last applied.
    pub fn is_current(&self, digest: &str) -> bool {
        matches!(self, Self::Ours(tracking) if tracking.digest == digest)
    }
}
