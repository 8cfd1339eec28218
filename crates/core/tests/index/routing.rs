//! Which Bundle is told what, and which kinds are watched.

use super::*;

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
            (
                "that is being read",
                vec![base_ready_at(2), Other(Input::BundleLoading(id("base")))],
                &["app: meta awaiting base"],
            ),
            ("that is deleted", vec![base_ready_at(2), Delete("base")], &["base: gone", "app: meta awaiting base"]),
            ("its namespace terminates", vec![terminating(NAMESPACE)], &["app: meta awaiting base terminating"]),
            ("another namespace terminates", vec![terminating("other")], &[]),
            ("the CRD of Bundles is deleted", vec![Other(uninstall)], &["app: meta awaiting base uninstalling"]),
            ("a list lacks it", vec![Other(list_without_app)], &["app: gone", "new: generation 1, meta"]),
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
