//! The differ: runs the core's [`trueup_core::scheduler::Scheduler`] for each of its partitions. It has no cluster
//! credentials.
//!
//! `partition` has the loop. `command`, `event_publisher` and `reports` carry out the scheduler's effects.

mod command;
mod event_publisher;
mod load;
mod partition;
mod queries;
mod reports;

use std::collections::BTreeMap;
use std::sync::Arc;

use tokio_util::task::AbortOnDropHandle;
use trueup_core::model::bundle_id::PARTITIONS;
use trueup_runtime::Process;
use trueup_runtime::bus::Peers;

use self::load::LoadCounter;

pub const NAME: &str = "trueup-differ";

/// Runs this replica's share of the partitions, until the process stops.
pub async fn run(process: Process) -> anyhow::Result<()> {
    reports::start_counters();
    let load = Arc::new(LoadCounter::default());
    tokio::select! {
        ended = run_partitions(&process, &load) => ended,
        failed = load.count_appliers(&process.bus) => failed,
        failed = process.bus.compare_clocks("applier", &process.readiness) => failed,
    }
}

async fn run_partitions(process: &Process, load: &Arc<LoadCounter>) -> anyhow::Result<()> {
    let mut peers = Peers::join(&process.bus, "differ", &process.readiness).await?;
    let mut partitions = BTreeMap::new();
    while let Some(view) = process.stop.run_until_cancelled(peers.changed()).await {
        let share = view?.partitions();
        peers.set_partitions(share);
        let is_ours = |partition: &usize| share & (1 << partition) != 0;
        let before: Vec<usize> = partitions.keys().copied().collect();
        partitions.retain(|partition, _| is_ours(partition));
        for partition in (0..PARTITIONS).filter(is_ours) {
            let start = || tokio::spawn(partition::run(process.clone(), load.clone(), partition));
            partitions.entry(partition).or_insert_with(|| AbortOnDropHandle::new(start()));
        }
        if !partitions.keys().eq(&before) {
            tracing::info!("this differ has {} of {PARTITIONS} partitions", partitions.len());
        }
    }
    drop(partitions);
    peers.leave().await;
    Ok(())
}
