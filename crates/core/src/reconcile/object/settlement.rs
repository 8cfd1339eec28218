//! The current declaration as the server stores it, and the circumstances for which that holds.

use jiff::Timestamp;
use serde_json::Value;

use crate::diff::{Path, Settled};
use crate::kubernetes::api_error::ApiError;
use crate::model::compact::CompactSettled;
use crate::model::live::Live;
use crate::plan::apply::Plan;
use crate::plan::reason::Reason;

#[derive(Clone)]
pub struct Settlement {
    pub settled: CompactSettled,
    /// The object for which it holds; empty for one that does not exist.
    pub uid: String,
    /// The fields for which it has the live values of that moment, and so holds only while they are exempt.
    pub exempt: Vec<Path>,
    pub source: Source,
    /// Whether the server records trueup's ownership for this object.
    pub is_owned: bool,
    /// Says which declared fields the server drops.
    pub dropped: Option<Box<Reason>>,
    /// When to ask again, since nothing that is watched explains the dropped or unrestorable fields.
    pub expires: Option<Timestamp>,
    /// The drift that the server has confirmed, where drift is only reported.
    pub confirmed_drift: Option<Vec<Path>>,
    /// Why the server refused the dry run, if it did. Each repair is then tried by a dry run first.
    pub refusal: Option<Box<ApiError>>,
    pub unrestorable: Vec<Unrestorable>,
}

/// Drift that the server refuses to undo. It is left alone for as long as it has this value.
#[derive(Clone)]
pub struct Unrestorable {
    pub path: Path,
    pub value: Option<Value>,
    /// Absent for a field that is declared empty, which is yielded.
    pub problem: Option<Reason>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Source {
    /// The declaration has only been tried.
    DryRun,
    /// The declaration has been applied to this object.
    Applied,
}

impl Settlement {
    /// Settles a plan by the reply to its apply. `live` is the object from which that was planned.
    pub fn new(plan: &Plan, live: Option<&Live>, reply: &Live, source: Source) -> Self {
        let (settled, lost) = match source {
            Source::Applied => plan.settle(reply),
            Source::DryRun => plan.settle(&plan.as_stored(reply.clone())),
        };
        let dropped = match plan.explain_pruned() {
            Some(explanation) => Some(Reason::FieldsPruned(explanation)),
            None if lost.is_empty() => None,
            None => Some(Reason::FieldsDropped(lost)),
        };
        let mut settlement = Self { source, dropped: dropped.map(Box::new), ..Self::of(&settled, plan, reply) };
        if live.is_none() {
            settlement.exempt.clear();
            if source == Source::DryRun {
                settlement.uid.clear();
            }
        }
        settlement
    }

    /// Settles a declaration that is in force, and whose dry run the server has refused.
    pub fn unasked(plan: &Plan, live: &Live, refusal: ApiError) -> Self {
        Self { refusal: Some(Box::new(refusal)), ..Self::of(&plan.settle_unasked(live), plan, live) }
    }

    /// Settles a declaration that is in force with no request, if the object has not changed since it was applied.
    pub fn unchanged(plan: &Plan, live: &Live) -> Option<Self> {
        Some(Self::of(&plan.settle_unchanged(live)?, plan, live))
    }

    fn of(settled: &Settled, plan: &Plan, object: &Live) -> Self {
        Self {
            settled: CompactSettled::new(settled),
            uid: object.uid().into(),
            exempt: plan.liftable(),
            source: Source::Applied,
            is_owned: object.owners.include_trueup(),
            dropped: None,
            expires: None,
            confirmed_drift: None,
            refusal: None,
            unrestorable: Vec::new(),
        }
    }

    /// The unrestorable drift that the object still has.
    pub fn unrestorable_in<'a>(&'a self, live: &'a Live) -> impl Iterator<Item = &'a Unrestorable> {
        self.unrestorable.iter().filter(|known| known.path.get(&live.object) == known.value.as_ref())
    }

    pub fn is_outdated(&self, plan: &Plan, now: Timestamp) -> bool {
        let is_no_longer_exempt = self.exempt.iter().any(|path| !plan.exempt.contains(path));
        is_no_longer_exempt || self.expires.is_some_and(|expires| expires <= now)
    }
}
