//! The watcher: reads Bundles and the objects that they concern, and publishes them. It never writes to the cluster.
//!
//! `watches`, `bundles` (with `loader`), `crds` and `namespaces` turn the API server's events into `inputs`. The loop in `active` gives
//! each to the core's [`trueup_core::index::Index`], and has the `publisher` send the updates that come of it. This file
//! decides whether this replica is the active one.

mod active;
mod bundles;
mod crds;
mod create_batcher;
mod inputs;
mod loader;
mod namespaces;
mod publisher;
mod spec;
mod watches;

use std::time::Duration;

use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;
use trueup_core::model::seal::SealingKey;
use trueup_runtime::bus::Peers;
use trueup_runtime::cluster::{Cluster, Need, Url, follow_sealing_key};
use trueup_runtime::metrics::{self, PLAIN};
use trueup_runtime::{Process, Readiness};

pub const NAME: &str = "trueup-watcher";

const DEFAULT_NAMESPACE_MIB: u32 = 256;
const PROBE_INTERVAL: Duration = Duration::from_secs(2);

#[derive(Debug, Clone, Copy, clap::Args)]
#[group(id = "watcher")]
pub struct Settings {
    /// How much the Bundles of one namespace may declare together. A Bundle beyond that is refused
    #[arg(long, env = "TRUEUP_NAMESPACE_MIB", default_value_t = DEFAULT_NAMESPACE_MIB, value_name = "MIB")]
    pub namespace_mib: u32,
}

impl Default for Settings {
    fn default() -> Self {
        Self { namespace_mib: DEFAULT_NAMESPACE_MIB }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Undecided,
    Active,
    Standby,
}

/// Stands by, or is the active watcher, until the process stops.
pub async fn run(process: Process, cluster: Cluster, settings: Settings) -> anyhow::Result<()> {
    let readiness = &process.readiness;
    readiness.needs(active::FIRST_LISTS);
    metrics::WATCHER_ACTIVE.with_label_values(PLAIN);
    let cluster = cluster.for_service(NAME);
    let (key_sender, sealing_key) = watch::channel(None);
    tokio::select! {
        result = follow_election(&process, &cluster, settings, sealing_key) => result,
        () = follow_sealing_key(&cluster, readiness, key_sender, || async {}) => Ok(()),
    }
}

async fn follow_election(
    process: &Process,
    cluster: &Cluster,
    settings: Settings,
    mut sealing_key: watch::Receiver<Option<SealingKey>>,
) -> anyhow::Result<()> {
    // A watcher that cannot reach the cluster must not keep the others standing by.
    if process.stop.run_until_cancelled(sealing_key.wait_for(Option::is_some)).await.is_none() {
        return Ok(());
    }
    let mut peers = Peers::join(&process.bus, "watcher", &process.readiness).await?;
    let mut probes: Option<AbortOnDropHandle<()>> = None;
    let mut active_task: Option<AbortOnDropHandle<anyhow::Result<()>>> = None;
    let roles = watch::Sender::new(Role::Undecided);
    loop {
        let role = *roles.borrow();
        match role {
            Role::Standby => {
                active_task = None;
                process.readiness.has(active::FIRST_LISTS);
                process.readiness.has(active::KINDS);
                probes.get_or_insert_with(|| {
                    AbortOnDropHandle::new(tokio::spawn(await_recovery(cluster.clone(), process.readiness.clone())))
                });
            }
            // It begins to read while it listens for other replicas, which shortens a restart by that time.
            Role::Undecided | Role::Active => {
                probes = None;
                if let Some(key) = sealing_key.borrow_and_update().clone()
                    && active_task.is_none()
                {
                    let task = active::run(process.clone(), cluster.clone(), settings, key, roles.subscribe());
                    active_task = Some(AbortOnDropHandle::new(tokio::spawn(task)));
                }
            }
        }
        tokio::select! {
            () = process.stop.cancelled() => break,
            Some(ended) = async { Some(active_task.as_mut()?.await) } => return ended?,
            // Every sealed value changes with the key, so everything is read and published anew.
            Ok(()) = sealing_key.changed() => active_task = None,
            view = peers.changed() => {
                let elected = if view?.leads() { Role::Active } else { Role::Standby };
                if roles.send_replace(elected) != elected {
                    tracing::info!("this watcher is {}", if elected == Role::Active { "active" } else { "standing by" });
                }
                peers.set_active(elected == Role::Active);
            }
        }
    }
    drop(active_task);
    peers.leave().await;
    Ok(())
}

/// A watcher that has handed over because it could not read a collection stays unready until it can.
async fn await_recovery(cluster: Cluster, readiness: Readiness) {
    let collections =
        [(Need::CRDS, Url::crds()), (Need::NAMESPACES, Url::namespaces()), (Need::BUNDLES, Url::bundles(""))];
    for (need, collection) in collections {
        while readiness.failure(need.name, Duration::ZERO).is_some() {
            tokio::time::sleep(PROBE_INTERVAL).await;
            need.probe(&cluster, collection.clone(), &readiness).await;
        }
    }
}
