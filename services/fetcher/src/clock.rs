//! Orders what this process sees, whatever the time of day does.

use std::sync::atomic::{AtomicU64, Ordering};

use trueup_core::source::order::Moment;

/// Later than any before it.
pub fn now() -> Moment {
    static LAST: AtomicU64 = AtomicU64::new(1);
    LAST.fetch_add(1, Ordering::SeqCst)
}
