//! Makes the plan for an object, with what its state and its Bundle's know of its history.

use super::health::assess;
use super::state::ObjectState;
use crate::bundle::{Facts, HealthReason};
use crate::model::declaration::Declaration;
use crate::model::kind::Kind;
use crate::model::live::Live;
use crate::model::tracking::Tracking;
use crate::plan::apply::{History, Plan, Scaling};
use crate::reconcile::bundle_state::BundleState;

pub struct Planner<'a> {
    pub state: &'a ObjectState,
    pub bundle: &'a BundleState,
    pub facts: &'a Facts,
}

impl Planner<'_> {
    pub fn plan<'p>(
        &self,
        declaration: &Declaration,
        kind: Option<&'p Kind>,
        live: Option<&'p Live>,
    ) -> serde_json::Result<Plan<'p>> {
        let bundle = self.bundle;
        let mut history =
            History { generation: bundle.generation(), scaling: self.scaling(), is_sealed: true, ..History::default() };
        if let Some(carryover) = self.state.carryover() {
            // Another differ may have applied a declaration in between.
            let is_last = |previous: &&Declaration| {
                let applied = live.and_then(|live| live.tracked_by(&bundle.id().uid)).map(|tracking| &tracking.digest);
                applied.is_none_or(|digest| *digest == previous.digest || *digest == declaration.digest)
            };
            history.previous = carryover.previous.as_ref().filter(is_last).cloned();
            history.concessions = carryover.concessions.clone();
            history.used_by_orphaned_pods = carryover.used_by_orphaned_pods.clone();
            history.once_exempt = carryover.once_exempt.clone();
        }
        let is_changed_again = |tracking: &Tracking| tracking.used.is_some() && tracking.digest != declaration.digest;
        if let Some(kind) = kind
            && live.and_then(|live| live.tracking.as_ref()).is_some_and(is_changed_again)
        {
            history.is_healthy = assess(bundle, kind, live, self.facts).reason == HealthReason::Healthy;
        }
        let crd = kind.and_then(|kind| kind.crd.as_deref());
        Plan::new(declaration, bundle.id(), bundle.options(), crd, live, history)
    }

    pub fn scaling(&self) -> Scaling {
        if self.bundle.declared().scalers.name(self.state.key()) {
            return Scaling::Scaler;
        }
        match (self.facts.scaled, self.bundle.flaws()) {
            (false, _) => Scaling::NoScaler,
            (true, []) => Scaling::ScalerGone,
            // The scaler may be in the part that cannot be read.
            (true, _) => Scaling::Scaler,
        }
    }
}
