//! The record of a Bundle's rollouts as this differ has it, beside the one that the status stores.
//!
//! A rollout with no hooks goes by the record in memory, so it waits for no status write. One with hooks goes by the
//! stored record, so that a crash can lose only steps that have had no effect.

use crate::bundle::SyncReason;
use crate::bundle::rollout_status::{Operation, Rollout, Rollouts, StoredRollouts};
use crate::rollout::begin::{self, Declared};
use crate::rollout::hooks::Hooks;
use crate::rollout::permit::{Permit, permit};

#[derive(Default)]
pub struct RolloutRecord {
    /// Absent if the stored one is of a newer version.
    record: Option<Rollouts>,
    /// The stored record that it continues.
    basis: Option<StoredRollouts>,
    /// The record in the last status that was sent, until that is seen to be stored.
    sent: Option<Box<Rollouts>>,
    hindrance: Option<(SyncReason, String)>,
}

impl RolloutRecord {
    /// Takes in the stored record and the spec, and says whether that record is new.
    ///
    /// One that another writer has stored replaces the one in memory.
    pub fn follow(&mut self, declared: Declared, may_begin: bool) -> bool {
        let stored = &declared.status.rollout;
        let is_new = *stored != self.basis;
        if is_new {
            let sent = self.sent.take();
            if sent.is_none() || declared.status.rollouts() != sent.as_deref() {
                self.record = declared.status.rollouts().cloned();
            }
            self.basis = stored.clone();
        }
        if self.record.is_none() && stored.is_none() {
            self.record = begin::first_record(declared);
        }
        if let Some(record) = self.record.as_mut()
            && may_begin
        {
            begin::follow(record, declared);
        }
        is_new
    }

    pub fn record(&self) -> Option<&Rollouts> {
        self.record.as_ref()
    }

    pub fn set(&mut self, record: Rollouts) -> bool {
        let is_new = self.record.as_ref() != Some(&record);
        self.record = Some(record);
        is_new
    }

    pub fn current(&self) -> Option<&Rollout> {
        self.record.as_ref()?.current.as_ref()
    }

    pub fn current_mut(&mut self) -> Option<&mut Rollout> {
        self.record.as_mut()?.current.as_mut()
    }

    /// The current rollout as the status has it, which may be behind.
    pub fn last_stored(&self) -> Option<&Rollout> {
        match &self.basis {
            Some(StoredRollouts::Known(stored)) => stored.current.as_ref(),
            Some(StoredRollouts::Unknown(_)) | None => None,
        }
    }

    /// The current rollout, if the status has all of it.
    pub fn stored_current(&self) -> Option<&Rollout> {
        self.current().filter(|current| self.last_stored() == Some(current))
    }

    pub fn is_of_newer_version(&self) -> bool {
        matches!(self.basis, Some(StoredRollouts::Unknown(_)))
    }

    /// Whether the rollout waits until the status has its record.
    pub fn awaits_storing(&self) -> bool {
        let needs_record = |current: &Rollout| has_hooks(current) || current.is_restoring();
        self.current().is_some_and(needs_record) && self.stored_current().is_none()
    }

    /// What is to go into a status.
    pub fn to_store(&self) -> Option<StoredRollouts> {
        self.record.clone().map(|record| StoredRollouts::Known(Box::new(record))).or_else(|| self.basis.clone())
    }

    /// Only for a status that holds the record in memory. One that repeats the stored record may repeat another's.
    pub fn note_sent(&mut self, sent: Option<&Rollouts>) {
        self.sent = sent.cloned().map(Box::new);
    }

    pub fn permit(&self, hooks: &Hooks) -> Permit {
        let Some(current) = self.current() else { return Permit::Nothing };
        let own = permit(current, hooks);
        if !has_hooks(current) {
            return own;
        }
        let stored = self.last_stored().filter(|stored| stored.id == current.id);
        stored.map_or(Permit::Nothing, |stored| own.min(permit(stored, hooks)))
    }

    pub fn hindrance(&self) -> Option<&(SyncReason, String)> {
        self.hindrance.as_ref()
    }

    pub fn set_hindrance(&mut self, hindrance: Option<(SyncReason, String)>) -> bool {
        std::mem::replace(&mut self.hindrance, hindrance) != self.hindrance
    }
}

fn has_hooks(rollout: &Rollout) -> bool {
    rollout.operation.is_some_and(|operation| operation != Operation::Plain)
}
