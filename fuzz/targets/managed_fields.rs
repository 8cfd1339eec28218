//! Drift, repair and handover, by `managedFields` that are true to their object and by ones that are not.
#![no_main]

use serde_json::{Value, json};
use trueup_core::bundle::ManualAdditions;
use trueup_core::diff::{Settled, changes};
use trueup_core::kubernetes::object::{Document, items};
use trueup_core::model::declaration::Content;
use trueup_core::model::live::Live;
use trueup_core::plan::apply::{History, Plan};
use trueup_core::plan::preview::Preview;
use trueup_fuzz::{Dice, applied, bundle, deployment, options, stored};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let mut dice = Dice::new(input);
    let mut declared = deployment("a");
    declared["spec"] = dice.edited(declared["spec"].take());
    let mut reply = stored(declared.clone(), 1, &[("trueup", &declared)]);
    let edited = dice.edited(declared.clone());
    let editor = dice.pick(&["kubectl-edit", "operator", "trueup-orphaned"]);
    let mut actual = stored(edited.clone(), 2, &[("trueup", &declared), (editor, &edited)]);

    let settled = Settled::from_reply(&declared, &reply);
    assert_eq!(json!(settled.repair(&reply)), json!([]), "the reply to {declared} has drift");
    let repaired = applied(&actual, json!(settled.repair(&actual)));
    assert_eq!(json!(settled.repair(&repaired)), json!([]), "one repair of {edited} to {declared} is not enough");

    // Whoever may write an object may also write its `managedFields`.
    for object in [&mut reply, &mut actual] {
        let managed = &mut object["metadata"]["managedFields"];
        *managed = dice.edited(managed.take());
    }
    applied(&actual, json!(Settled::from_reply(&declared, &reply).repair(&actual)));
    let live = Live::new(actual.clone());
    hand_over(&live);
    plan(&mut dice, &declared, &live, &Live::new(reply));

    let changed = changes(&declared, &live.object).into_iter().map(|change| change.path);
    for manager in live.blame(changed).into_iter().filter_map(|(_, manager)| manager) {
        assert_ne!(manager, "trueup");
    }
});

fn hand_over(live: &Live) {
    let disowned = applied(&live.object, live.disowning_patch());
    assert!(items(&disowned["metadata"]["managedFields"]).iter().all(|entry| entry["manager"] != "trueup"));
    assert_eq!(disowned["spec"], live.object["spec"]);
}

fn plan(dice: &mut Dice, declared: &Value, live: &Live, reply: &Live) {
    let content = Content::read(&[Document::new(declared)], "ns", None);
    let plan = Plan::new(
        &content.declarations[0],
        &bundle(),
        &options(dice, "Deployment"),
        None,
        Some(live),
        History::default(),
    )
    .unwrap();
    assert_eq!(plan.body()["metadata"]["name"], "a");
    let before = dice.flip().then(|| trueup_core::diff::FieldSet::parse(&dice.value(3)));
    let preview = Preview::new(&plan, live, Some(reply), ManualAdditions::Remove);
    for target in [plan.rewrite(live, before.as_ref()).target, preview.target] {
        assert_eq!(applied(&live.object, json!(trueup_core::diff::patch(&live.object, &target))), target);
    }
}
