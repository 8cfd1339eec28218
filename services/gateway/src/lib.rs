//! The gateway: a gRPC API and a web page, on one port. The other services do not need it.
//!
//! `auth` authenticates a caller, and `grpc` and `web` translate. `bundles` and `events` answer from memory with what
//! `access` allows. All else is `delegated`: it goes to the API server with the caller's own token. `doubts` and `rights`
//! tell an open stream what can no longer be relied on.

mod access;
mod auth;
mod bundles;
mod delegated;
mod directory;
mod documents;
mod doubts;
mod events;
mod grpc;
mod reviews;
mod rights;
mod server;
mod turns;
mod web;

use std::sync::Arc;

use tokio::sync::{Semaphore, watch};
use tokio_util::sync::CancellationToken;
use trueup_runtime::bus::Bus;
use trueup_runtime::cluster::{Cluster, Need};
use trueup_runtime::{Process, Readiness};

use self::access::Access;
use self::directory::Directory;
use self::doubts::Doubt;
use self::events::History;
pub use self::server::{Server, Settings};
use self::turns::Turns;

/// The messages and the client of the API.
pub mod v1 {
    include!(concat!(env!("OUT_DIR"), "/trueup.gateway.v1.rs"));
}

pub const NAME: &str = "trueup-gateway";

struct Gateway {
    /// Absent in `trueup open`, which has only a kubeconfig.
    bus: Option<Bus>,
    stop: CancellationToken,
    access: Access,
    directory: Directory,
    history: History,
    doubts: watch::Sender<Vec<Doubt>>,
    /// Limits the documents that are being worked on, since a tree takes many times the memory of its text.
    workers: Arc<Semaphore>,
    turns: Turns,
    trace_url: Option<String>,
}

impl Gateway {
    fn new(bus: Option<Bus>, stop: CancellationToken, access: Access, server: &Server) -> Arc<Self> {
        Arc::new(Self {
            bus,
            stop,
            access,
            directory: Directory::default(),
            history: History::default(),
            doubts: watch::Sender::default(),
            workers: Arc::new(Semaphore::new(2)),
            turns: Turns::new(),
            trace_url: server.settings.trace_url.clone().filter(|url| !url.is_empty()),
        })
    }
}

/// Serves until it is told to stop.
pub async fn run(process: Process, cluster: Cluster, server: Server) -> anyhow::Result<()> {
    let Process { readiness, stop, bus } = &process;
    readiness.needs(Need::BUNDLES.name);
    let cluster = cluster.for_service(NAME);
    let gateway = Gateway::new(Some(bus.clone()), stop.clone(), Access::by_reviews(cluster.clone())?, &server);
    let (api, health) = grpc::routes(&gateway)?;
    tokio::select! {
        () = server.serve(web::routes(&gateway).merge(api), stop) => Ok(()),
        () = grpc::report_health(health, readiness) => Ok(()),
        () = gateway.directory.follow(&cluster, "", readiness, &gateway.history) => Ok(()),
        ended = doubts::follow(&gateway, readiness) => ended,
        ended = gateway.history.follow(bus) => ended,
    }
}

/// Serves the page to one user, who has `secret`, with that user's own credentials. An empty namespace stands for all.
pub async fn run_for_user(
    cluster: Cluster,
    namespace: &str,
    server: Server,
    secret: String,
    stop: CancellationToken,
) -> anyhow::Result<()> {
    let readiness = Readiness::default();
    let access = Access::by_secret(cluster.clone(), secret, trueup_client::origin::user(&cluster).await);
    let gateway = Gateway::new(None, stop.clone(), access, &server);
    let routes = web::only_at(web::routes(&gateway), server.url());
    tokio::select! {
        () = server.serve(routes, &stop) => Ok(()),
        () = gateway.directory.follow(&cluster, namespace, &readiness, &gateway.history) => Ok(()),
        () = gateway.history.follow_events(&cluster, namespace) => Ok(()),
        () = cluster.keep_credentials(&readiness) => Ok(()),
        ended = doubts::follow(&gateway, &readiness) => ended,
    }
}
