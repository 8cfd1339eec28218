//! The form that [`trueup_core::protocol::message`] has on the bus, and the subjects that it travels on.

pub mod chunk;
mod command;
mod common;
mod insight;
mod state;
mod wire;

pub use state::{Body, State};
pub use wire::{Malformed, Wire};

/// The types that are generated from the `.proto` files.
pub mod v1 {
    include!(concat!(env!("OUT_DIR"), "/trueup.bus.v1.rs"));
}

pub mod subject {
    use trueup_core::protocol::message::Lane;

    pub fn state(partition: usize) -> String {
        format!("trueup.state.{partition}")
    }

    pub const ANY_RESYNC: &str = "trueup.resync.*";

    pub fn resync(partition: usize) -> String {
        format!("trueup.resync.{partition}")
    }

    pub fn command(lane: Lane) -> &'static str {
        match lane {
            Lane::Repair => "trueup.command.repair",
            Lane::Bulk => "trueup.command.bulk",
        }
    }

    pub const ANY_EVENT: &str = "trueup.event.*";

    pub fn event(partition: usize) -> String {
        format!("trueup.event.{partition}")
    }

    pub fn query(partition: usize) -> String {
        format!("trueup.query.{partition}")
    }

    /// Carries, as text, the id of a trace in which something has been done.
    pub const TRACED: &str = "trueup.traced";

    /// Passes a call of the hook to the active fetcher. It carries the repository as text, or nothing for all.
    pub const HOOK: &str = "trueup.hook";

    pub fn presence(service: &str) -> String {
        format!("trueup.presence.{service}")
    }
}
