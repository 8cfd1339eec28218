//! All that the watcher knows, and what each change in the cluster means for each Bundle.
//!
//! An [`Input`] goes to [`Index::handle`], and [`Index::take_effects`] returns what follows from it. An edit of an
//! object passes through `kinds` (is this watch current?), `objects` (which Bundles does it concern?) and `store`.
//! A change of a Bundle starts in `bundles`.
//!
//! The same inputs always give the same effects in the same order. Hash maps are therefore only for lookups.

mod bundles;
mod claims;
mod compact_content;
mod dependencies;
mod effects;
mod input;
mod kinds;
mod loading;
mod neighbours;
mod objects;
mod store;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use self::bundles::IndexedBundle;
use self::claims::{BundleUid, Claims};
use self::dependencies::Dependencies;
pub use self::effects::{Effects, Request};
pub use self::input::{Input, KindEvent, RawObject, StoredBundle, StoredCrd, WatchId};
use self::kinds::WatchedKind;
use self::loading::Loading;
use self::store::Lookup;
use crate::bundle::CRD_NAME;
use crate::kubernetes::object::{GroupKind, Gvk, ObjectKey};
use crate::model::bundle_id::BundleId;
use crate::model::seal::SealingKey;
use crate::plan::prune::Unreadable;
use crate::protocol::message::Update;
use crate::source::order::Lost;

pub struct Index {
    sealing_key: SealingKey,
    /// `None` until the first complete list.
    crds: Option<BTreeMap<String, StoredCrd>>,
    /// `None` until the first complete list.
    terminating_namespaces: Option<HashSet<String>>,
    has_listed_bundles: bool,
    bundles: HashMap<BundleUid, Box<IndexedBundle>>,
    /// The same Bundles by namespace and name.
    by_name: BTreeMap<(String, String), BundleUid>,
    claims: Claims,
    dependencies: Dependencies,
    /// The Bundles of whose declaration some or all cannot be read.
    unreadable: BTreeMap<BundleUid, Unreadable>,
    /// The Bundles that have lost objects which another may be about to declare, each with its repository.
    in_transit: BTreeMap<BundleUid, (String, Lost)>,
    loading: Loading,
    /// One watch for each kind in use, however many Bundles use it.
    kinds: BTreeMap<Gvk, WatchedKind>,
    last_watch_serial: u64,
    cluster_scoped: HashSet<GroupKind>,
    // The effects that have not been taken yet.
    requests: Vec<Request>,
    deleted_bundles: Vec<BundleId>,
    queued_updates: BTreeMap<BundleUid, Vec<Update>>,
}

impl Index {
    pub fn new(sealing_key: SealingKey) -> Self {
        Self {
            sealing_key,
            crds: None,
            terminating_namespaces: None,
            has_listed_bundles: false,
            bundles: HashMap::new(),
            by_name: BTreeMap::new(),
            claims: Claims::default(),
            dependencies: Dependencies::default(),
            unreadable: BTreeMap::new(),
            in_transit: BTreeMap::new(),
            loading: Loading::default(),
            kinds: BTreeMap::new(),
            last_watch_serial: 0,
            cluster_scoped: HashSet::new(),
            requests: Vec::new(),
            deleted_bundles: Vec::new(),
            queued_updates: BTreeMap::new(),
        }
    }

    pub fn handle(&mut self, input: Input) {
        match input {
            Input::Kind(watch, event) => self.on_kind_event(&watch, event),
            Input::Bundle(stored) => {
                let id = stored.id.clone();
                let was_loading = self.loading.is_under_way(&id);
                let held = self.loading.finish(&id);
                self.put_bundle(*stored);
                self.release(held);
                if was_loading {
                    self.refresh_dependents(&id);
                }
            }
            Input::BundleLoading(id) => {
                self.loading.start(id.clone());
                self.refresh_dependents(&id);
            }
            Input::BundleDeleted(id) => {
                let held = self.loading.cancel(&id);
                self.remove_bundle(&id.uid);
                self.release(held);
            }
            Input::BundlesListed { read, existing } => {
                // The differs start over after a list, so what was held up need not be queued.
                self.loading = Loading::default();
                for stored in read {
                    self.put_bundle(stored);
                }
                for uid in self.bundles_where(|bundle| !existing.contains(bundle.id())) {
                    self.remove_bundle(&uid);
                }
                self.has_listed_bundles = true;
            }
            Input::Crd(name, stored) => {
                let defines_bundles = name == CRD_NAME;
                let crds = self.crds.get_or_insert_default();
                match stored {
                    Some(stored) => crds.insert(name, stored),
                    None => crds.remove(&name),
                };
                self.restart_redefined_watches();
                if defines_bundles {
                    self.refresh_meta_where(|_| true);
                }
            }
            Input::CrdsListed(crds) => {
                self.crds = Some(crds);
                self.restart_redefined_watches();
                self.refresh_meta_where(|_| true);
            }
            Input::TerminatingNamespaces(after) => {
                let before = self.terminating_namespaces.replace(after.clone()).unwrap_or_default();
                self.refresh_meta_where(|id| before.contains(&id.namespace) != after.contains(&id.namespace));
            }
        }
    }

    /// Queues all that is known of the Bundles of a partition, for a differ that has lost track.
    pub fn replay(&mut self, partition: usize) {
        for uid in self.bundles_where(|bundle| bundle.id().partition() == partition) {
            self.replay_bundle(&uid);
        }
    }

    /// What follows from the inputs since the last call.
    pub fn take_effects(&mut self) -> Effects {
        // These go first, so that a differ drops a Bundle before it learns of a new one with the same name.
        let mut updates: Vec<_> = self.deleted_bundles.drain(..).map(|id| (id, vec![Update::Gone])).collect();
        while let Some((uid, queued)) = self.queued_updates.pop_first() {
            if let Some(bundle) = self.bundles.get(&uid) {
                updates.push((bundle.id().clone(), queued));
            }
        }
        Effects { requests: std::mem::take(&mut self.requests), updates }
    }

    /// Bundles must not come before this is true, since their kinds and their `BundleMeta` depend on both lists.
    pub fn has_listed_crds_and_namespaces(&self) -> bool {
        self.crds.is_some() && self.terminating_namespaces.is_some()
    }

    /// Nothing may be published before this is true, since what one Bundle may delete depends on all the others.
    pub fn has_listed_bundles(&self) -> bool {
        self.has_listed_bundles
    }

    pub fn watched_kinds(&self) -> usize {
        self.kinds.len()
    }

    pub fn generation_of(&self, id: &BundleId) -> Option<i64> {
        Some(self.bundles.get(id.uid.as_str())?.stored.generation)
    }

    /// The Bundle that has declared an object longest.
    pub fn first_claimant(&self, key: &ObjectKey) -> Option<&BundleId> {
        self.claims.claimants(key).iter().find_map(|uid| Some(self.bundles.get(uid)?.id()))
    }

    /// The uid of the object that an input shows, if that is new and has tracking, as one that trueup has created does.
    pub fn created_by_trueup<'a>(&self, input: &'a Input) -> Option<&'a str> {
        let Input::Kind(WatchId { gvk, .. }, KindEvent::Changed(object)) = input else { return None };
        object.tracking.as_ref()?;
        match self.kinds.get(gvk)?.store.lookup(&gvk.key(&object.namespace, &object.name)) {
            Lookup::Absent => Some(&object.uid),
            Lookup::NameOnly | Lookup::Kept(_) => None,
        }
    }

    fn release(&mut self, leftovers: BTreeSet<(BundleUid, ObjectKey)>) {
        for (uid, key) in &leftovers {
            self.queue_object(uid, key);
        }
    }

    fn queue_update(&mut self, uid: &BundleUid, update: Update) {
        self.queued_updates.entry(uid.clone()).or_default().push(update);
    }

    /// The Bundles for which `matches` holds, in the order of their names.
    fn bundles_where(&self, matches: impl Fn(&IndexedBundle) -> bool) -> Vec<BundleUid> {
        self.by_name.values().filter(|uid| self.bundles.get(*uid).is_some_and(|it| matches(it))).cloned().collect()
    }
}
