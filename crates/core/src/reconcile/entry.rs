//! All that is known of one object that the Bundle declares or tracks.

use std::sync::Arc;

use jiff::Timestamp;
use serde_json::Value;

use super::Key;
use super::fights::Fights;
use super::ledger::{Gate, Report, Stage};
use super::tidying::{Addition, Tidying};
use crate::bundle::{JobRecord, SyncReason};
use crate::diff::{FieldSet, Path};
use crate::kubernetes::api_error::ApiError;
use crate::kubernetes::backoff::Backoff;
use crate::kubernetes::object::is_older;
use crate::model::bundle_id::BundleId;
use crate::model::compact::{CompactSettled, CompactSnapshot};
use crate::model::declaration::Declaration;
use crate::model::live::{Drift, Live};
use crate::plan::conflict_search::ConflictSearch;
use crate::protocol::message::{Command, Lane, Observed, Origin, Presence};

pub(super) struct Entry {
    pub key: Key,
    pub declaration: Option<Declaration>,
    pub seen: Seen,
    /// The resourceVersion of the watcher's last word on it, which a reply can be ahead of.
    pub watched: String,
    /// The event by which it was last seen, until nothing more follows from that.
    pub origin: Option<Arc<Origin>>,
    /// The origin of a write that another change has overtaken, which the next try keeps.
    pub overtaken: Option<Arc<Origin>>,
    /// The last reply, parsed, for the evaluation that follows it, while it is what is seen.
    pub parsed: Option<Box<Live>>,
    pub owner: Option<BundleId>,
    /// The other Bundles that declare it, less those whose account has turned out to have no right to it.
    pub claimants: Vec<BundleId>,
    /// The claimant whose account has turned out to have that right.
    pub heir: Option<Box<BundleId>>,
    pub settlement: Option<Box<Settlement>>,
    /// The fields of the last declaration that was in force, until a newer one is.
    pub retiring: Option<Box<FieldSet>>,
    /// Whether the last declaration forbade deleting it, which the object does not show if that was never applied.
    pub was_protected: bool,
    /// Whether the declaration has had its turn. From then on a write is a repair, and waits for nothing.
    pub passed_gates: bool,
    /// Whether the Bundle's account is known to have rights to the object.
    pub verified: bool,
    /// The uid of the object that we have deleted, until the watch shows that it is gone.
    pub deleted: Option<String>,
    pub pending: Option<Box<Pending>>,
    /// Whether a patch has put the new digest on the object, and the apply that completes the change is still to come.
    pub awaits_apply: bool,
    pub next: Option<Box<Next>>,
    pub trouble: Option<Box<Trouble>>,
    pub backoff: Backoff,
    pub fights: Fights,
    pub tidying: Tidying,
    /// Rises whenever what was planned before no longer holds.
    pub epoch: u64,
    pub wake: Option<Timestamp>,
}

#[derive(Debug, Clone, PartialEq)]
pub(super) enum Seen {
    Unknown,
    Absent { as_of: String },
    Deleted(CompactSnapshot),
    Present(CompactSnapshot),
    Unreadable(String),
}

impl Seen {
    pub fn resource_version(&self) -> Option<&str> {
        match self {
            Self::Deleted(snapshot) | Self::Present(snapshot) => Some(&snapshot.resource_version),
            Self::Absent { as_of } => Some(as_of),
            Self::Unknown | Self::Unreadable(_) => None,
        }
    }
}

/// The current declaration as the server stores it.
pub(super) struct Settlement {
    pub settled: CompactSettled,
    /// The object for which it holds; empty for one that does not exist.
    pub uid: String,
    /// The fields for which it has the live values of that moment, and so holds only while they are exempt.
    pub exempt: Vec<Path>,
    /// Whether the declaration has been applied to this object, and not merely tried.
    pub in_force: bool,
    /// Whether the server records trueup's ownership for this object.
    pub owned: bool,
    /// Explains the declared fields that the server drops.
    pub dropped: Option<String>,
    /// When to ask again, since nothing that is watched explains the dropped fields.
    pub expires: Option<Timestamp>,
    /// The drift that the server has confirmed, where drift is only reported.
    pub confirmed: Option<Vec<Path>>,
}

/// What a command is to achieve.
#[derive(Debug, Clone)]
pub(super) enum Intent {
    /// Finds out, by an empty dry run, whether the Bundle's account has rights to the object.
    Verify,
    /// The same for another Bundle that declares the object.
    VerifyClaim(BundleId),
    /// Learns the settled form by a dry run.
    Settle,
    /// Creates the object or applies its declaration. It has drift if that is a repair.
    Apply(Option<Drift>),
    /// Patches drift away.
    Repair(Value, Drift),
    /// Makes the whole change of a new declaration as one patch. An apply follows.
    Rewrite(Value),
    /// One step of the search for what is in the way.
    Clear(Box<ConflictSearch>),
    /// Tells an invalid declaration from an impossible change, by a dry run of creating it.
    Validate(ApiError),
    /// Removes hand-added fields.
    Tidy {
        additions: Vec<Addition>,
        dry_run: bool,
    },
    /// Gives up the ownership of fields: to orphan the object, or to adopt it without removing any.
    Disown,
    HandOver(BundleId),
    Delete,
}

/// What the last outcome calls for.
#[derive(Debug, Clone)]
pub(super) enum Next {
    Apply(Option<Drift>),
    Clear(Box<ConflictSearch>),
    Validate(ApiError),
    /// Delete the object with this uid, so that it can be created as declared.
    Recreate(String),
}

pub(super) struct Pending {
    pub intent: Intent,
    pub epoch: u64,
    /// The object from which it was planned.
    pub live: Option<Live>,
    pub origin: Option<Arc<Origin>>,
}

/// Why the last command failed. No other is sent until it is time to try again.
pub(super) struct Trouble {
    pub reason: SyncReason,
    pub message: String,
    /// Absent where only a change that is watched can help.
    pub retry_at: Option<Timestamp>,
    /// Whether any change to the object is worth another try.
    pub retry_on_change: bool,
}

/// What the reconciler is to do with an entry.
pub(super) enum Step {
    Rest,
    /// It is neither declared nor tracked.
    Drop,
    Await(Gate),
    Queue(Lane),
    Send(Lane, Box<Command>),
}

pub(super) struct Evaluation {
    pub step: Step,
    pub report: Report,
    pub wake: Option<Timestamp>,
    pub job: Option<JobRecord>,
}

impl Entry {
    pub fn new(key: Key) -> Self {
        Self {
            key,
            declaration: None,
            seen: Seen::Unknown,
            watched: String::new(),
            origin: None,
            overtaken: None,
            parsed: None,
            owner: None,
            claimants: Vec::new(),
            heir: None,
            settlement: None,
            retiring: None,
            was_protected: false,
            passed_gates: false,
            verified: false,
            deleted: None,
            pending: None,
            awaits_apply: false,
            next: None,
            trouble: None,
            backoff: Backoff::default(),
            fights: Fights::default(),
            tidying: Tidying::default(),
            epoch: 0,
            wake: None,
        }
    }

    pub fn unchecked(&self) -> Report {
        let wave = self.declaration.as_ref().map_or(0, |declaration| declaration.wave);
        Report::checking(self.declaration.is_some(), Stage::new(&self.key, wave))
    }

    /// Says whether the declaration is a new one.
    pub fn declare(&mut self, declaration: Option<Declaration>) -> bool {
        let identity = |declaration: &Declaration| (declaration.digest.clone(), declaration.flaw.clone());
        if self.declaration.as_ref().map(identity) == declaration.as_ref().map(identity) {
            return false;
        }
        if let Some(last) = &self.declaration {
            self.was_protected = !last.deletable;
        }
        self.start_over(true);
        (self.passed_gates, self.awaits_apply, self.fights, self.tidying) = Default::default();
        self.declaration = declaration;
        true
    }

    /// Drops what was planned, and the settled form too if the server may now answer differently.
    pub fn start_over(&mut self, unsettle: bool) {
        self.epoch += 1;
        (self.next, self.trouble) = (None, None);
        self.backoff.reset();
        if unsettle {
            self.unsettle();
        }
    }

    pub fn unsettle(&mut self) {
        if let Some(settlement) = self.settlement.take().filter(|settlement| settlement.in_force) {
            self.retiring = settlement.settled.expand().map(|settled| Box::new(settled.fields()));
        }
    }

    pub fn forget_observation(&mut self) {
        self.seen = Seen::Unknown;
    }

    /// Says whether anything is new.
    pub fn observe(&mut self, observed: Observed) -> bool {
        // The first Bundle keeps an object through its deletion, or the loss of its tracking, while it declares it.
        let owner = observed.owner.or(self.owner.clone().filter(|last| observed.claimants.contains(last)));
        let claims_changed = (&self.owner, &self.claimants) != (&owner, &observed.claimants);
        (self.owner, self.claimants) = (owner, observed.claimants);
        let seen = match observed.presence {
            Presence::Absent { as_of } => Seen::Absent { as_of },
            Presence::Present(snapshot) => Seen::Present(CompactSnapshot::new(&snapshot)),
            Presence::Deleted(snapshot) => Seen::Deleted(CompactSnapshot::new(&snapshot)),
            Presence::Unreadable(why) => Seen::Unreadable(why),
        };
        let before = std::mem::replace(&mut self.watched, seen.resource_version().unwrap_or_default().into());
        let may_free_delete = self.declaration.is_none() && before != self.watched;
        self.advance(seen) || claims_changed || may_free_delete
    }

    /// Keeps the newer of what is known and `seen`, since the watch and the replies to our writes overtake each other.
    pub fn advance(&mut self, seen: Seen) -> bool {
        let is_behind = seen.resource_version().zip(self.seen.resource_version()).is_some_and(|(new, known)| {
            is_older(new, known) || (new == known && !matches!(self.seen, Seen::Present(_)))
        });
        !is_behind && self.replace(seen)
    }

    fn replace(&mut self, seen: Seen) -> bool {
        if self.seen == seen {
            return false;
        }
        let exists = |seen: &Seen| matches!(seen, Seen::Present(_));
        let came_or_went = exists(&self.seen) != exists(&seen);
        self.trouble.take_if(|trouble| trouble.retry_on_change);
        if let Some(trouble) = self.trouble.as_mut().filter(|_| came_or_went) {
            trouble.retry_at = Some(Timestamp::UNIX_EPOCH);
        }
        if matches!(seen, Seen::Absent { .. } | Seen::Deleted(_)) {
            (self.next, self.retiring, self.deleted, self.awaits_apply) = Default::default();
        }
        (self.seen, self.parsed) = (seen, None);
        true
    }
}
