//! The form that [`trueup_core::protocol::message`] has on the bus, and the subjects that it travels on.

pub mod chunk;
mod command;
mod common;
mod insight;
mod state;

use bytes::Bytes;

pub use state::{Body, State};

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

    pub fn presence(service: &str) -> String {
        format!("trueup.presence.{service}")
    }
}

#[derive(Debug, thiserror::Error)]
pub enum Malformed {
    #[error("a message on the bus is not valid protobuf: {0}")]
    Protobuf(#[from] prost::DecodeError),
    #[error("a message on the bus holds JSON that is not valid, at column {}", .0.column())]
    Json(#[from] serde_json::Error),
    #[error("a message on the bus lacks its {0}; are all services of one version?")]
    Missing(&'static str),
}

/// Something that is sent as one message.
pub trait Wire: Sized {
    fn encode(self) -> Bytes;
    fn decode(bytes: Bytes) -> Result<Self, Malformed>;
}

impl Wire for v1::Presence {
    fn encode(self) -> Bytes {
        prost::Message::encode_to_vec(&self).into()
    }

    fn decode(bytes: Bytes) -> Result<Self, Malformed> {
        Ok(prost::Message::decode(bytes)?)
    }
}
