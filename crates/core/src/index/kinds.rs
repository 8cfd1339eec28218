//! Takes the events of each kind's watch, and starts, restarts and stops those watches.

use std::collections::{BTreeMap, BTreeSet};

use super::Index;
use super::claims::BundleUid;
use super::effects::Request;
use super::input::{KindEvent, WatchId};
use super::store::Store;
use crate::kubernetes::object::{GroupKind, Gvk};
use crate::model::kind::Kind;
use crate::protocol::message::{KindState, Update};

pub(super) struct WatchedKind {
    /// That of the current watch's [`WatchId`].
    pub serial: u64,
    definition: Definition,
    /// `None` until the watch has found the kind.
    pub served: Option<Kind>,
    pub state: KindState,
    has_complete_list: bool,
    pub store: Store,
    /// The Bundles that use this watch. It stops when the last one leaves.
    pub bundles: BTreeSet<BundleUid>,
}

impl WatchedKind {
    pub fn is_listed(&self) -> bool {
        matches!(self.state, KindState::Listed(_))
    }
}

/// What the CRDs say of a kind.
#[derive(Clone, PartialEq)]
enum Definition {
    /// It is built in or aggregated, or it does not exist.
    NoCrd,
    /// Its CRD is not established, or lacks this version. Nothing is watched.
    NotServed,
    Served {
        crd_uid: String,
        kind: Kind,
    },
}

impl Index {
    pub(super) fn on_kind_event(&mut self, watch: &WatchId, event: KindEvent) {
        let gvk = &watch.gvk;
        let Some(watched) = self.kinds.get_mut(gvk) else { return };
        if watched.serial != watch.serial {
            return;
        }
        match event {
            KindEvent::Changed(object) => self.on_object_changed(gvk, &object),
            KindEvent::Deleted(object) => self.on_object_deleted(gvk, &object),
            KindEvent::Fetched(object) => self.on_object_fetched(gvk, &object),
            KindEvent::ListStarted => watched.store.start_list(),
            KindEvent::ListItem(object) => self.on_list_item(gvk, &object),
            KindEvent::ListEnded { resource_version } => self.on_list_ended(gvk, resource_version),
            KindEvent::Served(kind) => self.on_served(gvk, kind),
            KindEvent::NotServed | KindEvent::Unwatchable => {
                watched.store = Store::default();
                watched.has_complete_list = false;
                // A watch of no version looks for leftovers, and nothing was ever written that cannot be watched.
                let is_unwatchable = matches!(event, KindEvent::Unwatchable) && !gvk.version.is_empty();
                self.set_state(gvk, if is_unwatchable { KindState::Unwatchable } else { KindState::Unknown });
            }
            KindEvent::Lost(message) => self.set_state(gvk, KindState::Failing(message)),
            KindEvent::Failed { code, message } => {
                // Most of these pass in a moment, and the last list stays the best guess until the watch is lost.
                let is_outage = matches!(code, None | Some(429));
                if !(is_outage && watched.has_complete_list) {
                    self.set_state(gvk, KindState::Failing(message));
                }
            }
            KindEvent::Resumed => {
                if let Some(kind) = watched.served.clone() {
                    self.set_state(gvk, KindState::Listed(kind));
                }
            }
        }
    }

    fn on_list_ended(&mut self, gvk: &Gvk, resource_version: String) {
        let Some(watched) = self.kinds.get_mut(gvk) else { return };
        let Some(kind) = watched.served.clone() else { return };
        watched.has_complete_list = true;
        for change in watched.store.end_list(gvk, resource_version) {
            self.notify_bundles(gvk, change);
        }
        // `Pending` makes the differs forget what they know. From replies they may know of an object that came and went
        // between two lists, and after etcd is restored resourceVersions start over.
        self.set_state(gvk, KindState::Pending);
        self.set_state(gvk, KindState::Listed(kind));
    }

    /// An object's key depends on the scope of its kind, so the claims are corrected before any object arrives.
    fn on_served(&mut self, gvk: &Gvk, served: Kind) {
        let kind = gvk.group_kind();
        let scope_changed = if served.resource.namespaced {
            self.cluster_scoped.remove(&kind)
        } else {
            self.cluster_scoped.insert(kind.clone())
        };
        if let Some(watched) = self.kinds.get_mut(gvk) {
            watched.served = Some(served);
        }
        if scope_changed {
            for uid in self.bundles_where(|bundle| bundle.watches_kind(&kind)) {
                self.refresh_desired(&uid);
            }
        }
    }

    fn set_state(&mut self, gvk: &Gvk, state: KindState) {
        let Some(watched) = self.kinds.get_mut(gvk) else { return };
        if watched.state != state {
            watched.state = state;
            self.queue_kind_for_all(gvk);
        }
    }

    fn queue_kind_for_all(&mut self, gvk: &Gvk) {
        let Some(watched) = self.kinds.get(gvk) else { return };
        let kind = gvk.group_kind();
        for uid in watched.bundles.clone() {
            let queued_kinds = self.refresh_watches(&uid);
            if !queued_kinds.contains(&kind) {
                self.queue_kind(&uid, &kind);
            }
        }
    }

    /// The watch through which a Bundle finds what it has left of a kind that it no longer declares. A watch that
    /// already has its list is preferred, and among those one that the Bundle uses.
    pub(super) fn watch_for_leftovers(&self, kind: &GroupKind, in_use: &BTreeSet<Gvk>) -> Gvk {
        let listed = versions_of(&self.kinds, kind).filter(|(_, watched)| watched.is_listed()).map(|(gvk, _)| gvk);
        match listed.max_by_key(|gvk| (!gvk.version.is_empty(), in_use.contains(gvk))) {
            Some(gvk) => gvk.clone(),
            None => kind.in_any_version(),
        }
    }

    pub(super) fn join_watch(&mut self, gvk: &Gvk, uid: &BundleUid) {
        match self.kinds.get_mut(gvk) {
            Some(watched) => {
                watched.bundles.insert(uid.clone());
            }
            None => self.start_watch(gvk, self.definition_of(gvk), BTreeSet::from([uid.clone()])),
        }
    }

    pub(super) fn leave_watch(&mut self, gvk: &Gvk, uid: &BundleUid) {
        if let Some(watched) = self.kinds.get_mut(gvk) {
            watched.bundles.remove(uid);
            if watched.bundles.is_empty() {
                self.stop_watch(gvk);
            }
        }
        self.queue_update(uid, Update::Kind(gvk.clone(), KindState::Pending));
    }

    /// Lists anew each kind whose CRD has changed, since that changes what its objects read as, with no event.
    pub(super) fn restart_redefined_watches(&mut self) {
        let mut redefined = Vec::new();
        for (gvk, watched) in &self.kinds {
            let definition = self.definition_of(gvk);
            if definition != watched.definition {
                redefined.push((gvk.clone(), definition, watched.bundles.clone()));
            }
        }
        for (gvk, definition, bundles) in redefined {
            self.restart_watch(&gvk, definition, bundles);
        }
    }

    /// Ends the back-off of the searches for those of a Bundle's kinds that have not been found.
    pub(super) fn search_again(&mut self, uid: &BundleUid) {
        let watches = self.bundles.get(uid).map(|bundle| bundle.watches.clone()).unwrap_or_default();
        for gvk in &watches {
            if let Some(watched) = self.kinds.get(gvk)
                && watched.definition == Definition::NoCrd
                && !watched.has_complete_list
                && watched.state != KindState::Pending
            {
                self.restart_watch(gvk, Definition::NoCrd, watched.bundles.clone());
            }
        }
    }

    /// A kind that was listed and can no longer be watched, with the error.
    pub fn lost_kind(&self) -> Option<(&Gvk, &str)> {
        self.kinds.iter().find_map(|(gvk, watched)| match &watched.state {
            KindState::Failing(error) if watched.has_complete_list => Some((gvk, error.as_str())),
            _ => None,
        })
    }

    fn restart_watch(&mut self, gvk: &Gvk, definition: Definition, bundles: BTreeSet<BundleUid>) {
        self.stop_watch(gvk);
        self.start_watch(gvk, definition, bundles);
        self.queue_kind_for_all(gvk);
    }

    fn start_watch(&mut self, gvk: &Gvk, definition: Definition, bundles: BTreeSet<BundleUid>) {
        self.last_watch_serial += 1;
        let serial = self.last_watch_serial;
        let watch = WatchId { gvk: gvk.clone(), serial };
        let state = match &definition {
            Definition::NoCrd => {
                self.requests.push(Request::StartWatch { watch, from_crd: None });
                KindState::Pending
            }
            Definition::Served { kind, .. } => {
                self.requests.push(Request::StartWatch { watch, from_crd: Some(kind.clone()) });
                KindState::Pending
            }
            Definition::NotServed => KindState::Unknown,
        };
        let store = Store::default();
        let watched = WatchedKind { serial, definition, served: None, state, has_complete_list: false, store, bundles };
        self.kinds.insert(gvk.clone(), watched);
    }

    fn stop_watch(&mut self, gvk: &Gvk) {
        if let Some(watched) = self.kinds.remove(gvk)
            && watched.definition != Definition::NotServed
        {
            self.requests.push(Request::StopWatch(WatchId { gvk: gvk.clone(), serial: watched.serial }));
        }
    }

    fn definition_of(&self, gvk: &Gvk) -> Definition {
        let all = self.crds.iter().flat_map(BTreeMap::values);
        let matching = all.filter(|stored| stored.crd.group == gvk.group && stored.crd.kind == gvk.kind);
        let Some(stored) = matching.max_by_key(|stored| stored.crd.established) else { return Definition::NoCrd };
        let crd = &stored.crd;
        let version = if gvk.version.is_empty() { crd.versions.first() } else { crd.version(&gvk.version) };
        match version {
            Some(version) if crd.established => Definition::Served {
                crd_uid: stored.uid.clone(),
                kind: Kind { resource: crd.resource(version), crd: Some(version.clone()) },
            },
            _ => Definition::NotServed,
        }
    }
}

/// The watches of a kind, one for each version that is in use.
pub(super) fn versions_of<'a>(
    kinds: &'a BTreeMap<Gvk, WatchedKind>,
    kind: &'a GroupKind,
) -> impl Iterator<Item = (&'a Gvk, &'a WatchedKind)> {
    kinds.range(kind.in_any_version()..).take_while(|(gvk, _)| gvk.group == kind.group && gvk.kind == kind.kind)
}
