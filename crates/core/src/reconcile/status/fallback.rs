//! What is written when the whole status is not known, or does not fit.

use jiff::Timestamp;

use crate::bundle::{BundleStatus, HEALTHY, READY, ROLLED_OUT, SYNCED, SyncReason};
use crate::text::line;

const TOO_LARGE: &str = "the Bundle is too large to hold its whole status; declare it with `trueup apply` instead";

/// The stored status with nothing claimed to be true, unless it claims nothing anyway.
pub fn blind(stored: &BundleStatus, why: &str, now: Timestamp) -> Option<BundleStatus> {
    let mut status = stored.clone();
    let ours = status
        .conditions
        .iter_mut()
        .filter(|condition| [READY, SYNCED, HEALTHY, ROLLED_OUT].contains(&&*condition.name));
    for condition in ours.filter(|condition| condition.status == "True") {
        condition.status = "False".into();
        condition.reason = SyncReason::Progressing.to_string();
        condition.message = line(&format!("trueup cannot tell at present, and repairs nothing: {why}"), 2000);
        condition.last_transition_time = Timestamp::from_second(now.as_second()).unwrap_or(now);
    }
    (status != *stored).then_some(status)
}

/// Leaves out all that is only for people to read, apart from the start of each condition's message.
pub fn shorten(status: &mut BundleStatus) {
    status.objects.clear();
    status.adoptions.clear();
    status.repairs.recent.clear();
    status.warnings = vec![TOO_LARGE.into()];
    for condition in &mut status.conditions {
        condition.message = line(&condition.message, 200);
    }
}

/// Whether a status is one that [`shorten`] has made.
pub fn is_short(status: &BundleStatus) -> bool {
    status.warnings == [TOO_LARGE]
}
