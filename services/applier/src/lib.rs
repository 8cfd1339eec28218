//! The applier: the only service that writes to the cluster. It decides nothing but whether a command is still valid.
//!
//! This file takes commands off the bus, and `execute` checks each and makes its request.

mod actions;
mod bundles;
mod execute;
mod inquiry;
mod limiter;
mod owners;
mod reply_batcher;

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use anyhow::ensure;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;
use tracing::{Instrument, info_span};
use trueup_core::kubernetes::api_error::{ApiError, Category};
use trueup_core::kubernetes::object::Document;
use trueup_core::model::seal::{self, SealingKey};
use trueup_core::protocol::message::{Command, Lane, Reply};
use trueup_proto::{Wire, subject};
use trueup_runtime::Process;
use trueup_runtime::bus::{self, Message, Peers, Requests};
use trueup_runtime::cluster::{Cluster, Need, Request, SharedReads, Url, follow_sealing_key};
use trueup_runtime::metrics::{self, Share};

use self::bundles::Bundles;
use self::execute::Applier;
use self::limiter::Limiter;

pub const NAME: &str = "trueup-applier";

/// The commands that each lane holds. Beyond that, they wait in the bus client's own bounded queue.
const MAX_BACKLOG: usize = 4096;
/// How long a stopping lane waits for commands that were already on their way.
const DRAIN_GRACE: Duration = Duration::from_millis(200);

/// Carries out commands until the process stops, and then finishes those that it has taken.
pub async fn run(process: Process, cluster: Cluster) -> anyhow::Result<()> {
    let Process { readiness, stop, .. } = &process;
    readiness.needs(Need::BUNDLES.name);
    let cluster = cluster.for_service(NAME);
    let (key_sender, sealing_key) = watch::channel(None);
    let applier = Arc::new(Applier {
        cluster: cluster.clone(),
        bundles: Bundles::default(),
        bundle_reads: SharedReads::default(),
        crd_reads: SharedReads::default(),
        readiness: readiness.clone(),
        sealing_key,
    });
    let lanes = async {
        // Until it can do the work, it leaves the commands to the other replicas.
        if stop.run_until_cancelled(readiness.ready()).await.is_some() {
            tracing::info!("this applier is taking commands");
            let peers = Peers::join(&process.bus, "applier", readiness).await?;
            let lane = async |lane| {
                let requests = process.bus.share(subject::command(lane), &peers).await;
                AbortOnDropHandle::new(tokio::spawn(serve(requests, applier.clone(), lane, stop.clone()))).await?;
                ensure!(stop.is_cancelled(), "the subscription to commands has ended");
                Ok(())
            };
            tokio::select! {
                ended = async { tokio::try_join!(lane(Lane::Repair), lane(Lane::Bulk)) } => ended.map(drop)?,
                failed = process.bus.compare_clocks("differ", readiness) => failed?,
            }
            peers.leave().await;
        }
        process.bus.flush().await;
        Ok(())
    };
    tokio::select! {
        result = lanes => result,
        () = applier.bundles.watch(&cluster, readiness) => Ok(()),
        () = follow_sealing_key(&cluster, readiness, key_sender, || replace_lost_key(&applier)) => Ok(()),
    }
}

/// All commands of a lane run in one task, so that replies which are ready together leave in one write.
async fn serve(mut requests: Requests, applier: Arc<Applier>, lane: Lane, stop: CancellationToken) {
    let limiter = Limiter::new(lane);
    let mut running = FuturesUnordered::new();
    let queue = match lane {
        Lane::Repair => "repair_commands",
        Lane::Bulk => "bulk_commands",
    };
    let mut depth = Share::new(&metrics::QUEUE_DEPTH, &[queue], 0);
    let mut draining = false;
    loop {
        depth.set(running.len());
        tokio::select! {
            biased;
            () = stop.cancelled(), if !draining => {
                draining = true;
                requests.drain().await;
            }
            Some(_) = running.next() => {}
            request = requests.next(), if running.len() < MAX_BACKLOG => match request {
                Some(request) => running.push(AssertUnwindSafe(answer(request, &applier, &limiter)).catch_unwind()),
                None => break,
            },
            () = tokio::time::sleep(DRAIN_GRACE), if draining => break,
        }
    }
    while running.next().await.is_some() {}
}

async fn answer(request: bus::Request, applier: &Applier, limiter: &Limiter) {
    if let Err(error) = request.answer(async |message| handle(applier, limiter, message).await.encode()).await {
        tracing::debug!("a command goes unanswered: {error}");
    }
}

async fn handle(applier: &Applier, limiter: &Limiter, message: Message) -> Reply {
    let command = match Command::decode(message.payload) {
        Ok(command) => command,
        Err(error) => return Err(ApiError::new(Category::Unavailable, error.to_string())).into(),
    };
    let span = message.trace.child(|| info_span!("apply", otel.kind = "server", trueup.bundle = %command.bundle));
    let reply =
        applier.execute(command, limiter).instrument(span.clone()).await.unwrap_or_else(|error| Err(error).into());
    let error = reply.outcome.as_ref().err().map(|error| tracing::field::debug(error.category));
    tracing::debug!(parent: &span, trace_id = message.trace.trace_id(), error, "a command is done");
    reply
}

/// Nothing that is stored depends on the key, so a new one is as good as the old.
async fn replace_lost_key(applier: &Applier) {
    let Ok(true) = applier.is_installed().await else { return };
    let secret = Document::new(&SealingKey::new(rand::random()).to_secret());
    if applier.cluster.send(Request::create(Url::secrets(seal::NAMESPACE), secret)).await.is_ok() {
        tracing::warn!("the sealing key was missing, and a new one has been made");
    }
}
