//! Finds the least that must be removed from an object for the server to accept its declaration.
//!
//! Suspects are added, by dry runs, until the server accepts the object. Then each is put back in turn, so that only
//! those that really are in the way get removed.

use serde_json::Value;

use crate::diff::{FieldSet, MOST_SUSPECTS, Mask, Path, Settled, obstacles};
use crate::kubernetes::api_error::ApiError;
use crate::model::live::{Drift, Live};
use crate::plan::apply::Plan;

const MOST_ROUNDS: usize = 8;

#[derive(Debug, Clone)]
pub struct ConflictSearch {
    /// The version of the object for which the search holds.
    pub fingerprint: String,
    /// The drift that the write undoes; none for a new declaration.
    pub drift: Option<Drift>,
    /// Why the write was refused in the first place.
    pub error: ApiError,
    target: Value,
    declared: Settled,
    known: FieldSet,
    exempt: Vec<Path>,
    removed: Vec<Path>,
    phase: Phase,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Phase {
    Growing {
        round: usize,
    },
    /// The suspect at this index is being put back.
    Shrinking {
        index: usize,
    },
    /// The suspect at this index is needed, and is a map. It is being tried whether emptying it is enough.
    Splitting {
        index: usize,
    },
}

impl ConflictSearch {
    pub fn new(
        live: &Live,
        plan: &Plan,
        (target, declared): (Value, Settled),
        drift: Option<Drift>,
        error: ApiError,
    ) -> Self {
        Self {
            fingerprint: live.fingerprint(),
            drift,
            error,
            target,
            declared,
            known: live.owners.all().into_owned(),
            exempt: plan.exempt.clone(),
            removed: Vec::new(),
            phase: Phase::Growing { round: 0 },
        }
    }

    /// Whether `attempt` is the answer, and is to be written for real.
    pub fn is_done(&self) -> bool {
        matches!(self.phase, Phase::Shrinking { index } if index >= self.removed.len())
    }

    /// What is being removed.
    pub fn removed(&self) -> &[Path] {
        &self.removed
    }

    /// The object to try next.
    pub fn attempt(&self) -> Value {
        let mut attempt = self.target.clone();
        for (index, path) in self.removed.iter().enumerate() {
            match self.phase {
                Phase::Shrinking { index: tried } if tried == index => {}
                Phase::Splitting { index: tried } if tried == index => {
                    for part in self.parts(index) {
                        part.remove_from(&mut attempt);
                    }
                }
                _ => {
                    path.remove_from(&mut attempt);
                }
            }
        }
        attempt
    }

    pub fn accepted(&mut self) {
        match self.phase {
            // A lone suspect is known to be needed, since the object was refused with it.
            Phase::Growing { .. } if self.removed.len() == 1 => self.keep(0),
            Phase::Growing { .. } => self.phase = Phase::Shrinking { index: 0 },
            Phase::Shrinking { index } if index < self.removed.len() => {
                self.removed.remove(index);
            }
            Phase::Shrinking { .. } => {}
            Phase::Splitting { index } => {
                self.removed.splice(index..=index, self.parts(index));
                self.phase = Phase::Shrinking { index };
            }
        }
    }

    /// Says whether the search goes on.
    pub fn refused(&mut self, error: &ApiError) -> bool {
        match self.phase {
            Phase::Shrinking { .. } if self.is_done() => return false,
            Phase::Shrinking { index } => self.keep(index),
            Phase::Splitting { index } => self.phase = Phase::Shrinking { index: index + 1 },
            Phase::Growing { round } => {
                let suspects =
                    obstacles(&self.attempt(), &self.declared, &self.known, &Mask::new(&self.exempt), &error.causes);
                self.removed.retain(|inner| !suspects.iter().any(|outer| inner.starts_with(outer)));
                self.removed.extend(suspects.iter().cloned());
                self.phase = Phase::Growing { round: round + 1 };
                return !suspects.is_empty() && round < MOST_ROUNDS && self.removed.len() <= MOST_SUSPECTS;
            }
        }
        true
    }

    /// Goes on from a suspect that has turned out to be in the way.
    fn keep(&mut self, index: usize) {
        let parts = self.parts(index).len();
        let may_split = parts > 1 && self.removed.len() + parts <= MOST_SUSPECTS;
        self.phase = if may_split { Phase::Splitting { index } } else { Phase::Shrinking { index: index + 1 } };
    }

    /// The fields of a suspect that is a map. An item of a list has none, since half an item is of no use.
    fn parts(&self, index: usize) -> Vec<Path> {
        let path = &self.removed[index];
        let is_item = Path::of(path.steps().split_last().map_or(&[][..], |(_, above)| above))
            .get(&self.target)
            .is_some_and(Value::is_array);
        match path.get(&self.target) {
            Some(Value::Object(fields)) if !is_item => fields.keys().map(|name| path.child(name)).collect(),
            _ => Vec::new(),
        }
    }
}
