//! What a Bundle is told of other Bundles, about an object that it no longer declares.

use trueup_core::source::order::Lost;
use trueup_core::source::state::{SourceState, Stored};

use super::*;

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
fn a_leftover_waits_for_the_declarations_that_are_being_read_when_a_hold_on_pruning_ends() {
    let with_hold = |version: &str, hold: Option<&str>| {
        declare_with("one", 2, &["a"], |stored| {
            let state = Stored::new(&Default::default(), None, Default::default()).state();
            stored.source = Some(Box::new(SourceState { hold: hold.map(Into::into), ..state }));
            stored.resource_version = version.into();
        })
    };
    let steps = vec![with_hold("2", Some("why")), Other(Input::BundleLoading(id("two"))), with_hold("3", None)];
    check_one(one_bundle, vec![("the gainer is being read", steps, "left at 6 doubted by two, meta")]);
}

#[test]
fn a_leftover_that_moves_on_before_it_is_taken_over_waits_for_the_third_bundle() {
    let follow = |uid, generation, objects: &[&str], repository: &str, lost: Option<Lost>| {
        declare_with(uid, generation, objects, |stored| {
            let state = Stored::new(&Default::default(), None, Default::default()).state();
            stored.source = Some(Box::new(SourceState { repository: Some(repository.into()), lost, ..state }));
        })
    };
    let named = |name| Some(Lost::Named(vec![(&gvk().key(NAMESPACE, name)).into()]));
    let setup = || {
        let objects = List(vec![tracked("a", 5, "one"), tracked("left", 6, "one")]);
        vec![follow("one", 1, &["a"], "deploy", None), objects, follow("two", 1, &["left"], "deploy", None)]
    };
    let drop_it = |lost| follow("two", 2, &[], "deploy", lost);
    let loading = || Other(Input::BundleLoading(id("three")));
    let doubted = "left at 6, left at 6 doubted by two";
    check_one(
        setup,
        vec![
            ("no Bundle gains it", vec![drop_it(None)], "left at 6"),
            ("the second holds its pruning for it", vec![drop_it(named("left"))], doubted),
            ("it does so for anything", vec![drop_it(Some(Lost::Anything))], doubted),
            ("it does so for another object", vec![drop_it(named("other"))], "left at 6"),
            (
                "that is in another repository",
                vec![follow("two", 2, &[], "far", named("left"))],
                "left at 6, left at 6",
            ),
            ("the hold ends", vec![drop_it(named("left")), drop_it(None)], "left at 6"),
            (
                "it ends while the third is being read",
                vec![drop_it(named("left")), loading(), drop_it(None)],
                "left at 6 doubted by three",
            ),
            (
                "there is none, and the third is being read",
                vec![loading(), drop_it(None)],
                "left at 6 doubted by three",
            ),
        ],
    );
}

#[test]
fn a_leftover_waits_for_the_declarations_that_were_being_read_when_it_was_dropped() {
    let loading = |uid| Other(Input::BundleLoading(id(uid)));
    let drop_a = || declare("one", 2, &["b"]);
    check_one(
        one_bundle,
        vec![
            ("none is", vec![drop_a(), Changed(tracked("a", 10, "one"))], "a at 10"),
            ("one is", vec![loading("two"), drop_a(), Changed(tracked("a", 10, "one"))], "a at 10 doubted by two"),
            ("one began later", vec![drop_a(), loading("two"), Changed(tracked("a", 10, "one"))], "a at 10"),
            (
                "it turns out to declare the object",
                vec![loading("two"), drop_a(), declare("two", 1, &["a"]), Changed(tracked("a", 10, "one"))],
                "a at 10 claimed by two",
            ),
            ("it is deleted instead", vec![loading("two"), drop_a(), Delete("two")], "a at 5"),
        ],
    );
}
