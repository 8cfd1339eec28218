//! A throwaway Kubernetes control plane, NATS server and Git server on loopback, for the demo, `trueup run` and the tests.
//!
//! Nothing outlives the values here, nor the process that made them, even if that is killed.

mod control_plane;
mod git;
mod nats;
mod process;
mod secret;

pub use control_plane::{ControlPlane, client_trusting};
pub use git::{GitServer, Repository};
pub use nats::Nats;
pub use process::{Folder, Server, free_port, tool};
pub use rustix::process::Signal;
pub use secret::random_secret;
