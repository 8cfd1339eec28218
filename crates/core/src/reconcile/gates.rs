//! When each gate is open, and what an object reports while it waits there.

use super::bundle_state::BundleState;
use super::status::gate::Gate;
use super::status::index::StatusIndex;
use super::status::report::{Activity, Report};
use crate::bundle::{HealthReason, SyncReason};
use crate::kubernetes::object::ObjectKey;
use crate::plan::order::{Stage, Step};
use crate::plan::reason::Reason;

impl Gate {
    pub(super) fn is_open(&self, bundle: &BundleState, index: &StatusIndex) -> bool {
        match self {
            Self::Rollout(needed) => bundle.permit() >= *needed,
            Self::DependenciesReady => bundle.unready_dependencies().is_empty(),
            Self::CrdNoLongerPending(crd) => !index.report(crd).is_some_and(is_on_its_way),
            Self::Prepared => bundle.has_finalizer() && bundle.kinds_are_stored(),
            Self::Readable => bundle.flaws().is_empty(),
            Self::SourcesAgree => bundle.prune_hold().is_none(),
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
    pub(super) fn blocker<'a>(&self, index: &'a StatusIndex) -> Option<&'a ObjectKey> {
        match self {
            Self::LowerWavesReady(wave) => index.unready_below(*wave),
            Self::EarlierStepsTried(stage) => index.busy_before(*stage),
            Self::AllApplied => index.first_unapplied(),
            Self::SuccessorsHealthy(generation) => index.unhealthy_created_after(*generation),
            Self::NothingRetained => index.first_retained(),
            Self::EarlierDeletesDone(stage) => index.pending_delete_before(*stage),
            Self::Rollout(_)
            | Self::DependenciesReady
            | Self::CrdNoLongerPending(_)
            | Self::Prepared
            | Self::Readable
            | Self::SourcesAgree
            | Self::LeftoversKnown
            | Self::OthersDone => None,
        }
    }

    /// What an object reports while it waits here.
    pub(super) fn reason(&self, bundle: &BundleState) -> Reason {
        match self {
            Self::Rollout(_) => Reason::AwaitingRollout,
            Self::DependenciesReady => Reason::AwaitingDependencies(bundle.unready_dependencies().to_vec()),
            Self::LowerWavesReady(wave) => Reason::AwaitingLowerWaves(*wave),
            Self::EarlierStepsTried(Stage { step: Step::Admission, .. }) => Reason::AdmissionLast,
            Self::EarlierStepsTried(_) => Reason::ContainersFirst,
            Self::CrdNoLongerPending(_) => Reason::AwaitingCrd,
            Self::Prepared => Reason::AboutToWrite,
            Self::Readable => Reason::PruneAwaitsReadable,
            Self::SourcesAgree => Reason::PruneAwaitsSources(bundle.prune_hold().unwrap_or_default().into()),
            Self::AllApplied => Reason::PruneAwaitsApplied,
            Self::SuccessorsHealthy(_) => Reason::KeptForSuccessors,
            Self::NothingRetained => Reason::KeptWithOthers,
            Self::LeftoversKnown | Self::EarlierDeletesDone(_) => Reason::PruneAwaitsEarlierDeletes,
            Self::OthersDone => Reason::PruneAwaitsOthers,
        }
    }

    /// A gate that opens by trueup's own work counts as that work.
    pub(super) fn activity(&self) -> Activity {
        match self {
            Self::Prepared | Self::EarlierStepsTried(_) | Self::CrdNoLongerPending(_) => Activity::Writing,
            _ => Activity::Idle,
        }
    }
}

fn is_on_its_way(crd: &Report) -> bool {
    let is_fine = crd.reason.sync() == SyncReason::InSync && crd.health_reason() != HealthReason::Degraded;
    is_fine || crd.activity != Activity::Idle
}
