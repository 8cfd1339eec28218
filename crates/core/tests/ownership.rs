//! Drift and removal, on a model of an object with one map, one keyed list and one atomic list.

mod common;

use std::collections::BTreeMap;

use common::{any_json, seeded};
use proptest::prelude::*;
use serde_json::{Value, json};
use trueup_core::bundle::Options;
use trueup_core::diff::Settled;
use trueup_core::kubernetes::object::{Document, items, text};
use trueup_core::model::bundle_id::BundleId;
use trueup_core::model::declaration::Content;
use trueup_core::model::live::Live;
use trueup_core::plan::apply::{History, Plan};

/// Names in order, with their values. Those that start with `d` are the declaration's, and those with `x` others'.
type Entries = Vec<(String, u8)>;

fn entries(names: &'static str) -> impl Strategy<Value = Entries> {
    prop::collection::btree_map(names, 0..3_u8, 1..6).prop_map(Vec::from_iter).prop_shuffle()
}

fn object(entries: &Entries) -> Value {
    let env: Value = entries.iter().map(|(name, value)| json!({"name": name, "value": value})).collect();
    let labels: BTreeMap<_, _> = entries.iter().map(|(name, value)| (format!("a/~{name}"), value)).collect();
    let args: Value = entries.iter().filter(|(name, _)| name.starts_with('d')).map(|(_, value)| json!(value)).collect();
    json!({"apiVersion": "v1", "kind": "Model", "metadata": {"name": "it"}, "spec": {"env": env, "labels": labels, "args": args}})
}

fn owner(manager: &str, operation: &str, entries: &Entries, prefix: char) -> Value {
    let names = || entries.iter().map(|(name, _)| name).filter(|name| name.starts_with(prefix));
    let env: BTreeMap<_, _> = names()
        .map(|name| (format!(r#"k:{{"name":"{name}"}}"#), json!({".": {}, "f:name": {}, "f:value": {}})))
        .collect();
    let labels: BTreeMap<_, _> = names().map(|name| (format!("f:a/~{name}"), json!({}))).collect();
    let spec = if env.is_empty() { json!({"f:unused": {}}) } else { json!({"f:env": env, "f:labels": labels}) };
    json!({"manager": manager, "operation": operation, "fieldsV1": {"f:spec": spec}})
}

fn stored(entries: &Entries, owners: &[Value]) -> Value {
    let mut stored = object(entries);
    stored["metadata"]["managedFields"] = json!(owners);
    stored
}

fn part(object: &Value, prefix: char) -> (Vec<&Value>, Vec<(&String, &Value)>) {
    let env = items(&object["spec"]["env"]).iter().filter(|item| text(&item["name"]).starts_with(prefix));
    let labels =
        object["spec"]["labels"].as_object().into_iter().flatten().filter(|(name, _)| name[3..].starts_with(prefix));
    (env.collect(), labels.collect())
}

/// The object as the Bundle's earlier declaration `before` and others' edits have left it.
fn tracked(before: &Entries, live: &Entries, co_owner: Value) -> Live {
    let mut live =
        stored(live, &[owner("trueup", "Apply", before, 'd'), owner("rival", "Update", live, 'x'), co_owner]);
    let tracking = json!({"v": 1, "bundle": "a/b", "uid": "uid", "object": "/Model//it", "digest": "earlier"});
    live["metadata"]["annotations"] = json!({"trueup.dev/tracking": tracking.to_string()});
    Live::new(live)
}

fn rewritten(declared: &Value, live: &Live, bundle_uid: &str) -> Value {
    let content = Content::read(&[Document::new(declared)], "", None);
    let bundle = BundleId { uid: bundle_uid.into(), ..BundleId::default() };
    Plan::new(&content.declarations[0], &bundle, &Options::default(), None, Some(live), History::default())
        .unwrap()
        .rewrite(live, None)
        .target
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_repair_restores_what_is_declared_touches_nothing_else_and_is_the_last(
        declared in entries("d[0-4]"),
        edited in entries("(d[0-4]|x[0-2])"),
        repeated in entries("d[0-4]"),
    ) {
        let is_declared = |name: &String| declared.iter().any(|(declared, _)| declared == name);
        let edited: Entries = edited.into_iter().chain(repeated.into_iter().take(1)).filter(|(name, _)| name.starts_with('x') || is_declared(name)).collect();
        let ours = owner("trueup", "Apply", &declared, 'd');
        let settled = Settled::from_reply(&object(&declared), &stored(&declared, std::slice::from_ref(&ours)));
        let actual = stored(&edited, &[ours, owner("rival", "Update", &edited, 'x')]);

        let mut repaired = actual.clone();
        json_patch::patch(&mut repaired, &settled.repair(&actual))?;
        let wanted = object(&declared);
        prop_assert_eq!(part(&repaired, 'd'), part(&wanted, 'd'));
        prop_assert_eq!(&repaired["spec"]["args"], &wanted["spec"]["args"]);
        prop_assert_eq!(part(&repaired, 'x'), part(&actual, 'x'));
        prop_assert!(settled.repair(&repaired).is_empty());
    }

    #[test]
    fn a_new_declaration_removes_what_left_it_unless_a_controller_applies_it_too(
        before in entries("d[0-4]"),
        after in entries("d[0-4]"),
        added in entries("x[0-2]"),
        co_owner in prop::sample::select(&[("kubectl", "Apply", false), ("creator", "Update", false), ("controller", "Apply", true)]),
    ) {
        let (manager, operation, keeps) = co_owner;
        let live = tracked(&before, &[&added[..1], &before, &added[1..]].concat(), owner(manager, operation, &before, 'd'));
        let (declared, names) = (object(&after), |object: &Value| part(object, 'd').0.len());
        let (target, adopted) = (rewritten(&declared, &live, "uid"), rewritten(&declared, &live, "another"));
        prop_assert_eq!(part(&target, 'x'), part(&live.object, 'x'));
        let both = names(&declared) + before.iter().filter(|(name, _)| after.iter().all(|(kept, _)| kept != name)).count();
        prop_assert_eq!(names(&adopted), both);
        if keeps {
            prop_assert_eq!((names(&target), part(&target, 'd').1.len()), (both, both));
        } else {
            prop_assert_eq!(part(&target, 'd'), part(&declared, 'd'));
        }
    }

    #[test]
    fn what_the_server_has_just_stored_is_never_drift(declared in any_json(), stored in any_json(), fields in any_json(), actual in any_json()) {
        let owners = json!({"managedFields": [{"manager": "trueup", "operation": "Apply", "fieldsV1": {"f:spec": fields}}]});
        let reply = json!({"metadata": owners, "spec": stored});
        let settled = Settled::from_reply(&json!({"spec": declared}), &reply);
        prop_assert_eq!(json!(settled.repair(&reply)), json!([]));
        let mut actual = json!({"metadata": owners, "spec": actual});
        let repair = settled.repair(&actual);
        json_patch::patch(&mut actual, &repair)?;
        prop_assert_eq!(json!(settled.repair(&actual)), json!([]));
    }
}
