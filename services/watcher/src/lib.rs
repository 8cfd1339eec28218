//! The watcher: reads Bundles and the objects that they concern, and publishes them. It never writes to the cluster.
//!
//! The `feeds` turn watches into inputs. One task, the `world`, holds all state and says what each input means for each
//! Bundle, and the `publisher` numbers and sends that.

mod bundles;
mod echoes;
mod feeds;
mod publisher;
mod store;
mod world;

use std::time::Duration;

use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;
use trueup_core::model::seal::SealingKey;
use trueup_proto::subject;
use trueup_runtime::bus::{Messages, Peers};
use trueup_runtime::cluster::{self, Cluster, follow_sealing_key};
use trueup_runtime::metrics::{self, PLAIN, Share};
use trueup_runtime::{Process, telemetry};

use self::echoes::Echoes;
use self::feeds::{Feeds, Input};
use self::publisher::Publisher;
use self::world::World;

pub const NAME: &str = "trueup-watcher";

const HEARTBEAT: Duration = Duration::from_secs(2);
const STARTED: &str = "a first look at the cluster";

/// Stands by, or is the active watcher, until it is told to stop.
pub async fn run(process: Process, settings: cluster::Settings) -> anyhow::Result<()> {
    let Process { readiness, stop, .. } = &process;
    readiness.needs(STARTED);
    metrics::WATCHER_ACTIVE.with_label_values(PLAIN);
    let Some(cluster) = stop.run_until_cancelled(Cluster::await_config(&settings, NAME, readiness)).await else {
        return Ok(());
    };
    let (keys, key) = watch::channel(None);
    tokio::select! {
        result = take_turns(&process, &cluster, key) => result,
        () = follow_sealing_key(&cluster, readiness, keys, || async {}) => Ok(()),
    }
}

async fn take_turns(
    process: &Process,
    cluster: &Cluster,
    mut key: watch::Receiver<Option<SealingKey>>,
) -> anyhow::Result<()> {
    // One that cannot reach the cluster must not keep the others standing by.
    if process.stop.run_until_cancelled(key.wait_for(Option::is_some)).await.is_none() {
        return Ok(());
    }
    let mut peers = Peers::join(&process.bus, "watcher").await?;
    let mut term: Option<AbortOnDropHandle<anyhow::Result<()>>> = None;
    let mut leads = None;
    loop {
        tokio::select! {
            () = process.stop.cancelled() => break,
            Some(ended) = async { Some(term.as_mut()?.await) } => return ended?,
            // Every sealed value changes with the key, so everything is read and told anew.
            Ok(()) = key.changed() => term = None,
            view = peers.changed() => {
                if leads.replace(view.leads()) != leads {
                    tracing::info!("this watcher is {}", if view.leads() { "active" } else { "standing by" });
                }
                peers.set_active(view.leads());
            }
        }
        if leads == Some(false) {
            term = None;
            feeds::NEEDS.iter().map(|need| need.name).chain([STARTED]).for_each(|need| process.readiness.has(need));
        } else if let (Some(true), None, Some(key)) = (leads, &term, key.borrow_and_update().clone()) {
            term = Some(AbortOnDropHandle::new(tokio::spawn(be_active(process.clone(), cluster.clone(), key))));
        }
    }
    drop(term);
    peers.leave().await;
    Ok(())
}

async fn be_active(process: Process, cluster: Cluster, key: SealingKey) -> anyhow::Result<()> {
    let (sender, mut inputs) = mpsc::channel(256);
    let feeds = Feeds::new(cluster, sender, key, process.readiness.clone());
    let (mut tasks, mut world) = (JoinSet::new(), World::new(feeds.clone()));
    tasks.spawn(feeds.clone().crds());
    tasks.spawn(feeds.clone().namespaces());

    // Which Bundle may delete what depends on all the others, so nothing is told until all are known.
    let mut following_bundles = false;
    while !world.knows_bundles() {
        let Some((_, input)) = inputs.recv().await else { return Ok(()) };
        world.handle(input);
        if world.knows_surroundings() && !std::mem::replace(&mut following_bundles, true) {
            tasks.spawn(bundles::follow(feeds.clone()));
        }
    }
    world.take_news();
    tasks.spawn(feeds.resyncs(process.bus.serve(subject::ANY_RESYNC).await?));
    tasks.spawn(keep_traces(process.bus.subscribe(subject::TRACED).await?));
    process.readiness.has(STARTED);
    let _active = Share::new(&metrics::WATCHER_ACTIVE, PLAIN, 1);
    let mut kinds = Share::new(&metrics::WATCHED_KINDS, PLAIN, 0);
    let mut depth = Share::new(&metrics::QUEUE_DEPTH, &["watch_events"], 0);

    let mut publisher = Publisher::new(process.bus.clone());
    let mut heartbeats = tokio::time::interval(HEARTBEAT);
    heartbeats.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    let mut echoes = Echoes::new();
    loop {
        let next = tokio::select! {
            _ = heartbeats.tick() => {
                kinds.set(world.watched_kinds());
                depth.set(inputs.len());
                publisher.heartbeat().await;
                continue;
            }
            () = echoes.due() => None,
            Some((seen_at, input)) = inputs.recv() => {
                let created = world.newly_tracked(&input);
                let Some(next) = echoes.hold((seen_at, input), created, Instant::now()) else { continue };
                Some(next)
            }
        };
        let mut first_seen = None;
        for (seen_at, echo) in echoes.release() {
            first_seen.get_or_insert(seen_at);
            world.handle(echo);
        }
        publisher.tell(world.take_news(), first_seen).await;
        match next {
            Some((_, Input::Resync(partition))) => publisher.replay(partition, world.replay(partition)).await,
            Some((seen_at, input)) => {
                let span = world.span_for(&input);
                span.in_scope(|| world.handle(input));
                publisher.tell(world.take_news(), Some(seen_at)).instrument(span).await;
            }
            None => {}
        }
    }
}

/// Only a differ knows whether anything follows from an event, and so whether its span is worth sending.
async fn keep_traces(mut ids: Messages) {
    while let Some(message) = ids.next().await {
        telemetry::keep(str::from_utf8(&message.payload).unwrap_or_default());
    }
}
