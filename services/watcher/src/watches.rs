//! Runs the watches and fetches that the index asks for, and turns their events into inputs.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use tokio::sync::Semaphore;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};
use trueup_core::index::{self, Input, KindEvent, RawObject, WatchId};
use trueup_core::kubernetes::api_error::Category;
use trueup_core::kubernetes::backoff::Backoff;
use trueup_core::kubernetes::object::{Document, Gvk, ObjectKey, Resource};
use trueup_core::model::kind::Kind;
use trueup_runtime::cluster::{Cluster, Error, Event, Item, Request, Url, Watch};

use crate::inputs::Inputs;

const MAX_CONCURRENT_FETCHES: usize = 16;
/// How long a server may go on serving objects by a CRD's earlier schema, after it has told of the change.
const SCHEMA_LAG: Duration = Duration::from_secs(5);
/// How long a watch may be failing before the Bundles say so. With the 4 s in which silence is noticed, and the time
/// until the next heartbeat, that is under 15 s.
pub const LOST_AFTER: Duration = Duration::from_secs(4);

pub struct Watches {
    cluster: Cluster,
    inputs: Inputs,
    fetch_permits: Arc<Semaphore>,
    started: Instant,
    /// Each watch with its fetches, which all end when their set is dropped.
    tasks: BTreeMap<WatchId, JoinSet<()>>,
}

impl Watches {
    pub fn new(cluster: Cluster, inputs: Inputs) -> Self {
        let fetch_permits = Arc::new(Semaphore::new(MAX_CONCURRENT_FETCHES));
        Self { cluster, inputs, fetch_permits, started: Instant::now(), tasks: BTreeMap::new() }
    }

    pub fn execute(&mut self, requests: Vec<index::Request>) {
        let mut stopped = BTreeSet::new();
        for request in requests {
            match request {
                index::Request::StartWatch { watch, from_crd } => {
                    let redefined_at = stopped.contains(&watch.gvk).then(Instant::now);
                    let task = self.reader(&watch).watch(from_crd, redefined_at, self.started);
                    self.tasks.entry(watch).or_default().spawn(task);
                }
                index::Request::StopWatch(watch) => {
                    self.tasks.remove(&watch);
                    stopped.insert(watch.gvk);
                }
                index::Request::Fetch { watch, resource, key } => {
                    let task = self.reader(&watch).fetch(resource, key, self.fetch_permits.clone());
                    if let Some(tasks) = self.tasks.get_mut(&watch) {
                        tasks.spawn(task);
                    }
                }
            }
        }
    }

    /// Frees the memory of the fetches that have ended. A watch ends only by a panic, and this then fails.
    pub fn reap_fetches(&mut self) -> anyhow::Result<()> {
        for (watch, tasks) in &mut self.tasks {
            while let Some(ended) = tasks.try_join_next() {
                ended.with_context(|| format!("a task that reads {} has failed", watch.gvk))?;
            }
        }
        Ok(())
    }

    fn reader(&self, watch: &WatchId) -> KindReader {
        KindReader { cluster: self.cluster.clone(), inputs: self.inputs.clone(), id: watch.clone() }
    }
}

enum Sight {
    Clear,
    /// Since when, and with the last error.
    Failing(Instant, Error),
    Lost,
}

struct KindReader {
    cluster: Cluster,
    inputs: Inputs,
    id: WatchId,
}

impl KindReader {
    /// Watches the kind. One that has no CRD is looked for by discovery, for as long as it takes.
    ///
    /// Kinds that ask discovery at once share the request, so all try again at a whole second since `started`.
    async fn watch(self, from_crd: Option<Kind>, redefined_at: Option<Instant>, started: Instant) {
        let mut backoff = Backoff::default();
        loop {
            let found = match &from_crd {
                Some(kind) => Ok(Ok(kind.clone())),
                None => discover_built_in(&self.cluster, &self.id.gvk).await,
            };
            let failure = match found {
                Ok(Ok(kind)) => {
                    self.watch_while_served(kind, redefined_at).await;
                    Category::Unavailable
                }
                Ok(Err(missing)) => {
                    self.send(missing).await;
                    Category::NotFound
                }
                Err(error) => {
                    self.send(failed(&error)).await;
                    error.to_api_error(false).category
                }
            };
            let mut next_try = started.elapsed() + backoff.delay_after(failure);
            if from_crd.is_none() {
                next_try = Duration::from_secs(next_try.as_secs() + 1);
            }
            sleep_until(started + next_try).await;
        }
    }

    async fn watch_while_served(&self, kind: Kind, redefined_at: Option<Instant>) {
        let mut watch = Watch::new(&self.cluster, Url::of(&kind.resource, ""));
        self.send(KindEvent::Served(kind.clone())).await;
        let may_lag = || redefined_at.is_some_and(|at| at.elapsed() < SCHEMA_LAG);
        let mut sight = Sight::Clear;
        loop {
            let event = self.next_event(&mut watch, &mut sight).await;
            sight = match (&event, sight) {
                (Event::Failing(error), Sight::Clear) => Sight::Failing(Instant::now(), error.clone()),
                (Event::Failing(error), Sight::Failing(since, _)) => Sight::Failing(since, error.clone()),
                (Event::Listed(_) | Event::Resumed, _) => Sight::Clear,
                (_, sight) => sight,
            };
            let event = match event {
                // No event would ever correct it, so the kind is listed again.
                Event::Found(item) | Event::Changed(item) if may_lag() && is_of_earlier_schema(&item, &kind) => return,
                Event::Changed(item) => KindEvent::Changed(raw_object(item)),
                Event::Deleted(item) => KindEvent::Deleted(raw_object(item)),
                Event::Listing => KindEvent::ListStarted,
                Event::Found(item) => KindEvent::ListItem(raw_object(item)),
                Event::Listed(resource_version) => KindEvent::ListEnded { resource_version },
                // A server may take a moment to serve a new CRD. Any other kind has gone.
                Event::Failing(error) if error.code() == Some(404) => return,
                Event::Failing(error) => failed(&error),
                Event::Resumed => KindEvent::Resumed,
            };
            self.send(event).await;
        }
    }

    /// While it waits, it reports a watch that has been failing for too long.
    async fn next_event(&self, watch: &mut Watch, sight: &mut Sight) -> Event {
        let mut next = std::pin::pin!(watch.next());
        if let Sight::Failing(since, error) = sight {
            tokio::select! {
                biased;
                () = sleep_until(*since + LOST_AFTER) => {}
                event = &mut next => return event,
            }
            let message = error.to_api_error(false).message;
            tracing::warn!("{} cannot be watched: {message}", self.id.gvk);
            self.send(KindEvent::Lost(message)).await;
            *sight = Sight::Lost;
        }
        next.await
    }

    /// Reads one object. If it has gone, the watch says so.
    async fn fetch(self, resource: Resource, key: ObjectKey, permits: Arc<Semaphore>) {
        let ObjectKey { kind, namespace, name, .. } = key;
        let mut backoff = Backoff::default();
        loop {
            let permit = permits.acquire().await;
            let reply = self.cluster.send(Request::get(Url::of(&resource, &namespace).join(&name))).await;
            let failure = match reply.map(Item::new) {
                Ok(Ok(item)) => return self.send(KindEvent::Fetched(raw_object(item))).await,
                Ok(Err(_)) => Category::Invalid,
                Err(error) if error.code() == Some(404) => return,
                Err(error) => {
                    tracing::warn!(kind, namespace, name, "an object cannot be read yet: {error}");
                    error.to_api_error(false).category
                }
            };
            drop(permit);
            tokio::time::sleep(backoff.delay_after(failure)).await;
        }
    }

    async fn send(&self, event: KindEvent) {
        self.inputs.send(Input::Kind(self.id.clone(), event)).await;
    }
}

/// The kind, or else the event that says why there is none.
///
/// A custom kind is left to the watch of CRDs, since without its schema its health would be misread.
async fn discover_built_in(cluster: &Cluster, gvk: &Gvk) -> Result<Result<Kind, KindEvent>, Error> {
    if !cluster.has_group(gvk).await? {
        return Ok(Err(KindEvent::NotServed));
    }
    let Some(resource) = cluster.discover(gvk).await? else {
        return Ok(Err(if cluster.lacks_watch(gvk).await? { KindEvent::Unwatchable } else { KindEvent::NotServed }));
    };
    if cluster.is_custom(&resource).await? {
        return Ok(Err(KindEvent::NotServed));
    }
    Ok(Ok(Kind { resource, crd: None }))
}

/// Whether an object has a field that the server would have pruned, had it read it by the kind's schema.
fn is_of_earlier_schema(item: &Item, kind: &Kind) -> bool {
    let Some(crd) = &kind.crd else { return false };
    serde_json::from_slice(&item.json).is_ok_and(|object| !crd.schema.pruned(&object).is_empty())
}

fn raw_object(item: Item) -> RawObject {
    RawObject {
        tracking: item.tracking().map(String::from),
        namespace: item.metadata.namespace,
        name: item.metadata.name,
        uid: item.metadata.uid,
        resource_version: item.metadata.resource_version,
        json: Document(item.json),
    }
}

fn failed(error: &Error) -> KindEvent {
    KindEvent::Failed { code: error.code(), message: error.to_api_error(false).message }
}
