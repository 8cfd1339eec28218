//! A watcher. Its watch of Bundles and its watch of each kind fall behind independently.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use trueup_core::kubernetes::object::Resource;
use trueup_core::model::bundle_id::BundleId;
use trueup_core::model::kind::Kind;
use trueup_core::model::live::Snapshot;
use trueup_core::protocol::message::*;

use crate::object::{Field, KINDS, Name, Object, gvk};
use crate::server::{Bundle, Bundles, Objects, Server, Stored};
use crate::world::Time;

/// A watch of a kind has the index of that kind, and the watch of Bundles the next.
pub const BUNDLE_WATCH: usize = KINDS.len();

#[derive(Clone)]
pub enum Body {
    Heartbeat,
    ReplayBegins,
    ReplayEnds,
    News(BundleId, Vec<Update>, Knowledge),
}

/// How far a watcher had come when it spoke. Only the judge reads this.
#[derive(Debug, Clone, Copy, Default)]
pub struct Knowledge {
    /// It knew every change to a Bundle before this time.
    pub bundles_before: Time,
    /// It knew each kind up to this resourceVersion.
    pub objects_up_to: [u64; 2],
}

#[derive(Clone, Copy, Default)]
pub struct Watch {
    /// An index into the server's history, once there has been a list.
    pub position: Option<usize>,
    pub stalled_until: Time,
    /// Whether it goes on with a list, and so misses what has happened in between.
    pub expired: bool,
    pub is_due: bool,
}

/// What a Bundle has last been told.
#[derive(Default)]
struct Told {
    generation: i64,
    version: u64,
    listed: [bool; 2],
    objects: BTreeMap<Name, Sighting>,
}

struct Sighting {
    stored: Option<Rc<Stored>>,
    declared: bool,
    owner: Option<BundleId>,
    claimants: Vec<BundleId>,
}

impl Sighting {
    fn identity(&self) -> impl PartialEq {
        (self.stored.as_ref().map(Rc::as_ptr), self.declared, &self.owner, &self.claimants)
    }
}

#[derive(Default)]
pub struct Watcher {
    pub active: bool,
    pub epoch: u64,
    pub sequence: u64,
    pub watches: [Watch; 3],
    told: BTreeMap<BundleId, Told>,
}

impl Watcher {
    pub fn new(active: bool, epoch: u64) -> Self {
        Self { active, epoch, ..Self::default() }
    }

    pub fn replay(&mut self, server: &Server, now: Time) -> Vec<Body> {
        self.told.clear();
        [Body::ReplayBegins].into_iter().chain(self.news(server, None, now)).chain([Body::ReplayEnds]).collect()
    }

    /// What differs from what was last told. `relisted` is a kind that has just been listed.
    pub fn news(&mut self, server: &Server, relisted: Option<usize>, now: Time) -> Vec<Body> {
        let Some(position) = self.watches[BUNDLE_WATCH].position else { return Vec::new() };
        let bundles = &server.bundle_history[position];
        let kinds = [0, 1].map(|kind| Some(&server.object_history[kind][self.watches[kind].position?]));
        let knowledge = Knowledge {
            bundles_before: server.bundle_history.get(position + 1).map_or(now, |next| next.since),
            objects_up_to: kinds.map(|objects| objects.map_or(0, |objects| objects.version)),
        };
        let gone = self.told.extract_if(.., |id, _| bundles.with_uid(&id.uid).is_none());
        let mut news: Vec<_> = gone.map(|(id, _)| Body::News(id, vec![Update::Gone], knowledge)).collect();
        for bundle in bundles.iter() {
            let told = self.told.entry(bundle.id.clone()).or_default();
            let mut telling = Telling { server, bundles, bundle, told, updates: Vec::new() };
            telling.bundle();
            (0..KINDS.len()).for_each(|kind| telling.kind(kind, kinds[kind], relisted == Some(kind)));
            if !telling.updates.is_empty() {
                news.push(Body::News(bundle.id.clone(), telling.updates, knowledge));
            }
        }
        news
    }
}

/// One message for one Bundle, in the making.
struct Telling<'a> {
    server: &'a Server,
    bundles: &'a Bundles,
    bundle: &'a Bundle,
    told: &'a mut Told,
    updates: Vec<Update>,
}

fn watches(bundle: &Bundle, kind: usize) -> bool {
    bundle.stores_kind(kind) || (!bundle.deleting && bundle.spec.declared.keys().any(|name| name.0 == kind))
}

impl Telling<'_> {
    fn bundle(&mut self) {
        let Bundle { generation, version, deleting, ref spec, ref finalizers, ref status, .. } = *self.bundle;
        if std::mem::replace(&mut self.told.generation, generation) != generation {
            let (options, content) = (spec.options.clone(), spec.content.clone());
            self.updates.push(Update::Desired(Desired { generation, deleting, options, content }));
        }
        if std::mem::replace(&mut self.told.version, version) != version {
            self.updates.push(Update::BundleMeta(BundleMeta {
                resource_version: version.to_string(),
                finalizers: finalizers.clone(),
                status: (**status).clone(),
                ..BundleMeta::default()
            }));
        }
    }

    fn kind(&mut self, kind: usize, objects: Option<&Objects>, relisted: bool) {
        let objects = objects.filter(|_| watches(self.bundle, kind));
        if self.told.listed[kind] && (objects.is_none() || relisted) {
            self.told.listed[kind] = false;
            self.told.objects.retain(|name, _| name.0 != kind);
            self.updates.push(Update::Kind(gvk(kind), KindState::Pending));
        }
        let Some(objects) = objects else { return };
        if !std::mem::replace(&mut self.told.listed[kind], true) {
            let resource = Resource { gvk: gvk(kind), plural: KINDS[kind].1.to_lowercase() + "s", namespaced: true };
            self.updates.push(Update::Kind(gvk(kind), KindState::Listed(Kind { resource, crd: None })));
        }
        let names = objects.named.keys().chain(self.bundle.spec.declared.keys()).chain(self.told.objects.keys());
        for name in names.copied().filter(|name| name.0 == kind).collect::<BTreeSet<_>>() {
            self.object(name, objects);
        }
    }

    fn object(&mut self, name: Name, objects: &Objects) {
        let (stored, declared) = (objects.named.get(&name), self.bundle.declares(name));
        let tracker = stored.and_then(|stored| stored.tracking.as_ref()).map(|tracking| &tracking.uid);
        let concerns = declared || tracker == Some(&self.bundle.id.uid);
        let last = self.told.objects.remove(&name);
        if !concerns && last.is_none() {
            return;
        }
        let others = || self.bundles.iter().filter(|other| other.id.uid != self.bundle.id.uid);
        let is_trusted = stored.is_some_and(|stored| stored.object.is_managed_by_trueup(Field::Tracking));
        let owner = others().find(|other| is_trusted && tracker == Some(&other.id.uid) && watches(other, name.0));
        let sighting = Sighting {
            stored: stored.cloned(),
            declared,
            owner: owner.map(|owner| owner.id.clone()),
            claimants: others().filter(|other| other.declares(name)).map(|other| other.id.clone()).collect(),
        };
        if last.as_ref().is_none_or(|last| last.identity() != sighting.identity()) {
            let presence = match (stored, last.and_then(|last| last.stored)) {
                (Some(stored), _) => Presence::Present(stored.snapshot.clone()),
                (None, Some(last)) => {
                    let last = Object { version: objects.version, ..last.object.clone() };
                    Presence::Deleted(self.server.snapshot(name, &last))
                }
                (None, None) => Presence::Absent { as_of: objects.version.to_string() },
            };
            let (owner, claimants) = (sighting.owner.clone(), sighting.claimants.clone());
            self.updates.push(Update::Observed(Observed { key: name.key(), presence, owner, claimants }));
        }
        if concerns {
            self.told.objects.insert(name, sighting);
        }
    }
}
