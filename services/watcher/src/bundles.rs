//! Follows Bundles and loads what they declare.
//!
//! They are loaded one after another, in the order of their changes. So when an object moves from one Bundle to
//! another, the second is known to declare it before the first is known not to.

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, RandomState};

use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::time::Instant;
use trueup_core::bundle::{BundleStatus, Options, Packed, Revision};
use trueup_core::kubernetes::api_error::Category;
use trueup_core::kubernetes::backoff::Backoff;
use trueup_core::kubernetes::object::Document;
use trueup_core::model::bundle_id::BundleId;
use trueup_core::model::declaration::Content;
use trueup_runtime::cluster::{Event, Item, Need, Url, Watch};
use trueup_runtime::telemetry::TraceContext;

use crate::feeds::{Feeds, Input};

/// A Bundle as the cluster stores it.
pub struct Stored {
    pub id: BundleId,
    pub generation: i64,
    pub deleting: bool,
    pub resource_version: String,
    pub finalizers: Vec<String>,
    pub options: Options,
    pub status: BundleStatus,
    /// The trace that its author has started for this generation.
    pub trace: TraceContext,
    /// Absent if it is the same as before.
    pub content: Option<Content>,
}

#[derive(Deserialize)]
struct Sources<'a> {
    #[serde(borrow)]
    resources: Option<Vec<&'a RawValue>>,
    packed: Option<Packed>,
}

enum Source {
    Inline(Vec<Document>),
    Packed(Revision),
    Malformed(String),
}

#[derive(Default)]
struct Loaded {
    /// Of the source that the world has the content of.
    fingerprint: Option<u64>,
    /// When to try again to read a revision.
    retry: Option<(Instant, Item)>,
    backoff: Backoff,
}

pub async fn follow(feeds: Feeds) {
    let mut watch = Watch::new(&feeds.cluster, Url::bundles(""));
    let mut loader = Loader { feeds: &feeds, hasher: RandomState::new(), loaded: HashMap::new() };
    // A list does not tell in which order its Bundles changed, so they are taken in together.
    let (mut listed, mut held_back) = (None::<HashSet<BundleId>>, Vec::new());
    loop {
        let retry =
            loader.loaded.values().filter_map(|loaded| loaded.retry.as_ref()).min_by_key(|(due, _)| *due).cloned();
        let event = match retry {
            Some((due, item)) => tokio::time::timeout_at(due, watch.next()).await.unwrap_or(Event::Changed(item)),
            None => watch.next().await,
        };
        Need::BUNDLES.note(&event, &feeds.readiness);
        match event {
            Event::Listing => listed = Some(HashSet::new()),
            Event::Found(item) => {
                listed.get_or_insert_default().insert(item.bundle_id());
                held_back.push(loader.take(item).await);
            }
            Event::Listed(_) => {
                let listed = listed.take().unwrap_or_default();
                loader.loaded.retain(|id, _| listed.contains(id));
                feeds.send(Input::BundlesListed(std::mem::take(&mut held_back), listed)).await;
            }
            Event::Changed(item) if listed.is_some() => held_back.push(loader.take(item).await),
            Event::Changed(item) => feeds.send(Input::Bundle(Box::new(loader.take(item).await))).await,
            Event::Deleted(item) => {
                loader.loaded.remove(&item.bundle_id());
                feeds.send(Input::BundleGone(item.bundle_id())).await;
            }
            Event::Failing(_) | Event::Resumed => {}
        }
    }
}

struct Loader<'a> {
    feeds: &'a Feeds,
    hasher: RandomState,
    loaded: HashMap<BundleId, Loaded>,
}

impl Loader<'_> {
    async fn take(&mut self, item: Item) -> Stored {
        let (spec, status) = item.spec_and_status();
        let (options, source) = read_spec(&item, spec);
        Stored {
            id: item.bundle_id(),
            generation: item.metadata.generation,
            deleting: item.is_deleting(),
            resource_version: item.metadata.resource_version.clone(),
            finalizers: item.metadata.finalizers.clone().unwrap_or_default(),
            options,
            status: read_status(status),
            trace: item.traceparent().map(TraceContext::from_traceparent).unwrap_or_default(),
            content: self.load(&item, source).await,
        }
    }

    /// The content, unless the world already has it.
    async fn load(&mut self, item: &Item, source: Source) -> Option<Content> {
        let id = item.bundle_id();
        let fingerprint = Some(match &source {
            Source::Inline(entries) => self.hasher.hash_one(entries.iter().map(|entry| &entry.0).collect::<Vec<_>>()),
            Source::Packed(revision) => self.hasher.hash_one((&revision.digest, &revision.secrets, revision.objects)),
            Source::Malformed(why) => self.hasher.hash_one(why),
        });
        let loaded = self.loaded.entry(id.clone()).or_default();
        if loaded.fingerprint != fingerprint {
            *loaded = Loaded { fingerprint, ..Loaded::default() };
        } else if let Some((_, latest)) = loaded.retry.as_mut().filter(|(due, _)| *due > Instant::now()) {
            *latest = item.clone();
            return None;
        } else {
            loaded.retry.take()?;
        }
        let entries = match source {
            Source::Malformed(why) => return Some(Content::unreadable(why)),
            Source::Inline(entries) => entries,
            Source::Packed(revision) => match read_revision(self.feeds, &id, &revision).await {
                Ok(entries) => entries,
                Err(why) => {
                    loaded.retry = Some((Instant::now() + loaded.backoff.next_delay(), item.clone()));
                    let number = revision.revision;
                    return Some(Content::unreadable(format!(
                        "revision {number} cannot be read: {why}; run `trueup apply` again, or `trueup rollback`"
                    )));
                }
            },
        };
        let key = self.feeds.key.clone();
        let read = tokio::task::spawn_blocking(move || Content::read(&entries, &id.namespace, Some(&key))).await;
        Some(read.unwrap_or_else(|error| Content::unreadable(error.to_string())))
    }
}

/// A request that fails is tried a few times first, since an unreadable revision makes `trueup apply` fail.
///
/// An outage is waited out. To go on without this revision would prune what another Bundle has just passed to it.
async fn read_revision(feeds: &Feeds, id: &BundleId, revision: &Revision) -> Result<Vec<Document>, String> {
    let mut backoff = Backoff::default();
    loop {
        match feeds.cluster.read_revision(&id.namespace, &id.name, revision).await {
            Ok(read) => return read,
            Err(error) if backoff.failures() >= 3 && !matches!(error.code(), None | Some(429 | 502..=504)) => {
                return Err(error.to_string());
            }
            Err(_) => tokio::time::sleep(backoff.delay_after(Category::Unavailable)).await,
        }
    }
}

fn read_spec(item: &Item, spec: &str) -> (Options, Source) {
    let malformed =
        |why: String| (Options::inert(), Source::Malformed(format!("the spec cannot be read: {why}; correct it")));
    match (trueup_core::bundle::read_options(spec), serde_json::from_str::<Sources>(spec)) {
        (Ok(options), Ok(Sources { resources: Some(entries), packed: None })) => (
            options,
            Source::Inline(entries.iter().map(|entry| Document(item.json.slice_ref(entry.get().as_bytes()))).collect()),
        ),
        (Ok(options), Ok(Sources { resources: None, packed: Some(packed) })) => {
            (options, Source::Packed(packed.current))
        }
        (Ok(_), Ok(_)) => malformed("it must have exactly one of resources and packed".into()),
        (Err(error), _) => (Options::inert(), Source::Malformed(error.to_string())),
        (_, Err(error)) => malformed(trueup_core::text::line(&error.to_string(), 200)),
    }
}

/// Of a status that cannot be read, the parts that cannot be worked out again are kept if they can be.
fn read_status(status: &str) -> BundleStatus {
    serde_json::from_str(status).unwrap_or_else(|_| {
        let (parts, mut status) =
            (serde_json::from_str::<serde_json::Value>(status).unwrap_or_default(), BundleStatus::default());
        status.kinds = Deserialize::deserialize(&parts["kinds"]).unwrap_or_default();
        status.jobs = Deserialize::deserialize(&parts["jobs"]).unwrap_or_default();
        status
    })
}
