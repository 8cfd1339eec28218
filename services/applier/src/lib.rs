//! The applier: the only service that writes to the cluster. It decides nothing but whether a command is still valid.

mod bundles;
mod execute;
mod fresh;
mod turns;

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;
use tracing::{Instrument, info_span};
use trueup_core::kubernetes::api_error::{ApiError, Category};
use trueup_core::kubernetes::object::Document;
use trueup_core::model::seal::{self, SealingKey};
use trueup_core::protocol::message::{Command, Lane, Outcome};
use trueup_proto::{Wire, subject};
use trueup_runtime::Process;
use trueup_runtime::bus::{self, Message, Peers, Requests};
use trueup_runtime::cluster::{self, Cluster, Need, Request, Url, follow_sealing_key};
use trueup_runtime::metrics::{self, Share};

use self::bundles::Bundles;
use self::execute::Applier;
use self::turns::Turns;

pub const NAME: &str = "trueup-applier";

/// The commands that each lane holds. Beyond that, they wait in the bus client's own bounded queue.
const BACKLOG: usize = 4096;
/// How long a stopping lane waits for commands that were already on their way.
const LAST_CALL: Duration = Duration::from_millis(200);

/// Carries out commands until it is told to stop, and then finishes those that it has taken.
pub async fn run(process: Process, settings: cluster::Settings) -> anyhow::Result<()> {
    let Process { readiness, stop, .. } = &process;
    readiness.needs(Need::BUNDLES.name);
    let Some(cluster) = stop.run_until_cancelled(Cluster::await_config(&settings, NAME, readiness)).await else {
        return Ok(());
    };
    let (keys, key) = watch::channel(None);
    let applier =
        Arc::new(Applier { cluster: cluster.clone(), bundles: Bundles::default(), reads: Default::default(), key });
    let lanes = async {
        // Until it can do the work, it leaves the commands to the other replicas.
        if stop.run_until_cancelled(readiness.ready()).await.is_some() {
            tracing::info!("this applier is taking commands");
            let peers = Peers::join(&process.bus, "applier").await?;
            let lane = async |lane| {
                let requests = process.bus.share(subject::command(lane), &peers).await;
                AbortOnDropHandle::new(tokio::spawn(serve(requests, applier.clone(), lane, stop.clone()))).await
            };
            tokio::try_join!(lane(Lane::Repair), lane(Lane::Bulk))?;
            peers.leave().await;
        }
        process.bus.flush().await;
        Ok(())
    };
    tokio::select! {
        result = lanes => result,
        () = applier.bundles.follow(&cluster, readiness) => Ok(()),
        () = follow_sealing_key(&cluster, readiness, keys, || replace_lost_key(&applier)) => Ok(()),
    }
}

/// All commands of a lane run in one task, so that replies which are ready together leave in one write.
async fn serve(mut requests: Requests, applier: Arc<Applier>, lane: Lane, stop: CancellationToken) {
    let (turns, mut running) = (Turns::new(lane), FuturesUnordered::new());
    let queue = if lane == Lane::Repair { "repair_commands" } else { "bulk_commands" };
    let (mut depth, mut draining) = (Share::new(&metrics::QUEUE_DEPTH, &[queue], 0), false);
    loop {
        depth.set(running.len());
        tokio::select! {
            biased;
            () = stop.cancelled(), if !draining => {
                draining = true;
                requests.drain().await;
            }
            Some(_) = running.next() => {}
            request = requests.next(), if running.len() < BACKLOG => match request {
                Some(request) => running.push(AssertUnwindSafe(answer(request, &applier, &turns)).catch_unwind()),
                None => break,
            },
            () = tokio::time::sleep(LAST_CALL), if draining => break,
        }
    }
    running.count().await;
}

async fn answer(request: bus::Request, applier: &Applier, turns: &Turns) {
    if let Err(error) = request.answer(async |message| handle(applier, turns, message).await.encode()).await {
        tracing::debug!("a command goes unanswered: {error}");
    }
}

async fn handle(applier: &Applier, turns: &Turns, message: Message) -> Outcome {
    let command =
        Command::decode(message.payload).map_err(|error| ApiError::new(Category::Unavailable, error.to_string()))?;
    let span = message.trace.child(|| info_span!("apply", otel.kind = "server", trueup.bundle = %command.bundle));
    let outcome = applier.execute(command, turns).instrument(span.clone()).await;
    let refusal = outcome.as_ref().err().map(|refusal| tracing::field::debug(refusal.category));
    tracing::debug!(parent: &span, trace_id = message.trace.trace_id(), refusal, "a command is done");
    outcome
}

/// Nothing that is stored depends on the key, so a new one is as good as the old.
async fn replace_lost_key(applier: &Applier) {
    if matches!(applier.is_installed().await, Ok(true)) {
        let secret = Document::new(&SealingKey::new(rand::random()).to_secret());
        if applier.cluster.send(Request::create(Url::secrets(seal::NAMESPACE), secret)).await.is_ok() {
            tracing::warn!("the sealing key was missing, and a new one has been made");
        }
    }
}
