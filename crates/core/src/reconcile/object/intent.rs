//! What a command for an object is to achieve.

use serde_json::Value;

use super::addition_removal::Addition;
use crate::diff::Path;
use crate::kubernetes::api_error::ApiError;
use crate::model::bundle_id::BundleId;
use crate::model::live::Drift;
use crate::plan::conflict_search::ConflictSearch;
use crate::protocol::message::Lane;

#[derive(Debug, Clone)]
pub enum Intent {
    /// Finds out, by an empty dry run, whether the Bundle's ServiceAccount may write the object.
    CheckAccess,
    /// The same for another Bundle that declares the object.
    CheckClaim(BundleId),
    /// Learns the settled form by a dry run.
    Settle,
    /// Creates the object, or applies its declaration.
    Apply(ApplyCause),
    /// Patches drift away.
    Repair {
        target: Value,
        drift: Drift,
    },
    /// Makes the whole change of a new declaration as one patch. An apply follows.
    Rewrite {
        target: Value,
    },
    /// One step of the search for the undeclared fields that conflict with the declaration.
    SearchConflicts(Box<ConflictSearch>),
    /// Tells an invalid declaration from an impossible change, by a dry run of creating it.
    Validate(ApiError),
    /// Puts every entry of `managedFields` under the declared version, since the server cannot convert to another.
    MigrateVersions,
    /// Finds out whether the server has ignored the changes at these paths, by a dry run of creating a copy.
    TryCopy(Vec<Path>),
    /// Records the ignored paths in the tracking.
    RecordIgnored(Vec<Path>),
    /// Removes hand-added fields.
    RemoveAdditions {
        additions: Vec<Addition>,
        dry_run: bool,
    },
    /// Gives up the ownership of fields: to orphan the object, or to adopt it without removing any.
    Disown,
    HandOver(BundleId),
    RemoveHookFinalizer,
    Delete,
}

#[derive(Debug, Clone)]
pub enum ApplyCause {
    NewDeclaration,
    /// It undoes this drift.
    Repair(Drift),
    /// The server now stores the declaration differently, and the reply gives the new settled form.
    Resettle,
}

impl Intent {
    pub fn lane(&self) -> Lane {
        match self {
            Self::Apply(ApplyCause::Resettle) | Self::RemoveAdditions { .. } => Lane::Repair,
            _ if self.drift().is_some() => Lane::Repair,
            _ => Lane::Bulk,
        }
    }

    /// The drift that it undoes, if it is a repair.
    pub fn drift(&self) -> Option<&Drift> {
        match self {
            Self::Apply(ApplyCause::Repair(drift)) | Self::Repair { drift, .. } => Some(drift),
            Self::SearchConflicts(search) => search.drift.as_ref(),
            _ => None,
        }
    }

    pub fn is_dry_run(&self) -> bool {
        match self {
            Self::CheckAccess | Self::CheckClaim(_) | Self::Settle | Self::Validate(_) | Self::TryCopy(_) => true,
            Self::SearchConflicts(search) => !search.is_done(),
            Self::RemoveAdditions { dry_run, .. } => *dry_run,
            Self::Apply(_)
            | Self::Repair { .. }
            | Self::Rewrite { .. }
            | Self::MigrateVersions
            | Self::RecordIgnored(_)
            | Self::Disown
            | Self::HandOver(_)
            | Self::RemoveHookFinalizer
            | Self::Delete => false,
        }
    }
}
