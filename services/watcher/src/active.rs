//! The loop of the active watcher: each input goes to the index, and the effects of that are carried out.

use std::time::Duration;

use anyhow::bail;
use jiff::Timestamp;
use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;
use tokio::time::{Instant, MissedTickBehavior};
use tracing::{Instrument, Span, info_span};
use trueup_core::index::{Index, Input, KindEvent};
use trueup_core::model::bundle_id::PARTITIONS;
use trueup_core::model::seal::SealingKey;
use trueup_proto::subject;
use trueup_runtime::bus::{Messages, Requests};
use trueup_runtime::cluster::{Cluster, Need};
use trueup_runtime::metrics::{self, PLAIN, Share};
use trueup_runtime::{Process, Readiness, telemetry};

use crate::create_batcher::CreateBatcher;
use crate::inputs::{Inputs, Queued, Received};
use crate::publisher::Publisher;
use crate::watches::{LOST_AFTER, Watches};
use crate::{Role, Settings, bundles, crds, namespaces};

pub const FIRST_LISTS: &str = "a first look at the cluster";
pub const KINDS: &str = "the watches of declared kinds";

const HEARTBEAT: Duration = Duration::from_secs(2);

/// It publishes nothing before its role is `Active`.
///
/// It fails if one of its tasks ends. The process then ends too, and a standby or its own restart takes over.
pub async fn run(
    process: Process,
    cluster: Cluster,
    settings: Settings,
    sealing_key: SealingKey,
    mut role: watch::Receiver<Role>,
) -> anyhow::Result<()> {
    let Process { bus, readiness, .. } = &process;
    // Without the bus there is no election, and what it read now would only grow old.
    bus.connected().await;
    let (inputs, mut queue) = Inputs::channel();
    let mut index = Index::new(sealing_key.clone());
    let mut tasks = JoinSet::new();

    tasks.spawn(crds::watch(cluster.clone(), readiness.clone(), inputs.clone()));
    tasks.spawn(namespaces::watch(cluster.clone(), readiness.clone(), inputs.clone()));
    index_until(Index::has_listed_crds_and_namespaces, &mut index, &mut queue, &mut tasks).await?;
    tasks.spawn(bundles::watch(cluster.clone(), readiness.clone(), inputs.clone(), settings, sealing_key));
    index_until(Index::has_listed_bundles, &mut index, &mut queue, &mut tasks).await?;
    // The updates so far are not published, since each differ starts with a replay.
    let mut watches = Watches::new(cluster, inputs.clone());
    watches.execute(index.take_effects().requests);

    role.wait_for(|role| *role == Role::Active).await?;
    tasks.spawn(serve_replay_requests(bus.serve(subject::ANY_RESYNC).await?, inputs));
    tasks.spawn(keep_traces(bus.subscribe(subject::TRACED).await?));
    readiness.has(FIRST_LISTS);
    let _active = Share::new(&metrics::WATCHER_ACTIVE, PLAIN, 1);
    let mut watched_kinds = Share::new(&metrics::WATCHED_KINDS, PLAIN, 0);
    let mut queue_depth = Share::new(&metrics::QUEUE_DEPTH, &["watch_events"], 0);

    let mut watcher = Watcher { index, watches, publisher: Publisher::new(bus.clone()), creates: CreateBatcher::new() };
    let mut heartbeats = tokio::time::interval(HEARTBEAT);
    heartbeats.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        tokio::select! {
            Some(queued) = queue.recv() => match queued {
                Queued::Input(received, _bytes) if matches!(received.input, Input::BundlesListed { .. }) => {
                    watcher.on_bundles_listed(received.input).await;
                }
                Queued::Input(received, _bytes) => watcher.on_input(received).await,
                Queued::Replay(partition) => watcher.replay(partition).await,
            },
            () = watcher.creates.due() => watcher.flush_creates().await,
            _ = heartbeats.tick() => {
                watched_kinds.set(watcher.index.watched_kinds());
                queue_depth.set(queue.len());
                watcher.watches.reap_fetches()?;
                watcher.check_sight(readiness);
                watcher.publisher.publish_heartbeats().await;
            }
            Some(ended) = tasks.join_next() => bail!("a task of the watcher has ended: {ended:?}"),
        }
    }
}

async fn index_until(
    is_done: fn(&Index) -> bool,
    index: &mut Index,
    queue: &mut mpsc::Receiver<Queued>,
    tasks: &mut JoinSet<()>,
) -> anyhow::Result<()> {
    while !is_done(index) {
        tokio::select! {
            Some(Queued::Input(received, _)) = queue.recv() => index.handle(received.input),
            ended = tasks.join_next() => bail!("a task of the watcher has ended: {ended:?}"),
        }
    }
    Ok(())
}

struct Watcher {
    index: Index,
    watches: Watches,
    publisher: Publisher,
    creates: CreateBatcher<Received>,
}

impl Watcher {
    fn check_sight(&mut self, readiness: &Readiness) {
        let lost = |need: Need| {
            let why = readiness.failure(need.name, LOST_AFTER)?;
            Some(format!("the watcher cannot watch {}: {why}", need.name))
        };
        self.publisher.blindness = [Need::BUNDLES, Need::CRDS, Need::NAMESPACES].into_iter().find_map(lost);
        match self.index.lost_kind() {
            Some((gvk, error)) => readiness.lacks(KINDS, format!("the watch of {gvk} is lost: {error}")),
            None => readiness.has(KINDS),
        }
    }

    /// After a restore, a Bundle's resourceVersion and generation are older than those that its differ knows.
    async fn on_bundles_listed(&mut self, list: Input) {
        self.flush_creates().await;
        self.index.handle(list);
        self.watches.execute(self.index.take_effects().requests);
        self.publisher.start_epoch();
        self.publisher.publish_heartbeats().await;
    }

    async fn on_input(&mut self, received: Received) {
        let urgent = match self.index.created_by_trueup(&received.input).map(String::from) {
            Some(uid) => self.creates.offer(received, uid, Instant::now()),
            None => Some(received),
        };
        let Some(received) = urgent else { return };
        self.flush_creates().await;

        let span = span_for(&self.index, &received);
        span.in_scope(|| self.index.handle(received.input));
        self.execute_effects(Some(received.seen_at)).instrument(span).await;
    }

    async fn execute_effects(&mut self, seen_at: Option<Timestamp>) {
        let effects = self.index.take_effects();
        self.watches.execute(effects.requests);
        self.publisher.publish_updates(effects.updates, seen_at).await;
    }

    async fn flush_creates(&mut self) {
        let mut first_seen_at = None;
        for received in self.creates.take_batch() {
            first_seen_at.get_or_insert(received.seen_at);
            self.index.handle(received.input);
        }
        self.execute_effects(first_seen_at).await;
    }

    async fn replay(&mut self, partition: usize) {
        self.flush_creates().await;
        self.index.replay(partition);
        let effects = self.index.take_effects();
        self.watches.execute(effects.requests);
        self.publisher.publish_replay(partition, effects.updates).await;
    }
}

/// The span that starts the trace of an input. Only a new generation of a Bundle and a declared object get one.
fn span_for(index: &Index, received: &Received) -> Span {
    match &received.input {
        Input::Bundle(stored) if index.generation_of(&stored.id) != Some(stored.generation) => {
            received.trace.parent_of(info_span!(
                "declare",
                otel.kind = "producer",
                trueup.bundle = %stored.id,
                trueup.generation = stored.generation,
                k8s.namespace.name = stored.id.namespace,
            ))
        }
        Input::Kind(watch, KindEvent::Changed(object) | KindEvent::Deleted(object)) => {
            let key = watch.gvk.key(&object.namespace, &object.name);
            let Some(bundle) = index.first_claimant(&key) else { return Span::none() };
            let namespace = if key.namespace.is_empty() { None } else { Some(&key.namespace) };
            info_span!(
                "observe",
                otel.kind = "producer",
                provisional = true,
                trueup.bundle = %bundle,
                trueup.object = %key,
                k8s.namespace.name = namespace,
            )
        }
        _ => Span::none(),
    }
}

async fn serve_replay_requests(mut requests: Requests, inputs: Inputs) {
    while let Some(request) = requests.next().await {
        let last_token = request.subject().rsplit('.').next().unwrap_or_default();
        let Ok(partition @ ..PARTITIONS) = last_token.parse::<usize>() else { continue };
        let enqueue = async |_| {
            inputs.request_replay(partition).await;
            Default::default()
        };
        // A differ that gets no answer asks again.
        let _ = request.answer(enqueue).await;
    }
}

/// Only a differ knows whether anything follows from an event, and so whether its span is worth sending.
async fn keep_traces(mut ids: Messages) {
    while let Some(message) = ids.next().await {
        telemetry::keep(str::from_utf8(&message.payload).unwrap_or_default());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_task_that_ends_or_panics_ends_the_watcher() {
        for panics in [false, true] {
            let (_inputs, mut queue) = Inputs::channel();
            let mut tasks = JoinSet::new();
            tasks.spawn(async move { assert!(!panics) });
            let ended = index_until(|_| false, &mut Index::new(SealingKey::new([0; 64])), &mut queue, &mut tasks).await;
            assert!(ended.is_err_and(|error| error.to_string().contains("has ended")));
        }
    }
}
