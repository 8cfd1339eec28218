//! What the scheduler asks the differ to do.

use std::sync::Arc;

use jiff::Timestamp;

use crate::events::Record;
use crate::kubernetes::api_error::ApiError;
use crate::kubernetes::object::ObjectKey;
use crate::model::bundle_id::BundleId;
use crate::protocol::message::{Command, Lane, Origin};
use crate::protocol::stream::ReplayCause;
use crate::reconcile::{Blame, CommandTarget, Dispatch, Event, Stats};

#[derive(Debug)]
pub enum Effect {
    /// Sends a command to the appliers.
    Send(Outgoing),
    /// Has an applier write a Kubernetes Event. It is tried once, and the scheduler awaits no outcome.
    WriteEvent(Command),
    /// Publishes records to the gateways.
    PublishRecords(Vec<Record>),
    /// Asks the watcher for a replay, again and again until [`Effect::ReplayBegan`].
    RequestReplay(ReplayCause),
    ReplayBegan,
    /// Logs or counts something.
    Report(Report),
}

#[derive(Debug)]
pub enum Report {
    /// A command has changed an object, or was refused.
    Object {
        bundle: BundleId,
        key: Arc<ObjectKey>,
        event: Event,
        origin: Option<Arc<Origin>>,
        at: Timestamp,
    },
    /// An object's repairs have begun to back off.
    Contested,
    /// A write of a Bundle's status or finalizer has failed, and will be retried.
    BundleWriteFailed(BundleId, ApiError),
    /// The partition's Bundles are no longer kept, for this reason, or are again.
    Blindness(Option<String>),
    /// A record gets no Kubernetes Event, because of a rate limit.
    EventLimited,
    Stats {
        is_following: bool,
        stats: Box<Stats>,
    },
}

/// A command to send.
#[derive(Debug)]
pub struct Outgoing {
    pub command: Command,
    /// What it undoes, if it is a repair.
    pub blame: Option<Blame>,
    /// Goes to [`super::Scheduler::finish`] with the outcome, always, and once.
    pub in_flight: InFlight,
}

/// What the scheduler needs to know of a command when its outcome comes.
#[derive(Debug)]
pub struct InFlight {
    /// The Bundle that awaits the outcome. The command itself may be made as another one's ServiceAccount.
    pub bundle: BundleId,
    pub target: CommandTarget,
    pub lane: Lane,
    /// The edit or declaration that it follows from, where that is known.
    pub origin: Option<Arc<Origin>>,
}

impl Effect {
    pub(super) fn send(bundle: BundleId, dispatch: Dispatch) -> Self {
        let in_flight = InFlight { bundle, target: dispatch.target, lane: dispatch.lane, origin: dispatch.origin };
        Self::Send(Outgoing { command: dispatch.command, blame: dispatch.blame, in_flight })
    }
}
