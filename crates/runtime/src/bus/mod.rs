//! The connection to NATS. Messages may be of any size, and carry the trace context in their headers.

mod chunks;
mod clock;
mod connection;
mod error;
mod inbox;
mod peers;
mod request;

pub use chunks::Message;
pub use clock::CLOCK;
pub use connection::{Bus, Messages, Settings};
pub use error::Error;
pub use peers::{Peers, View};
pub use request::{Request, Requests};
