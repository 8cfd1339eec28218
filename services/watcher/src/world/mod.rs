//! All that the watcher knows, and what each input means for each Bundle.

mod bundles;
mod kinds;
mod objects;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use tracing::{Span, info_span};
use trueup_core::bundle::CRD_NAME;
use trueup_core::kubernetes::object::{GroupKind, Gvk, ObjectKey};
use trueup_core::protocol::message::Update;
use trueup_runtime::cluster::Event;

use self::bundles::Followed;
use self::kinds::Watched;
use crate::feeds::{Definition, Feeds, Input, KindNews};
use crate::publisher::News;
use crate::store::Known;

/// The uid of a Bundle.
type Uid = Arc<str>;

pub struct World {
    feeds: Feeds,
    /// Each is absent until its first complete list.
    crds: Option<HashMap<String, Definition>>,
    terminating: Option<HashSet<String>>,
    knows_bundles: bool,
    bundles: HashMap<Uid, Followed>,
    by_name: BTreeMap<(String, String), Uid>,
    /// The Bundles that declare each object, in the order in which they came to.
    claims: HashMap<ObjectKey, Vec<Uid>>,
    /// One watch for each kind in use, however many Bundles use it.
    kinds: BTreeMap<Gvk, Watched>,
    runs: u64,
    cluster_wide: HashSet<GroupKind>,
    outbox: HashMap<Uid, Vec<Update>>,
    farewells: News,
}

impl World {
    pub fn new(feeds: Feeds) -> Self {
        Self {
            feeds,
            crds: None,
            terminating: None,
            knows_bundles: false,
            bundles: HashMap::new(),
            by_name: BTreeMap::new(),
            claims: HashMap::new(),
            kinds: BTreeMap::new(),
            runs: 0,
            cluster_wide: HashSet::new(),
            outbox: HashMap::new(),
            farewells: Vec::new(),
        }
    }

    pub fn knows_surroundings(&self) -> bool {
        self.crds.is_some() && self.terminating.is_some()
    }

    pub fn knows_bundles(&self) -> bool {
        self.knows_bundles
    }

    pub fn watched_kinds(&self) -> usize {
        self.kinds.len()
    }

    pub fn handle(&mut self, input: Input) {
        match input {
            Input::Bundle(stored) => self.put_bundle(*stored),
            Input::BundleGone(id) => self.remove_bundle(&id.uid),
            Input::BundlesListed(read, listed) => {
                read.into_iter().for_each(|stored| self.put_bundle(stored));
                let gone = self.bundles.values().filter(|bundle| !listed.contains(&bundle.stored.id));
                gone.map(|bundle| bundle.stored.id.uid.clone())
                    .collect::<Vec<_>>()
                    .iter()
                    .for_each(|uid| self.remove_bundle(uid));
                self.knows_bundles = true;
            }
            Input::Crd(name, definition) => {
                let crds = self.crds.get_or_insert_default();
                crds.remove(&name);
                crds.extend(definition.map(|definition| (name.clone(), definition)));
                self.review_kinds();
                if name == CRD_NAME {
                    self.review_standings(|_| true);
                }
            }
            Input::CrdsListed(crds) => {
                self.crds = Some(crds);
                self.review_kinds();
                self.review_standings(|_| true);
            }
            Input::Terminating(namespaces) => {
                let before = self.terminating.replace(namespaces.clone()).unwrap_or_default();
                self.review_standings(|namespace| before.contains(namespace) != namespaces.contains(namespace));
            }
            Input::Kind { gvk, run, news } if self.kinds.get(&gvk).is_some_and(|watched| watched.run == run) => {
                self.hear(&gvk, news)
            }
            Input::Kind { .. } | Input::Resync(_) => {}
        }
    }

    /// The uid of the object that an input shows, if that is new and has tracking, as one that trueup has created does.
    pub fn newly_tracked(&self, input: &Input) -> Option<String> {
        let Input::Kind { gvk, news: KindNews::Watch(Event::Changed(item)), .. } = input else { return None };
        let known = self.kinds.get(gvk)?.store.get(&gvk.key(&item.metadata.namespace, &item.metadata.name));
        (matches!(known, Known::Absent) && item.tracking().is_some()).then(|| item.metadata.uid.clone())
    }

    /// The span that starts the trace of an input. Objects that concern no Bundle get none.
    pub fn span_for(&self, input: &Input) -> Span {
        match input {
            Input::Bundle(stored)
                if self
                    .bundles
                    .get(stored.id.uid.as_str())
                    .is_none_or(|known| known.stored.generation != stored.generation) =>
            {
                stored.trace.parent_of(info_span!(
                    "declare",
                    otel.kind = "producer",
                    trueup.bundle = %stored.id,
                    trueup.generation = stored.generation,
                    k8s.namespace.name = stored.id.namespace,
                ))
            }
            Input::Kind { gvk, news: KindNews::Watch(Event::Changed(item) | Event::Deleted(item)), .. } => {
                let key = gvk.key(&item.metadata.namespace, &item.metadata.name);
                let Some(bundle) = self.claimants(&key).find_map(|uid| self.bundles.get(uid)) else {
                    return Span::none();
                };
                info_span!(
                    "observe",
                    otel.kind = "producer",
                    provisional = true,
                    trueup.bundle = %bundle.stored.id,
                    trueup.object = %key,
                    k8s.namespace.name = Some(&key.namespace).filter(|namespace| !namespace.is_empty()),
                )
            }
            _ => Span::none(),
        }
    }

    /// What the Bundles have not been told yet. Each gets its updates as one message.
    pub fn take_news(&mut self) -> News {
        let news =
            self.outbox.drain().filter_map(|(uid, updates)| Some((self.bundles.get(&uid)?.stored.id.clone(), updates)));
        self.farewells.drain(..).chain(news).collect()
    }

    /// All that there is to tell of the Bundles of a partition.
    pub fn replay(&mut self, partition: usize) -> News {
        let bundles = self.bundles.iter().filter(|(_, bundle)| bundle.stored.id.partition() == partition);
        for uid in bundles.map(|(uid, _)| uid.clone()).collect::<Vec<_>>() {
            self.retell(&uid);
        }
        self.take_news()
    }

    fn tell(&mut self, uid: &Uid, update: Update) {
        self.outbox.entry(uid.clone()).or_default().push(update);
    }
}
