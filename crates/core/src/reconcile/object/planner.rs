//! Makes the plan for an object, with what its state and its Bundle's know of its history.

use super::health::assess;
use super::state::ObjectState;
use crate::bundle::{Facts, HealthReason};
use crate::model::declaration::Declaration;
use crate::model::kind::Kind;
use crate::model::live::Live;
use crate::plan::apply::{History, Plan, Scaling};
use crate::protocol::message::KindState;
use crate::reconcile::bundle_state::BundleState;
use crate::rollout::permit::Permit;
use crate::rollout::trial::{Subject, Trial};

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
        let crd = kind.and_then(|kind| kind.crd.as_deref());
        let history = self.history(declaration, kind, live);
        Plan::new(declaration, self.bundle.id(), self.bundle.options(), crd, live, history)
    }

    fn history(&self, declaration: &Declaration, kind: Option<&Kind>, live: Option<&Live>) -> History {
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
        if let (Some(kind), Some(object)) = (kind, live)
            && let Some(tracking) = object.tracking.as_ref().filter(|tracking| tracking.digest != declaration.digest)
            && (tracking.used.is_some() || kind.crd.is_some())
        {
            let health = assess(bundle, kind, live, self.facts).reason;
            history.is_healthy = tracking.used.is_some() && health == HealthReason::Healthy;
            history.is_failure_stale = health == HealthReason::Degraded
                && kind.crd.is_some()
                && !object.object["status"].to_string().contains("observedGeneration");
        }
        history
    }

    pub fn scaling(&self) -> Scaling {
        if self.bundle.declared().scalers.name(self.state.key()) {
            return Scaling::Scaler;
        }
        match (self.facts.scaled, self.bundle.flaws()) {
            (false, _) => Scaling::NoScaler,
            (true, []) if self.bundle.permit() > Permit::Containers => Scaling::ScalerGone,
            // The scaler may be in the part that cannot be read, or have left with a revision that is held back.
            (true, _) => Scaling::Scaler,
        }
    }
}

/// A kind that only a defender still declares is watched in whichever version the server prefers.
pub fn kind_of<'a>(state: &ObjectState, declaration: &Declaration, bundle: &'a BundleState) -> &'a KindState {
    let gvk = declaration.gvk();
    match (bundle.kind(&gvk), bundle.kind(&gvk.group_kind().in_any_version())) {
        (KindState::Pending, any @ KindState::Listed(kind)) if state.is_defender() && kind.resource.gvk == gvk => any,
        (own, _) => own,
    }
}

/// Calls `act` with all that a trial of the object's declaration needs, unless some of that cannot be read.
pub fn with_subject<T>(
    state: &ObjectState,
    bundle: &BundleState,
    facts: &Facts,
    kind: &Kind,
    trial: &Trial,
    act: impl FnOnce(Subject) -> T,
) -> Option<T> {
    let declaration = state.declaration()?;
    let live = state.observation().parse().ok()?.map(|live| live.superseding(&bundle.options().supersedes));
    let live = live.as_ref();
    let mut history = Planner { state, bundle, facts }.history(declaration, Some(kind), live);
    history.concessions = trial.concessions.clone();
    let plan = Plan::new(declaration, bundle.id(), bundle.options(), kind.crd.as_deref(), live, history).ok()?;
    let previous_fields = state.previous_fields();
    Some(act(Subject { declaration, plan: &plan, live, previous_fields, bundle_uid: &bundle.id().uid }))
}
