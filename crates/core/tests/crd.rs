//! The rules of `trueup doctor`.

mod common;

use common::{any_json, seeded};
use proptest::prelude::*;
use serde_json::{Value, json};
use trueup_core::crd::Rule::*;
use trueup_core::crd::Severity::*;
use trueup_core::crd::{Crd, Rule, Severity, check_upgrade, examine};

type Expected = (Severity, Rule);

fn crd(properties: Value, version: Value) -> Value {
    let mut version = version;
    (version["name"], version["served"]) = ("v1".into(), true.into());
    version["schema"] = json!({"openAPIV3Schema": {"type": "object", "properties": properties}});
    let versions = json!([{"name": "v0", "served": false}, version]);
    json!({"metadata": {"name": "kilns.example.com"}, "spec": {"group": "example.com", "names": {"kind": "Kiln", "plural": "kilns"}, "versions": versions}})
}

fn with(properties: Value) -> Value {
    json!({"type": "object", "properties": properties})
}

#[test]
fn each_fault_is_found_once_and_its_patch_cures_it() {
    let bare = json!({"type": "object"});
    let free = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    let status = with(
        json!({"phase": {"type": "string"}, "conditions": {"type": "array", "items": with(json!({"type": {"type": "string"}}))}}),
    );
    let column = |path: &str| json!({"subresources": {"status": {}}, "additionalPrinterColumns": [{"jsonPath": path}]});
    let scale = json!({"scale": {"specReplicasPath": ".spec.size", "statusReplicasPath": ".status.phase"}});
    let no_subresource = |subresources: &Value| json!({"subresources": subresources, "additionalPrinterColumns": [{"jsonPath": ".status.phase"}]});
    let none = json!({});
    let table: [(Value, Value, Value, &[Expected]); 22] = [
        (
            json!({"spec": bare, "status": bare, "metadata": bare}),
            json!({"subresources": {"status": {}}}),
            json!(null),
            &[(Hint, NoStatusSchema)],
        ),
        (json!({"status": status}), none.clone(), json!(null), &[]),
        (json!({"status": status}), no_subresource(&none), json!(null), &[(Warning, NoStatusSubresource)]),
        (
            json!({"spec": free, "status": status}),
            no_subresource(&scale),
            json!(null),
            &[(Warning, NoStatusSubresource)],
        ),
        (json!({"spec": free}), json!({"subresources": {"status": {}}}), json!(null), &[(Hint, NoStatusSchema)]),
        (json!({"status": status}), column(r#".status.conditions[?(@.type=="a.b")].type"#), json!(null), &[]),
        (json!({"status": status}), column(r".metadata.labels.example\.com/a"), json!(null), &[]),
        (json!({"status": status}), column(".status.conditions[0].reason"), json!(null), &[(Error, PathPruned)]),
        (json!({"status": bare}), column(".status.phase"), json!(null), &[(Error, PathPruned)]),
        (
            json!({"spec": status, "status": status}),
            json!({"subresources": scale}),
            json!(null),
            &[(Error, PathPruned)],
        ),
        (
            json!({"spec": {"type": "object", "required": ["size"], "properties": {"a": free}}}),
            none.clone(),
            json!(null),
            &[(Error, RequiredPruned)],
        ),
        (json!({"spec": with(json!({"log": bare}))}), none.clone(), json!({"log": {}}), &[(Hint, BareObject)]),
        (json!({"spec": with(json!({"vendorConfig": bare}))}), none.clone(), json!(null), &[(Warning, BareObject)]),
        (
            json!({"spec": with(json!({"log": bare}))}),
            none.clone(),
            json!({"log": {"a": 1, "b": 2}}),
            &[(Error, FieldsDropped)],
        ),
        (
            json!({"spec": with(json!({"metadata": bare}))}),
            none.clone(),
            json!({"metadata": {}}),
            &[(Hint, BareObject)],
        ),
        (
            json!({"spec": with(json!({"template": with(json!({"metadata": bare}))}))}),
            none.clone(),
            json!(null),
            &[(Warning, BareObject)],
        ),
        (json!({"status": with(json!({"providerConfig": bare}))}), none.clone(), json!(null), &[(Warning, BareObject)]),
        (json!({"providerConfig": bare}), none.clone(), json!(null), &[(Warning, BareObject)]),
        (json!({"spec": {"type": "array", "required": ["name"], "items": free}}), none.clone(), json!(null), &[]),
        (json!({"status": status}), column(".status.currentPhase"), json!(null), &[(Error, PathPruned)]),
        (
            json!({"spec": with(json!({"metadata": bare}))}),
            none.clone(),
            json!({"metadata": {"labels": {}}}),
            &[(Error, FieldsDropped)],
        ),
        (
            json!({"spec": {"type": "object", "additionalProperties": status}}),
            none,
            json!({"a/b": {"phaze": "x"}}),
            &[(Error, FieldsDropped)],
        ),
    ];
    for (properties, version, spec, expected) in table {
        let mut definition = crd(properties, version);
        let objects =
            [json!({"apiVersion": "example.com/v1", "kind": "Kiln", "metadata": {"name": "a"}, "spec": spec})];
        let findings = Crd::from_json(&definition).unwrap().check(&objects);
        assert_eq!(
            findings.iter().map(|finding| (finding.severity, finding.rule)).collect::<Vec<_>>(),
            expected,
            "{definition}"
        );
        for finding in findings {
            json_patch::patch(
                &mut definition,
                &serde_json::from_value::<json_patch::Patch>(json!(finding.patch)).unwrap(),
            )
            .unwrap();
        }
        assert_eq!(Crd::from_json(&definition).unwrap().check(&objects), [], "{definition}");
    }
}

#[test]
fn an_upgrade_is_faulted_for_what_it_tightens_and_not_for_what_it_loosens() {
    let free = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    let text = |more: Value| {
        let mut schema = json!({"type": "string"});
        json_patch::merge(&mut schema, &more);
        schema
    };
    let plain = || text(json!({}));
    let requiring = json!({"type": "object", "required": ["a"], "properties": {"a": plain()}});
    let table = [
        (with(json!({"a": plain(), "b": plain()})), with(json!({"a": plain()})), (Error, FieldRemoved), "/spec/b"),
        (free, with(json!({"a": plain()})), (Warning, FieldRemoved), "/spec does not list"),
        (with(json!({"a": plain()})), requiring, (Warning, ValidationTightened), "requires a"),
        (json!({"type": "number"}), json!({"type": "integer"}), (Warning, ValidationTightened), "integer"),
        (text(json!({"enum": ["a", "b"]})), text(json!({"enum": ["a"]})), (Warning, ValidationTightened), "takes b"),
        (plain(), text(json!({"enum": ["a"]})), (Warning, ValidationTightened), "one of"),
        (
            text(json!({"maxLength": 9})),
            text(json!({"maxLength": 3})),
            (Warning, ValidationTightened),
            "maxLength of 3",
        ),
        (
            text(json!({"minLength": 1})),
            text(json!({"minLength": 3})),
            (Warning, ValidationTightened),
            "minLength of 3",
        ),
        (plain(), text(json!({"pattern": "^a"})), (Warning, ValidationTightened), "^a"),
        (
            plain(),
            text(json!({"x-kubernetes-validations": [{"rule": "self != ''"}]})),
            (Warning, ValidationTightened),
            "self !=",
        ),
    ];
    for (loose, tight, grade, words) in table {
        let [loose, tight] = [loose, tight].map(|spec| crd(json!({"spec": spec}), json!({})));
        let findings = check_upgrade(&loose, &tight);
        let is_found =
            matches!(&findings[..], [one] if (one.severity, one.rule) == grade && one.message.contains(words));
        assert!(is_found, "{words}: {findings:#?}");
        assert_eq!(check_upgrade(&tight, &loose), [], "{words}");
        assert_eq!(check_upgrade(&tight, &tight), [], "{words}");
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_crd_of_any_shape_is_examined_or_refused_and_is_no_upgrade_of_itself(part in any_json(), spec in any_json()) {
        let keywords = ["type", "items", "enum", "required", "minimum", "properties", "x-kubernetes-validations"];
        for keyword in keywords {
            let mut definition = crd(json!({"spec": {keyword: part}}), json!({"storage": true, "subresources": part}));
            json_patch::merge(&mut definition, &json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition"}));
            let object = json!({"apiVersion": "example.com/v1", "kind": "Kiln", "spec": spec});
            if let Ok(examination) = examine(&[definition.clone(), object], Some(std::slice::from_ref(&spec))) {
                prop_assert_eq!((examination.crds, examination.objects), (1, 1));
            }
            prop_assert_eq!(check_upgrade(&definition, &definition), []);
        }
    }
}
