//! Orders of events that a real cluster seldom shows, played to the state machine by hand.

use jiff::Timestamp;
use serde_json::{Value, json};
use trueup_core::bundle::{BundleStatus, FINALIZER, GroupKind};
use trueup_core::kubernetes::api_error::{ApiError, Category};
use trueup_core::kubernetes::object::{Document, Gvk, Resource};
use trueup_core::model::bundle_id::BundleId;
use trueup_core::model::declaration::Content;
use trueup_core::model::kind::Kind;
use trueup_core::model::live::Snapshot;
use trueup_core::protocol::message::*;
use trueup_core::reconcile::{Capacity, CommandTarget, Effort, Reconciler};

fn gvk() -> Gvk {
    Gvk::new("v1", "ConfigMap")
}

fn map(name: &str, annotations: Value) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name, "namespace": "ns", "annotations": annotations}})
}

fn desired(objects: &[Value], deleting: bool) -> Update {
    let content = Content::read(objects.iter().map(Document::new).collect::<Vec<_>>(), "ns", None);
    Update::Desired(Desired { generation: 1, deleting, content, ..Desired::default() })
}

fn listed() -> Update {
    Update::Kind(
        gvk(),
        KindState::Listed(Kind {
            resource: Resource { gvk: gvk(), plural: "configmaps".into(), namespaced: true },
            crd: None,
        }),
    )
}

fn observed(name: &str, presence: Presence) -> Update {
    Update::Observed(Observed::new(gvk().key("ns", name), presence))
}

fn snapshot(mut object: Value, version: u64) -> Snapshot {
    (object["metadata"]["uid"], object["metadata"]["resourceVersion"]) = ("object".into(), version.to_string().into());
    Snapshot { resource_version: version.to_string(), object: Document::new(&object) }
}

/// The object `old`, with a tracking annotation that names a Bundle and an object and that `writer` owns.
fn leftover(bundle_uid: &str, object: &str, writer: &str) -> Update {
    let tracking = json!({"v": 1, "bundle": "ns/app", "uid": bundle_uid, "object": format!("/ConfigMap/ns/{object}"), "digest": "d"});
    let mut old = map("old", json!({"trueup.dev/tracking": tracking.to_string()}));
    old["metadata"]["managedFields"] =
        json!([{"manager": writer, "fieldsV1": {"f:metadata": {"f:annotations": {"f:trueup.dev/tracking": {}}}}}]);
    observed("old", Presence::Present(snapshot(old, 5)))
}

fn absent(name: &str, as_of: u64) -> Update {
    observed(name, Presence::Absent { as_of: as_of.to_string() })
}

fn meta() -> Update {
    let mut status = BundleStatus::default();
    status.kinds = vec![GroupKind { group: String::new(), kind: "ConfigMap".into() }];
    let finalizers = vec![FINALIZER.into()];
    Update::BundleMeta(BundleMeta { resource_version: "1".into(), finalizers, status, ..BundleMeta::default() })
}

fn started() -> Reconciler {
    let mut reconciler = Reconciler::new(BundleId { namespace: "ns".into(), name: "app".into(), uid: "bundle".into() });
    reconciler.update(meta(), None);
    reconciler
}

/// The writes to objects that follow from some updates.
fn writes(reconciler: &mut Reconciler, updates: impl IntoIterator<Item = Update>) -> Vec<(CommandTarget, Write)> {
    updates.into_iter().for_each(|update| reconciler.update(update, None));
    let dispatches = reconciler.poll(Timestamp::UNIX_EPOCH, Capacity { repair: 9, bulk: 9 }, Effort::All).into_iter();
    dispatches
        .filter_map(|dispatch| match dispatch.command.action {
            Action::Object { write, dry_run: false, .. } => Some((dispatch.target, write)),
            _ => None,
        })
        .collect()
}

#[test]
fn an_object_is_deleted_only_when_nothing_speaks_against_it() {
    let ours = || leftover("bundle", "old", "trueup");
    let table = [
        ("it is ours and undeclared", vec![desired(&[], false), listed(), ours()], true),
        ("its Bundle is being deleted", vec![desired(&[map("old", json!({}))], true), listed(), ours()], true),
        ("its kind is not listed", vec![desired(&[], false), ours()], false),
        ("another Bundle tracks it", vec![desired(&[], false), listed(), leftover("other", "old", "trueup")], false),
        ("it is a copy", vec![desired(&[], false), listed(), leftover("bundle", "original", "trueup")], false),
        (
            "somebody else wrote its tracking",
            vec![desired(&[], false), listed(), leftover("bundle", "old", "kubectl-create")],
            false,
        ),
        (
            "an entry has no name",
            vec![desired(&[json!({"apiVersion": "v1", "kind": "ConfigMap"})], false), listed(), ours()],
            false,
        ),
        (
            "a declared object is not applied",
            vec![desired(&[map("new", json!({}))], false), listed(), absent("new", 5), ours()],
            false,
        ),
        ("a declared object is not observed", vec![desired(&[map("new", json!({}))], false), listed(), ours()], false),
        (
            "the last declaration protects it",
            vec![desired(&[map("old", json!({"trueup.dev/prune": "false"}))], true), listed(), ours()],
            false,
        ),
    ];
    for (circumstance, updates, is_deleted) in table {
        let deletes = writes(&mut started(), updates).iter().any(|(_, write)| matches!(write, Write::Delete { .. }));
        assert_eq!(deletes, is_deleted, "when {circumstance}");
    }
}

#[test]
fn a_claim_is_dropped_only_after_it_was_forbidden_for_a_while() {
    let Update::Observed(old) = leftover("bundle", "old", "trueup") else { unreachable!() };
    let claimants = vec![BundleId { namespace: "ns".into(), name: "heir".into(), uid: "heir".into() }];
    let mut reconciler = started();
    for update in [desired(&[], false), listed(), Update::Observed(Observed { claimants, ..old })] {
        reconciler.update(update, None);
    }
    let deleted_at = (0..10_000).step_by(50).find(|milliseconds| {
        let now = Timestamp::from_millisecond(*milliseconds).unwrap();
        reconciler.poll(now, Capacity { repair: 9, bulk: 9 }, Effort::All).into_iter().any(|dispatch| {
            reconciler.finish(&dispatch.target, Err(ApiError::new(Category::Forbidden, "no")), now);
            matches!(dispatch.command.action, Action::Object { write: Write::Delete { .. }, .. })
        })
    });
    assert_eq!(deleted_at, Some(1800));
}

#[test]
fn the_newer_of_a_reply_and_an_observation_counts() {
    for (absent_as_of, is_created_again) in [(9, false), (11, true)] {
        for is_reply_first in [true, false] {
            let mut reconciler = started();
            let sent = writes(&mut reconciler, [desired(&[map("new", json!({}))], false), listed(), absent("new", 5)]);
            let [(target, Write::Apply(body))] = &sent[..] else { panic!("it should be created: {sent:?}") };
            assert_eq!(body.parse().unwrap()["metadata"]["resourceVersion"], "1");
            if !is_reply_first {
                assert_eq!(writes(&mut reconciler, [absent("new", absent_as_of)]), []);
            }
            reconciler.finish(target, Ok(snapshot(body.parse().unwrap(), 10)), Timestamp::UNIX_EPOCH);
            let later = is_reply_first.then(|| absent("new", absent_as_of));
            assert_eq!(
                writes(&mut reconciler, later).len(),
                usize::from(is_created_again),
                "absent as of {absent_as_of}"
            );
        }
    }
}

#[test]
fn a_late_reply_does_not_bring_back_what_a_new_list_lacked() {
    let mut reconciler = started();
    let sent = writes(&mut reconciler, [desired(&[map("new", json!({}))], false), listed(), absent("new", 5)]);
    let [(target, Write::Apply(body))] = &sent[..] else { panic!("it should be created: {sent:?}") };
    writes(&mut reconciler, [desired(&[], false), Update::Kind(gvk(), KindState::Pending), listed()]);
    reconciler.finish(target, Ok(snapshot(body.parse().unwrap(), 10)), Timestamp::UNIX_EPOCH);
    assert_eq!(writes(&mut reconciler, []), []);
}

#[test]
fn what_a_restore_of_etcd_has_undone_is_not_defended() {
    let mut reconciler = started();
    let sent = writes(&mut reconciler, [desired(&[map("undone", json!({}))], false), listed(), absent("undone", 5)]);
    let [(target, Write::Apply(body))] = &sent[..] else { panic!("it should be created: {sent:?}") };
    reconciler.finish(target, Ok(snapshot(body.parse().unwrap(), 10)), Timestamp::UNIX_EPOCH);
    assert_eq!(writes(&mut reconciler, []), []);

    // A new revision has come since the restore, so the generation does not show it.
    reconciler.forget_observations();
    let Update::Desired(saved) = desired(&[map("saved", json!({}))], false) else { unreachable!() };
    let sent = writes(
        &mut reconciler,
        [Update::Desired(Desired { generation: 2, ..saved }), meta(), listed(), absent("saved", 3)],
    );
    assert!(matches!(&sent[..], [(CommandTarget::Object(key), _)] if key.name == "saved"), "{sent:?}");
}

#[test]
fn an_object_that_a_restore_of_etcd_brings_back_is_deleted_again() {
    let replay = || [desired(&[], false), meta(), listed(), leftover("bundle", "old", "trueup")];
    let mut reconciler = started();
    let sent = writes(&mut reconciler, replay());
    let [(target, Write::Delete { .. })] = &sent[..] else { panic!("it should be deleted: {sent:?}") };
    reconciler.finish(target, Ok(Snapshot::default()), Timestamp::UNIX_EPOCH);
    assert_eq!(writes(&mut reconciler, []), []);

    reconciler.forget_observations();
    assert_eq!(writes(&mut reconciler, replay()), sent);
}

#[test]
fn a_delete_waits_until_the_watcher_has_seen_the_object() {
    let mut reconciler = started();
    let sent = writes(&mut reconciler, [desired(&[map("new", json!({}))], false), listed(), absent("new", 5)]);
    let [(target, Write::Apply(body))] = &sent[..] else { panic!("it should be created: {sent:?}") };
    let created = snapshot(body.parse().unwrap(), 10);
    reconciler.finish(target, Ok(created.clone()), Timestamp::UNIX_EPOCH);
    assert_eq!(writes(&mut reconciler, [desired(&[], false)]), []);
    let sent = writes(&mut reconciler, [observed("new", Presence::Present(created))]);
    assert!(matches!(sent[..], [(_, Write::Delete { .. })]), "{sent:?}");
}

#[test]
fn a_rollout_that_waits_for_its_turns_spends_no_status_writes_on_little_progress() {
    let names: Vec<String> = (0..50).map(|number| format!("map-{number}")).collect();
    let objects: Vec<Value> = names.iter().map(|name| map(name, json!({}))).collect();
    let mut reconciler = started();
    for update in [desired(&objects, false), listed()].into_iter().chain(names.iter().map(|name| absent(name, 5))) {
        reconciler.update(update, None);
    }
    let (mut version, mut synced) = (10, Vec::new());
    for minute in 0..60 {
        let now = Timestamp::from_second(60 * minute).unwrap();
        let mut dispatches = reconciler.poll(now, Capacity { repair: 0, bulk: 1 }, Effort::All);
        while reconciler.has_backlog() {
            dispatches.extend(reconciler.poll(now, Capacity { repair: 0, bulk: 0 }, Effort::All));
        }
        for dispatch in dispatches {
            version += 1;
            let reply = match dispatch.command.action {
                Action::Object { write: Write::Apply(body), .. } => body.parse().unwrap(),
                Action::Status { status, .. } => json!({"synced": synced.push_mut(status.counts.synced)}),
                other => panic!("{other:?} was not expected"),
            };
            reconciler.finish(&dispatch.target, Ok(snapshot(reply, version)), now);
        }
    }
    // The one in between says that the rollout has timed out.
    assert_eq!(synced, [1, 10, 50]);
}

#[test]
fn where_resource_versions_are_no_numbers_every_observation_counts() {
    let mut reconciler = started();
    let mut declared = map("new", json!({}));
    declared["data"] = json!({"a": "right"});
    let sent = writes(&mut reconciler, [desired(&[declared], false), listed(), absent("new", 5)]);
    let [(target, Write::Apply(body))] = &sent[..] else { panic!("it should be created: {sent:?}") };
    let at = |version: &str, value: &str| {
        let mut object = snapshot(body.parse().unwrap(), 0).object.parse().unwrap();
        (object["metadata"]["resourceVersion"], object["data"]["a"]) = (version.into(), value.into());
        Snapshot { resource_version: version.into(), object: Document::new(&object) }
    };
    reconciler.finish(target, Ok(at("zz", "right")), Timestamp::UNIX_EPOCH);
    assert_eq!(writes(&mut reconciler, [observed("new", Presence::Present(at("zz", "right")))]), []);
    assert_eq!(writes(&mut reconciler, [observed("new", Presence::Present(at("a", "wrong")))]).len(), 1);
}
