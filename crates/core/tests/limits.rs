//! Input that is made to be costly. Without its bound, each of these takes gigabytes or does not end.

use std::io::Write;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use flate2::Compression;
use flate2::write::GzEncoder;
use jiff::Timestamp;
use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};
use trueup_core::bundle::ManualAdditions;
use trueup_core::bundle::{Options, Revision};
use trueup_core::crd::Schema;
use trueup_core::diff::{Path, Settled};
use trueup_core::health::{HealthReason, Rule};
use trueup_core::kubernetes::api_error::ApiError;
use trueup_core::kubernetes::object::Document;
use trueup_core::manifest::{MAX_DEPTH, MAX_VALUES, Reader};
use trueup_core::model::bundle_id::BundleId;
use trueup_core::model::declaration::{Content, flatten};
use trueup_core::model::live::Live;
use trueup_core::model::revision::{MAX_OBJECTS, pack, unpack};
use trueup_core::plan::apply::{History, Plan};
use trueup_core::plan::conflict_search::ConflictSearch;
use trueup_core::plan::preview::Preview;

/// Only a test whose bound is broken waits this long.
const PATIENCE: Duration = Duration::from_secs(120);

/// Runs a test on a thread of its own, so that work without end fails it instead of hanging the run.
fn must_end(test: fn()) {
    let (ended, ending) = mpsc::channel();
    std::thread::spawn(move || {
        test();
        ended.send(())
    });
    match ending.recv_timeout(PATIENCE) {
        Ok(()) => {}
        Err(RecvTimeoutError::Timeout) => panic!("it has not ended after {PATIENCE:?}"),
        Err(RecvTimeoutError::Disconnected) => panic!("it has failed as shown above"),
    }
}

fn object(kind: &str, spec: Value) -> Value {
    json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": "it"}, "spec": spec})
}

fn owned(mut object: Value, manager: &str, spec: Value) -> Value {
    object["metadata"]["managedFields"] = json!([{"manager": manager, "fieldsV1": {"f:spec": spec}}]);
    object
}

fn plan<'a>(declared: &Value, live: &'a Live) -> Plan<'a> {
    let content = Content::read(&[Document::new(declared)], "", None);
    Plan::new(&content.declarations[0], &BundleId::default(), &Options::default(), None, Some(live), History::default())
        .unwrap()
}

fn numbered(count: usize, name: impl Fn(usize) -> String, value: Value) -> Value {
    (0..count).map(|index| (name(index), value.clone())).collect::<Map<_, _>>().into()
}

#[test]
fn a_revision_that_unpacks_to_gigabytes_is_refused() {
    must_end(|| {
        let line = [&[b' '; 1 << 20][..], b"\n"].concat();
        let mut packer = GzEncoder::new(Vec::new(), Compression::default());
        let [_, start, end] = [(); 3].map(|()| {
            packer.write_all(&line).and_then(|()| packer.flush()).unwrap();
            packer.get_ref().len()
        });
        // The blocks of the third line refer only to what every line has before it, so they can be repeated.
        let packed = [&packer.get_ref()[..start], &packer.get_ref()[start..end].repeat(4096)].concat();
        let empty = pack("shop", &[], 0, Timestamp::UNIX_EPOCH).unwrap().revision;
        let revision = Revision { digest: hex::encode(Sha256::digest(&packed)), ..empty };
        assert_eq!(unpack(&revision, &packed).unwrap_err(), "it has over 100000 objects or 128 MiB");
    });
}

#[test]
fn the_items_of_lists_count_against_the_limit_on_objects() {
    must_end(|| {
        let list = Document::new(&json!({"kind": "List", "items": vec![0; MAX_OBJECTS / 2]}));
        assert_eq!(Content::read(vec![list.clone(); 2], "", None).flaws.len(), MAX_OBJECTS);
        let refused = Content::unreadable("it has over 100000 objects; split it into several".into());
        assert_eq!(Content::read(vec![list; 1000], "", None), refused);
    });
}

#[test]
fn a_list_does_not_copy_a_huge_kind_or_version_into_each_item() {
    must_end(|| {
        let huge = "x".repeat(1 << 20);
        let list = json!({"apiVersion": huge, "kind": format!("{huge}List"), "items": vec![json!({}); 100_000]});
        assert_eq!(flatten(list).take_while(|item| *item == json!({})).count(), 100_000);
    });
}

#[test]
fn a_manifest_that_is_too_deep_or_expands_too_far_is_refused() {
    must_end(|| {
        let nested = |depth| format!("{}{}", "[".repeat(depth), "]".repeat(depth));
        let read = |text: &str| Reader::default().read(text.as_bytes(), |_, _| Ok(()));
        let table = [
            (nested(100_000), "nested more than"),
            (format!("--- {}", nested(MAX_DEPTH + 1)), "nested more than"),
            ("- ".repeat(100_000), "nested more than"),
            (format!("a: &a {}\nb: [[*a]]", nested(MAX_DEPTH - 1)), "nested more than"),
            (format!("[{}0]", "[],".repeat(MAX_VALUES / 4)), "values"),
            (format!("a: &a {}\nb: [{}]", "x".repeat(1 << 20), "*a,".repeat(10_000)), "aliases expand"),
        ];
        for (text, cause) in table {
            let error = read(&text).unwrap_err();
            assert!(error.cause.contains(cause), "{}: {error}", &text[..20]);
        }
        assert_eq!(read(&format!("--- {}", nested(MAX_DEPTH))), Ok(()));
    });
}

#[test]
fn patterns_count_against_the_cost_of_a_rule() {
    must_end(|| {
        let kiln = object("Kiln", json!({"names": vec!["a"; 2000], "text": "ab".repeat(200_000)}));
        let table = [
            (r"self.spec.names.all(n, n.matches('^\\w{1,20}$') && matches(n, 'a'))", HealthReason::Healthy),
            ("self.spec.names[0].matches('(')", HealthReason::Progressing),
            (r"self.spec.names.all(n, !n.matches('\\w{9999}'))", HealthReason::Degraded),
            ("self.spec.text.matches('[ab]*a[ab]{9999}c')", HealthReason::Degraded),
            ("'a'.matches(self.spec.text)", HealthReason::Degraded),
        ];
        for (expression, reason) in table {
            let health = Rule::compile(expression, None).unwrap().assess(&kiln);
            assert_eq!(health.reason, reason, "{expression}: {}", health.message);
        }
    });
}

#[test]
fn managed_fields_that_give_a_list_thousands_of_keys_do_not_stop_its_repair() {
    must_end(|| {
        let mut keys = numbered(40_000, |index| format!(r#"k:{{"key{index}":0}}"#), json!({}));
        keys[r#"k:{"name":0}"#] = json!({});
        let list = |from: usize| object("Kiln", (from..40_000).map(|index| json!({"name": index})).collect());
        let settled = Settled::from_reply(&list(0), &owned(list(0), "forger", keys));
        assert_eq!(json!(settled.repair(&list(1))), json!([{"op": "add", "path": "/spec/0", "value": {"name": 0}}]));
    });
}

#[test]
fn copies_of_items_at_every_level_of_nested_lists_are_removed() {
    must_end(|| {
        let (mut declared, mut actual, mut fields) = (json!(1), json!(2), json!({}));
        for _ in 0..40 {
            declared = json!([{"name": "a", "inner": declared}]);
            actual = json!([{"name": "a", "inner": actual}, {"name": "a"}]);
            fields = json!({r#"k:{"name":"a"}"#: {"f:inner": fields}});
        }
        let (declared, mut actual) = (object("Kiln", declared), object("Kiln", actual));
        let repair = Settled::from_reply(&declared, &owned(declared.clone(), "forger", fields)).repair(&actual);
        json_patch::patch(&mut actual, &repair).unwrap();
        assert_eq!(actual, declared);
    });
}

#[test]
fn more_drift_than_is_reported_is_still_repaired_at_once() {
    must_end(|| {
        let fields = |value: u8| object("Kiln", numbered(3000, |index| index.to_string(), value.into()));
        assert_eq!(Settled::from_reply(&fields(1), &fields(1)).repair(&fields(2)).len(), 3000);
    });
}

#[test]
fn only_the_first_additions_are_reported() {
    must_end(|| {
        let added = |key: &str| {
            let spec = json!({key: numbered(30_000, |index| index.to_string(), 1.into())});
            let fields = json!({format!("f:{key}"): numbered(30_000, |index| format!("f:{index}"), json!({}))});
            let live = Live::new(owned(object("Kiln", spec), "kubectl-edit", fields));
            Preview::new(&plan(&object("Kiln", json!({})), &live), &live, None, ManualAdditions::Keep).added.len()
        };
        assert_eq!(added("short"), 1000);
        assert_eq!(added(&"x".repeat(1 << 20)), 16);
    });
}

#[test]
fn a_flood_of_pull_secrets_is_left_alone() {
    must_end(|| {
        let declared = object("ServiceAccount", json!({}));
        let mut flooded = declared.clone();
        flooded["imagePullSecrets"] = (0..60_000).map(|index| json!({"name": index.to_string()})).collect();
        let live = Live::new(flooded);
        let plan = plan(&declared, &live);
        assert_eq!(plan.yielded, [Path::parse("/imagePullSecrets")]);
        assert_eq!(plan.rewrite(&live, None).target["imagePullSecrets"], live.object["imagePullSecrets"]);
    });
}

#[test]
fn only_the_first_pruned_fields_under_a_huge_key_are_reported() {
    must_end(|| {
        let schema: Schema = serde_json::from_value(json!({"additionalProperties": {"type": "object"}})).unwrap();
        let object = json!({"x".repeat(1 << 20): numbered(30_000, |index| index.to_string(), 1.into())});
        assert_eq!(schema.pruned(&object).len(), 16);
    });
}

#[test]
fn a_huge_key_is_in_a_patch_once() {
    must_end(|| {
        let below = |first: usize| json!({"k".repeat(100_000): (first..first + 1000).collect::<Value>()});
        assert_eq!(trueup_core::diff::patch(&below(0), &below(1000)).len(), 1);
    });
}

#[test]
fn a_list_whose_items_each_have_a_key_of_their_own_is_repaired() {
    must_end(|| {
        let keys = numbered(30_000, |index| format!(r#"k:{{"key{index}":0}}"#), json!({}));
        let list =
            |from: usize| object("Kiln", (from..30_000).map(|index| json!({format!("key{index}"): 0})).collect());
        let settled = Settled::from_reply(&list(0), &owned(list(0), "forger", keys));
        let mut actual = list(1);
        let repair = settled.repair(&actual);
        json_patch::patch(&mut actual, &repair).unwrap();
        assert_eq!((repair.len(), actual), (1, list(0)));
    });
}

#[test]
fn the_search_for_obstacles_gives_up_on_a_crowded_item_whatever_its_name() {
    must_end(|| {
        for name in ["short".into(), "x".repeat(1 << 20)] {
            let mut item = numbered(30_000, |index| index.to_string(), 1.into());
            item["name"] = name.as_str().into();
            let live = Live::new(owned(object("Kiln", json!([item])), "forger", json!({r#"k:{"name":"a"}"#: {}})));
            let plan = plan(&object("Kiln", json!([{"name": name}])), &live);
            let causes = vec![json!({"field": "spec[0]", "reason": "FieldValueInvalid"}); 64];
            let refusal = ApiError::from_status(422, &json!({"details": {"causes": causes}}), false);
            let rewrite = plan.rewrite(&live, None);
            let mut clearing =
                ConflictSearch::new(&live, &plan, (rewrite.target, rewrite.declared), None, refusal.clone());
            assert!(!clearing.refused(&refusal) && clearing.removed().len() < 100);
        }
    });
}
