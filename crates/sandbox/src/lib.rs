//! A throwaway Kubernetes control plane and NATS server on loopback, for the demo, `trueup run` and the tests.
//!
//! Nothing outlives the values here, nor the process that made them, even if that is killed.

mod control_plane;
mod nats;
mod process;
mod secret;

pub use control_plane::ControlPlane;
pub use nats::Nats;
pub use process::{Folder, Server, free_port, tool};
pub use rustix::process::Signal;
