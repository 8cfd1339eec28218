//! A thin client of the Kubernetes API that deals in bytes, so that no object is parsed more than it must be.

mod callers;
mod client;
mod config;
mod connections;
mod create;
mod credentials;
mod discovery;
mod error;
mod item;
mod list;
mod measure;
mod mirror;
mod plugin;
mod proxy;
mod redial;
mod request;
mod revisions;
mod sealing;
mod session;
mod shared_reads;
mod upkeep;
mod watch;

pub use callers::Callers;
pub use client::{Cluster, Reply};
pub use config::Settings;
pub use error::{Error, explain_bundle_error};
pub use item::{Item, Metadata};
pub use mirror::{Mirrored, Need};
pub use request::{AGGREGATED_DISCOVERY, Request, Url};
pub use sealing::follow_sealing_key;
pub use shared_reads::SharedReads;
pub use watch::{Event, Watch};
