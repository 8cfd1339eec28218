//! What every trueup process shares: its lifecycle, telemetry, the bus and the API client.

pub mod bus;
pub mod cluster;
pub mod metrics;
mod process;
mod readiness;
pub mod telemetry;
pub mod tls;

pub use process::{Process, Settings, describe, serve, stop_signal, with_grace};
pub use readiness::Readiness;
