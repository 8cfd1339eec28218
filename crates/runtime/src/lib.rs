//! What every trueup process shares: its lifecycle, telemetry, the bus and the API client.

pub mod bus;
pub mod cluster;
pub mod compute;
mod listen;
pub mod metrics;
mod process;
mod readiness;
pub mod telemetry;
pub mod tls;
mod weak_map;

pub use listen::listen;
pub use process::{AdminSettings, Process, Settings, describe, serve, serve_without_bus, stop_signal, with_grace};
pub use readiness::Readiness;
pub use weak_map::WeakMap;

/// Trees of JSON are made of many small allocations, on which the system's allocator spends a quarter of all CPU time.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;
