//! The gateway: a gRPC API and a web page, on one port. It changes nothing, and the other services do not need it.
//!
//! `auth` authenticates a caller, `grpc` and `web` translate, and `bundles` and `events` answer with what `access` allows.

mod access;
mod attendance;
mod auth;
mod bundles;
mod directory;
mod documents;
mod events;
mod grpc;
mod http_error;
mod messages;
mod server;
mod web;

use std::sync::Arc;

use tokio::sync::{Semaphore, watch};
use trueup_runtime::Process;
use trueup_runtime::cluster::{Cluster, Need};

use self::access::Access;
use self::attendance::Attendance;
use self::directory::Directory;
use self::events::History;
pub use self::server::{Server, Settings};

/// The messages and the client of the API.
pub mod v1 {
    include!(concat!(env!("OUT_DIR"), "/trueup.gateway.v1.rs"));
}

pub const NAME: &str = "trueup-gateway";

struct Gateway {
    process: Process,
    access: Access,
    directory: Directory,
    history: History,
    attendance: watch::Sender<Attendance>,
    /// Limits the documents that are being worked on, since a tree takes many times the memory of its text.
    workers: Arc<Semaphore>,
    trace_url: Option<String>,
}

/// Serves until it is told to stop.
pub async fn run(process: Process, cluster: Cluster, server: Server) -> anyhow::Result<()> {
    let Process { readiness, stop, bus } = &process;
    readiness.needs(Need::BUNDLES.name);
    let cluster = cluster.for_service(NAME);
    let gateway = Arc::new(Gateway {
        process: process.clone(),
        access: Access::new(cluster.clone()),
        directory: Directory::default(),
        history: History::default(),
        attendance: watch::Sender::default(),
        workers: Arc::new(Semaphore::new(2)),
        trace_url: server.settings.trace_url.clone().filter(|url| !url.is_empty()),
    });
    let (api, health) = grpc::routes(&gateway)?;
    tokio::select! {
        () = server.serve(web::routes(&gateway).merge(api), stop) => Ok(()),
        () = grpc::report_health(health, readiness) => Ok(()),
        () = gateway.directory.follow(&cluster, readiness, &gateway.history) => Ok(()),
        () = attendance::follow(bus, &gateway.attendance) => Ok(()),
        ended = gateway.history.follow(bus) => ended,
    }
}
