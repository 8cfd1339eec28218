//! Divides what the appliers can take among the partitions of one differ.

use super::{MAX_BULK, MAX_BUNDLE_WRITES};

/// Together, twice the requests that an applier makes at once, so that it never waits for a command. More would only
/// wait there, and take memory.
const BULK_PER_APPLIER: usize = 48;
const BUNDLE_WRITES_PER_APPLIER: usize = 16;

/// What a partition shares the appliers with. A partition is busy while it has bulk commands in flight.
#[derive(Debug, Clone, Copy)]
pub struct Load {
    pub appliers: usize,
    pub other_busy_partitions: usize,
}

impl Load {
    pub(super) fn bulk_limit(self) -> usize {
        self.share_of(BULK_PER_APPLIER).min(MAX_BULK)
    }

    pub(super) fn bundle_write_limit(self) -> usize {
        self.share_of(BUNDLE_WRITES_PER_APPLIER).min(MAX_BUNDLE_WRITES)
    }

    /// It is never 0, so that commands go out also while no applier has announced itself.
    fn share_of(self, per_applier: usize) -> usize {
        (per_applier * self.appliers.max(1)).div_ceil(self.other_busy_partitions + 1)
    }
}
