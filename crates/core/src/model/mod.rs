//! What trueup declares, observes and stores, as plain data.

pub mod bundle_id;
pub mod compact;
pub mod declaration;
pub mod earlier;
pub mod kind;
pub mod live;
pub mod origins;
pub mod revision;
pub mod seal;
pub mod side_by_side;
pub mod spec_patch;
pub mod tracking;
