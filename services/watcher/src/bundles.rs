//! Watches Bundles, and passes each on once what it declares is loaded.
//!
//! Loads run side by side. The index learns of each as it is announced, in the order of the changes, and holds back the
//! deletes that could depend on it.

use std::collections::{HashMap, HashSet};
use std::hash::RandomState;
use std::sync::Arc;

use futures::StreamExt;
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::{Instant, sleep_until};
use trueup_core::bundle::Revision;
use trueup_core::index::{Input, StoredBundle};
use trueup_core::kubernetes::backoff::Backoff;
use trueup_core::model::bundle_id::BundleId;
use trueup_core::model::earlier;
use trueup_core::model::seal::SealingKey;
use trueup_runtime::Readiness;
use trueup_runtime::cluster::{Cluster, Event, Item, Need, Url, Watch};
use trueup_runtime::telemetry::TraceContext;

use crate::Settings;
use crate::inputs::Inputs;
use crate::loader::{Charge, Loaded, Loader};
use crate::spec::{self, Source};

pub async fn watch(cluster: Cluster, readiness: Readiness, inputs: Inputs, settings: Settings, key: SealingKey) {
    let watch = Watch::new(&cluster, Url::bundles(""));
    // As a stream, the watch keeps a request that is under way while something else is handled.
    let mut events =
        std::pin::pin!(futures::stream::unfold(watch, |mut watch| async { Some((watch.next().await, watch)) }));
    let mut bundles = Bundles {
        loader: Arc::new(Loader::new(cluster, key, settings)),
        inputs,
        hasher: RandomState::new(),
        known: HashMap::new(),
        retries: HashMap::new(),
        loads: JoinSet::new(),
    };
    let mut listed = Vec::new();
    loop {
        let next_retry = bundles.retries.values().map(|retry| retry.due).min();
        tokio::select! {
            Some(event) = events.next() => {
                match &event {
                    Event::Listing => listed.clear(),
                    Event::Found(item) => listed.push(item.clone()),
                    Event::Listed(_) => bundles.on_list(std::mem::take(&mut listed)).await,
                    Event::Changed(item) => bundles.on_change(item.clone()).await,
                    Event::Deleted(item) => bundles.on_deletion(item.bundle_id()).await,
                    Event::Failing(_) | Event::Resumed => {}
                }
                Need::BUNDLES.note(&event, &readiness);
            }
            Some(load) = finished(&mut bundles.loads) => bundles.on_load(load).await,
            () = sleep_until(next_retry.unwrap_or_else(Instant::now)), if next_retry.is_some() => bundles.retry().await,
        }
    }
}

struct Bundles {
    loader: Arc<Loader>,
    inputs: Inputs,
    hasher: RandomState,
    known: HashMap<BundleId, Known>,
    /// The Bundles whose source could not be loaded.
    retries: HashMap<BundleId, Retry>,
    loads: JoinSet<Load>,
}

#[derive(Default)]
struct Known {
    /// The hash of the source whose content the index has.
    fingerprint: Option<u64>,
    /// Whether the index has all that the Bundle has declared lately. A failed read leaves a gap.
    has_history: bool,
    charge: Option<Charge>,
    backoff: Backoff,
    loading: Option<Box<Loading>>,
}

struct Loading {
    task: AbortHandle,
    /// The latest state of the Bundle, if it has changed since the load began.
    next: Option<Item>,
}

struct Retry {
    due: Instant,
    /// The latest state of the Bundle.
    item: Item,
}

struct Load {
    item: Item,
    stored: StoredBundle,
    fingerprint: u64,
    loaded: Loaded,
}

/// A load that has panicked ends this task too, and with it the process.
async fn finished(loads: &mut JoinSet<Load>) -> Option<Load> {
    loop {
        match loads.join_next().await? {
            Ok(load) => return Some(load),
            Err(error) if error.is_cancelled() => {}
            Err(error) => std::panic::resume_unwind(error.into_panic()),
        }
    }
}

impl Bundles {
    /// A list does not show in which order its Bundles changed, so they go to the index together.
    async fn on_list(&mut self, mut items: Vec<Item>) {
        self.loads = JoinSet::new();
        let existing: HashSet<BundleId> = items.iter().map(Item::bundle_id).collect();
        self.retries.retain(|id, _| existing.contains(id));
        self.known.retain(|id, _| existing.contains(id));
        self.known.values_mut().for_each(|known| known.loading = None);

        // Where a namespace is over its limit, its older Bundles go first.
        items.sort_by(|a, b| a.metadata.creation_timestamp.cmp(&b.metadata.creation_timestamp));
        let mut read: Vec<StoredBundle> = items.into_iter().filter_map(|item| self.unless_loading(item)).collect();
        while let Some(load) = finished(&mut self.loads).await {
            read.push(self.complete(load).0);
        }
        read.sort_by(|a, b| a.id.cmp(&b.id));
        self.inputs.send(Input::BundlesListed { read, existing }).await;
    }

    async fn on_change(&mut self, item: Item) {
        let id = item.bundle_id();
        if let Some(loading) = self.known.get_mut(&id).and_then(|known| known.loading.as_mut()) {
            if loading.next.replace(item).is_none() {
                self.inputs.send(Input::BundleLoading(id)).await;
            }
            return;
        }
        match self.unless_loading(item.clone()) {
            Some(stored) => self.send(stored, &item).await,
            None => self.inputs.send(Input::BundleLoading(id)).await,
        }
    }

    async fn on_deletion(&mut self, id: BundleId) {
        self.retries.remove(&id);
        if let Some(loading) = self.known.remove(&id).and_then(|known| known.loading) {
            loading.task.abort();
        }
        self.inputs.send(Input::BundleDeleted(id)).await;
    }

    async fn on_load(&mut self, load: Load) {
        if !self.known.contains_key(&load.stored.id) {
            return;
        }
        let item = load.item.clone();
        let (stored, next) = self.complete(load);
        self.send(stored, &item).await;
        if let Some(next) = next
            && let Some(stored) = self.unless_loading(next.clone())
        {
            self.send(stored, &next).await;
        }
    }

    async fn retry(&mut self) {
        let now = Instant::now();
        let due: Vec<Item> =
            self.retries.values().filter(|retry| retry.due <= now).map(|retry| retry.item.clone()).collect();
        for item in due {
            self.on_change(item).await;
        }
    }

    async fn send(&self, stored: StoredBundle, item: &Item) {
        let trace = item.traceparent().map(TraceContext::from_traceparent).unwrap_or_default();
        self.inputs.send_traced(Input::Bundle(Box::new(stored)), trace).await;
    }

    /// The Bundle, if the index already has its content. Otherwise this starts to load that.
    fn unless_loading(&mut self, item: Item) -> Option<StoredBundle> {
        let (stored, source) = spec::read(&item);
        let fingerprint = source.fingerprint(&self.hasher);
        let known = self.known.entry(stored.id.clone()).or_default();
        // The index remembers what a Bundle has declared while this watcher ran.
        let earlier = match &source {
            Source::Packed(packed) if !known.has_history => earlier::to_read(packed, &stored.status, stored.generation),
            _ => Vec::new(),
        };
        if known.fingerprint != Some(fingerprint) {
            known.backoff.reset();
        } else if let Some(retry) = self.retries.get_mut(&stored.id) {
            if retry.due > Instant::now() && retry.item.refresh() == item.refresh() {
                retry.item = item;
                return Some(stored);
            }
        } else {
            return Some(stored);
        }
        self.retries.remove(&stored.id);
        known.fingerprint = None;
        let task = self.loads.spawn(load(self.loader.clone(), item, stored, source, earlier, fingerprint));
        known.loading = Some(Box::new(Loading { task, next: None }));
        None
    }

    /// The Bundle with its content, and its next state if that has come meanwhile.
    fn complete(&mut self, Load { item, mut stored, fingerprint, loaded }: Load) -> (StoredBundle, Option<Item>) {
        let known = self.known.entry(stored.id.clone()).or_default();
        known.fingerprint = Some(fingerprint);
        known.has_history = !loaded.may_change && !stored.earlier.iter().any(|content| content.is_outage);
        known.charge = loaded.charge;
        if !known.has_history {
            self.retries.insert(stored.id.clone(), Retry { due: Instant::now() + known.backoff.next_delay(), item });
        }
        stored.content = Some(loaded.content);
        (stored, known.loading.take().and_then(|loading| loading.next))
    }
}

async fn load(
    loader: Arc<Loader>,
    item: Item,
    mut stored: StoredBundle,
    source: Source,
    earlier: Vec<Revision>,
    fingerprint: u64,
) -> Load {
    // These go first, since the last load is the one that the namespace is charged for.
    stored.earlier = loader.load_earlier(&stored.id, earlier).await;
    let loaded = loader.load(&stored.id, source).await;
    Load { item, stored, fingerprint, loaded }
}
