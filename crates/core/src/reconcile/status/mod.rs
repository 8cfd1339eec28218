//! From what each object reports to the status of the Bundle.

pub(super) mod conditions;
pub(super) mod fallback;
pub(super) mod gate;
pub(super) mod index;
pub(super) mod links;
pub(super) mod memory;
pub(super) mod report;
pub(super) mod writer;
