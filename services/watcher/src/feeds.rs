//! The tasks that talk to the API server, and the inputs that they make for the world.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use jiff::Timestamp;
use tokio::sync::{Semaphore, mpsc};
use trueup_core::crd::Crd;
use trueup_core::kubernetes::api_error::Category;
use trueup_core::kubernetes::backoff::Backoff;
use trueup_core::kubernetes::object::{Gvk, Resource};
use trueup_core::model::bundle_id::{BundleId, PARTITIONS};
use trueup_core::model::kind::Kind;
use trueup_core::model::seal::SealingKey;
use trueup_runtime::Readiness;
use trueup_runtime::bus::Requests;
use trueup_runtime::cluster::{Cluster, Error, Event, Item, Mirrored, Need, Request, Url, Watch};

use crate::bundles::Stored;

pub const NEEDS: [Need; 3] = [Need::CRDS, Need::NAMESPACES, Need::BUNDLES];

pub enum Input {
    Bundle(Box<Stored>),
    BundleGone(BundleId),
    /// The Bundles that were read since a list began, and those that the complete list had.
    BundlesListed(Vec<Stored>, HashSet<BundleId>),
    /// A CRD by name, or its absence.
    Crd(String, Option<Definition>),
    CrdsListed(HashMap<String, Definition>),
    /// The namespaces that are terminating.
    Terminating(HashSet<String>),
    /// News of a kind. `run` tells the current task for that kind from an earlier one.
    Kind {
        gvk: Gvk,
        run: u64,
        news: KindNews,
    },
    Resync(usize),
}

pub enum KindNews {
    Served(Kind),
    Unknown,
    Watch(Event),
    /// An object that was asked for, since only its name had been kept.
    Fetched(Item),
}

pub struct Definition {
    pub uid: String,
    pub deleting: bool,
    pub crd: Crd,
}

#[derive(Clone)]
pub struct Feeds {
    pub cluster: Cluster,
    pub key: SealingKey,
    pub readiness: Readiness,
    inputs: mpsc::Sender<(Timestamp, Input)>,
    fetches: Arc<Semaphore>,
}

impl Feeds {
    pub fn new(
        cluster: Cluster,
        inputs: mpsc::Sender<(Timestamp, Input)>,
        key: SealingKey,
        readiness: Readiness,
    ) -> Self {
        Self { cluster, key, readiness, inputs, fetches: Arc::new(Semaphore::new(16)) }
    }

    /// Waits while the world is behind, which in turn holds up the watch.
    pub async fn send(&self, input: Input) {
        let _ = self.inputs.send((Timestamp::now(), input)).await;
    }

    pub async fn crds(self) {
        let read = |item: &Item| {
            let name = item.metadata.name.clone();
            let crd = Crd::from_slice(&item.json).inspect_err(|error| {
                tracing::warn!(crd = name, "a CRD cannot be read, so its kind counts as unknown: {error}")
            });
            (name, crd.ok().map(|crd| Definition { uid: item.metadata.uid.clone(), deleting: item.is_deleting(), crd }))
        };
        let apply = |change: Mirrored<(String, Option<Definition>)>| {
            self.send(match change {
                Mirrored::All(all) => {
                    Input::CrdsListed(all.into_iter().filter_map(|(name, crd)| Some((name, crd?))).collect())
                }
                Mirrored::Put((name, definition)) => Input::Crd(name, definition),
                Mirrored::Remove(item) => Input::Crd(item.metadata.name, None),
            })
        };
        Need::CRDS.mirror(Watch::new(&self.cluster, Url::crds()), &self.readiness, read, apply).await
    }

    pub async fn namespaces(self) {
        let (feeds, mut terminating) = (&self, HashSet::new());
        let read = |item: &Item| item.is_deleting().then(|| item.metadata.name.clone());
        let apply = |change: Mirrored<Option<String>>| {
            let changed = match change {
                Mirrored::All(all) => {
                    terminating = all.into_iter().flatten().collect();
                    true
                }
                Mirrored::Put(name) => name.is_some_and(|name| terminating.insert(name)),
                Mirrored::Remove(item) => terminating.remove(&item.metadata.name),
            };
            let input = changed.then(|| Input::Terminating(terminating.clone()));
            async move {
                if let Some(input) = input {
                    feeds.send(input).await;
                }
            }
        };
        let watch = Watch::new(&self.cluster, Url::namespaces()).metadata_only();
        Need::NAMESPACES.mirror(watch, &self.readiness, read, apply).await
    }

    pub async fn resyncs(self, mut requests: Requests) {
        while let Some(request) = requests.next().await {
            let partition = request.subject().rsplit('.').next().and_then(|number| number.parse().ok());
            if let Some(partition) = partition.filter(|partition| *partition < PARTITIONS) {
                let queue = async |_| {
                    self.send(Input::Resync(partition)).await;
                    Default::default()
                };
                let _ = request.answer(queue).await;
            }
        }
    }

    /// Watches a kind. One that is not `known` from its CRD is looked for by discovery, for as long as it takes.
    pub async fn kind(self, gvk: Gvk, run: u64, known: Option<Kind>) {
        let tell = |news| self.send(Input::Kind { gvk: gvk.clone(), run, news });
        let mut backoff = Backoff::default();
        loop {
            let found = match &known {
                Some(kind) => Ok(Some(kind.clone())),
                None => self.built_in(&gvk).await,
            };
            let pause = backoff.delay_after(match &found {
                Ok(Some(_)) => Category::Unavailable,
                Ok(None) => Category::NotFound,
                Err(error) => error.refusal(false).category,
            });
            match found {
                Ok(Some(kind)) => {
                    let mut watch = Watch::new(&self.cluster, Url::of(&kind.resource, ""));
                    tell(KindNews::Served(kind)).await;
                    loop {
                        match watch.next().await {
                            // A server may take a moment to serve a new CRD. Any other kind has gone.
                            Event::Failing(error) if error.code() == Some(404) => break,
                            event => tell(KindNews::Watch(event)).await,
                        }
                    }
                }
                Ok(None) => tell(KindNews::Unknown).await,
                Err(error) => tell(KindNews::Watch(Event::Failing(error))).await,
            }
            tokio::time::sleep(pause).await;
        }
    }

    /// A custom kind is left to the watch of CRDs, since without its schema its health would be misread.
    async fn built_in(&self, gvk: &Gvk) -> Result<Option<Kind>, Error> {
        let Some(resource) = self.cluster.discover(gvk).await? else { return Ok(None) };
        Ok((!self.cluster.is_custom(&resource).await?).then_some(Kind { resource, crd: None }))
    }

    /// Reads one object. If it has gone, the watch says so.
    pub async fn fetch(self, gvk: Gvk, run: u64, resource: Resource, namespace: String, name: String) {
        let mut backoff = Backoff::default();
        loop {
            let turn = self.fetches.acquire().await;
            let read = self.cluster.send(Request::get(Url::of(&resource, &namespace).join(&name))).await;
            let failure = match read.map(Item::new) {
                Ok(Ok(item)) => return self.send(Input::Kind { gvk, run, news: KindNews::Fetched(item) }).await,
                Err(error) if error.code() == Some(404) => return,
                Err(error) => {
                    tracing::warn!(kind = gvk.kind, namespace, name, "an object cannot be read yet: {error}");
                    error.refusal(false).category
                }
                Ok(Err(_)) => Category::Invalid,
            };
            drop(turn);
            tokio::time::sleep(backoff.delay_after(failure)).await;
        }
    }
}
