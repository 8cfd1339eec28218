//! The rules for one object, as pure functions. The reconciler and `trueup diff` both decide by them.

pub mod apply;
pub mod conflict_search;
pub mod recreate;
