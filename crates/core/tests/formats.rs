//! What a release has stored in a cluster must open in every later one. The fixtures are never regenerated.

use serde_json::{Value, json};
use trueup_core::bundle::{BundleSpec, BundleStatus};
use trueup_core::events::Record;
use trueup_core::model::declaration::Content;
use trueup_core::model::live::Live;
use trueup_core::model::revision;
use trueup_core::model::tracking::Tracking;

fn fixture(text: &str) -> Value {
    serde_json::from_str(text).unwrap()
}

#[test]
fn a_bundle_its_revision_and_its_tracking_open_whole() {
    let bundle = fixture(include_str!("formats/bundle-v1alpha1.json"));
    let spec: BundleSpec = serde_json::from_value(bundle["spec"].clone()).unwrap();
    let status: BundleStatus = serde_json::from_value(bundle["status"].clone()).unwrap();
    assert_eq!((&json!(spec), &json!(status)), (&bundle["spec"], &bundle["status"]));

    let part = revision::part_of(&fixture(include_str!("formats/revision-1.json")), "shop").unwrap();
    let content = Content::read(revision::unpack(&spec.packed.unwrap().current, &part).unwrap(), "default", None);
    let kinds: Vec<_> = content.declarations.iter().map(|declaration| &declaration.key.kind).collect();
    assert_eq!(kinds, ["ServiceAccount", "Deployment", "Service"]);

    let account = Live::new(fixture(include_str!("formats/tracking-1.json")));
    let tracking = account.tracked_by(bundle["metadata"]["uid"].as_str().unwrap()).unwrap();
    assert_eq!(tracking.pull_secrets, ["depot"]);
    // With another digest, an upgrade would write every object again.
    assert_eq!(tracking.digest, content.declarations[0].digest);
}

#[test]
fn what_protects_an_object_keeps_its_stored_form() {
    let stored = json!({
        "v": 1, "bundle": "shop/app", "uid": "1", "object": "apps/Deployment/shop/web", "digest": "2", "keep": "OnPrune",
        "since": 3, "used": ["ConfigMap/old"], "owners": ["4"], "carried": ["/spec/replicas"], "ignored": ["/spec/a"],
        "at": 5, "hook": "pre-upgrade/5-0123456789/0",
    });
    assert_eq!(json!(serde_json::from_value::<Tracking>(stored.clone()).unwrap()), stored);

    let record = json!({"kind": "Secret", "name": "a", "keep": "OnDeletion", "scaled": true, "replacedAt": "2", "awaited": true});
    let stored = json!({"records": [record], "prunedGeneration": 3, "orphaning": true});
    let status: BundleStatus = serde_json::from_value(stored.clone()).unwrap();
    assert_eq!((json!(status.records), status.pruned_generation, status.orphaning), (json!([record]), 3, true));
}

#[test]
fn the_record_of_rollouts_opens_whole_and_a_later_format_is_kept() {
    let mut stored = fixture(include_str!("formats/rollout-1.json"));
    let status: BundleStatus = serde_json::from_value(json!({"rollout": stored})).unwrap();
    assert_eq!(json!(status.rollouts().unwrap()), stored);

    stored["format"] = 2.into();
    stored["new"] = true.into();
    let status: BundleStatus = serde_json::from_value(json!({"rollout": stored})).unwrap();
    assert_eq!((status.rollouts(), &json!(status)["rollout"]), (None, &stored));
}

#[test]
fn an_event_opens_whole_and_only_in_its_bundles_namespace() {
    let mut event = fixture(include_str!("formats/event-1.json"));
    let stored = fixture(event["metadata"]["annotations"]["trueup.dev/record"].as_str().unwrap());
    assert_eq!(json!(Record::from_event(&event).unwrap()), stored);
    event["metadata"]["namespace"] = "another".into();
    assert_eq!(Record::from_event(&event), None);
}
