//! What the watcher's index makes of each input. This file has the steps that the tables are written in.

mod leftovers;
mod routing;
mod sight;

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
        Update::Kind(_, KindState::Unwatchable) => "unwatchable".into(),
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
