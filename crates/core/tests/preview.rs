//! The preview's deletes are the reconciler's: random clusters, each previewed and then played to rest.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use fastrand::Rng;
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use trueup_core::bundle::{FINALIZER, Hold, Mode, Options};
use trueup_core::crd::Crd;
use trueup_core::index::{Index, Input, KindEvent, RawObject, Request, StoredBundle, StoredCrd, WatchId};
use trueup_core::kubernetes::api_error::{ApiError, Category};
use trueup_core::kubernetes::object::{Document, Gvk, ObjectKey, Resource, map_at, text};
use trueup_core::model::bundle_id::BundleId;
use trueup_core::model::declaration::{Content, Declaration};
use trueup_core::model::kind::Kind;
use trueup_core::model::live::{self, Live, Snapshot};
use trueup_core::model::seal::{KEY_BYTES, SealingKey};
use trueup_core::model::tracking::{self, Tracking};
use trueup_core::plan::apply::{History, Plan};
use trueup_core::plan::preview::{Fate, Neighbour, Past, Progress, Pruning, Readability, Tracked};
use trueup_core::protocol::message::{Action, Command, Outcome, Write};
use trueup_core::reconcile::{Capacity, Effort, Reconciler};

const CLUSTERS: u64 = 600;
const START: Timestamp = Timestamp::UNIX_EPOCH;
/// The name of the one object that the server refuses to create.
const REFUSED: &str = "refused";

fn id(namespace: &str, name: &str) -> BundleId {
    BundleId { namespace: namespace.into(), name: name.into(), uid: name.into() }
}

fn app() -> BundleId {
    id("home", "app")
}

fn manifest(api_version: &str, kind: &str, namespace: &str, name: &str) -> Value {
    let mut object = json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}});
    if !namespace.is_empty() {
        object["metadata"]["namespace"] = namespace.into();
    }
    object
}

/// A workload that uses the ConfigMap `settings`. None ever becomes healthy.
fn deployment(name: &str) -> Value {
    let mut object = manifest("apps/v1", "Deployment", "home", name);
    let container = json!({"name": "app", "envFrom": [{"configMapRef": {"name": "settings"}}]});
    object["spec"] = json!({"template": {"spec": {"containers": [container]}}});
    object
}

fn note_crd() -> Value {
    let mut crd = manifest("apiextensions.k8s.io/v1", "CustomResourceDefinition", "", "notes.example.com");
    crd["spec"] = json!({
        "group": "example.com", "scope": "Namespaced", "names": {"kind": "Note", "plural": "notes"},
        "versions": [{"name": "v1", "served": true}],
    });
    crd
}

fn stored_note_crd() -> Crd {
    let mut crd = note_crd();
    crd["status"] = json!({"conditions": [{"type": "Established", "status": "True"}]});
    Crd::from_json(&crd).unwrap()
}

/// The objects that the Bundle may be dropping.
fn candidates() -> Vec<Value> {
    vec![
        manifest("v1", "ConfigMap", "home", "settings"),
        manifest("v1", "ConfigMap", "away", "prices"),
        manifest("v1", "PersistentVolumeClaim", "home", "data"),
        manifest("v1", "ServiceAccount", "home", "runner"),
        manifest("v1", "Namespace", "", "away"),
        manifest("v1", "Namespace", "", "home"),
        manifest("example.com/v1", "Note", "home", "memo"),
        note_crd(),
        deployment("old"),
    ]
}

fn is_cluster_scoped(gvk: &Gvk) -> bool {
    matches!(gvk.kind.as_str(), "Namespace" | "CustomResourceDefinition")
}

fn content(objects: &[Value]) -> Content {
    Content::read(objects.iter().map(Document::new).collect::<Vec<_>>(), "home", None).scoped(is_cluster_scoped)
}

fn one_in(rng: &mut Rng, count: u32) -> bool {
    rng.u32(..count) == 0
}

fn some_of(rng: &mut Rng, objects: Vec<Value>, one_in_count: u32) -> Vec<Value> {
    objects.into_iter().filter(|_| one_in(rng, one_in_count)).collect()
}

fn marked(rng: &mut Rng, mut object: Value) -> Value {
    let marks = [
        ("trueup.dev/prune", "false"),
        ("helm.sh/resource-policy", "keep"),
        ("argocd.argoproj.io/sync-options", "Prune=false"),
        ("argocd.argoproj.io/sync-options", "Delete=false"),
        ("kustomize.toolkit.fluxcd.io/prune", "disabled"),
    ];
    let annotations = map_at(&mut object, &["metadata", "annotations"]);
    if !one_in(rng, 6) {
        annotations.insert("trueup.dev/prune".into(), "true".into());
    }
    if one_in(rng, 6) {
        let (name, value) = rng.choice(marks).unwrap();
        annotations.insert(name.into(), value.into());
    }
    object
}

/// An object as it is stored after trueup has applied it.
fn applied(mut object: Value) -> Value {
    let annotations = object["metadata"]["annotations"].as_object().unwrap().keys();
    let owned: Value = annotations.map(|name| (format!("f:{name}"), json!({}))).collect();
    let fields = json!({"f:metadata": {"f:annotations": owned}});
    object["metadata"]["managedFields"] = json!([{"manager": "trueup", "operation": "Apply", "fieldsV1": fields}]);
    object["metadata"]["uid"] = ObjectKey::of(&object).id().into();
    let gvk = Gvk::of(&object);
    live::normalize(&mut object, &gvk);
    object
}

fn tracked(rng: &mut Rng, mut object: Value) -> Value {
    let bundle = app();
    let tracking = Tracking {
        format: tracking::FORMAT,
        bundle: bundle.to_string(),
        uid: bundle.uid,
        object: ObjectKey::of(&object).id(),
        digest: "earlier".into(),
        keep: if one_in(rng, 12) { content(&[marked(rng, object.clone())]).declarations[0].keep() } else { None },
        ..Tracking::default()
    };
    tracking.put_on(&mut object);
    if one_in(rng, 12) {
        object["metadata"]["ownerReferences"] =
            json!([{"kind": "Operator", "name": "x", "uid": "x", "controller": true}]);
    }
    object["metadata"]["resourceVersion"] = "5".into();
    applied(object)
}

struct Other {
    id: BundleId,
    content: Content,
    is_deleting: bool,
    may_write: bool,
}

fn other(rng: &mut Rng, name: &str) -> Other {
    let mut wanted = candidates();
    wanted.push(manifest("v1", "ConfigMap", "away", "theirs"));
    wanted.push(manifest("example.com/v1", "Note", "far", "theirs"));
    let mut content = content(&some_of(rng, wanted, 7));
    if one_in(rng, 5) {
        content = Content { is_outage: one_in(rng, 3), ..Content::unreadable("it is lost".into()) };
    }
    let namespace = rng.choice(["home", "away", "far", "far"]).unwrap();
    Other { id: id(namespace, name), content, is_deleting: one_in(rng, 8), may_write: !one_in(rng, 3) }
}

fn options(rng: &mut Rng) -> Options {
    let mut options = Options::default();
    options.prune = !one_in(rng, 12);
    options.suspend = one_in(rng, 20);
    if one_in(rng, 20) {
        options.mode = Mode::Observe;
    }
    if one_in(rng, 4) {
        let key = ObjectKey::of(&rng.choice(candidates()).unwrap());
        let until = START + SignedDuration::from_hours(1000);
        options.holds.push(Hold { kind: key.kind, name: key.name, namespace: None, until });
    }
    options
}

/// A model of the API server, with the real index and the real reconciler of the Bundle `app`.
struct Cluster {
    objects: BTreeMap<ObjectKey, Value>,
    bundle: StoredBundle,
    others: Vec<Other>,
    version: u64,
    now: Timestamp,
    index: Index,
    watches: BTreeSet<WatchId>,
    reconciler: Reconciler,
    deleted: BTreeSet<ObjectKey>,
}

impl Cluster {
    /// The Bundle starts suspended, so that its first declaration is known and has not been applied.
    fn new(objects: Vec<Value>, declared: Content, others: Vec<Other>) -> Self {
        let mut bundle = StoredBundle { id: app(), generation: 1, content: Some(declared), ..StoredBundle::default() };
        bundle.resource_version = "5".into();
        bundle.finalizers = vec![FINALIZER.into()];
        bundle.options.suspend = true;
        bundle.status.kinds = Vec::from_iter(BTreeSet::from_iter(objects.iter().map(|it| Gvk::of(it).group_kind())));

        let mut read = vec![bundle.clone()];
        for Other { id, content, is_deleting, .. } in &others {
            let content = Some(content.clone());
            read.push(StoredBundle { id: id.clone(), content, deleting: *is_deleting, ..StoredBundle::default() });
        }
        let crd = StoredCrd { uid: "crd".into(), deleting: false, crd: stored_note_crd() };
        let mut index = Index::new(SealingKey::new([0; KEY_BYTES]));
        index.handle(Input::CrdsListed([(crd.crd.name.clone(), crd)].into()));
        index.handle(Input::TerminatingNamespaces(HashSet::new()));
        index.handle(Input::BundlesListed { existing: read.iter().map(|stored| stored.id.clone()).collect(), read });
        index.replay(app().partition());
        Self {
            objects: objects.into_iter().map(|object| (ObjectKey::of(&object), object)).collect(),
            bundle,
            others,
            version: 10,
            now: START,
            index,
            watches: BTreeSet::new(),
            reconciler: Reconciler::new(app()),
            deleted: BTreeSet::new(),
        }
    }

    fn publish(&mut self, content: Content, options: Options) {
        self.bundle.generation += 1;
        self.bundle.content = Some(content);
        self.bundle.options = options;
        self.store_bundle();
    }

    fn store_bundle(&mut self) {
        self.version += 1;
        self.bundle.resource_version = self.version.to_string();
        self.index.handle(Input::Bundle(Box::new(self.bundle.clone())));
    }

    /// Plays until nothing but retries has happened for longer than any check of a claim takes.
    fn play_to_rest(&mut self) {
        let mut quiet_rounds = 0;
        for _ in 0..500 {
            let before = self.version;
            self.deliver();
            for dispatch in self.reconciler.poll(self.now, Capacity { repair: 99, bulk: 99 }, Effort::All) {
                let outcome = self.serve(dispatch.command);
                self.reconciler.finish(&dispatch.target, outcome, self.now);
            }
            self.now += SignedDuration::from_secs(30);
            quiet_rounds = if self.version == before { quiet_rounds + 1 } else { 0 };
            if quiet_rounds == 15 {
                return;
            }
        }
        panic!("the cluster does not come to rest");
    }

    fn deliver(&mut self) {
        loop {
            let effects = self.index.take_effects();
            for (_, updates) in effects.updates.into_iter().filter(|(id, _)| *id == app()) {
                for update in updates {
                    self.reconciler.update(update, None);
                }
            }
            if effects.requests.is_empty() {
                return;
            }
            for request in effects.requests {
                match request {
                    Request::StartWatch { watch, from_crd } => self.list(watch, from_crd),
                    Request::StopWatch(watch) => assert!(self.watches.remove(&watch)),
                    Request::Fetch { watch, key, .. } => {
                        if let Some(object) = self.objects.get(&key) {
                            self.index.handle(Input::Kind(watch, KindEvent::Fetched(raw(object))));
                        }
                    }
                }
            }
        }
    }

    fn list(&mut self, watch: WatchId, from_crd: Option<Kind>) {
        let gvk = Gvk { version: "v1".into(), ..watch.gvk.clone() };
        let resource = Resource { namespaced: !is_cluster_scoped(&gvk), plural: gvk.kind.to_lowercase(), gvk };
        let mut events =
            vec![KindEvent::Served(from_crd.unwrap_or(Kind { resource, crd: None })), KindEvent::ListStarted];
        let listed = self.objects.iter().filter(|(key, _)| key.kind == watch.gvk.kind);
        events.extend(listed.map(|(_, object)| KindEvent::ListItem(raw(object))));
        events.push(KindEvent::ListEnded { resource_version: self.version.to_string() });
        for event in events {
            self.index.handle(Input::Kind(watch.clone(), event));
        }
        self.watches.insert(watch);
    }

    fn serve(&mut self, Command { bundle, action, .. }: Command) -> Outcome {
        if self.others.iter().any(|other| other.id == bundle && !other.may_write) {
            return Err(ApiError::new(Category::Forbidden, "it may not"));
        }
        match action {
            Action::Object { resource, namespace, name, write, dry_run, .. } => {
                self.write(resource.gvk.key(&namespace, &name), write, dry_run)
            }
            Action::Status { status, .. } => {
                self.bundle.status = *status;
                self.store_bundle();
                Ok(Snapshot { resource_version: self.version.to_string(), ..Snapshot::default() })
            }
            action => panic!("{action:?} was not expected"),
        }
    }

    fn write(&mut self, key: ObjectKey, write: Write, dry_run: bool) -> Outcome {
        let is_delete = matches!(write, Write::Delete { .. });
        let mut object = match (write, self.objects.get(&key).cloned()) {
            _ if key.name == REFUSED => return Err(ApiError::new(Category::Invalid, "it is invalid")),
            (Write::Apply(body), _) => applied(body.parse().unwrap()),
            (Write::Patch(patch), Some(mut object)) => {
                // The server takes `managedFields` out before a patch is worked out, and puts them back after it.
                let patch: json_patch::Patch = serde_json::from_slice(&patch.0).unwrap();
                let owners = map_at(&mut object, &["metadata"]).remove("managedFields").unwrap();
                json_patch::patch(&mut object, &patch).unwrap();
                map_at(&mut object, &["metadata"]).entry("managedFields").or_insert(owners);
                object
            }
            (Write::Delete { .. }, Some(object)) => object,
            _ => return Err(ApiError::new(Category::NotFound, "it is gone")),
        };
        if !dry_run {
            self.version += 1;
            object["metadata"]["resourceVersion"] = self.version.to_string().into();
            for watch in self.watches.iter().filter(|watch| watch.gvk.kind == key.kind) {
                let event = if is_delete { KindEvent::Deleted(raw(&object)) } else { KindEvent::Changed(raw(&object)) };
                self.index.handle(Input::Kind(watch.clone(), event));
            }
            if is_delete {
                self.objects.remove(&key);
                self.deleted.insert(key);
                return Ok(Snapshot::default());
            }
            self.objects.insert(key, object.clone());
        }
        let resource_version = text(&object["metadata"]["resourceVersion"]).into();
        Ok(Snapshot { resource_version, object: Document::new(&object) })
    }

    /// What `trueup diff` does, with the model's answers in place of requests.
    fn preview(&self, new: &Content, options: &Options) -> Vec<(ObjectKey, Fate)> {
        let mut neighbours = Vec::new();
        for Other { id, content, .. } in self.others.iter().filter(|other| !other.is_deleting) {
            let readability = match (content.flaws.is_empty(), content.is_outage) {
                (true, _) => Readability::Readable,
                (false, false) => Readability::Flawed,
                (false, true) => Readability::Outage,
            };
            let declared = content.declarations.iter().map(|declaration| declaration.key.clone()).collect();
            neighbours.push(Neighbour { id: id.clone(), status: Default::default(), declared, readability });
        }
        let progress = |declaration: &Declaration| {
            let key = &declaration.key;
            if key.name == REFUSED {
                return Progress::unapplied(key);
            }
            let plan = Plan::new(declaration, &app(), options, None, None, History::default()).unwrap();
            Progress::planned(key, &plan, None, false)
        };
        let declared: Vec<Progress> = new.declarations.iter().map(progress).collect();
        let status = &self.bundle.status;
        let pruning = Pruning {
            bundle: &app(),
            options,
            status,
            declared: &declared,
            neighbours: &neighbours,
            unready_dependencies: &[],
            now: self.now,
        };
        let mut leftovers = Vec::new();
        for (key, object) in &self.objects {
            let current = self.bundle.content.iter().flat_map(|it| &it.declarations).find(|it| it.key == *key);
            let past = Past::new(key, current, status);
            let mut leftover = Tracked {
                key: key.clone(),
                live: Live::new(object.clone()),
                past,
                is_custom: key.kind == "Note",
                denied: Vec::new(),
            };
            while let Some(id) = pruning.bundle_to_check(&leftover)
                && self.others.iter().any(|other| other.id == id && !other.may_write)
            {
                leftover.denied.push(id);
            }
            leftovers.push(leftover);
        }
        self.objects.keys().cloned().zip(pruning.fates(&leftovers)).collect()
    }
}

fn raw(object: &Value) -> RawObject {
    let metadata = &object["metadata"];
    RawObject {
        namespace: text(&metadata["namespace"]).into(),
        name: text(&metadata["name"]).into(),
        uid: text(&metadata["uid"]).into(),
        resource_version: text(&metadata["resourceVersion"]).into(),
        tracking: metadata["annotations"][tracking::ANNOTATION].as_str().map(String::from),
        json: Document::new(object),
    }
}

/// The name of a fate, with that of its reason.
fn label(fate: &Fate) -> String {
    let debug = format!("{fate:?}");
    let mut words = debug.split(|c: char| !c.is_alphabetic());
    let name = words.next().unwrap();
    match fate {
        Fate::DeleteLater(_) | Fate::HeldBack(_) | Fate::Keep(_) => words.next().unwrap().into(),
        _ => name.into(),
    }
}

#[test]
fn the_preview_deletes_what_the_reconciler_deletes() {
    let mut labels = BTreeSet::new();
    for seed in 0..CLUSTERS {
        let rng = &mut Rng::with_seed(seed);
        let mut objects = Vec::new();
        let mut declared = Vec::new();
        for candidate in some_of(rng, candidates(), 2) {
            let object = marked(rng, candidate.clone());
            objects.push(tracked(rng, object));
            if rng.bool() {
                declared.push(marked(rng, candidate));
            }
        }
        let others = ["first", "second"][..rng.usize(..=2)].iter().map(|name| other(rng, name)).collect();
        let mut new = some_of(rng, vec![manifest("v1", "ConfigMap", "away", "new"), deployment("new")], 3);
        new.extend(some_of(rng, vec![manifest("v1", "ConfigMap", "home", REFUSED)], 12));
        let new = content(&new);
        let options = options(rng);

        let mut cluster = Cluster::new(objects, content(&declared), others);
        cluster.play_to_rest();
        let fates = cluster.preview(&new, &options);
        let writes_now = |key: &ObjectKey| options.writes() && options.held_until(key, START).is_none();
        cluster.publish(new, options.clone());
        cluster.play_to_rest();

        let deletes = fates.iter().filter(|(_, fate)| *fate == Fate::Delete).map(|(key, _)| key.clone());
        assert_eq!(BTreeSet::from_iter(deletes), cluster.deleted, "with the seed {seed}, the preview says {fates:#?}");
        for (key, fate) in fates.iter().filter(|(key, _)| !cluster.deleted.contains(key) && writes_now(key)) {
            let tracker = Live::new(cluster.objects[key].clone()).tracking.map(|tracking| tracking.uid);
            let is_handed_over = tracker.is_some_and(|uid| uid != app().uid);
            assert_eq!(matches!(fate, Fate::HandOver(_)), is_handed_over, "with the seed {seed}, {key} is {fate:?}");
        }
        labels.extend(fates.iter().map(|(_, fate)| label(fate)));
    }
    let expected = "Contains ContainsOthers Delete HandOver Held InDoubt KeptForPods KeptForSuccessors \
                    KeptSincePruneIsOff KeptWithOthers Protected PruneAwaitsApplied PruneAwaitsEarlierDeletes \
                    Suspended WouldBePruned";
    assert_eq!(Vec::from_iter(labels).join(" "), expected, "the clusters should bring about each of these");
}
