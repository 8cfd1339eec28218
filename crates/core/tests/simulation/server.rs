//! The API server. It keeps every state that it has had, so that a stale view is an index into its history.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::Value;
use trueup_core::bundle::{BundleStatus, FINALIZER, MANAGER, Options, Packed};
use trueup_core::kubernetes::api_error::{ApiError, Category};
use trueup_core::kubernetes::object::{Document, ObjectKey, annotation};
use trueup_core::model::bundle_id::BundleId;
use trueup_core::model::declaration::Content;
use trueup_core::model::live::Snapshot;
use trueup_core::model::tracking::{ANNOTATION, Tracking};
use trueup_core::protocol::guard;
use trueup_core::protocol::message::{Action, Outcome, Write};

use crate::admission::Admission;
use crate::guards::{self, Guard};
use crate::object::{Fields, KINDS, NAMESPACE, Name, Object, gvk, has_hook_finalizer, read_fields, write_fields};
use crate::simulation::Time;

/// The names of the Bundles. An index into this is a slot.
pub const BUNDLES: [&str; 2] = ["one", "two"];
/// What `--cascade=orphan` puts on an object until the garbage collector has seen to it.
pub const ORPHAN_FINALIZER: &str = "orphan";

#[derive(Default)]
pub struct Spec {
    pub declared: BTreeMap<Name, Fields>,
    pub content: Content,
    pub options: Options,
    /// Only a Bundle that has rollouts is packed. It has the spec of each earlier revision.
    pub packed: Option<Packed>,
    pub earlier: BTreeMap<u64, Rc<Spec>>,
}

impl Spec {
    pub fn new(declared: BTreeMap<Name, Fields>, mut options: Options) -> Self {
        // All must come to rest, and a rollout's timer is part of that.
        options.rollout.timeout = Duration::from_secs(15).try_into().ok();
        let mut manifests = Vec::new();
        for (name, fields) in &declared {
            let mut manifest = name.manifest();
            write_fields(fields, &mut manifest);
            manifests.push(Document::new(&manifest));
        }
        Self { declared, content: Content::read(&manifests, NAMESPACE, None), options, ..Self::default() }
    }
}

#[derive(Clone, Default)]
pub struct Bundle {
    pub id: BundleId,
    pub generation: i64,
    pub version: u64,
    pub deleting: bool,
    pub spec: Rc<Spec>,
    pub finalizers: Vec<String>,
    pub approved: Option<String>,
    pub refresh: Option<String>,
    pub status: Rc<BundleStatus>,
}

impl Bundle {
    pub fn declares(&self, name: Name) -> bool {
        !self.deleting && self.spec.declared.contains_key(&name)
    }

    pub fn holds(&self, name: Name, at: Timestamp) -> bool {
        self.spec.options.holds.iter().any(|hold| hold.name == name.1.to_string() && at < hold.until)
    }

    pub fn has_finalizer(&self, name: &str) -> bool {
        self.finalizers.iter().any(|finalizer| finalizer == name)
    }

    pub fn mark_deleted(&mut self) {
        if !self.deleting {
            self.deleting = true;
            self.generation += 1;
        }
    }

    pub fn records_as_kept(&self, name: Name) -> bool {
        let mut records = self.status.records.iter();
        records.any(|record| record.facts.keep.is_some() && ObjectKey::from(&record.object) == name.key())
    }

    pub fn stores_kind(&self, kind: usize) -> bool {
        self.status.kinds.iter().any(|stored| stored.kind == KINDS[kind].1)
    }
}

/// The Bundle that has each name in [`BUNDLES`], from a moment on.
#[derive(Clone, Default)]
pub struct Bundles {
    pub since: Time,
    pub named: [Option<Rc<Bundle>>; 2],
    /// The slot that has changed at that moment.
    pub changed: usize,
}

impl Bundles {
    pub fn iter(&self) -> impl Iterator<Item = &Rc<Bundle>> + Clone {
        self.named.iter().flatten()
    }

    pub fn with_uid(&self, uid: &str) -> Option<&Rc<Bundle>> {
        self.iter().find(|bundle| bundle.id.uid == uid)
    }
}

pub fn slot(id: &BundleId) -> usize {
    BUNDLES.iter().position(|name| *name == id.name).unwrap()
}

pub struct Stored {
    pub object: Object,
    pub snapshot: Snapshot,
    /// Its tracking annotation, whoever wrote that.
    pub annotation: Option<String>,
    /// What that says, if it names this object.
    pub tracking: Option<Tracking>,
}

impl Stored {
    /// Whether the Bundle that its tracking names has yet to apply it.
    pub fn is_being_handed_over(&self) -> bool {
        self.tracking.as_ref().is_some_and(|tracking| tracking.digest.is_empty())
    }
}

/// The objects of one kind at one resourceVersion.
#[derive(Clone, Default)]
pub struct Objects {
    pub version: u64,
    pub named: BTreeMap<Name, Rc<Stored>>,
    /// The object that has changed with this resourceVersion. If it was deleted, this is its last state.
    pub changed: Option<(Name, Rc<Stored>)>,
}

pub struct Server {
    pub version: u64,
    pub bundle_history: Vec<Bundles>,
    pub object_history: [Vec<Objects>; KINDS.len()],
    admission: Admission,
    without: Option<Guard>,
}

/// The object that a command is about.
pub fn target(action: &Action) -> Option<Name> {
    let (Action::Object { resource, name, .. } | Action::Read { resource, name, .. }) = action else { return None };
    Some(Name((0..KINDS.len()).find(|kind| gvk(*kind) == resource.gvk)?, name.chars().next()?))
}

fn refuse<T>(category: Category, why: &str) -> Result<T, ApiError> {
    Err(ApiError::new(category, why))
}

/// An empty precondition is none.
fn check_preconditions(object: &Object, uid: &str, version: &str) -> Result<(), ApiError> {
    let matches = |wanted: &str, actual: u64| wanted.is_empty() || wanted == actual.to_string();
    if matches(uid, object.uid) && matches(version, object.version) {
        return Ok(());
    }
    refuse(Category::Conflict, "the object has been modified")
}

fn preconditions(object: &Value) -> [&str; 2] {
    ["uid", "resourceVersion"].map(|field| object["metadata"][field].as_str().unwrap_or_default())
}

impl Server {
    pub fn new(admission: Admission, without: Option<Guard>) -> Self {
        let empty = || vec![Objects { version: 2, ..Objects::default() }];
        Self {
            version: 2,
            bundle_history: vec![Bundles::default()],
            object_history: KINDS.map(|_| empty()),
            admission,
            without,
        }
    }

    /// A number that no uid, resourceVersion or revision has had.
    pub fn next_number(&mut self) -> u64 {
        self.version += 1;
        self.version
    }

    pub fn bundles(&self) -> &Bundles {
        self.bundle_history.last().unwrap()
    }

    /// The state just before `time`, and all later ones.
    pub fn bundles_from(&self, time: Time) -> &[Bundles] {
        let earlier = self.bundle_history.partition_point(|bundles| bundles.since < time);
        &self.bundle_history[earlier.saturating_sub(1)..]
    }

    /// Every state that one Bundle has had, oldest first.
    pub fn history_of<'a>(&'a self, uid: &'a str) -> impl Iterator<Item = &'a Rc<Bundle>> {
        self.bundle_history.iter().filter_map(move |bundles| bundles.with_uid(uid))
    }

    pub fn objects(&self, kind: usize) -> &Objects {
        self.object_history[kind].last().unwrap()
    }

    pub fn get(&self, name: Name) -> Option<&Rc<Stored>> {
        self.objects(name.0).named.get(&name)
    }

    /// The admission policy that is installed with the CRD.
    pub fn may_lose_orphan_finalizer(&self, bundle: &Bundle) -> bool {
        !bundle.has_finalizer(FINALIZER) || bundle.status.orphaning || self.without == Some(Guard::OrphanPolicy)
    }

    pub fn put_bundle(&mut self, mut bundle: Bundle, now: Time) {
        bundle.version = self.next_number();
        let changed = slot(&bundle.id);
        let mut named = self.bundles().named.clone();
        let is_gone = bundle.deleting && bundle.finalizers.is_empty();
        named[changed] = if is_gone { None } else { Some(Rc::new(bundle)) };
        self.bundle_history.push(Bundles { since: now, named, changed });
    }

    /// Stores an object, or removes it if nothing keeps it. A write that changes nothing keeps the version.
    pub fn put(&mut self, name: Name, mut object: Object) -> Snapshot {
        if let Some(same) = self.get(name).filter(|stored| stored.object == object) {
            return same.snapshot.clone();
        }
        object.version = self.next_number();
        let is_gone = object.terminating && !object.has_finalizer && !object.has_hook_finalizer;
        let json = self.json(name, &object);
        let snapshot = Snapshot { resource_version: object.version.to_string(), object: Document::new(&json) };
        let annotation = annotation(&json, ANNOTATION).map(String::from);
        let tracking = annotation.as_ref().and_then(|text| Tracking::parse(text, &name.key()));
        let stored = Rc::new(Stored { object, snapshot: snapshot.clone(), annotation, tracking });

        let mut named = self.objects(name.0).named.clone();
        if is_gone {
            named.remove(&name);
        } else {
            named.insert(name, stored.clone());
        }
        self.object_history[name.0].push(Objects { version: self.version, named, changed: Some((name, stored)) });
        snapshot
    }

    fn json(&self, name: Name, object: &Object) -> Value {
        let mut json = object.json(name);
        guards::disguise_object(self.without, &mut json);
        json
    }

    fn snapshot(&self, name: Name, object: &Object) -> Snapshot {
        Snapshot { resource_version: object.version.to_string(), object: Document::new(&self.json(name, object)) }
    }

    pub fn handle(&mut self, id: &BundleId, action: &Action, now: Time) -> Outcome {
        let bundle_at = |version: &str| match self.bundles().named[slot(id)].as_deref() {
            Some(bundle) if bundle.version.to_string() == version => Ok(bundle.clone()),
            Some(_) => refuse(Category::Conflict, "the Bundle has been modified"),
            None => refuse(Category::NotFound, "there is no such Bundle"),
        };
        let bundle = match (action, target(action)) {
            (Action::Object { write, dry_run, .. }, Some(name)) => {
                let object = self.written(name, write)?;
                let object = self.admission.admit(self.get(name).map(|stored| &stored.object), object, now)?;
                let snapshot = if *dry_run { self.snapshot(name, &object) } else { self.put(name, object) };
                return Ok(if matches!(write, Write::Delete { .. }) { Snapshot::default() } else { snapshot });
            }
            (Action::Status { resource_version, status }, _) => {
                Bundle { status: Rc::new((**status).clone()), ..bundle_at(resource_version)? }
            }
            (Action::Finalizers { resource_version, finalizers }, _) => {
                Bundle { finalizers: finalizers.clone(), ..bundle_at(resource_version)? }
            }
            (Action::Read { .. }, Some(name)) => {
                return self
                    .get(name)
                    .map_or(refuse(Category::NotFound, "there is no such object"), |it| Ok(it.snapshot.clone()));
            }
            (Action::Restore { resource_version, revision }, _) => {
                let mut bundle = bundle_at(resource_version)?;
                guard::check_restore(&bundle.status, Some(bundle.generation), *revision)?;
                bundle.restore(*revision);
                bundle
            }
            // Nothing else changes what is declared, or any object.
            _ => return Ok(Snapshot::default()),
        };
        self.put_bundle(bundle, now);
        Ok(Snapshot { resource_version: self.version.to_string(), ..Snapshot::default() })
    }

    /// What a write makes of an object.
    fn written(&mut self, name: Name, write: &Write) -> Result<Object, ApiError> {
        let existing = self.get(name).map(|stored| stored.object.clone());
        let mut new = || Object { uid: self.next_number(), ..Object::default() };
        match (write, existing) {
            (Write::Apply(body), existing) => {
                let body = body.parse().unwrap();
                let [uid, version] = preconditions(&body);
                let mut object = match existing {
                    Some(object) => check_preconditions(&object, uid, version).map(|()| object)?,
                    None if uid.is_empty() => new(),
                    None => return refuse(Category::Conflict, "no object has that uid"),
                };
                object.apply(read_fields(&body));
                object.has_hook_finalizer = has_hook_finalizer(&body) && self.without != Some(Guard::HookFinalizer);
                Ok(object)
            }
            (Write::Create(_), Some(_)) => refuse(Category::Exists, "it already exists"),
            (Write::Create(body), None) => {
                let mut object = new();
                object.update(MANAGER, read_fields(&body.parse().unwrap()));
                Ok(object)
            }
            (_, None) => refuse(Category::NotFound, "there is no such object"),
            (Write::Patch(patch), Some(mut object)) => {
                let patch: json_patch::Patch = serde_json::from_slice(&patch.0).unwrap();
                let mut json = object.json(name);
                json_patch::patch(&mut json, &patch).or(refuse(Category::Invalid, "the patch does not fit"))?;
                let [uid, version] = preconditions(&json);
                check_preconditions(&object, uid, version)?;
                object.patched(&json);
                Ok(object)
            }
            (Write::Delete { uid, resource_version, .. }, Some(object)) => {
                check_preconditions(&object, uid, resource_version).map(|()| Object { terminating: true, ..object })
            }
        }
    }
}
