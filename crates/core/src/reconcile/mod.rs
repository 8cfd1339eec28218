//! The state machine of one Bundle: updates, outcomes and the time go in, and commands come out.
//!
//! One repair goes through these, in this order:
//!
//! 1. [`Reconciler::update`] stores the observed object in its state (`object/state`), and puts it on the `agenda`.
//! 2. [`Reconciler::poll`] has it evaluated: `object/decide.rs` finds the drift, and `object/command.rs` makes the patch.
//! 3. [`Reconciler::finish`] takes in the reply by `object/on_success.rs`, or the error by `object/on_error.rs`.
//! 4. `status/` keeps the sums of what the objects report, and writes the Bundle's status.
//!
//! A new revision first passes `rollout/`, which tells the objects when they may write.
//!
//! The work for one event does not grow with the Bundle.

mod agenda;
mod bundle_state;
mod declared;
mod dispatch;
mod earlier;
mod event_recorder;
mod gates;
mod inquiries;
mod object;
mod origins;
mod reconciler;
mod rollout;
mod stats;
mod status;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

pub use self::dispatch::{Blame, Capacity, CommandTarget, DEADLINE, Dispatch, Effort, Event};
pub use self::reconciler::Reconciler;
pub use self::stats::Stats;
use crate::kubernetes::object::ObjectKey;

/// The one copy of an object's key, which every index shares.
type Key = Arc<ObjectKey>;

/// The states are boxed, since the nodes of the map are often half empty.
type Objects = BTreeMap<Key, Box<object::ObjectState>>;

fn after(now: Timestamp, delay: Duration) -> Timestamp {
    now.checked_add(delay).unwrap_or(Timestamp::MAX)
}
