//! What the services send each other, and the checks that make a late or repeated message harmless.

pub mod clocks;
pub mod declared_owners;
pub mod guard;
pub mod message;
pub mod query;
pub(crate) mod quiet_objects;
pub mod rebase;
pub mod replicas;
pub mod stream;
