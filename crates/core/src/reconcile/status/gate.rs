//! What an object can wait for in the rest of its Bundle. `reconcile/gates.rs` says when each gate is open.

use std::sync::Arc;

use crate::kubernetes::object::ObjectKey;
use crate::plan::order::{DeleteStage, Stage};
use crate::rollout::permit::Permit;

/// Each is named for what holds once it is open.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Gate {
    /// The rollout permits this much.
    Rollout(Permit),

    // Before a new declaration is applied.
    /// The Bundles in `dependsOn` are Ready.
    DependenciesReady,
    /// Every wave below this one is in sync and healthy.
    LowerWavesReady(i64),
    /// Every object before this stage has been tried.
    EarlierStepsTried(Stage),
    /// This declared CRD is no longer on its way, so its kind is not about to be served.
    CrdNoLongerPending(Arc<ObjectKey>),
    /// The Bundle has its finalizer, and its status names every declared kind.
    Prepared,

    // Before an object is deleted.
    /// All of the declaration could be read.
    Readable,
    /// No Bundle that follows the same repository may be about to declare a leftover.
    SourcesAgree,
    /// Every declared object is applied.
    AllApplied,
    /// Every kind has been listed, and every undeclared object looked at.
    LeftoversKnown,
    /// The workloads and custom objects that were created after this generation are healthy.
    SuccessorsHealthy(i64),
    /// Nothing is kept for old pods.
    NothingRetained,
    /// Everything that is to be deleted before this stage is gone.
    EarlierDeletesDone(DeleteStage),
    /// No object is still to be handed over or orphaned, or is held back.
    OthersDone,
}
