//! Reads that fail: lists of a kind, and the revisions of Bundles.

use crate::object::{KINDS, Name};
use crate::server::BUNDLES;
use crate::simulation::{Simulation, Step, Time};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum RevisionFailure {
    /// Requests for it fail.
    Outage,
    /// It is gone, until somebody restores it.
    Lost,
}

/// What the server fails to answer at present.
#[derive(Default)]
pub struct FailingReads {
    /// By slot. A watcher notices only when it has to read the revision: for a new one, and when it lists.
    pub revisions: [Option<RevisionFailure>; BUNDLES.len()],
    /// By kind.
    pub lists_until: [Time; KINDS.len()],
}

impl Simulation {
    /// A Bundle's revision cannot be read for a while, and meanwhile something gives occasion for a delete.
    pub fn fail_revision(&mut self, slot: usize, name: Name) {
        let failure = self.pick(&[RevisionFailure::Outage, RevisionFailure::Lost]);
        self.note(|| format!("* the revision of {} cannot be read: {failure:?}", BUNDLES[slot]));
        self.failing_reads.revisions[slot] = Some(failure);
        let length = self.rng.u64(500..12_000);
        self.after(length, Step::RestoreRevision(slot));
        match self.rng.u32(..4) {
            0 => self.edit_bundle(slot, name),
            1 => self.delete_bundle(slot, name),
            _ => self.hand_over(1 - slot),
        }
        self.perhaps_restart_soon();
    }

    pub fn restore_revision(&mut self, slot: usize) {
        self.note(|| format!("* the revision of {} can be read", BUNDLES[slot]));
        self.failing_reads.revisions[slot] = None;
        for which in 0..self.watchers.len() {
            self.read_revision_again(which, slot);
        }
    }

    /// The watches of a kind expire, and for a while no list of it comes to its end.
    pub fn fail_lists(&mut self, slot: usize, name: Name) {
        let until = self.now + self.rng.u64(500..8000);
        self.note(|| format!("* lists of kind {} fail until {until}", name.0));
        self.failing_reads.lists_until[name.0] = until;
        for watcher in &mut self.watchers {
            watcher.expire_watches(name.0);
        }
        let delay = self.rng.u64(1..100);
        self.after(delay, Step::Interfere(slot, name));
        self.perhaps_restart_soon();
    }

    fn perhaps_restart_soon(&mut self) {
        if self.rng.bool() {
            let delay = self.rng.u64(1..400);
            self.after(delay, Step::RestartAll);
        }
    }
}
