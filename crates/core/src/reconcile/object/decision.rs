//! What goes into a decision about one object, and what comes out of it.

use jiff::Timestamp;

use super::intent::Intent;
use super::state::ObjectState;
use super::transition::{Access, Transition};
use crate::kubernetes::object::{items, text};
use crate::model::declaration::Declaration;
use crate::model::kind::Kind;
use crate::model::live::Live;
use crate::plan::apply::{Plan, Scaling};
use crate::plan::reason::Reason;
use crate::reconcile::bundle_state::BundleState;
use crate::reconcile::status::gate::Gate;
use crate::reconcile::status::index::StatusIndex;
use crate::reconcile::status::memory::Remembered;
use crate::reconcile::status::report::Report;

/// All that a decision may rest on, besides the object itself.
#[derive(Clone, Copy)]
pub struct DecisionInput<'a> {
    pub bundle: &'a BundleState,
    /// What every object of the Bundle last reported.
    pub reports: &'a StatusIndex,
    /// What the status remembers of the object.
    pub remembered: &'a Remembered,
    pub now: Timestamp,
}

impl DecisionInput<'_> {
    pub fn first_closed(&self, gates: impl IntoIterator<Item = Gate>) -> Option<Gate> {
        gates.into_iter().find(|gate| !gate.is_open(self.bundle, self.reports))
    }
}

/// A declared object of which all is known.
#[derive(Clone, Copy)]
pub struct DeclaredObject<'a> {
    pub declaration: &'a Declaration,
    pub kind: &'a Kind,
    pub plan: &'a Plan<'a>,
    pub live: Option<&'a Live>,
    pub scaling: Scaling,
}

pub enum Decision {
    /// The watcher has not said enough yet.
    AwaitWatcher,
    Rest(Reason),
    Await(Gate),
    Send(Intent),
    /// It is neither declared nor tracked.
    Forget,
}

impl Decision {
    /// Rests with a reason that tells something about the object, once the Bundle's ServiceAccount may know it.
    pub fn disclose(state: &ObjectState, reason: Reason) -> Self {
        match state.access() {
            Access::Confirmed => Self::Rest(reason),
            Access::Unconfirmed => Self::Send(Intent::CheckAccess),
        }
    }
}

/// What was found on the way to a decision.
pub struct Findings {
    pub report: Report,
    /// When to decide again, if nothing else happens.
    pub wake: Option<Timestamp>,
    pub remembered: Remembered,
    pub transitions: Vec<Transition>,
}

impl Findings {
    pub fn new(state: &ObjectState, input: DecisionInput) -> Self {
        let report = Report::checking(state.key(), state.declaration());
        Self { report, wake: None, remembered: input.remembered.clone(), transitions: Vec::new() }
    }

    pub fn wake_at(&mut self, time: Option<Timestamp>) {
        self.wake = self.wake.into_iter().chain(time).min();
    }
}

pub fn finalizers(live: &Live) -> Vec<String> {
    items(&live.object["metadata"]["finalizers"]).iter().map(|finalizer| text(finalizer).into()).collect()
}
