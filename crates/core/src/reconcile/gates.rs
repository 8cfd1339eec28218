//! What an object can wait for in the rest of its Bundle.

use super::bundle_state::BundleState;
use super::status::index::StatusIndex;
use super::status::report::Activity;
use crate::kubernetes::object::ObjectKey;
use crate::plan::order::Stage;
use crate::plan::reason::Reason;

/// Each is named for what holds once it is open.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Gate {
    /// The Bundles in `dependsOn` are Ready.
    DependenciesReady,
    /// Every wave below this one is in sync and healthy.
    LowerWavesReady(i64),
    /// The Namespaces and CRDs up to this wave have been tried.
    ContainersTried(i64),
    /// The Bundle has its finalizer, and its status names every declared kind.
    Prepared,
    /// All of the declaration could be read.
    Readable,
    /// Every declared object is applied.
    AllApplied,
    /// Everything that is to be deleted before this stage is gone.
    EarlierDeletesDone(Stage),
}

impl Gate {
    pub fn is_open(self, bundle: &BundleState, index: &StatusIndex) -> bool {
        match self {
            Self::DependenciesReady => bundle.unready_dependencies().is_empty(),
            Self::Prepared => bundle.has_finalizer() && bundle.kinds_are_stored(),
            Self::Readable => bundle.flaws().is_empty(),
            Self::EarlierDeletesDone(_) => {
                let are_all_known = index.undeclared_are_checked() && !bundle.is_listing();
                are_all_known && self.blocker(index).is_none()
            }
            Self::LowerWavesReady(_) | Self::ContainersTried(_) | Self::AllApplied => self.blocker(index).is_none(),
        }
    }

    /// The first object that keeps the gate closed.
    pub fn blocker(self, index: &StatusIndex) -> Option<&ObjectKey> {
        match self {
            Self::LowerWavesReady(wave) => index.unready_below(wave),
            Self::ContainersTried(wave) => index.busy_container_up_to(wave),
            Self::AllApplied => index.first_unapplied(),
            Self::EarlierDeletesDone(stage) => index.pending_delete_before(stage),
            Self::DependenciesReady | Self::Prepared | Self::Readable => None,
        }
    }

    /// What an object reports while it waits here.
    pub fn reason(self, bundle: &BundleState) -> Reason {
        match self {
            Self::DependenciesReady => Reason::AwaitingDependencies(bundle.unready_dependencies().to_vec()),
            Self::LowerWavesReady(wave) => Reason::AwaitingLowerWaves(wave),
            Self::ContainersTried(_) => Reason::ContainersFirst,
            Self::Prepared => Reason::AboutToWrite,
            Self::Readable => Reason::PruneAwaitsReadable,
            Self::AllApplied => Reason::PruneAwaitsApplied,
            Self::EarlierDeletesDone(_) => Reason::PruneAwaitsHigherWaves,
        }
    }

    /// A gate that opens by trueup's own work counts as that work.
    pub fn activity(self) -> Activity {
        match self {
            Self::Prepared | Self::ContainersTried(_) => Activity::Writing,
            _ => Activity::Idle,
        }
    }
}
