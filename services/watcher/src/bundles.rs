//! Watches Bundles, and loads what they declare.
//!
//! They are loaded one after another, in the order of their changes. So when an object moves from one Bundle to
//! another, the second is known to declare it before the first is known not to.

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, RandomState};

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;
use tokio::time::Instant;
use trueup_core::bundle::{BundleStatus, Options, Packed, Revision, read_options};
use trueup_core::index::{Input, StoredBundle};
use trueup_core::kubernetes::api_error::Category;
use trueup_core::kubernetes::backoff::Backoff;
use trueup_core::kubernetes::object::Document;
use trueup_core::model::bundle_id::BundleId;
use trueup_core::model::declaration::Content;
use trueup_core::model::seal::SealingKey;
use trueup_runtime::Readiness;
use trueup_runtime::cluster::{Cluster, Event, Item, Need, Url, Watch};
use trueup_runtime::telemetry::TraceContext;

use crate::inputs::Inputs;

pub async fn watch(cluster: Cluster, readiness: Readiness, inputs: Inputs, sealing_key: SealingKey) {
    let mut watch = Watch::new(&cluster, Url::bundles(""));
    let mut loader = Loader { cluster, sealing_key, hasher: RandomState::new(), states: HashMap::new() };
    // The Bundles of the list that is under way, if one is.
    let mut listed: Option<HashSet<BundleId>> = None;
    // A list does not show in which order its Bundles changed, so they go to the index together.
    let mut read = Vec::new();
    loop {
        let event = match loader.next_retry() {
            Some(Retry { due, item }) => {
                tokio::time::timeout_at(due, watch.next()).await.unwrap_or(Event::Changed(item))
            }
            None => watch.next().await,
        };
        Need::BUNDLES.note(&event, &readiness);
        match event {
            Event::Listing => listed = Some(HashSet::new()),
            Event::Found(item) => {
                listed.get_or_insert_default().insert(item.bundle_id());
                read.push(loader.load(&item).await);
            }
            Event::Listed(_) => {
                let existing = listed.take().unwrap_or_default();
                loader.states.retain(|id, _| existing.contains(id));
                inputs.send(Input::BundlesListed { read: std::mem::take(&mut read), existing }).await;
            }
            Event::Changed(item) if listed.is_some() => read.push(loader.load(&item).await),
            Event::Changed(item) => {
                let stored = loader.load(&item).await;
                let trace = item.traceparent().map(TraceContext::from_traceparent).unwrap_or_default();
                inputs.send_traced(Input::Bundle(Box::new(stored)), trace).await;
            }
            Event::Deleted(item) => {
                loader.states.remove(&item.bundle_id());
                inputs.send(Input::BundleDeleted(item.bundle_id())).await;
            }
            Event::Failing(_) | Event::Resumed => {}
        }
    }
}

/// Where a Bundle's spec says that its objects are.
enum Source {
    Inline(Vec<Document>),
    Packed(Revision),
    Malformed(String),
}

struct Loader {
    cluster: Cluster,
    sealing_key: SealingKey,
    hasher: RandomState,
    states: HashMap<BundleId, LoadState>,
}

#[derive(Default)]
struct LoadState {
    /// The hash of the source whose content the index has.
    fingerprint: Option<u64>,
    /// Set while the revision cannot be read.
    retry: Option<Retry>,
    backoff: Backoff,
}

#[derive(Clone)]
struct Retry {
    due: Instant,
    /// The latest state of the Bundle.
    item: Item,
}

impl Loader {
    fn next_retry(&self) -> Option<Retry> {
        self.states.values().filter_map(|state| state.retry.as_ref()).min_by_key(|retry| retry.due).cloned()
    }

    async fn load(&mut self, item: &Item) -> StoredBundle {
        let (spec, status) = item.spec_and_status();
        let (options, source) = read_spec(item, spec);
        StoredBundle {
            id: item.bundle_id(),
            generation: item.metadata.generation,
            deleting: item.is_deleting(),
            resource_version: item.metadata.resource_version.clone(),
            finalizers: item.metadata.finalizers.clone().unwrap_or_default(),
            options,
            status: read_status(status),
            content: self.load_content(item, source).await,
        }
    }

    /// The content, unless the index already has it.
    async fn load_content(&mut self, item: &Item, source: Source) -> Option<Content> {
        let id = item.bundle_id();
        let fingerprint = Some(self.fingerprint(&source));
        let state = self.states.entry(id.clone()).or_default();
        if state.fingerprint == fingerprint {
            match &mut state.retry {
                None => return None,
                Some(retry) if retry.due > Instant::now() => {
                    retry.item = item.clone();
                    return None;
                }
                Some(_) => state.retry = None,
            }
        } else {
            *state = LoadState { fingerprint, ..LoadState::default() };
        }

        let entries = match source {
            Source::Malformed(why) => return Some(Content::unreadable(why)),
            Source::Inline(entries) => entries,
            Source::Packed(revision) => match read_revision(&self.cluster, &id, &revision).await {
                Ok(entries) => entries,
                Err(Unreadable { why, is_outage }) => {
                    state.retry = Some(Retry { due: Instant::now() + state.backoff.next_delay(), item: item.clone() });
                    let number = revision.revision;
                    let flaw = format!(
                        "revision {number} cannot be read: {why}; run `trueup apply` again, or `trueup rollback`"
                    );
                    return Some(Content { is_outage, ..Content::unreadable(flaw) });
                }
            },
        };
        let key = self.sealing_key.clone();
        let read = tokio::task::spawn_blocking(move || Content::read(&entries, &id.namespace, Some(&key))).await;
        Some(read.unwrap_or_else(|error| Content::unreadable(error.to_string())))
    }

    fn fingerprint(&self, source: &Source) -> u64 {
        match source {
            Source::Inline(entries) => self.hasher.hash_one(entries.iter().map(|entry| &entry.0).collect::<Vec<_>>()),
            Source::Packed(revision) => self.hasher.hash_one((&revision.digest, &revision.secrets, revision.objects)),
            Source::Malformed(why) => self.hasher.hash_one(why),
        }
    }
}

struct Unreadable {
    why: String,
    /// Whether a request has failed, as opposed to the revision being lost or damaged.
    is_outage: bool,
}

/// A request that fails is tried a few times first, since an unreadable revision makes `trueup apply` fail.
///
/// While the server is down, no other Bundle can be read either, so that is waited out.
async fn read_revision(cluster: &Cluster, id: &BundleId, revision: &Revision) -> Result<Vec<Document>, Unreadable> {
    let mut backoff = Backoff::default();
    loop {
        let error = match cluster.read_revision(&id.namespace, &id.name, revision).await {
            Ok(read) => return read.map_err(|why| Unreadable { why, is_outage: false }),
            Err(error) => error,
        };
        let is_down = matches!(error.code(), None | Some(429 | 502..=504));
        if !is_down && backoff.failures() >= 3 {
            return Err(Unreadable { why: error.to_string(), is_outage: true });
        }
        tokio::time::sleep(backoff.delay_after(Category::Unavailable)).await;
    }
}

fn read_spec(item: &Item, spec: &str) -> (Options, Source) {
    match try_read_spec(item, spec) {
        Ok(read) => read,
        Err(why) => (Options::inert(), Source::Malformed(why)),
    }
}

fn try_read_spec(item: &Item, spec: &str) -> Result<(Options, Source), String> {
    #[derive(Deserialize)]
    struct Sources<'a> {
        #[serde(borrow)]
        resources: Option<Vec<&'a RawValue>>,
        packed: Option<Packed>,
    }
    let malformed = |why: &str| format!("the spec cannot be read: {}; correct it", trueup_core::text::line(why, 200));
    let options = read_options(spec).map_err(|error| error.to_string())?;
    let source = match serde_json::from_str(spec).map_err(|error| malformed(&error.to_string()))? {
        Sources { resources: Some(entries), packed: None } => {
            Source::Inline(entries.iter().map(|entry| Document(item.json.slice_ref(entry.get().as_bytes()))).collect())
        }
        Sources { resources: None, packed: Some(packed) } => Source::Packed(packed.current),
        _ => return Err(malformed("it must have exactly one of resources and packed")),
    };
    Ok((options, source))
}

/// Of a status that cannot be read, the parts that cannot be worked out again are kept if they can be.
fn read_status(json: &str) -> BundleStatus {
    if let Ok(status) = serde_json::from_str(json) {
        return status;
    }
    let parts: Value = serde_json::from_str(json).unwrap_or_default();
    let mut status = BundleStatus::default();
    status.kinds = Deserialize::deserialize(&parts["kinds"]).unwrap_or_default();
    status.jobs = Deserialize::deserialize(&parts["jobs"]).unwrap_or_default();
    status
}
