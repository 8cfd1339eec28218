//! The phases of an object, and the things that can happen to it. `state` says what each of those changes.

use std::time::Duration;

use jiff::Timestamp;

use super::addition_removal::Addition;
use super::contention::Contention;
use super::intent::ApplyCause;
use super::settlement::{Settlement, Unrestorable};
use crate::diff::Path;
use crate::kubernetes::api_error::ApiError;
use crate::model::bundle_id::BundleId;
use crate::model::compact::CompactSettled;
use crate::model::declaration::Declaration;
use crate::model::live::Drift;
use crate::plan::apply::Concessions;
use crate::plan::conflict_search::ConflictSearch;
use crate::plan::culprit::Clue;
use crate::plan::reason::Reason;

/// What the outcome of the last command calls for.
#[derive(Debug, Clone, Default)]
pub enum Phase {
    /// Nothing: what happens next follows from the object and its declaration alone.
    #[default]
    Idle,
    NeedsApply(ApplyCause),
    /// A write was refused. Dry runs are looking for undeclared fields that conflict with the declaration.
    SearchingConflicts(Box<ConflictSearch>),
    /// The update was refused. A dry-run create will tell Invalid from Immutable.
    Validating(Box<ApiError>),
    /// An apply has failed on an entry of `managedFields` under another version.
    MigratingVersions,
    /// An apply has left these changed fields as they were. A dry run will tell whether the server ignored them.
    CheckingIgnored(Vec<Path>),
    RecordingIgnored(Vec<Path>),
    /// The object is to be deleted if it still has this fingerprint, so that it can be created as declared.
    Recreating {
        fingerprint: String,
    },
    /// The server has accepted a delete of the object with this uid, and the watch has not shown that yet.
    AwaitingDeletion {
        uid: String,
    },
}

/// How far the current declaration has come.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Progress {
    /// It waits for waves and `dependsOn`.
    New,
    /// A patch has made the change. The apply that records ownership is still due.
    Patched,
    /// It has been applied. Later writes are repairs, which skip waves and `dependsOn`.
    Applied,
}

/// Whether the Bundle's ServiceAccount may write the object. Until that is confirmed, nothing about it is reported.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Access {
    Unconfirmed,
    Confirmed,
}

/// What the object showed when this differ first saw it. Only then may it be settled without asking the server.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum FirstLook {
    Due,
    /// It seems to have drifted meanwhile, so its dry run is as urgent as a repair.
    Drifted,
    Over,
}

/// When a command that has failed is tried again.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Retry {
    /// The server has refused it, and may change its mind with no event.
    WithBackoff,
    /// There was no answer.
    AfterOutage,
    /// No applier has taken it, as while the services start. That says nothing about the object.
    AwaitApplier,
    /// Our view was behind. The watch normally corrects it, and the back-off is for when it does not.
    OnChangeOrSoon,
    OnChangeOrAt(Option<Timestamp>),
    After(Duration),
    /// Only a change of the declaration or of the CRD can help.
    Never,
}

pub enum Transition {
    // From the reconciler.
    /// The Bundle's options or the object's kind have changed, so what was planned no longer holds.
    PlansOutdated,
    /// The server may now answer differently.
    SettlementOutdated,
    ObservationLost,
    /// A user has asked that nothing be put off any longer.
    Refreshed,

    // From looking at the object.
    /// It is another object of the same name, or it is gone.
    ObjectIsAnother,
    /// It carries this Bundle's tracking, so no other Bundle holds it.
    TrackingSeen,
    /// Its tracking names the current declaration.
    DeclarationSeen,
    /// It has this earlier declaration, or had it when it went.
    DefenceBegan(Box<Declaration>),
    DefenceEnded,
    FirstLook(FirstLook),
    DriftConfirmed(Vec<Path>),
    ContentionReviewed(Contention),
    /// It has come to rest, and nothing more follows from the event by which it was last seen.
    Rested,

    // From the outcome of a command.
    Entered(Phase),
    Progressed(Progress),
    Access(Access),
    Settled(Box<Settlement>, Timestamp),
    /// The reply to a repair has shown that the server now stores some fields differently.
    Resettled(CompactSettled),
    Unrestorable(Vec<Unrestorable>, Timestamp),
    Conceded(Concessions),
    /// A workload is about to be recreated without its pods. With what those use.
    PodsOrphaned(Option<Vec<String>>),
    /// The apply of the current declaration has been accepted.
    Applied,
    Repaired(Drift, Timestamp),
    /// With the fields that the server has filled in again.
    AdditionsTried(Vec<Addition>),
    /// No addition is left to try by a dry run, or one has turned out to be removable.
    AdditionDryRunsDone,
    AdditionsRefused(Vec<Addition>),
    ClaimConfirmed(BundleId),
    ClaimDenied(BundleId),
    Failed(Reason, Retry, Timestamp),
    /// What the error behind the failure points at.
    FailureTraced(Vec<Clue>),
    FailureCleared,
    /// Nothing is wrong any more, so the next failure is retried soon.
    Recovered,
}
