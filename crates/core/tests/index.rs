//! What the watcher's index makes of each input.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use trueup_core::bundle::{CRD_NAME, Dependency, READY};
use trueup_core::crd::Crd;
use trueup_core::index::{Index, Input, KindEvent, RawObject, Request, StoredBundle, StoredCrd, WatchId};
use trueup_core::kubernetes::object::{Document, Gvk, ObjectKey, Resource};
use trueup_core::model::bundle_id::BundleId;
use trueup_core::model::declaration::Content;
use trueup_core::model::kind::Kind;
use trueup_core::model::seal::{KEY_BYTES, SealingKey};
use trueup_core::protocol::message::{KindState, Observed, Presence, Update};

use self::Step::*;

const NAMESPACE: &str = "ns";

/// The kind of nearly all objects in these tests.
fn gvk() -> Gvk {
    Gvk::new("example.com/v1", "Note")
}

/// A Bundle's uid is its name. Anything after a dot is part of the uid alone.
fn id(uid: &str) -> BundleId {
    BundleId { namespace: NAMESPACE.into(), name: uid.split('.').next().unwrap().into(), uid: uid.into() }
}

fn manifest(name: &str) -> Value {
    json!({"apiVersion": "example.com/v1", "kind": "Note", "metadata": {"name": name, "namespace": NAMESPACE}})
}

fn bundle(uid: &str, generation: i64, objects: &[&str]) -> StoredBundle {
    let manifests: Vec<Document> = objects.iter().map(|name| Document::new(&manifest(name))).collect();
    StoredBundle {
        id: id(uid),
        generation,
        resource_version: generation.to_string(),
        content: Some(Content::read(&manifests, NAMESPACE, None)),
        ..StoredBundle::default()
    }
}

fn declare(uid: &str, generation: i64, objects: &[&str]) -> Step {
    Put(Box::new(bundle(uid, generation, objects)))
}

fn declare_with(uid: &str, generation: i64, objects: &[&str], edit: impl FnOnce(&mut StoredBundle)) -> Step {
    let mut stored = bundle(uid, generation, objects);
    edit(&mut stored);
    Put(Box::new(stored))
}

fn stores_kind(stored: &mut StoredBundle) {
    stored.status.kinds = vec![gvk().group_kind()];
}

fn raw(mut object: Value, version: u64) -> RawObject {
    object["metadata"]["resourceVersion"] = version.to_string().into();
    let metadata = &object["metadata"];
    RawObject {
        namespace: metadata["namespace"].as_str().unwrap_or_default().into(),
        name: metadata["name"].as_str().unwrap().into(),
        uid: "object".into(),
        resource_version: version.to_string(),
        tracking: metadata["annotations"]["trueup.dev/tracking"].as_str().map(String::from),
        json: Document::new(&object),
    }
}

fn plain(name: &str, version: u64) -> RawObject {
    raw(manifest(name), version)
}

fn tracked(name: &str, version: u64, bundle: &str) -> RawObject {
    tracking_written_by("trueup", name, version, bundle)
}

fn tracking_written_by(manager: &str, name: &str, version: u64, bundle: &str) -> RawObject {
    with_tracking(manifest(name), manager, version, bundle)
}

fn with_tracking(mut object: Value, manager: &str, version: u64, bundle: &str) -> RawObject {
    let key = ObjectKey::of(&object).id();
    let tracking = json!({"v": 1, "bundle": bundle, "uid": bundle, "object": key, "digest": "d"});
    let fields = json!({"f:metadata": {"f:annotations": {"f:trueup.dev/tracking": {}}}});
    object["metadata"]["annotations"] = json!({"trueup.dev/tracking": tracking.to_string()});
    object["metadata"]["managedFields"] = json!([{"manager": manager, "fieldsV1": fields}]);
    raw(object, version)
}

fn crd(generation: i64, is_established: bool) -> StoredCrd {
    let established = if is_established { "True" } else { "False" };
    let crd = json!({
        "metadata": {"name": "notes.example.com", "generation": generation},
        "spec": {
            "group": "example.com", "scope": "Namespaced", "names": {"kind": "Note", "plural": "notes"},
            "versions": [{"name": "v1", "served": true, "schema": {"openAPIV3Schema": {"type": "object"}}}],
        },
        "status": {"conditions": [{"type": "Established", "status": established}]},
    });
    StoredCrd { uid: "crd".into(), deleting: false, crd: Crd::from_json(&crd).unwrap() }
}

fn served(namespaced: bool) -> KindEvent {
    KindEvent::Served(Kind { resource: Resource { gvk: gvk(), plural: "notes".into(), namespaced }, crd: None })
}

fn failed(code: Option<u16>) -> Step {
    Event(KindEvent::Failed { code, message: "no".into() })
}

enum Step {
    Put(Box<StoredBundle>),
    Delete(&'static str),
    /// A complete list of the kind, at the resourceVersion 9.
    List(Vec<RawObject>),
    Changed(RawObject),
    /// An event of the watch that was started last.
    Event(KindEvent),
    /// An event of the watch that was started first.
    EventOfFirstWatch(KindEvent),
    Replay(&'static str),
    Other(Input),
}

struct Watcher {
    index: Index,
    started: Vec<WatchId>,
}

impl Watcher {
    fn new() -> Self {
        let mut index = Index::new(SealingKey::new([0; KEY_BYTES]));
        index.handle(Input::CrdsListed(BTreeMap::new()));
        index.handle(Input::TerminatingNamespaces(Default::default()));
        Self { index, started: Vec::new() }
    }

    fn event(&self, event: KindEvent) -> Input {
        Input::Kind(self.started.last().unwrap().clone(), event)
    }

    /// Takes a step, and returns its effects in words.
    fn take(&mut self, step: Step) -> Vec<String> {
        match step {
            Put(stored) => self.index.handle(Input::Bundle(stored)),
            Delete(uid) => self.index.handle(Input::BundleDeleted(id(uid))),
            List(objects) => {
                let start = [served(true), KindEvent::ListStarted];
                let end = KindEvent::ListEnded { resource_version: "9".into() };
                for event in start.into_iter().chain(objects.into_iter().map(KindEvent::ListItem)).chain([end]) {
                    self.index.handle(self.event(event));
                }
            }
            Changed(object) => self.index.handle(self.event(KindEvent::Changed(object))),
            Event(event) => self.index.handle(self.event(event)),
            EventOfFirstWatch(event) => self.index.handle(Input::Kind(self.started[0].clone(), event)),
            Replay(uid) => self.index.replay(id(uid).partition()),
            Other(input) => self.index.handle(input),
        }
        let effects = self.index.take_effects();
        let mut lines = Vec::new();
        for request in effects.requests {
            lines.push(match request {
                Request::StartWatch { watch, from_crd } => {
                    let source = if from_crd.is_some() { "its CRD" } else { "discovery" };
                    let line = format!("start {} by {source}", watch.gvk);
                    self.started.push(watch);
                    line
                }
                Request::StopWatch(watch) => format!("stop {}", watch.gvk),
                Request::Fetch { key, .. } => format!("fetch {}", key.name),
            });
        }
        for (bundle, updates) in effects.updates {
            lines.push(format!("{}: {}", bundle.uid, updates.iter().map(describe).collect::<Vec<_>>().join(", ")));
        }
        lines
    }
}

fn describe(update: &Update) -> String {
    match update {
        Update::Desired(desired) => format!("generation {}", desired.generation),
        Update::BundleMeta(meta) => {
            let mut words = vec!["meta".to_owned()];
            words.extend(meta.unready.iter().map(|name| format!("awaiting {name}")));
            if meta.namespace_terminating {
                words.push("terminating".into());
            }
            if meta.uninstalling {
                words.push("uninstalling".into());
            }
            if meta.orphaning {
                words.push("orphaning".into());
            }
            words.join(" ")
        }
        Update::Kind(_, KindState::Pending) => "pending".into(),
        Update::Kind(_, KindState::Unknown) => "unknown".into(),
        Update::Kind(_, KindState::Failing(_)) => "failing".into(),
        Update::Kind(_, KindState::Listed(_)) => "listed".into(),
        Update::Observed(Observed { key, presence, owner, claimants, unreadable, occupant }) => {
            let mut words = vec![if key.namespace.is_empty() { format!("/{}", key.name) } else { key.name.clone() }];
            words.push(match presence {
                Presence::Absent { as_of } => format!("absent at {as_of}"),
                Presence::Present(snapshot) => format!("at {}", snapshot.resource_version),
                Presence::Deleted(snapshot) => format!("deleted at {}", snapshot.resource_version),
                Presence::Unreadable(_) => "unreadable".into(),
            });
            words.extend(owner.iter().map(|owner| format!("owned by {}", owner.uid)));
            words.extend(claimants.iter().map(|claimant| format!("claimed by {}", claimant.uid)));
            words.extend(unreadable.iter().map(|other| format!("doubted by {}", other.uid)));
            words.extend(occupant.iter().map(|inner| format!("holding {} of {}", inner.object.name, inner.bundle.uid)));
            words.join(" ")
        }
        Update::Gone => "gone".into(),
    }
}

/// A situation, the steps that lead to it, and the effects of the last of them.
type Row = (&'static str, Vec<Step>, &'static [&'static str]);

fn check(setup: impl Fn() -> Vec<Step>, table: Vec<Row>) {
    for (situation, steps, expected) in table {
        let mut watcher = Watcher::new();
        let mut effects = Vec::new();
        for step in setup().into_iter().chain(steps) {
            effects = watcher.take(step);
        }
        assert_eq!(effects, expected, "when {situation}");
    }
}

/// The Bundle `one` declares `a`, and tracks `a` and `left`. The object `other` is nobody's.
fn one_bundle() -> Vec<Step> {
    let objects = vec![tracked("a", 5, "one"), tracked("left", 6, "one"), plain("other", 7)];
    vec![declare("one", 1, &["a"]), List(objects)]
}

#[test]
fn an_event_reaches_only_the_bundles_that_declare_or_track_its_object() {
    let unparsable = |name| RawObject { json: Document(r#"{"a": 1e999}"#.into()), ..plain(name, 10) };
    let deleted = |object| Event(KindEvent::Deleted(object));
    check(
        one_bundle,
        vec![
            ("the kind is first listed", vec![], &["one: listed, a at 5, left at 6"]),
            ("a declared object changes", vec![Changed(tracked("a", 10, "one"))], &["one: a at 10"]),
            ("a tracked object changes", vec![Changed(tracked("left", 10, "one"))], &["one: left at 10"]),
            ("another object changes", vec![Changed(plain("other", 10))], &[]),
            ("an event repeats what is known", vec![Changed(tracked("a", 5, "one"))], &[]),
            ("an event is older than what is known", vec![Changed(tracked("a", 4, "one"))], &[]),
            ("an object loses its tracking", vec![Changed(plain("left", 10))], &["one: left at 10"]),
            ("it changes again after that", vec![Changed(plain("left", 10)), Changed(plain("left", 11))], &[]),
            ("a tracked object is deleted", vec![deleted(tracked("left", 10, "one"))], &["one: left deleted at 10"]),
            ("a deletion is older than what is known", vec![deleted(tracked("a", 4, "one"))], &[]),
            ("another object is deleted", vec![deleted(plain("other", 10))], &[]),
            ("a declared object cannot be parsed", vec![Changed(unparsable("a"))], &["one: a unreadable"]),
            (
                "a new object is declared after the watch has moved on",
                vec![Changed(plain("other", 12)), declare("one", 2, &["a", "new"])],
                &["one: generation 2, new absent at 12, meta"],
            ),
        ],
    );
}

#[test]
fn an_unmanaged_object_is_kept_as_a_name_and_fetched_when_it_is_declared() {
    let declare_other = |generation| declare("one", generation, &["a", "other"]);
    let fetched = |version| Event(KindEvent::Fetched(plain("other", version)));
    check(
        one_bundle,
        vec![
            ("it is declared", vec![declare_other(2)], &["fetch other", "one: generation 2, meta"]),
            ("the fetch is answered", vec![declare_other(2), fetched(7)], &["one: other at 7"]),
            ("the answer is older than the name", vec![declare_other(2), fetched(6)], &[]),
            ("the watch was faster", vec![declare_other(2), Changed(plain("other", 10)), fetched(11)], &[]),
            (
                "it was deleted meanwhile",
                vec![declare_other(2), Event(KindEvent::Deleted(plain("other", 10))), fetched(7)],
                &[],
            ),
            (
                "it is dropped and declared again",
                vec![declare_other(2), fetched(7), declare("one", 3, &["a"]), declare_other(4)],
                &["fetch other", "one: generation 4, meta"],
            ),
            (
                "a tracked object is declared",
                vec![declare("one", 2, &["a", "left"])],
                &["one: generation 2, left at 6, meta"],
            ),
        ],
    );
}

#[test]
fn each_bundle_learns_who_else_owns_or_declares_its_objects() {
    let two_declares_a = || declare("two", 1, &["a"]);
    let unreadable = |stored: &mut StoredBundle| stored.content = Some(Content::unreadable("lost".into()));
    check(
        one_bundle,
        vec![
            (
                "a second Bundle declares an object",
                vec![two_declares_a()],
                &["one: a at 5 claimed by two", "two: generation 1, listed, a at 5 owned by one claimed by one, meta"],
            ),
            (
                "the first drops it",
                vec![two_declares_a(), declare_with("one", 2, &[], stores_kind)],
                &["one: generation 2, a at 5 claimed by two, meta", "two: a at 5 owned by one"],
            ),
            (
                "it is handed over",
                vec![two_declares_a(), declare_with("one", 2, &[], stores_kind), Changed(tracked("a", 10, "two"))],
                &["one: a at 10 owned by two claimed by two", "two: a at 10"],
            ),
            (
                "somebody else wrote its tracking",
                vec![two_declares_a(), Changed(tracking_written_by("kubectl", "a", 10, "one"))],
                &["one: a at 10 claimed by two", "two: a at 10 claimed by one"],
            ),
            (
                "the second cannot be read any more",
                vec![two_declares_a(), declare_with("two", 2, &[], unreadable), Changed(tracked("a", 10, "one"))],
                &["one: a at 10 claimed by two", "two: a at 10 owned by one claimed by one"],
            ),
            (
                "the second is being deleted",
                vec![two_declares_a(), declare_with("two", 2, &["a"], |stored| stored.deleting = true)],
                &["one: a at 5", "two: generation 2, pending, meta"],
            ),
            (
                "an owner that did not declare it is gone",
                vec![declare("two", 1, &["left"]), Delete("one")],
                &["one: gone", "two: left at 6"],
            ),
            (
                "an owner stops watching the kind",
                vec![declare("two", 1, &["left"]), declare_with("one", 2, &[], stores_kind), declare("one", 2, &[])],
                &["one: pending", "two: left at 6"],
            ),
            (
                "a Bundle is made again under the same name",
                vec![declare("two", 1, &["b"]), declare("one.again", 1, &["a"])],
                &["one: gone", "one.again: generation 1, listed, a at 5, meta"],
            ),
        ],
    );
}

#[test]
fn a_kind_is_watched_once_and_for_as_long_as_a_bundle_may_have_objects_of_it() {
    let first = || declare("one", 1, &["a"]);
    let put_crd = |stored| Other(Input::Crd("notes.example.com".into(), Some(stored)));
    check(
        Vec::new,
        vec![
            (
                "it is first declared",
                vec![first()],
                &["start Note (example.com/v1) by discovery", "one: generation 1, pending, meta"],
            ),
            (
                "a second Bundle declares it",
                vec![first(), declare("two", 1, &["b"])],
                &["two: generation 1, pending, meta"],
            ),
            ("one of two Bundles goes", vec![first(), declare("two", 1, &["b"]), Delete("one")], &["one: gone"]),
            ("the last Bundle goes", vec![first(), Delete("one")], &["stop Note (example.com/v1)", "one: gone"]),
            (
                "only a status names it",
                vec![declare_with("one", 1, &[], stores_kind)],
                &["start Note (example.com) by discovery", "one: generation 1, pending, meta"],
            ),
            (
                "the status no longer names it",
                vec![first(), List(vec![]), declare_with("one", 2, &[], stores_kind), declare("one", 2, &[])],
                &["stop Note (example.com/v1)", "one: pending"],
            ),
            (
                "its CRD is not established",
                vec![put_crd(crd(1, false)), first()],
                &["one: generation 1, unknown, meta"],
            ),
            (
                "its CRD becomes established",
                vec![put_crd(crd(1, false)), first(), put_crd(crd(1, true))],
                &["start Note (example.com/v1) by its CRD", "one: pending"],
            ),
            (
                "its CRD changes",
                vec![put_crd(crd(1, true)), first(), List(vec![]), put_crd(crd(2, true))],
                &["stop Note (example.com/v1)", "start Note (example.com/v1) by its CRD", "one: pending"],
            ),
            ("its CRD is stored again", vec![put_crd(crd(1, true)), first(), put_crd(crd(1, true))], &[]),
            (
                "a watch that was replaced still has an event",
                vec![
                    first(),
                    put_crd(crd(1, true)),
                    List(vec![]),
                    EventOfFirstWatch(KindEvent::Changed(plain("a", 10))),
                ],
                &[],
            ),
            (
                "it turns out to be cluster-scoped",
                vec![first(), Event(served(false)), Event(KindEvent::ListEnded { resource_version: "9".into() })],
                &["one: listed, /a absent at 9"],
            ),
            ("the server is away before the first list", vec![first(), failed(None)], &["one: failing"]),
        ],
    );
}

#[test]
fn only_a_complete_list_proves_that_an_object_is_gone() {
    check(
        one_bundle,
        vec![
            ("a list starts", vec![Event(KindEvent::ListStarted)], &[]),
            (
                "it ends without the objects",
                vec![List(vec![])],
                &["one: a absent at 9, left absent at 9, pending, listed, a absent at 9"],
            ),
            ("the server is away", vec![failed(None)], &[]),
            ("the watch is throttled", vec![failed(Some(429))], &[]),
            ("the watch is forbidden", vec![failed(Some(403))], &["one: failing"]),
            ("it resumes", vec![failed(Some(403)), Event(KindEvent::Resumed)], &["one: listed, a at 5, left at 6"]),
            ("the kind is no longer served", vec![Event(KindEvent::NotServed)], &["one: unknown"]),
        ],
    );
}

#[test]
fn a_bundle_learns_of_its_dependencies_its_namespace_and_an_uninstall() {
    let setup = || {
        let depends = |stored: &mut StoredBundle| stored.options.depends_on = vec![Dependency { name: "base".into() }];
        vec![declare_with("app", 1, &[], depends)]
    };
    let base_ready_at = |generation| {
        let ready = json!({
            "type": READY, "status": "True", "reason": "Ready", "message": "", "observedGeneration": generation,
            "lastTransitionTime": "2030-01-01T00:00:00Z",
        });
        let status = json!({"observedGeneration": generation, "conditions": [ready]});
        declare_with("base", 2, &[], |stored| stored.status = serde_json::from_value(status).unwrap())
    };
    let terminating = |namespace: &str| Other(Input::TerminatingNamespaces([namespace.to_owned()].into()));
    let uninstall = Input::Crd(CRD_NAME.into(), Some(StoredCrd { deleting: true, ..crd(1, true) }));
    let list_without_app = Input::BundlesListed { read: vec![bundle("new", 1, &[])], existing: [id("new")].into() };
    check(
        setup,
        vec![
            ("its dependency is missing", vec![], &["app: generation 1, meta awaiting base"]),
            ("that is Ready", vec![base_ready_at(2)], &["app: meta", "base: generation 2, meta"]),
            ("that was Ready a generation ago", vec![base_ready_at(1)], &["base: generation 2, meta"]),
            ("that is deleted", vec![base_ready_at(2), Delete("base")], &["base: gone", "app: meta awaiting base"]),
            ("its namespace terminates", vec![terminating(NAMESPACE)], &["app: meta awaiting base terminating"]),
            ("another namespace terminates", vec![terminating("other")], &[]),
            ("the CRD of Bundles is deleted", vec![Other(uninstall)], &["app: meta awaiting base uninstalling"]),
            ("a list lacks it", vec![Other(list_without_app)], &["app: gone", "new: generation 1, meta"]),
        ],
    );
}

fn no_bundles_listed() -> Step {
    Other(Input::BundlesListed { read: Vec::new(), existing: Default::default() })
}

/// The Bundle `far`, in another namespace than all else.
fn far(generation: i64, content: Content, status: Value) -> Step {
    declare_with("far", generation, &[], |stored| {
        stored.id.namespace = "elsewhere".into();
        stored.content = Some(content);
        stored.status = serde_json::from_value(status).unwrap();
    })
}

fn lost() -> Content {
    Content::unreadable("lost".into())
}

fn outage() -> Content {
    Content { is_outage: true, ..lost() }
}

/// A status that names one object.
fn recording(namespace: &str, name: &str) -> Value {
    json!({"records": [{"group": "example.com", "kind": "Note", "namespace": namespace, "name": name, "awaited": true}]})
}

/// Like [`check`], but only for what the Bundle `one` is sent.
fn check_one(setup: impl Fn() -> Vec<Step>, table: Vec<(&str, Vec<Step>, &str)>) {
    for (situation, steps, expected) in table {
        let mut watcher = Watcher::new();
        let mut effects = Vec::new();
        for step in [no_bundles_listed()].into_iter().chain(setup()).chain(steps) {
            effects = watcher.take(step);
        }
        let sent = effects.iter().find_map(|line| line.strip_prefix("one: "));
        assert_eq!(sent.unwrap_or_default(), expected, "when {situation}");
    }
}

#[test]
fn a_leftover_names_the_unreadable_bundles_that_may_declare_it() {
    let near = |generation| declare_with("near", generation, &[], |stored| stored.content = Some(lost()));
    let far_lost = |status| far(1, lost(), status);
    let far_outage = |status| far(1, outage(), status);
    let deleting = |stored: &mut StoredBundle| stored.deleting = true;
    check_one(
        one_bundle,
        vec![
            ("a revision is lost in its namespace", vec![near(1)], "left at 6 doubted by near"),
            ("one is lost elsewhere", vec![far_lost(json!({}))], "left at 6"),
            ("that Bundle's status names it", vec![far_lost(recording("ns", "left"))], "left at 6 doubted by far"),
            ("that names another object", vec![far_lost(recording("ns", "other"))], "left at 6"),
            (
                "the status comes to name it",
                vec![far_lost(json!({})), far_lost(recording("ns", "left"))],
                "left at 6 doubted by far",
            ),
            ("the status stops naming it", vec![far_lost(recording("ns", "left")), far_lost(json!({}))], "left at 6"),
            ("there is an outage elsewhere", vec![far_outage(json!({}))], "left at 6 doubted by far"),
            ("a status changes during that", vec![far_outage(json!({})), far_outage(recording("ns", "left"))], ""),
            ("the outage turns out to be a loss", vec![far_outage(json!({})), far_lost(json!({}))], "left at 6"),
            ("the next revision is lost too", vec![near(1), near(2)], ""),
            ("it changes", vec![near(1), Changed(tracked("left", 10, "one"))], "left at 10 doubted by near"),
            ("a declared object changes", vec![near(1), Changed(tracked("a", 10, "one"))], "a at 10"),
            (
                "an object is dropped",
                vec![near(1), declare_with("one", 2, &[], stores_kind)],
                "generation 2, a at 5 doubted by near, meta",
            ),
            (
                "it is replayed",
                vec![near(1), Replay("one")],
                "generation 1, meta, listed, a at 5, left at 6 doubted by near",
            ),
            ("the revision is read, and lacks it", vec![near(1), declare("near", 1, &[])], "left at 6"),
            (
                "the revision is read, and declares it",
                vec![near(1), declare("near", 1, &["left"])],
                "left at 6 claimed by near doubted by near, left at 6 claimed by near",
            ),
            ("the Bundle is being deleted", vec![near(1), declare_with("near", 2, &[], deleting)], "left at 6"),
            ("the Bundle is gone", vec![near(1), Delete("near")], "left at 6"),
            (
                "its own Bundle cannot be read",
                vec![
                    declare_with("one", 2, &[], |stored| stored.content = Some(lost())),
                    Changed(tracked("left", 10, "one")),
                ],
                "left at 10",
            ),
        ],
    );
}

#[test]
fn a_bundle_that_can_be_read_again_is_sent_all_that_it_declares() {
    let unreadable = declare_with("one", 3, &[], |stored| stored.content = Some(outage()));
    let steps = vec![declare("one", 2, &["a", "new"]), unreadable, declare("one", 3, &["a", "new"])];
    check_one(one_bundle, vec![("an outage ends", steps, "generation 3, a at 5, new absent at 9")]);
}

/// The Bundle `one` tracks a cluster-scoped object, and no longer declares it.
fn leftover(object: &Value) -> Vec<Step> {
    let gvk = Gvk::new(object["apiVersion"].as_str().unwrap(), object["kind"].as_str().unwrap());
    let resource = Resource { gvk: gvk.clone(), plural: "containers".into(), namespaced: false };
    vec![
        declare_with("one", 1, &[], |stored| stored.status.kinds = vec![gvk.group_kind()]),
        Event(KindEvent::Served(Kind { resource, crd: None })),
        Event(KindEvent::ListStarted),
        Event(KindEvent::ListItem(with_tracking(object.clone(), "trueup", 5, "one"))),
        Event(KindEvent::ListEnded { resource_version: "9".into() }),
    ]
}

fn far_declares(generation: i64, kind: &str, namespace: &str) -> Step {
    let object =
        json!({"apiVersion": "example.com/v1", "kind": kind, "metadata": {"name": "x", "namespace": namespace}});
    far(generation, Content::read(&[Document::new(&object)], "elsewhere", None), json!({}))
}

#[test]
fn a_leftover_namespace_names_what_other_bundles_have_in_it() {
    let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "old"}});
    let occupy = || far_declares(1, "Note", "old");
    let tenant = |generation, deleting| {
        declare_with("tenant", generation, &[], |stored| {
            stored.id.namespace = "old".into();
            stored.deleting = deleting;
        })
    };
    check_one(
        || leftover(&namespace),
        vec![
            ("an object is declared in it", vec![occupy()], "/old at 5 holding x of far"),
            ("one is declared elsewhere", vec![far_declares(1, "Note", "new")], ""),
            ("the object moves out", vec![occupy(), far_declares(2, "Note", "new")], "/old at 5"),
            ("a new generation keeps it", vec![occupy(), far_declares(2, "Note", "old")], ""),
            ("its Bundle is gone", vec![occupy(), Delete("far")], "/old at 5"),
            (
                "its Bundle cannot be read any more",
                vec![occupy(), far(2, lost(), json!({}))],
                "/old at 5 holding x of far",
            ),
            (
                "a lost revision had an object in it",
                vec![far(1, lost(), recording("old", "x"))],
                "/old at 5 doubted by far",
            ),
            ("a Bundle is created in it", vec![tenant(1, false)], "/old at 5 holding tenant of tenant"),
            ("that is being deleted", vec![tenant(1, false), tenant(2, true)], "/old at 5"),
        ],
    );
}

#[test]
fn a_leftover_crd_names_what_other_bundles_have_of_its_kind() {
    // The watch of CRDs has not reported it.
    let crd = json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": "notes.example.com"}, "spec": {"group": "example.com", "names": {"kind": "Note"}},
    });
    let occupy = || far_declares(1, "Note", "any");
    let uses_kind = json!({"kinds": [gvk().group_kind()]});
    check_one(
        || leftover(&crd),
        vec![
            ("an object of its kind is declared", vec![occupy()], "/notes.example.com at 5 holding x of far"),
            ("another kind takes its place", vec![occupy(), far_declares(2, "Memo", "any")], "/notes.example.com at 5"),
            ("a Bundle without its group changes", vec![declare("two", 1, &[])], ""),
            ("a lost revision had its kind", vec![far(1, lost(), uses_kind)], "/notes.example.com at 5 doubted by far"),
            ("a lost revision had not", vec![far(1, lost(), json!({}))], "/notes.example.com at 5"),
        ],
    );
}

#[test]
fn the_orphan_finalizer_is_remembered_after_it_has_gone() {
    let state = |uid: &str, version: &str, deleting, finalizers: &[&str]| {
        declare_with(uid, 1, &[], |stored| {
            stored.resource_version = version.into();
            stored.deleting = deleting;
            stored.finalizers = finalizers.iter().map(ToString::to_string).collect();
        })
    };
    let orphaned = || state("one", "2", true, &["orphan"]);
    let collected = || state("one", "3", true, &[]);
    check(
        Vec::new,
        vec![
            ("it is first seen with it", vec![orphaned()], &["one: generation 1, meta orphaning"]),
            ("it gains it", vec![declare("one", 1, &[]), orphaned()], &["one: generation 1, meta orphaning"]),
            ("it has gone", vec![orphaned(), collected()], &["one: meta orphaning"]),
            (
                "it is replayed then",
                vec![orphaned(), collected(), Replay("one")],
                &["one: generation 1, meta orphaning"],
            ),
            ("it never had it", vec![collected()], &["one: generation 1, meta"]),
            (
                "it had it only before its deletion",
                vec![state("one", "1", false, &["orphan"]), collected()],
                &["one: generation 1, meta"],
            ),
            (
                "it is made again",
                vec![orphaned(), state("one.again", "4", true, &[])],
                &["one: gone", "one.again: generation 1, meta"],
            ),
        ],
    );
}

#[test]
fn a_replay_has_all_of_one_partition_and_makes_no_request() {
    assert_ne!(id("one").partition(), id("two").partition());
    let steps = vec![declare("two", 1, &["b"]), Replay("one")];
    check(one_bundle, vec![("one is replayed", steps, &["one: generation 1, meta, listed, a at 5, left at 6"])]);
}

#[test]
fn only_a_new_object_with_tracking_counts_as_created_by_trueup() {
    let mut watcher = Watcher::new();
    for step in one_bundle() {
        watcher.take(step);
    }
    let table = [(tracked("new", 10, "one"), true), (plain("new", 10), false), (tracked("other", 10, "one"), false)];
    for (object, expected) in table {
        let input = watcher.event(KindEvent::Changed(object.clone()));
        assert_eq!(watcher.index.created_by_trueup(&input).is_some(), expected, "{object:?}");
    }
}

#[test]
fn the_same_inputs_give_the_same_effects_in_the_same_order() {
    let play = || {
        let names: Vec<String> = (0..30).map(|number| format!("n{number}")).collect();
        let mut steps: Vec<Step> = names.iter().map(|name| declare(name, 1, &[name.as_str()])).collect();
        steps.push(List(names.iter().map(|name| tracked(name, 5, "n0")).collect()));
        steps.push(List(vec![]));
        steps.push(Other(Input::BundlesListed { read: Vec::new(), existing: Default::default() }));
        let mut watcher = Watcher::new();
        steps.into_iter().map(|step| watcher.take(step)).collect::<Vec<_>>()
    };
    assert_eq!(play(), play());
}
