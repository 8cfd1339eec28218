//! Watches what a Bundle's objects own, down to their pods.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;
use trueup_core::bundle::ObjectStatus;
use trueup_core::health::tree::{self, KINDS, Relative, Tree};
use trueup_core::kubernetes::object::Gvk;
use trueup_core::model::live::normalize;
use trueup_runtime::cluster::{Cluster, Event, Item, Url, Watch};

use super::permission::until_allowed;

const MOST_NAMESPACES: usize = 8;
/// Of one kind in one namespace.
const MOST_OBJECTS: usize = 20_000;

/// A namespace, and a kind's name in paths.
type Place = (String, &'static str);

#[derive(Default)]
struct Feed {
    /// By name.
    objects: BTreeMap<String, Relative>,
    failure: Option<String>,
}

pub struct Relatives {
    cluster: Cluster,
    /// A place has its feed once it has been listed, or has failed.
    feeds: watch::Sender<BTreeMap<Place, Feed>>,
    changes: watch::Receiver<BTreeMap<Place, Feed>>,
    tasks: BTreeMap<Place, AbortOnDropHandle<()>>,
    is_partial: bool,
}

impl Relatives {
    pub fn new(cluster: Cluster) -> Self {
        let (feeds, changes) = watch::channel(BTreeMap::new());
        Self { cluster, feeds, changes, tasks: BTreeMap::new(), is_partial: false }
    }

    /// The tree, with what could not be seen of it. It starts the watches that it lacks, and waits for their lists.
    pub async fn tree(&mut self, declared: &[ObjectStatus], total: usize) -> (Tree, Vec<String>) {
        self.cover(declared);
        let _ = self.changes.wait_for(|feeds| self.tasks.keys().all(|place| feeds.contains_key(place))).await;
        let feeds = self.changes.borrow_and_update();
        // The first reason in a namespace, which is that for pods, stands for the others.
        let mut namespaces = BTreeSet::new();
        let failures = KINDS.iter().flat_map(|(.., plural)| feeds.iter().filter(move |((_, its), _)| its == plural));
        let failures =
            failures.filter_map(|((namespace, _), feed)| feed.failure.clone().filter(|_| namespaces.insert(namespace)));
        let partial = self.is_partial.then(|| format!("Pods are shown in only {MOST_NAMESPACES} of its namespaces."));
        let cut = (declared.len() < total).then(|| {
            format!("Only {} of its {total} objects are looked at here, those with problems first.", declared.len())
        });
        let tree = tree::grow(declared, total, feeds.values().flat_map(|feed| feed.objects.values()));
        (tree, failures.chain(partial).chain(cut).collect())
    }

    pub async fn changed(&mut self) {
        let _ = self.changes.changed().await;
    }

    fn cover(&mut self, declared: &[ObjectStatus]) {
        let owners = declared
            .iter()
            .map(|status| &status.object)
            .filter(|it| tree::may_have_pods(it) && !it.namespace.is_empty());
        for namespace in owners.map(|owner| &owner.namespace) {
            for (api_version, kind, plural) in KINDS {
                let place = (namespace.clone(), plural);
                if self.tasks.contains_key(&place) {
                    break;
                }
                if self.tasks.len() == MOST_NAMESPACES * KINDS.len() {
                    self.is_partial = true;
                    return;
                }
                let task = tokio::spawn(follow(
                    self.cluster.clone(),
                    Gvk::new(api_version, kind),
                    place.clone(),
                    self.feeds.clone(),
                ));
                self.tasks.insert(place, AbortOnDropHandle::new(task));
            }
        }
    }
}

async fn follow(cluster: Cluster, gvk: Gvk, place: Place, feeds: watch::Sender<BTreeMap<Place, Feed>>) {
    let mut watch = Watch::new(&cluster, Url::new(&gvk.api_version(), place.1, &place.0));
    let put = |objects: &mut BTreeMap<String, Relative>, item: Item| {
        let mut object: Value = serde_json::from_slice(&item.json).unwrap_or_default();
        normalize(&mut object, &gvk);
        objects.remove(&item.metadata.name);
        objects
            .extend(Relative::of(&object).filter(|_| objects.len() < MOST_OBJECTS).map(|it| (item.metadata.name, it)));
    };
    let update = |change: Box<dyn FnOnce(&mut Feed) + '_>| {
        feeds.send_modify(|feeds| change(feeds.entry(place.clone()).or_default()))
    };
    let mut listed = BTreeMap::new();
    loop {
        match watch.next().await {
            Event::Listing => listed.clear(),
            Event::Found(item) => put(&mut listed, item),
            Event::Listed(_) => {
                update(Box::new(|feed| *feed = Feed { objects: std::mem::take(&mut listed), failure: None }))
            }
            Event::Changed(item) => update(Box::new(|feed| put(&mut feed.objects, item))),
            Event::Deleted(item) => update(Box::new(|feed| {
                feed.objects.remove(&item.metadata.name);
            })),
            Event::Resumed => update(Box::new(|feed| feed.failure = None)),
            Event::Failing(error) => {
                update(Box::new(|feed| {
                    feed.failure = Some(format!("The {} of {} are not followed: {error}", place.1, place.0))
                }));
                if error.code() == Some(403) {
                    // They would go on looking as they last did.
                    update(Box::new(|feed| feed.objects.clear()));
                    until_allowed(&cluster, &gvk.group, place.1, &place.0).await;
                }
            }
        }
    }
}
