//! During an upgrade, the services get messages from the release before. The fixtures are never regenerated.

use std::fmt::Debug;
use std::sync::Arc;

use serde_json::{Value, json};
use trueup_core::bundle::BundleStatus;
use trueup_core::events::Record;
use trueup_core::kubernetes::api_error::{ApiError, Category, Cause};
use trueup_core::kubernetes::object::{Document, Gvk, Resource};
use trueup_core::model::bundle_id::BundleId;
use trueup_core::model::declaration::{Content, Declaration};
use trueup_core::model::kind::Kind;
use trueup_core::model::live::Snapshot;
use trueup_core::protocol::message::*;
use trueup_core::protocol::query::{Answer, Page, Query, Selection, Start};
use trueup_proto::{Body, State, Wire, chunk, v1};

fn fixture(name: &str) -> bytes::Bytes {
    std::fs::read(format!("{}/tests/formats/{name}.binpb", env!("CARGO_MANIFEST_DIR"))).unwrap().into()
}

fn opens<M: Wire + PartialEq + Debug>(name: &str, expected: M) {
    assert_eq!(M::decode(fixture(name)).unwrap(), expected, "{name}");
}

fn bundle(name: &str) -> BundleId {
    BundleId { namespace: "ns".into(), name: name.into(), uid: format!("uid of {name}") }
}

fn resource() -> Resource {
    Resource { gvk: Gvk::new("example.com/v1", "Kiln"), plural: "kilns".into(), namespaced: true }
}

fn object() -> Document {
    Document::new(&json!({"apiVersion": "example.com/v1", "kind": "Kiln", "metadata": {"name": "a"}}))
}

fn snapshot() -> Snapshot {
    Snapshot { resource_version: "41".into(), object: object() }
}

fn released_bundle() -> Value {
    serde_json::from_str(include_str!("../../crates/core/tests/formats/bundle-v1alpha1.json")).unwrap()
}

fn record() -> Record {
    Record::from_event(&serde_json::from_str(include_str!("../../crates/core/tests/formats/event-1.json")).unwrap())
        .unwrap()
}

fn status() -> BundleStatus {
    serde_json::from_value(released_bundle()["status"].take()).unwrap()
}

fn state(body: Body) -> State {
    State { epoch: u64::MAX, sequence: 7, body, seen_at: None }
}

fn news(update: Update) -> State {
    state(Body::Updates(bundle("app"), vec![update]))
}

#[test]
fn the_bounds_of_a_stream_open() {
    opens("state-heartbeat", state(Body::Heartbeat));
    opens("state-replay-begins", state(Body::ReplayBegins));
    opens("state-replay-ends", state(Body::ReplayEnds));
}

#[test]
fn news_of_a_bundle_opens() {
    let declaration = |deletable: bool| Declaration {
        is_hook: false,
        key: resource().gvk.key("ns", "a"),
        version: "v1".into(),
        body: object(),
        digest: "digest".into(),
        wave: -2,
        deletable,
        recreate: !deletable,
        flaw: deletable.then(|| "its flaw".into()),
    };
    let content = Content {
        digest: String::new(),
        declarations: vec![declaration(true), declaration(false)],
        flaws: vec!["a flaw".into()],
        is_outage: false,
    };
    let options = serde_json::from_value(released_bundle()["spec"].take()).unwrap();
    opens(
        "state-desired",
        news(Update::Desired(Desired { generation: 3, deleting: true, options, content, ..Desired::default() })),
    );
    for (name, uninstalling) in [("state-standing-terminating", false), ("state-standing-uninstalling", true)] {
        let standing = BundleMeta {
            approved: None,
            source: None,
            cycle: Vec::new(),
            orphaning: false,
            refresh: None,
            resource_version: "40".into(),
            finalizers: vec!["example.com/keep".into()],
            status: status(),
            unready: vec!["database".into()],
            namespace_terminating: !uninstalling,
            uninstalling,
        };
        opens(name, news(Update::BundleMeta(standing)));
    }
    opens("state-gone", news(Update::Gone));
}

#[test]
fn news_of_a_kind_opens() {
    let spec = json!({
        "type": "object", "required": ["a"], "additionalProperties": {"items": {"nullable": true}},
        "x-kubernetes-preserve-unknown-fields": true, "x-kubernetes-embedded-resource": true,
    });
    let crd = json!({
        "crd": "kilns.example.com", "generation": 2, "name": "v1", "index": 1, "schema": {"properties": {"spec": spec}},
        "statusSubresource": true, "replicas": "/spec/size", "columns": [".status.phase"], "scale": [".spec.size"],
    });
    let listed = |crd| KindState::Listed(Kind { resource: resource(), crd });
    let table = [
        ("pending", KindState::Pending),
        ("unknown", KindState::Unknown),
        ("failing", KindState::Failing("why".into())),
        ("listed", listed(None)),
        ("listed-with-crd", listed(Some(Arc::new(serde_json::from_value(crd).unwrap())))),
    ];
    for (name, kind) in table {
        opens(&format!("state-kind-{name}"), news(Update::Kind(resource().gvk, kind)));
    }
}

#[test]
fn news_of_an_object_opens() {
    let table = [
        ("absent", Presence::Absent { as_of: "42".into() }),
        ("present", Presence::Present(snapshot())),
        ("deleted", Presence::Deleted(snapshot())),
        ("unreadable", Presence::Unreadable("why".into())),
    ];
    for (name, presence) in table {
        let (key, owner, claimants) = (resource().gvk.key("ns", "a"), Some(bundle("owner")), vec![bundle("claimant")]);
        opens(
            &format!("state-observed-{name}"),
            news(Update::Observed(Observed { owner, claimants, ..Observed::new(key, presence) })),
        );
    }
}

#[test]
fn commands_open() {
    let write = |write, dry_run| Action::Object {
        fingerprint: None,
        resource: resource(),
        namespace: "ns".into(),
        name: "a".into(),
        write,
        dry_run,
    };
    let table = [
        ("apply", write(Write::Apply(object()), false)),
        ("patch", write(Write::Patch(Document::new(&json!([{"op": "remove", "path": "/spec"}]))), false)),
        ("create", write(Write::Create(object()), true)),
        ("delete", write(Write::Delete { uid: "object".into(), resource_version: "41".into(), orphan: false }, false)),
        ("status", Action::Status { resource_version: "40".into(), status: status().into() }),
        ("finalizers", Action::Finalizers { resource_version: "40".into(), finalizers: vec!["a/b".into()] }),
        ("event", Action::Event { record: record().into(), left_out: 2 }),
    ];
    for (name, action) in table {
        let deadline = "2030-01-31T18:00:00.123Z".parse().unwrap();
        opens(
            &format!("command-{name}"),
            Command { bundle: bundle("app"), generation: 3, deadline, bundle_version: None, action },
        );
    }
}

#[test]
fn outcomes_open() {
    opens("outcome-done", Reply::from(Ok(snapshot())));
    let table = [
        ("conflict", Category::Conflict),
        ("exists", Category::Exists),
        ("not-found", Category::NotFound),
        ("no-namespace", Category::NoNamespace),
        ("forbidden", Category::Forbidden),
        ("invalid", Category::Invalid),
        ("denied", Category::Denied),
        ("unknown-field", Category::UnknownField),
        ("unavailable", Category::Unavailable),
    ];
    for (name, category) in table {
        let cause = Cause { field: "spec.size".into(), reason: "FieldValueInvalid".into(), detail: "too big".into() };
        let refusal = ApiError { category, message: "why".into(), causes: vec![cause] };
        opens(&format!("outcome-{name}"), Reply::from(Err(refusal)));
    }
}

#[test]
fn records_queries_and_answers_open() {
    opens("records", vec![record()]);
    for (name, start) in [("rank", Start::Rank(100)), ("key", Start::After(resource().gvk.key("ns", "a")))] {
        let selection = Selection { filter: "kiln".into(), start, limit: 50 };
        opens(&format!("query-by-{name}"), Query::Objects(bundle("app"), selection));
    }
    opens("answer-history", Answer::History(vec![record()]));
    opens("answer-objects", Answer::Objects(Page { objects: status().objects[..1].into(), total: 7 }));
    assert_eq!(Query::decode(Default::default()).unwrap(), Query::History);
    assert_eq!(Answer::decode(Default::default()).unwrap(), Answer::Unknown);
}

#[test]
fn presence_opens() {
    for (name, active) in [("presence-active", true), ("presence-leaving", false)] {
        opens(name, v1::Presence { id: 9, since: 1_896_112_800_000, active, leaving: !active, ..Default::default() });
    }
}

#[test]
fn chunks_join() {
    let mut assembler = chunk::Assembler::default();
    assert_eq!(chunk::HEADER, "Trueup-Chunk");
    assert_eq!(assembler.join(Some("18446744073709551615 0 2"), &"one, ".into()), None);
    assert_eq!(assembler.join(Some("18446744073709551615 1 2"), &"two".into()).unwrap(), "one, two");
}
