//! The order in which the objects of a Bundle are applied and deleted.

use crate::kubernetes::kinds;
use crate::kubernetes::object::ObjectKey;

/// An object's place in the order of applying. Deletion goes the other way.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Stage {
    pub wave: i64,
    pub step: Step,
}

/// The order within a wave.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Step {
    /// Namespaces and CRDs.
    Containers,
    Others,
}

impl Stage {
    pub fn new(key: &ObjectKey, wave: i64) -> Self {
        let step = if kinds::traits(key).container { Step::Containers } else { Step::Others };
        Self { wave, step }
    }
}
