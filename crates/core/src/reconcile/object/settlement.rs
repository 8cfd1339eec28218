//! The current declaration as the server stores it, and the circumstances for which that holds.

use jiff::Timestamp;

use crate::diff::{self, Path, Settled};
use crate::model::compact::CompactSettled;
use crate::model::live::Live;
use crate::plan::apply::Plan;
use crate::plan::reason::Reason;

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
    pub dropped: Option<Reason>,
    /// When to ask again, since nothing that is watched explains the dropped fields.
    pub expires: Option<Timestamp>,
    /// The drift that the server has confirmed, where drift is only reported.
    pub confirmed_drift: Option<Vec<Path>>,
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
        let body = plan.body();
        let lost = diff::dropped(&body, &reply.object, &reply.owners);
        let dropped = match plan.explain_pruned() {
            Some(explanation) => Some(Reason::FieldsPruned(explanation)),
            None if lost.is_empty() => None,
            None => Some(Reason::FieldsDropped(lost)),
        };
        let exists = source == Source::Applied || live.is_some();
        Self {
            settled: CompactSettled::new(&Settled::new(&body, &reply.object, &reply.owners)),
            uid: if exists { reply.uid().into() } else { String::new() },
            exempt: if live.is_some() { plan.exempt.clone() } else { Vec::new() },
            source,
            is_owned: reply.owners.include_trueup(),
            dropped,
            expires: None,
            confirmed_drift: None,
        }
    }

    pub fn is_outdated(&self, plan: &Plan, now: Timestamp) -> bool {
        let is_no_longer_exempt = self.exempt.iter().any(|path| !plan.exempt.contains(path));
        is_no_longer_exempt || self.expires.is_some_and(|expires| expires <= now)
    }
}
