//! A watcher: the real [`Index`], fed by watches that fall behind independently.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use trueup_core::index::{Index, Input, KindEvent, RawObject, Request, StoredBundle, WatchId};
use trueup_core::kubernetes::object::Resource;
use trueup_core::model::bundle_id::BundleId;
use trueup_core::model::declaration::Content;
use trueup_core::model::earlier;
use trueup_core::model::kind::Kind;
use trueup_core::model::seal::{KEY_BYTES, SealingKey};
use trueup_core::protocol::stream::{Body, Position};

use crate::guards::Guard;
use crate::object::{KINDS, NAMESPACE, Name, gvk, kind_named};
use crate::reads::RevisionFailure;
use crate::server::{BUNDLES, Bundle, Server, Stored, slot};
use crate::simulation::{Simulation, Step, Time};

/// The collections are the kinds, by their index in [`KINDS`], and then the Bundles.
pub const BUNDLE_COLLECTION: usize = KINDS.len();
const LIST_BACKOFF: Time = 1000;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Watch {
    Bundles,
    Kind(WatchId),
}

impl Watch {
    fn collection(&self) -> usize {
        match self {
            Self::Bundles => BUNDLE_COLLECTION,
            Self::Kind(id) => kind_named(&id.gvk.kind),
        }
    }
}

#[derive(Default)]
struct Cursor {
    /// An index into the server's history of the collection, once there has been a list.
    position: Option<usize>,
    is_scheduled: bool,
    health: Health,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Health {
    #[default]
    Watching,
    /// It has to list again.
    Expired,
    /// The server has refused its last list.
    Refused,
}

impl Cursor {
    fn is_behind(&self, newest: usize) -> bool {
        self.position != Some(newest) || self.health != Health::Watching
    }
}

#[derive(Clone, Copy, Default)]
pub struct Stall {
    pub until: Time,
    /// Whether the watch goes on with a list, and so misses what has happened in between.
    pub expires: bool,
}

/// How far a watcher's watches had come when it published a message. Only the judge reads this.
#[derive(Debug, Clone, Copy, Default)]
pub struct Progress {
    /// It knew every change to a Bundle before this time.
    pub bundles_before: Time,
    /// It knew each kind up to this resourceVersion.
    pub objects_up_to: [u64; KINDS.len()],
    /// The kinds whose last list, in the version in which they are declared, was refused.
    pub unlistable: [bool; KINDS.len()],
    /// By slot.
    pub unreadable: [Option<RevisionFailure>; BUNDLES.len()],
}

#[derive(Clone)]
pub struct Message {
    pub position: Position,
    pub body: Body,
    pub progress: Progress,
}

/// The read of one object for a watch, in the watcher that started with the number `life`.
#[derive(Clone)]
pub struct Fetch {
    watcher: usize,
    life: u64,
    watch: WatchId,
    name: Name,
}

pub struct Watcher {
    pub is_active: bool,
    /// That of its last message.
    pub position: Position,
    /// By collection.
    pub stalls: [Stall; KINDS.len() + 1],
    life: u64,
    index: Index,
    cursors: BTreeMap<Watch, Cursor>,
    /// By slot, why its last read of a revision failed.
    unreadable: [Option<RevisionFailure>; BUNDLES.len()],
}

impl Watcher {
    pub fn new(is_active: bool, epoch: u64) -> Self {
        let mut index = Index::new(SealingKey::new([0; KEY_BYTES]));
        index.handle(Input::CrdsListed(Default::default()));
        index.handle(Input::TerminatingNamespaces(Default::default()));
        Self {
            is_active,
            position: Position { epoch, sequence: 0 },
            stalls: Default::default(),
            life: epoch,
            index,
            cursors: BTreeMap::from([(Watch::Bundles, Cursor::default())]),
            unreadable: Default::default(),
        }
    }

    pub fn expire_watches(&mut self, kind: usize) {
        for (watch, cursor) in &mut self.cursors {
            if watch.collection() == kind && cursor.health == Health::Watching {
                cursor.health = Health::Expired;
            }
        }
    }

    fn can_replay(&self) -> bool {
        self.is_active && self.index.has_listed_bundles()
    }

    pub fn progress(&self, server: &Server, now: Time) -> Progress {
        let mut progress = Progress { unreadable: self.unreadable, ..Progress::default() };
        let mut oldest = [None; KINDS.len()];
        for (watch, cursor) in &self.cursors {
            if matches!(watch, Watch::Kind(id) if !id.gvk.version.is_empty()) && cursor.health == Health::Refused {
                progress.unlistable[watch.collection()] = true;
            }
            let Some(position) = cursor.position else { continue };
            match watch.collection() {
                BUNDLE_COLLECTION => {
                    progress.bundles_before = server.bundle_history.get(position + 1).map_or(now, |next| next.since);
                }
                kind => {
                    let version = server.object_history[kind][position].version;
                    oldest[kind] = Some(version.min(oldest[kind].unwrap_or(u64::MAX)));
                }
            }
        }
        progress.objects_up_to = oldest.map(Option::unwrap_or_default);
        progress
    }
}

impl Simulation {
    /// Schedules the next event of each watch that is behind the server.
    pub fn schedule_watches(&mut self) {
        for which in 0..self.watchers.len() {
            let Watcher { cursors, stalls, .. } = &mut self.watchers[which];
            let mut behind = Vec::new();
            for (watch, cursor) in cursors {
                let collection = watch.collection();
                if !cursor.is_scheduled && cursor.is_behind(newest(&self.server, collection)) {
                    cursor.is_scheduled = true;
                    behind.push((watch.clone(), stalls[collection].until));
                }
            }
            for (watch, stalled_until) in behind {
                let delay = stalled_until.saturating_sub(self.now) + self.rng.u64(1..10);
                self.after(delay, Step::Watch(which, watch));
            }
        }
    }

    /// Gives the index the next event of a watch, or a whole list.
    pub fn advance_watch(&mut self, which: usize, watch: Watch) {
        let newest = newest(&self.server, watch.collection());
        let Watcher { cursors, stalls, .. } = &mut self.watchers[which];
        let Some(cursor) = cursors.get_mut(&watch) else { return };
        let stall = &mut stalls[watch.collection()];
        cursor.is_scheduled = false;
        if self.now < stall.until || !cursor.is_behind(newest) {
            return;
        }
        let has_expired = std::mem::take(&mut stall.expires) || cursor.health != Health::Watching;
        let next = match cursor.position {
            Some(position) if !has_expired => Some(position + 1),
            _ => None,
        };
        if let Watch::Kind(id) = &watch
            && next.is_none()
            && self.now < self.failing_reads.lists_until[watch.collection()]
        {
            return self.fail_list(which, id);
        }
        cursor.position = Some(next.unwrap_or(newest));
        cursor.health = Health::Watching;
        let inputs = match (&watch, next) {
            (Watch::Bundles, Some(position)) => vec![self.bundle_event(which, position)],
            (Watch::Bundles, None) => vec![self.bundle_list(which)],
            (Watch::Kind(id), Some(position)) => {
                vec![Input::Kind(id.clone(), object_event(&self.server, watch.collection(), position))]
            }
            (Watch::Kind(id), None) => {
                let events = object_list(&self.server, watch.collection());
                events.into_iter().map(|event| Input::Kind(id.clone(), event)).collect()
            }
        };
        self.feed_index(which, inputs);
    }

    /// Gives the index the beginning of a list, and then an error.
    fn fail_list(&mut self, which: usize, id: &WatchId) {
        let kind = kind_named(&id.gvk.kind);
        let mut events = object_list(&self.server, kind);
        let end = events.pop().unwrap();
        events.truncate(self.rng.usize(2..=events.len()));
        let code = self.pick(&[Some(403), Some(500), None]);
        let failure = KindEvent::Failed { code, message: "the list fails".into() };
        events.push(if self.without == Some(Guard::CompleteList) { end } else { failure });

        let watcher = &mut self.watchers[which];
        watcher.stalls[kind].until = self.now + LIST_BACKOFF;
        let cursor = watcher.cursors.get_mut(&Watch::Kind(id.clone())).unwrap();
        // With no answer at all, the last list stays the best guess.
        cursor.health = if code.is_some() { Health::Refused } else { Health::Expired };
        self.feed_index(which, events.into_iter().map(|event| Input::Kind(id.clone(), event)).collect());
    }

    /// A watcher tries again to read a revision, if it could not before.
    pub fn read_revision_again(&mut self, which: usize, slot: usize) {
        let watcher = &self.watchers[which];
        if watcher.unreadable[slot].is_some()
            && let Some(position) = watcher.cursors[&Watch::Bundles].position
            && let Some(bundle) = self.server.bundle_history[position].named[slot].clone()
        {
            let stored = self.read_bundle(which, &bundle, false);
            self.feed_index(which, vec![Input::Bundle(Box::new(stored))]);
        }
    }

    fn bundle_list(&mut self, which: usize) -> Input {
        let bundles = self.server.bundles().clone();
        self.watchers[which].unreadable = Default::default();
        Input::BundlesListed {
            read: bundles.iter().map(|bundle| self.read_bundle(which, bundle, true)).collect(),
            existing: bundles.iter().map(|bundle| bundle.id.clone()).collect(),
        }
    }

    fn bundle_event(&mut self, which: usize, position: usize) -> Input {
        let slot = self.server.bundle_history[position].changed;
        let before = self.server.bundle_history[position - 1].named[slot].clone();
        let Some(bundle) = self.server.bundle_history[position].named[slot].clone() else {
            self.watchers[which].unreadable[slot] = None;
            return Input::BundleDeleted(before.unwrap().id.clone());
        };
        let has_same_content = before.is_some_and(|before| Rc::ptr_eq(&before.spec, &bundle.spec));
        let stored =
            if has_same_content { stored_bundle(&bundle, None) } else { self.read_bundle(which, &bundle, false) };
        Input::Bundle(Box::new(stored))
    }

    /// A Bundle with its revision, or with the failure to read that.
    fn read_bundle(&mut self, which: usize, bundle: &Bundle, is_listed: bool) -> StoredBundle {
        let failure = self.failing_reads.revisions[slot(&bundle.id)];
        let has_failed = std::mem::replace(&mut self.watchers[which].unreadable[slot(&bundle.id)], failure).is_some();
        let content = match failure {
            None => bundle.spec.content.clone(),
            Some(failure) => {
                Content { is_outage: failure == RevisionFailure::Outage, ..Content::unreadable("it fails".into()) }
            }
        };
        let mut stored = stored_bundle(bundle, Some(content));
        let reads_earlier = (is_listed || has_failed) && failure != Some(RevisionFailure::Outage);
        let packed = bundle.spec.packed.iter().filter(|_| reads_earlier);
        for revision in packed.flat_map(|it| earlier::to_read(it, &bundle.status, bundle.generation)) {
            stored.earlier.push(bundle.spec.earlier[&revision.revision].content.clone());
        }
        stored
    }

    fn feed_index(&mut self, which: usize, inputs: Vec<Input>) {
        for input in inputs {
            self.watchers[which].index.handle(input);
        }
        self.execute_index_effects(which);
    }

    fn execute_index_effects(&mut self, which: usize) {
        let effects = self.watchers[which].index.take_effects();
        for request in effects.requests {
            let watcher = &mut self.watchers[which];
            match request {
                Request::StartWatch { watch, .. } => {
                    watcher.cursors.insert(Watch::Kind(watch), Cursor::default());
                }
                Request::StopWatch(watch) => {
                    watcher.cursors.remove(&Watch::Kind(watch));
                }
                Request::Fetch { watch, key, .. } => {
                    let fetch = Fetch { watcher: which, life: watcher.life, watch, name: Name::of(&key) };
                    let delay = self.faults.delay(&mut self.rng);
                    self.after(delay, Step::Fetch(fetch));
                }
            }
        }
        for (bundle, updates) in effects.updates {
            self.publish(which, Body::Updates(bundle, updates));
        }
    }

    /// The server answers a fetch. If the object has gone, the watch says so.
    pub fn answer_fetch(&mut self, fetch: Fetch) {
        let Some(stored) = self.server.get(fetch.name).cloned() else { return };
        let delay = self.faults.delay(&mut self.rng);
        self.after(delay, Step::Fetched(fetch, stored));
    }

    pub fn finish_fetch(&mut self, fetch: Fetch, stored: &Stored) {
        let watcher = &mut self.watchers[fetch.watcher];
        if watcher.life == fetch.life {
            watcher.index.handle(Input::Kind(fetch.watch, KindEvent::Fetched(raw_object(fetch.name, stored))));
            self.execute_index_effects(fetch.watcher);
        }
    }

    /// Has an active watcher replay all Bundles, which here share one stream whatever their partition.
    pub fn replay(&mut self) {
        let first = self.rng.usize(..2);
        let Some(which) = [first, 1 - first].into_iter().find(|which| self.watchers[*which].can_replay()) else {
            return;
        };
        let id = |name: &str| BundleId { namespace: NAMESPACE.into(), name: name.into(), uid: String::new() };
        for partition in BTreeSet::from(BUNDLES.map(|name| id(name).partition())) {
            self.watchers[which].index.replay(partition);
        }
        self.publish(which, Body::ReplayBegins);
        self.execute_index_effects(which);
        self.publish(which, Body::ReplayEnds);
    }
}

fn newest(server: &Server, collection: usize) -> usize {
    match collection {
        BUNDLE_COLLECTION => server.bundle_history.len() - 1,
        kind => server.object_history[kind].len() - 1,
    }
}

fn stored_bundle(bundle: &Bundle, content: Option<Content>) -> StoredBundle {
    StoredBundle {
        approved: bundle.approved.clone(),
        source: None,
        revisions: bundle.spec.packed.as_ref().map(Into::into),
        earlier: Vec::new(),
        id: bundle.id.clone(),
        generation: bundle.generation,
        deleting: bundle.deleting,
        resource_version: bundle.version.to_string(),
        finalizers: bundle.finalizers.clone(),
        refresh: bundle.refresh.clone(),
        options: bundle.spec.options.clone(),
        status: (*bundle.status).clone(),
        content,
    }
}

fn object_list(server: &Server, kind: usize) -> Vec<KindEvent> {
    let objects = server.objects(kind);
    let resource = Resource { gvk: gvk(kind), plural: KINDS[kind].1.to_lowercase() + "s", namespaced: true };
    let mut events = vec![KindEvent::Served(Kind { resource, crd: None }), KindEvent::ListStarted];
    events.extend(objects.named.iter().map(|(name, stored)| KindEvent::ListItem(raw_object(*name, stored))));
    events.push(KindEvent::ListEnded { resource_version: objects.version.to_string() });
    events
}

fn object_event(server: &Server, kind: usize, position: usize) -> KindEvent {
    let objects = &server.object_history[kind][position];
    let (name, stored) = objects.changed.as_ref().unwrap();
    let object = raw_object(*name, stored);
    if objects.named.contains_key(name) { KindEvent::Changed(object) } else { KindEvent::Deleted(object) }
}

fn raw_object(name: Name, stored: &Stored) -> RawObject {
    RawObject {
        namespace: NAMESPACE.into(),
        name: name.1.into(),
        uid: stored.object.uid.to_string(),
        resource_version: stored.snapshot.resource_version.clone(),
        tracking: stored.annotation.clone(),
        json: stored.snapshot.object.clone(),
    }
}
