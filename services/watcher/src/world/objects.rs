//! Tells each Bundle about the objects that it declares or tracks.

use std::collections::BTreeSet;

use trueup_core::kubernetes::object::{GroupKind, Gvk, ObjectKey};
use trueup_core::model::bundle_id::BundleId;
use trueup_core::model::live::Live;
use trueup_core::protocol::message::{KindState, Observed, Presence, Update};
use trueup_runtime::cluster::Item;

use super::kinds::Watched;
use super::{Uid, World};
use crate::store::{Change, Known};

/// How an object has come.
#[derive(Clone, Copy)]
pub(super) enum Arrival {
    Listed,
    Changed,
    Deleted,
    Fetched,
}

impl World {
    pub(super) fn store(&mut self, gvk: &Gvk, item: &Item, arrival: Arrival) {
        let key = gvk.key(&item.metadata.namespace, &item.metadata.name);
        let declared = self.claims.contains_key(&key);
        let Some(Watched { store, served: Some(kind), .. }) = self.kinds.get_mut(gvk) else { return };
        if matches!(arrival, Arrival::Changed | Arrival::Deleted) {
            store.position.clone_from(&item.metadata.resource_version);
        }
        let change = match arrival {
            Arrival::Fetched if !matches!(store.get(&key), Known::Named) => None,
            Arrival::Fetched | Arrival::Changed | Arrival::Deleted if store.is_ahead_of(&key, item) => None,
            Arrival::Deleted => store.delete(key, item, &kind.resource.gvk, declared, &self.feeds.key),
            _ => store.put(key, item, &kind.resource.gvk, declared, &self.feeds.key),
        };
        change.into_iter().for_each(|change| self.spread(gvk, change));
    }

    /// Tells a change to all who see the object through this watch.
    pub(super) fn spread(&mut self, gvk: &Gvk, Change { key, presence, last_tracker }: Change) {
        let Some(watched) = self.listed(gvk) else { return };
        let trackers = watched.store.tracker(&key).into_iter().chain(last_tracker.as_deref());
        let trackers = trackers.filter_map(|uid| self.bundles.get_key_value(uid)).map(|(uid, _)| uid);
        let concerned: BTreeSet<Uid> =
            self.claimants(&key).chain(trackers).filter(|uid| self.sees(uid, &key, gvk)).cloned().collect();
        concerned.iter().for_each(|uid| self.tell_presence(uid, gvk, &key, presence.clone()));
    }

    /// Tells a Bundle the state of its watches of a kind, and all of its objects of that kind.
    pub(super) fn survey(&mut self, uid: &Uid, kind: &GroupKind) {
        let Some(bundle) = self.bundles.get(uid) else { return };
        let watches: Vec<_> = bundle.views_of(kind).filter_map(|gvk| self.kinds.get_key_value(gvk)).collect();
        let states: Vec<_> =
            watches.iter().map(|(gvk, watched)| Update::Kind((*gvk).clone(), watched.state.clone())).collect();
        let declared = bundle.declared.range(kind.in_any_version().key("", "")..).map(|(key, _)| key.clone());
        let declared = declared.take_while(|key| key.group == kind.group && key.kind == kind.kind);
        let keys: BTreeSet<ObjectKey> =
            declared.chain(watches.iter().flat_map(|(gvk, watched)| watched.store.tracked_by(uid, gvk))).collect();
        states.into_iter().for_each(|state| self.tell(uid, state));
        keys.iter().for_each(|key| self.tell_current(key, uid));
    }

    /// Tells a Bundle what is known of an object, or sends for the object if only its name is.
    pub(super) fn tell_current(&mut self, key: &ObjectKey, uid: &Uid) {
        let (Some(bundle), kind) = (self.bundles.get(uid), key.group_kind()) else { return };
        let Some((gvk, watched)) = bundle
            .views_of(&kind)
            .filter(|gvk| self.sees(uid, key, gvk))
            .find_map(|gvk| Some((gvk.clone(), self.listed(gvk)?)))
        else {
            return;
        };
        let presence = match watched.store.get(key) {
            Known::Absent => watched.store.absence(),
            Known::Held(Ok(snapshot)) => Presence::Present(snapshot.expand()),
            Known::Held(Err(why)) => Presence::Unreadable(why.clone()),
            Known::Named if bundle.declared.contains_key(key) => return self.fetch(&gvk, key),
            Known::Named => return,
        };
        self.tell_presence(uid, &gvk, key, presence);
    }

    /// Tells the other Bundles that declare or track an object, after a change in who does.
    pub(super) fn tell_others(&mut self, key: &ObjectKey, except: &Uid) {
        let trackers =
            self.watches_of(key).filter_map(|(_, watched)| self.bundles.get_key_value(watched.store.tracker(key)?));
        let others: BTreeSet<Uid> =
            self.claimants(key).chain(trackers.map(|(uid, _)| uid)).filter(|uid| *uid != except).cloned().collect();
        others.iter().for_each(|uid| self.tell_current(key, uid));
    }

    /// Lets go of the content of an object that nobody declares any more.
    pub(super) fn release(&mut self, key: &ObjectKey) {
        let watches = self
            .kinds
            .range_mut(key.at_version("")..)
            .take_while(|(gvk, _)| gvk.group == key.group && gvk.kind == key.kind);
        watches.for_each(|(_, watched)| watched.store.release(key));
    }

    fn fetch(&mut self, gvk: &Gvk, key: &ObjectKey) {
        if let Some(Watched { tasks, run, served: Some(kind), .. }) = self.kinds.get_mut(gvk) {
            tasks.spawn(self.feeds.clone().fetch(
                gvk.clone(),
                *run,
                kind.resource.clone(),
                key.namespace.clone(),
                key.name.clone(),
            ));
        }
    }

    fn tell_presence(&mut self, uid: &Uid, gvk: &Gvk, key: &ObjectKey, presence: Presence) {
        let id = |uid: &Uid| Some(self.bundles.get(uid)?.stored.id.clone());
        let claimants = self.claimants(key).filter(|other| *other != uid).filter_map(id).collect();
        let owner = self.owner(gvk, key).filter(|owner| *owner.uid != **uid).cloned().filter(|_| is_trusted(&presence));
        self.tell(uid, Update::Observed(Observed { key: key.clone(), presence, owner, claimants }));
    }

    /// The Bundle that an object's annotation names, if it exists and is in a position to let go of the object.
    fn owner(&self, gvk: &Gvk, key: &ObjectKey) -> Option<&BundleId> {
        let bundle = self.bundles.get(self.kinds.get(gvk)?.store.tracker(key)?)?;
        bundle.views_of(&key.group_kind()).next().map(|_| &bundle.stored.id)
    }

    /// Whether a Bundle sees an object through this watch: that of the version it declares, or else any that it has.
    fn sees(&self, uid: &Uid, key: &ObjectKey, gvk: &Gvk) -> bool {
        self.bundles.get(uid).is_some_and(|bundle| {
            bundle.declared.get(key).map_or(bundle.views.contains(gvk), |version| *version == gvk.version)
        })
    }

    pub(super) fn claimants(&self, key: &ObjectKey) -> impl Iterator<Item = &Uid> {
        self.claims.get(key).into_iter().flatten()
    }

    fn listed(&self, gvk: &Gvk) -> Option<&Watched> {
        self.kinds.get(gvk).filter(|watched| matches!(watched.state, KindState::Listed(_)))
    }

    fn watches_of<'a>(&'a self, key: &'a ObjectKey) -> impl Iterator<Item = (&'a Gvk, &'a Watched)> {
        self.kinds.range(key.at_version("")..).take_while(|(gvk, _)| gvk.group == key.group && gvk.kind == key.kind)
    }
}

/// Whether it was trueup that wrote an object's tracking annotation.
fn is_trusted(presence: &Presence) -> bool {
    let Presence::Present(snapshot) = presence else { return false };
    Live::parse(&snapshot.object).is_ok_and(|live| live.tracking.is_some())
}
