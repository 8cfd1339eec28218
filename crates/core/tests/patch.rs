//! The difference between two plain documents.

mod common;

use common::{any_json, seeded};
use proptest::prelude::*;
use serde_json::{Value, json};
use trueup_core::diff::patch;

#[test]
fn patches_turn_actual_into_desired() {
    let table = [
        (json!([0, 1, 2, 3]), json!([0, 2, 3]), json!([{"op": "remove", "path": "/1"}])),
        (json!([0, 2, 3]), json!([0, 1, 2, 3]), json!([{"op": "add", "path": "/1", "value": 1}])),
        (json!([1, 2, 3, 0]), json!([0, 1, 2, 3]), json!([{"op": "move", "from": "/3", "path": "/0"}])),
        (
            json!({"a/b": 1, "~": 2}),
            json!({}),
            json!([{"op": "remove", "path": "/a~1b"}, {"op": "remove", "path": "/~0"}]),
        ),
        (json!({"a": 2.0}), json!({"a": 2}), json!([])),
        (
            json!(9007199254740992.0),
            json!(9007199254740993_i64),
            json!([{"op": "replace", "path": "", "value": 9007199254740993_i64}]),
        ),
        (json!({"a": false}), json!({"a": 0}), json!([{"op": "replace", "path": "/a", "value": 0}])),
        (json!({"a": null}), json!({}), json!([{"op": "remove", "path": "/a"}])),
        (json!([{"a": 1, "b": 1}]), json!([{"a": 1, "b": 2}]), json!([{"op": "replace", "path": "/0/b", "value": 2}])),
    ];
    for (actual, desired, expected) in table {
        assert_eq!(json!(patch(&actual, &desired)), expected, "{actual} to {desired}");
    }
}

#[test]
fn long_lists_with_edits_at_both_ends_get_one_operation_for_each() {
    let actual: Vec<Value> = (0..10_000).map(Value::from).collect();
    assert_eq!(patch(&json!(actual), &json!([&actual[1..5000], &actual[5001..9999]].concat())).len(), 3);
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn applying_the_patch_to_actual_gives_desired(mut actual in any_json(), desired in any_json()) {
        let operations = patch(&actual, &desired);
        json_patch::patch(&mut actual, &operations)?;
        prop_assert_eq!(&actual, &desired);
        prop_assert!(patch(&actual, &desired).is_empty());
    }

    #[test]
    fn the_same_holds_for_named_items_in_any_order(lists in [named_items(), named_items()]) {
        let [mut actual, desired] = lists;
        let operations = patch(&actual, &desired);
        json_patch::patch(&mut actual, &operations)?;
        prop_assert_eq!(actual, desired);
    }

    #[test]
    fn one_list_edit_is_one_operation(list in prop::collection::vec(any_json(), 1..12), from: prop::sample::Index, to: prop::sample::Index) {
        let mut shorter = list.clone();
        let item = shorter.remove(from.index(list.len()));
        prop_assert_eq!(patch(&json!(list), &json!(shorter)).len(), 1);
        prop_assert_eq!(patch(&json!(shorter), &json!(list)).len(), 1);
        shorter.insert(to.index(list.len()), item);
        prop_assert_eq!(patch(&json!(list), &json!(shorter)).len(), usize::from(list != shorter));
    }
}

fn named_items() -> impl Strategy<Value = Value> {
    let items = prop::collection::btree_map("[a-f]", 0..3, 0..6).prop_map(Vec::from_iter).prop_shuffle();
    items.prop_map(|items| items.into_iter().map(|(name, value)| json!({"name": name, "value": value})).collect())
}
