//! Holds the second state of an object, which keeps its earlier declaration. `../defence.rs` decides when there is one.

use super::ObjectState;
use crate::model::declaration::Declaration;
use crate::reconcile::object::observation::Observation;
use crate::reconcile::object::settlement::Settlement;
use crate::reconcile::object::transition::{FirstLook, Progress, Transition};

#[derive(Default)]
pub(super) enum Defence {
    #[default]
    None,
    By(Box<ObjectState>),
    /// A command is in flight for the defender, or for one that has gone since.
    Sending(Option<Box<ObjectState>>),
    /// This state is itself a defender.
    IsDefender,
}

impl ObjectState {
    /// Takes in what has happened to the Bundle or to the kind, which concerns a defender too.
    pub fn apply_to_all(&mut self, transition: impl Fn() -> Transition) {
        self.apply(transition());
        if let Some(defender) = self.defender_mut() {
            defender.apply(transition());
        }
    }

    pub(super) fn new_defender(&self, declaration: &Declaration, settlement: Option<Box<Settlement>>) -> Box<Self> {
        Box::new(Self {
            declaration: Some(Declaration { recreate: false, ..declaration.clone() }),
            progress: Progress::Applied,
            first_look: if settlement.is_some() { FirstLook::Over } else { FirstLook::Due },
            settlement,
            access: self.access,
            defence: Defence::IsDefender,
            ..Self::new(self.key.clone())
        })
    }

    pub(super) fn set_defender(&mut self, defender: Option<Box<Self>>) {
        match &mut self.defence {
            Defence::IsDefender => {}
            Defence::Sending(current) => *current = defender,
            defence => *defence = defender.map_or(Defence::None, Defence::By),
        }
    }

    fn defender_mut(&mut self) -> Option<&mut Self> {
        match &mut self.defence {
            Defence::By(defender) | Defence::Sending(Some(defender)) => Some(defender),
            Defence::None | Defence::Sending(None) | Defence::IsDefender => None,
        }
    }

    /// Has the defender act on the object as it is now. `is_absent` holds where the watcher would not say so.
    pub fn defend<T>(&mut self, is_absent: bool, act: impl FnOnce(&mut Self) -> T) -> Option<T> {
        let Defence::By(mut defender) = std::mem::take(&mut self.defence) else { return None };
        match &self.observation {
            Observation::Unknown if is_absent && defender.observation == Observation::Unknown => {
                defender.advance(Observation::Absent { as_of: String::new() })
            }
            Observation::Unknown => false,
            known => defender.advance(known.clone()),
        };
        defender.watched_version.clone_from(&self.watched_version);
        defender.origin = self.origin.take().or(defender.origin.take());
        let result = act(&mut defender);
        self.defence =
            if defender.has_command_in_flight() { Defence::Sending(Some(defender)) } else { Defence::By(defender) };
        Some(result)
    }

    pub fn is_defender_sending(&self) -> bool {
        matches!(self.defence, Defence::Sending(_))
    }

    /// Hands the outcome of a defender's command to it, and takes over what it has seen by that.
    pub fn finish_defence<T>(&mut self, finish: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        let Defence::Sending(Some(mut defender)) = std::mem::take(&mut self.defence) else { return None };
        if self.observation != Observation::Unknown {
            defender.advance(self.observation.clone());
        }
        let result = finish(&mut defender);
        if self.observation != Observation::Unknown && defender.observation.is_present() {
            self.advance(defender.observation.clone());
        }
        self.defence = Defence::By(defender);
        result
    }

    pub fn defender(&self) -> Option<&Self> {
        match &self.defence {
            Defence::By(defender) | Defence::Sending(Some(defender)) => Some(defender),
            Defence::None | Defence::Sending(None) | Defence::IsDefender => None,
        }
    }

    pub fn is_defender(&self) -> bool {
        matches!(self.defence, Defence::IsDefender)
    }
}
