//! Stores each object that a watch reports, and queues an update for every Bundle that declares or tracks it.

use std::collections::BTreeSet;

use super::Index;
use super::claims::BundleUid;
use super::effects::Request;
use super::input::{RawObject, WatchId};
use super::kinds::{WatchedKind, versions_of};
use super::store::{Change, Lookup, Parser};
use crate::kubernetes::object::{GroupKind, Gvk, ObjectKey};
use crate::model::bundle_id::BundleId;
use crate::model::live::Live;
use crate::plan::ownership;
use crate::protocol::message::{Observed, Presence, Update};

impl Index {
    pub(super) fn on_object_changed(&mut self, gvk: &Gvk, object: &RawObject) {
        let Some(WatchedKind { store, served: Some(_), .. }) = self.kinds.get_mut(gvk) else { return };
        let key = gvk.key(&object.namespace, &object.name);
        store.advance_to(&object.resource_version);
        if !store.has_newer(&key, object) {
            self.put_object(gvk, key, object);
        }
    }

    pub(super) fn on_list_item(&mut self, gvk: &Gvk, object: &RawObject) {
        self.put_object(gvk, gvk.key(&object.namespace, &object.name), object);
    }

    pub(super) fn on_object_fetched(&mut self, gvk: &Gvk, object: &RawObject) {
        let Some(WatchedKind { store, .. }) = self.kinds.get(gvk) else { return };
        let key = gvk.key(&object.namespace, &object.name);
        // Meanwhile the watch may have brought the object itself, or its deletion.
        if matches!(store.lookup(&key), Lookup::NameOnly) && !store.has_newer(&key, object) {
            self.put_object(gvk, key, object);
        }
    }

    pub(super) fn on_object_deleted(&mut self, gvk: &Gvk, object: &RawObject) {
        let Some(WatchedKind { store, served: Some(kind), .. }) = self.kinds.get_mut(gvk) else { return };
        let key = gvk.key(&object.namespace, &object.name);
        store.advance_to(&object.resource_version);
        if store.has_newer(&key, object) {
            return;
        }
        let is_declared = self.claims.is_declared(&key);
        let parser = Parser { gvk: &kind.resource.gvk, sealing_key: &self.sealing_key };
        if let Some(change) = store.delete(key, object, is_declared, parser) {
            self.notify_bundles(gvk, change);
        }
    }

    fn put_object(&mut self, gvk: &Gvk, key: ObjectKey, object: &RawObject) {
        let Some(WatchedKind { store, served: Some(kind), .. }) = self.kinds.get_mut(gvk) else { return };
        let is_declared = self.claims.is_declared(&key);
        let parser = Parser { gvk: &kind.resource.gvk, sealing_key: &self.sealing_key };
        if let Some(change) = store.put(key, object, is_declared, parser) {
            self.notify_bundles(gvk, change);
        }
    }

    /// Queues a change for the Bundles that declare the object, track it, or tracked it until this change.
    pub(super) fn notify_bundles(&mut self, gvk: &Gvk, change: Change) {
        let Change { key, presence, previous_tracker } = change;
        let Some(watched) = self.listed_watch(gvk) else { return };
        let claimants = self.claims.claimants(&key).iter().map(|uid| &**uid);
        let concerned: BTreeSet<BundleUid> = claimants
            .chain(watched.store.tracker(&key))
            .chain(previous_tracker.as_deref())
            .filter_map(|uid| self.bundles.get_key_value(uid))
            .filter(|(_, bundle)| bundle.sees_through(gvk, &key))
            .map(|(uid, _)| uid.clone())
            .collect();
        for uid in &concerned {
            self.queue_observed(uid, gvk, &key, presence.clone());
        }
    }

    fn queue_observed(&mut self, uid: &BundleUid, gvk: &Gvk, key: &ObjectKey, presence: Presence) {
        let others = self.claims.claimants(key).iter().filter(|other| *other != uid);
        let claimants = others.filter_map(|other| self.bundles.get(other)).map(|other| other.id().clone()).collect();
        let owner = self.other_holder(uid, gvk, key, &presence).cloned();
        let mut observed = Observed { owner, claimants, ..Observed::new(key.clone(), presence) };
        if let Some(bundle) = self.bundles.get(uid)
            && !bundle.declared.contains_key(key)
        {
            self.add_neighbours(bundle, &mut observed);
            if matches!(observed.presence, Presence::Present(_)) {
                observed.unreadable.extend(self.loading.hold_up(uid, bundle.freed_at, key));
            }
        }
        self.queue_update(uid, Update::Observed(observed));
    }

    /// The Bundle other than `uid` that holds an object. Only then is the object parsed.
    fn other_holder(&self, uid: &str, gvk: &Gvk, key: &ObjectKey, presence: &Presence) -> Option<&BundleId> {
        let tracker = self.kinds.get(gvk)?.store.tracker(key).filter(|tracker| *tracker != uid)?;
        let bundle = self.bundles.get(tracker)?;
        let Presence::Present(snapshot) = presence else { return None };
        let live = Live::parse(&snapshot.object).ok()?;
        ownership::can_hold(bundle.id(), bundle.watches_kind(&key.group_kind()), &live).then(|| bundle.id())
    }

    /// Queues for a Bundle the state of its watches of a kind, and then all of its objects of that kind.
    pub(super) fn queue_kind(&mut self, uid: &BundleUid, kind: &GroupKind) {
        let Some(bundle) = self.bundles.get(uid) else { return };
        let from_kind =
            bundle.declared.range::<ObjectKey, _>(kind.in_any_version().key("", "")..).map(|(key, _)| &**key);
        let mut keys: BTreeSet<ObjectKey> =
            from_kind.take_while(|key| key.group == kind.group && key.kind == kind.kind).cloned().collect();
        let mut states = Vec::new();
        for gvk in bundle.watches_of(kind) {
            if let Some(watched) = self.kinds.get(gvk) {
                states.push(Update::Kind(gvk.clone(), watched.state.clone()));
                keys.extend(watched.store.tracked_by(uid, gvk));
            }
        }
        for state in states {
            self.queue_update(uid, state);
        }
        for key in &keys {
            self.queue_object(uid, key);
        }
    }

    /// Queues for a Bundle what is stored of an object. If that is only its name, the object is fetched instead.
    pub(super) fn queue_object(&mut self, uid: &BundleUid, key: &ObjectKey) {
        let Some(bundle) = self.bundles.get(uid) else { return };
        let kind = key.group_kind();
        let listed = bundle
            .watches_of(&kind)
            .filter(|gvk| bundle.sees_through(gvk, key))
            .find_map(|gvk| Some((gvk.clone(), self.listed_watch(gvk)?)));
        let Some((gvk, watched)) = listed else { return };
        let presence = match watched.store.lookup(key) {
            Lookup::Absent => watched.store.absence(),
            Lookup::Kept(Ok(snapshot)) => Presence::Present(snapshot.expand()),
            Lookup::Kept(Err(why)) => Presence::Unreadable(why.clone()),
            Lookup::NameOnly => {
                if bundle.declared.contains_key(key) {
                    self.request_fetch(gvk, key);
                }
                return;
            }
        };
        self.queue_observed(uid, &gvk, key, presence);
    }

    /// Queues an object for the other Bundles that declare or track it, after one Bundle's part in it has changed.
    pub(super) fn queue_object_for_others(&mut self, except: &BundleUid, key: &ObjectKey) {
        let mut others: BTreeSet<BundleUid> = self.claims.claimants(key).iter().cloned().collect();
        for (_, watched) in versions_of(&self.kinds, &key.group_kind()) {
            if let Some(tracker) = watched.store.tracker(key)
                && let Some((uid, _)) = self.bundles.get_key_value(tracker)
            {
                others.insert(uid.clone());
            }
        }
        others.remove(except);
        for uid in &others {
            // The object may have moved on to a third Bundle, which is still being read.
            if let Some(other) = self.bundles.get_mut(uid) {
                other.freed_at = self.loading.now();
            }
            self.queue_object(uid, key);
        }
    }

    /// Keeps only the names of those of `keys` that no Bundle declares or tracks any more.
    pub(super) fn drop_unclaimed_content(&mut self, keys: &BTreeSet<ObjectKey>) {
        for key in keys.iter().filter(|key| !self.claims.is_declared(key)) {
            let from_kind = self.kinds.range_mut(key.at_version("")..);
            for (_, watched) in from_kind.take_while(|(gvk, _)| gvk.group == key.group && gvk.kind == key.kind) {
                watched.store.drop_content_unless_tracked(key);
            }
        }
    }

    fn request_fetch(&mut self, gvk: Gvk, key: &ObjectKey) {
        if let Some(WatchedKind { serial, served: Some(kind), .. }) = self.kinds.get(&gvk) {
            let watch = WatchId { gvk, serial: *serial };
            self.requests.push(Request::Fetch { watch, resource: kind.resource.clone(), key: key.clone() });
        }
    }

    fn listed_watch(&self, gvk: &Gvk) -> Option<&WatchedKind> {
        self.kinds.get(gvk).filter(|watched| watched.is_listed())
    }
}
