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
pub mod spec_patch;
pub mod tracking;
