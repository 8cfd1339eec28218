//! What an object can wait for in the rest of its Bundle.

use std::sync::Arc;

use super::bundle_state::BundleState;
use super::status::index::StatusIndex;
use super::status::report::{Activity, Report};
use crate::bundle::{HealthReason, SyncReason};
use crate::kubernetes::object::ObjectKey;
use crate::plan::order::{DeleteStage, Stage, Step};
use crate::plan::reason::Reason;

/// Each is named for what holds once it is open.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Gate {
    // Before a new declaration is applied.
    /// The Bundles in `dependsOn` are Ready.
    DependenciesReady,
    /// Every wave below this one is in sync and healthy.
    LowerWavesReady(i64),
    /// Every object before this stage has been tried.
    EarlierStepsTried(Stage),
    /// This declared CRD has a problem. Until then its kind is about to be served.
    CrdFailed(Arc<ObjectKey>),
    /// The Bundle has its finalizer, and its status names every declared kind.
    Prepared,

    // Before an object is deleted.
    /// All of the declaration could be read.
    Readable,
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

impl Gate {
    pub fn is_open(&self, bundle: &BundleState, index: &StatusIndex) -> bool {
        match self {
            Self::DependenciesReady => bundle.unready_dependencies().is_empty(),
            Self::CrdFailed(crd) => !index.report(crd).is_some_and(is_on_its_way),
            Self::Prepared => bundle.has_finalizer() && bundle.kinds_are_stored(),
            Self::Readable => bundle.flaws().is_empty(),
            // A list that has failed may hide objects that must go first.
            Self::LeftoversKnown => index.sums().undeclared_checking == 0 && bundle.unlisted_kinds().next().is_none(),
            Self::OthersDone => index.sums().leftovers == 0,
            Self::LowerWavesReady(_)
            | Self::EarlierStepsTried(_)
            | Self::AllApplied
            | Self::SuccessorsHealthy(_)
            | Self::NothingRetained
            | Self::EarlierDeletesDone(_) => self.blocker(index).is_none(),
        }
    }

    /// The first object that keeps the gate closed.
    pub fn blocker<'a>(&self, index: &'a StatusIndex) -> Option<&'a ObjectKey> {
        match self {
            Self::LowerWavesReady(wave) => index.unready_below(*wave),
            Self::EarlierStepsTried(stage) => index.busy_before(*stage),
            Self::AllApplied => index.first_unapplied(),
            Self::SuccessorsHealthy(generation) => index.unhealthy_created_after(*generation),
            Self::NothingRetained => index.first_retained(),
            Self::EarlierDeletesDone(stage) => index.pending_delete_before(*stage),
            Self::DependenciesReady
            | Self::CrdFailed(_)
            | Self::Prepared
            | Self::Readable
            | Self::LeftoversKnown
            | Self::OthersDone => None,
        }
    }

    /// What an object reports while it waits here.
    pub fn reason(&self, bundle: &BundleState) -> Reason {
        match self {
            Self::DependenciesReady => Reason::AwaitingDependencies(bundle.unready_dependencies().to_vec()),
            Self::LowerWavesReady(wave) => Reason::AwaitingLowerWaves(*wave),
            Self::EarlierStepsTried(Stage { step: Step::Admission, .. }) => Reason::AdmissionLast,
            Self::EarlierStepsTried(_) => Reason::ContainersFirst,
            Self::CrdFailed(_) => Reason::AwaitingCrd,
            Self::Prepared => Reason::AboutToWrite,
            Self::Readable => Reason::PruneAwaitsReadable,
            Self::AllApplied => Reason::PruneAwaitsApplied,
            Self::SuccessorsHealthy(_) => Reason::KeptForSuccessors,
            Self::NothingRetained => Reason::KeptWithOthers,
            Self::LeftoversKnown | Self::EarlierDeletesDone(_) => Reason::PruneAwaitsEarlierDeletes,
            Self::OthersDone => Reason::PruneAwaitsOthers,
        }
    }

    /// A gate that opens by trueup's own work counts as that work.
    pub fn activity(&self) -> Activity {
        match self {
            Self::Prepared | Self::EarlierStepsTried(_) | Self::CrdFailed(_) => Activity::Writing,
            _ => Activity::Idle,
        }
    }
}

fn is_on_its_way(crd: &Report) -> bool {
    let is_fine = crd.reason.sync() == SyncReason::InSync && crd.health_reason() != HealthReason::Degraded;
    is_fine || crd.activity != Activity::Idle
}
