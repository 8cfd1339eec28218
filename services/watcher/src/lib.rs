//! The watcher: reads Bundles and the objects that they concern, and publishes them. It never writes to the cluster.
//!
//! `watches`, `bundles`, `crds` and `namespaces` turn the API server's events into `inputs`. The loop in `active` gives
//! each to the core's [`trueup_core::index::Index`], and has the `publisher` send the updates that come of it. This file
//! decides whether this replica is the active one.

mod active;
mod bundles;
mod crds;
mod create_batcher;
mod inputs;
mod namespaces;
mod publisher;
mod watches;

use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;
use trueup_core::model::seal::SealingKey;
use trueup_runtime::Process;
use trueup_runtime::bus::Peers;
use trueup_runtime::cluster::{self, Cluster, follow_sealing_key};
use trueup_runtime::metrics::{self, PLAIN};

pub const NAME: &str = "trueup-watcher";

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Undecided,
    Active,
    Standby,
}

/// Stands by, or is the active watcher, until the process stops.
pub async fn run(process: Process, settings: cluster::Settings) -> anyhow::Result<()> {
    let Process { readiness, stop, .. } = &process;
    readiness.needs(active::FIRST_LISTS);
    metrics::WATCHER_ACTIVE.with_label_values(PLAIN);
    let Some(cluster) = stop.run_until_cancelled(Cluster::await_config(&settings, NAME, readiness)).await else {
        return Ok(());
    };
    let (key_sender, sealing_key) = watch::channel(None);
    tokio::select! {
        result = follow_election(&process, &cluster, sealing_key) => result,
        () = follow_sealing_key(&cluster, readiness, key_sender, || async {}) => Ok(()),
    }
}

async fn follow_election(
    process: &Process,
    cluster: &Cluster,
    mut sealing_key: watch::Receiver<Option<SealingKey>>,
) -> anyhow::Result<()> {
    // A watcher that cannot reach the cluster must not keep the others standing by.
    if process.stop.run_until_cancelled(sealing_key.wait_for(Option::is_some)).await.is_none() {
        return Ok(());
    }
    let mut peers = Peers::join(&process.bus, "watcher").await?;
    let mut active_task: Option<AbortOnDropHandle<anyhow::Result<()>>> = None;
    let mut role = Role::Undecided;
    loop {
        tokio::select! {
            () = process.stop.cancelled() => break,
            Some(ended) = async { Some(active_task.as_mut()?.await) } => return ended?,
            // Every sealed value changes with the key, so everything is read and published anew.
            Ok(()) = sealing_key.changed() => active_task = None,
            view = peers.changed() => {
                let elected = if view.leads() { Role::Active } else { Role::Standby };
                if elected != role {
                    role = elected;
                    tracing::info!("this watcher is {}", if role == Role::Active { "active" } else { "standing by" });
                }
                peers.set_active(role == Role::Active);
            }
        }
        match role {
            Role::Undecided => {}
            Role::Standby => {
                active_task = None;
                for need in active::NEEDS {
                    process.readiness.has(need);
                }
            }
            Role::Active => {
                if let Some(key) = sealing_key.borrow_and_update().clone()
                    && active_task.is_none()
                {
                    let task = tokio::spawn(active::run(process.clone(), cluster.clone(), key));
                    active_task = Some(AbortOnDropHandle::new(task));
                }
            }
        }
    }
    drop(active_task);
    peers.leave().await;
    Ok(())
}
