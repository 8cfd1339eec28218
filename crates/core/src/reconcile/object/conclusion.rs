//! The circumstances in which a command was sent, and what is concluded from its outcome.

use jiff::Timestamp;

use super::observation::Observation;
use super::state::ObjectState;
use super::transition::{Phase, Retry, Transition};
use crate::crd::Version;
use crate::model::live::Live;
use crate::plan::apply::Plan;
use crate::plan::reason::{Difference, Reason};
use crate::protocol::message::Origin;
use crate::reconcile::bundle_state::BundleState;
use crate::reconcile::dispatch::Event;

#[derive(Clone, Copy)]
pub struct Sent<'a> {
    pub state: &'a ObjectState,
    pub bundle: &'a BundleState,
    pub crd: Option<&'a Version>,
    /// Absent for an object that is not declared.
    pub plan: Option<&'a Plan<'a>>,
    /// The object from which the command was planned.
    pub live: Option<&'a Live>,
    pub origin: Option<&'a Origin>,
    pub now: Timestamp,
}

#[derive(Default)]
pub struct Conclusion {
    pub transitions: Vec<Transition>,
    pub event: Option<Event>,
}

impl Conclusion {
    pub fn of(transition: Transition) -> Self {
        Self { transitions: vec![transition], event: None }
    }

    pub fn enter(phase: Phase) -> Self {
        Self::of(Transition::Entered(phase))
    }

    pub fn and(mut self, transition: Transition) -> Self {
        self.transitions.push(transition);
        self
    }

    /// This, and then `later`, whose event is the one that counts.
    pub fn then(mut self, later: Self) -> Self {
        self.transitions.extend(later.transitions);
        self.event = later.event;
        self
    }

    pub fn with_event(self, event: Event) -> Self {
        Self { event: Some(event), ..self }
    }
}

impl Sent<'_> {
    /// Whether the object may be written, as opposed to being held or only observed.
    pub fn writes(&self) -> bool {
        self.bundle.options().writes() && self.held_until().is_none()
    }

    pub fn held_until(&self) -> Option<Timestamp> {
        self.bundle.options().held_until(self.state.key(), self.now)
    }

    /// Whether the object has changed since the command was planned.
    pub fn is_overtaken(&self) -> bool {
        let observed = match self.state.observation() {
            Observation::Present(snapshot) => Some(snapshot.resource_version.as_str()),
            _ => None,
        };
        observed != self.live.map(Live::resource_version)
    }

    /// Whether more than its status has changed since then.
    pub fn is_edited(&self) -> bool {
        let observed = || self.state.observation().parse().ok().flatten();
        self.is_overtaken() && observed().map(|live| live.fingerprint()) != self.live.map(Live::fingerprint)
    }

    /// A failure, which is an event only the first time.
    pub fn fail(&self, reason: Reason, retry: Retry) -> Conclusion {
        let is_new = self.state.failure().is_none_or(|last| last.reason != reason);
        let event = is_new.then(|| Event::Refused(reason.sync(), reason.to_string()));
        Conclusion { transitions: vec![Transition::Failed(reason, retry, self.now)], event }
    }

    /// Reports a difference that is not to be written, until the object changes or its hold ends.
    pub fn only_report(&self, difference: Difference) -> Conclusion {
        let held_until = self.held_until();
        let reason =
            if held_until.is_some() { Reason::HeldDifference(difference) } else { Reason::Drifted(difference) };
        Conclusion::of(Transition::Failed(reason, Retry::OnChangeOrAt(held_until), self.now))
    }

    /// Our view of the object is behind, so the next command waits for the watch, unless that has caught up already.
    pub fn await_change(&self, reason: Reason) -> Conclusion {
        if self.is_overtaken() {
            return Conclusion::default();
        }
        Conclusion::of(Transition::Failed(reason, Retry::OnChangeOrSoon, self.now))
    }
}
