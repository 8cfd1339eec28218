//! Starts, restarts and stops the watch of each kind in use.

use std::collections::HashSet;

use tokio::task::JoinSet;
use trueup_core::kubernetes::object::{GroupKind, Gvk};
use trueup_core::model::kind::Kind;
use trueup_core::protocol::message::{KindState, Update};
use trueup_runtime::cluster::Event;

use super::bundles::Followed;
use super::objects::Arrival;
use super::{Uid, World};
use crate::feeds::KindNews;
use crate::store::Store;

pub(super) struct Watched {
    pub run: u64,
    /// The watch and its fetches, which end when this is dropped.
    pub tasks: JoinSet<()>,
    source: Source,
    pub served: Option<Kind>,
    pub state: KindState,
    /// Whether the store holds a complete list.
    complete: bool,
    pub store: Store,
    pub users: HashSet<Uid>,
}

/// What the CRDs say of a kind.
#[derive(Clone, PartialEq)]
enum Source {
    /// No CRD defines it.
    Discovery,
    NotServed,
    /// With the uid of its CRD.
    Served(String, Kind),
}

impl World {
    fn source(&self, gvk: &Gvk) -> Source {
        let definitions = self.crds.iter().flat_map(|crds| crds.values());
        let definitions =
            definitions.filter(|definition| definition.crd.group == gvk.group && definition.crd.kind == gvk.kind);
        let Some(definition) = definitions.max_by_key(|definition| definition.crd.established) else {
            return Source::Discovery;
        };
        let crd = &definition.crd;
        match if gvk.version.is_empty() { crd.versions.first() } else { crd.version(&gvk.version) } {
            Some(version) if crd.established => Source::Served(
                definition.uid.clone(),
                Kind { resource: crd.resource(version), crd: Some(version.clone()) },
            ),
            _ => Source::NotServed,
        }
    }

    /// The watch through which a Bundle finds what it has left of a kind that it no longer declares.
    pub(super) fn view_for(&self, kind: &GroupKind, bundle: &Followed) -> Gvk {
        let watches = self.kinds.range(kind.in_any_version()..).take_while(|(gvk, _)| gvk.group_kind() == *kind);
        let listed = watches.filter(|(_, watched)| matches!(watched.state, KindState::Listed(_))).map(|(gvk, _)| gvk);
        listed
            .max_by_key(|gvk| (!gvk.version.is_empty(), bundle.views.contains(gvk)))
            .cloned()
            .unwrap_or_else(|| kind.in_any_version())
    }

    pub(super) fn join_kind(&mut self, gvk: &Gvk, uid: &Uid) {
        if let Some(watched) = self.kinds.get_mut(gvk) {
            watched.users.insert(uid.clone());
        } else {
            self.start(gvk, self.source(gvk), [uid.clone()].into());
        }
    }

    pub(super) fn leave_kind(&mut self, gvk: &Gvk, uid: &Uid) {
        if self.kinds.get_mut(gvk).is_some_and(|watched| watched.users.remove(uid) && watched.users.is_empty()) {
            self.kinds.remove(gvk);
        }
        self.tell(uid, Update::Kind(gvk.clone(), KindState::Pending));
    }

    fn start(&mut self, gvk: &Gvk, source: Source, users: HashSet<Uid>) {
        self.runs += 1;
        let mut tasks = JoinSet::new();
        let watch = |known| self.feeds.clone().kind(gvk.clone(), self.runs, known);
        match &source {
            Source::Discovery => drop(tasks.spawn(watch(None))),
            Source::Served(_, kind) => drop(tasks.spawn(watch(Some(kind.clone())))),
            Source::NotServed => {}
        }
        let state = if tasks.is_empty() { KindState::Unknown } else { KindState::Pending };
        let watched = Watched {
            run: self.runs,
            tasks,
            source,
            served: None,
            state,
            complete: false,
            store: Store::default(),
            users,
        };
        self.kinds.insert(gvk.clone(), watched);
    }

    /// Lists anew each kind whose CRD has changed, since that changes what its objects read as, with no event.
    pub(super) fn review_kinds(&mut self) {
        let sources = self.kinds.iter().map(|(gvk, watched)| (gvk, watched, self.source(gvk)));
        let changed = sources.filter(|(_, watched, source)| watched.source != *source);
        for (gvk, users, source) in
            changed.map(|(gvk, watched, source)| (gvk.clone(), watched.users.clone(), source)).collect::<Vec<_>>()
        {
            self.start(&gvk, source, users);
            self.announce(&gvk);
        }
    }

    pub(super) fn hear(&mut self, gvk: &Gvk, news: KindNews) {
        let Some(watched) = self.kinds.get_mut(gvk) else { return };
        let listed = watched.served.clone().map(KindState::Listed);
        match (news, listed) {
            (KindNews::Served(kind), _) => self.learn_scope(gvk, kind),
            (KindNews::Unknown, _) => {
                (watched.store, watched.complete) = Default::default();
                self.set_state(gvk, KindState::Unknown);
            }
            // While the whole server is away, what is known stays the best guess, and no status could be written anyway.
            (KindNews::Watch(Event::Failing(error)), _)
                if error.code().is_some_and(|code| code != 429) || !watched.complete =>
            {
                self.set_state(gvk, KindState::Failing(error.refusal(false).message));
            }
            (KindNews::Watch(Event::Listing), _) => watched.store.start_list(),
            (KindNews::Watch(Event::Listed(position)), Some(listed)) => {
                (watched.complete, watched.store.position) = (true, position);
                let gone = watched.store.end_list(gvk);
                gone.into_iter().for_each(|change| self.spread(gvk, change));
                // The differs must forget what they know. From replies they may know of an object that came and went
                // between two lists, and after etcd is restored versions start over.
                self.set_state(gvk, KindState::Pending);
                self.set_state(gvk, listed);
            }
            (KindNews::Watch(Event::Resumed), Some(listed)) => self.set_state(gvk, listed),
            (KindNews::Watch(Event::Found(item)), _) => self.store(gvk, &item, Arrival::Listed),
            (KindNews::Watch(Event::Changed(item)), _) => self.store(gvk, &item, Arrival::Changed),
            (KindNews::Watch(Event::Deleted(item)), _) => self.store(gvk, &item, Arrival::Deleted),
            (KindNews::Fetched(item), _) => {
                while watched.tasks.try_join_next().is_some() {}
                self.store(gvk, &item, Arrival::Fetched);
            }
            (KindNews::Watch(_), _) => {}
        }
    }

    /// Keys depend on the scope of their kind, so this comes before any object of it is told.
    fn learn_scope(&mut self, gvk: &Gvk, served: Kind) {
        let kind = gvk.group_kind();
        let changed = if served.resource.namespaced {
            self.cluster_wide.remove(&kind)
        } else {
            self.cluster_wide.insert(kind.clone())
        };
        self.kinds.entry(gvk.clone()).and_modify(|watched| watched.served = Some(served));
        let users = self.bundles.iter().filter(|(_, bundle)| changed && bundle.views_of(&kind).next().is_some());
        users.map(|(uid, _)| uid.clone()).collect::<Vec<_>>().iter().for_each(|uid| self.declare(uid));
    }

    fn set_state(&mut self, gvk: &Gvk, state: KindState) {
        if self.kinds.get_mut(gvk).is_some_and(|watched| std::mem::replace(&mut watched.state, state.clone()) != state)
        {
            self.announce(gvk);
        }
    }

    fn announce(&mut self, gvk: &Gvk) {
        let kind = gvk.group_kind();
        for uid in self.kinds.get(gvk).map(|watched| watched.users.clone()).unwrap_or_default() {
            if !self.review_views(&uid).contains(&kind) {
                self.survey(&uid, &kind);
            }
        }
    }
}
