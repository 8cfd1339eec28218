//! Each error of `trueup doctor`, beside a real API server that does the harm which it names.

use anyhow::{Context, Result, ensure};
use futures::future::try_join_all;
use serde_json::{Value, json};
use trueup_core::kubernetes::object::{items, text};
use trueup_e2e::{Space, World, eventually};
use trueup_sandbox::Folder;

use crate::command_line::offline;

const VERSION: &str = "/spec/versions/0";
const SPEC: &str = "/spec/versions/0/schema/openAPIV3Schema/properties/spec";

enum Harm {
    /// The server refuses the CRD with these words.
    CrdRefused(&'static str),
    ObjectRefused(&'static str),
    /// The stored object lacks this field.
    Lost(&'static str),
    NoSubresource(&'static str),
}

/// A sound CRD and object, and what is done to them.
struct Story {
    rule: &'static str,
    /// JSON Pointers into the CRD, each with its new value, or null to remove it.
    edits: Vec<(String, Value)>,
    /// A merge patch of the object. doctor is shown the object only if the rule is about objects.
    object: Value,
    is_upgrade: bool,
    harm: Harm,
}

fn story(rule: &'static str, edits: &[(&str, &str, Value)], object: Value, harm: Harm) -> Story {
    let edits = edits.iter().map(|(base, below, value)| (format!("{base}{below}"), value.clone())).collect();
    Story { rule, edits, object, is_upgrade: false, harm }
}

fn upgrade(rule: &'static str, edits: &[(&str, &str, Value)], harm: Harm) -> Story {
    Story { is_upgrade: true, ..story(rule, edits, json!({}), harm) }
}

fn version(name: &str, is_storage: bool, spec: Value) -> Value {
    let status = json!({"type": "object", "properties": {"count": {"type": "integer"}}});
    let schema =
        json!({"type": "object", "properties": {"spec": {"type": "object", "properties": spec}, "status": status}});
    json!({"name": name, "served": true, "storage": is_storage, "schema": {"openAPIV3Schema": schema}})
}

fn stories() -> Vec<Story> {
    let none = || json!({});
    let word = || json!({"type": "string"});
    let spec = |spec: Value| json!({"spec": spec});
    let schema =
        |schema: Value, words| story("CrdRefused", &[(SPEC, "/properties/b", schema)], none(), Harm::CrdRefused(words));
    let misfit = |schema: Value, value: Value| {
        story(
            "ObjectRefused",
            &[(SPEC, "/properties/b", schema)],
            spec(json!({"b": value})),
            Harm::ObjectRefused("spec.b"),
        )
    };
    let crd =
        |pointer, value: Value, words| story("CrdRefused", &[(pointer, "", value)], none(), Harm::CrdRefused(words));
    let column = json!([{"name": "B", "type": "string", "jsonPath": ".spec.b"}]);
    let wider = version("v2", false, json!({"a": word(), "b": word(), "size": {"type": "integer"}}));
    let in_v2 = json!({"apiVersion": "GROUP/v2", "spec": {"b": "x"}});
    vec![
        story("FieldsDropped", &[], spec(json!({"b": "x"})), Harm::Lost("/spec/b")),
        story(
            "FieldsDropped",
            &[(SPEC, "/properties/b", json!({"type": "object"}))],
            spec(json!({"b": {"c": 1}})),
            Harm::Lost("/spec/b/c"),
        ),
        story(
            "PathPruned",
            &[(VERSION, "/additionalPrinterColumns", column)],
            spec(json!({"b": "x"})),
            Harm::Lost("/spec/b"),
        ),
        story("PathPruned", &[(SPEC, "/properties/size", Value::Null)], none(), Harm::Lost("/spec/size")),
        story(
            "RequiredPruned",
            &[(SPEC, "/required", json!(["b"]))],
            spec(json!({"b": "x"})),
            Harm::ObjectRefused("spec.b: Required"),
        ),
        story("NotStored", &[("/spec/versions/1", "", wider)], in_v2.clone(), Harm::Lost("/spec/b")),
        story("NotServed", &[], in_v2, Harm::ObjectRefused("no matches for kind")),
        story("NotServed", &[], json!({"kind": "KILN"}), Harm::ObjectRefused("KILN")),
        story(
            "UnknownCrdField",
            &[("/spec/subresources", "", json!({"status": {}}))],
            none(),
            Harm::CrdRefused("unknown field"),
        ),
        story(
            "UnknownCrdField",
            &[(VERSION, "/subresource", json!({"status": {}}))],
            none(),
            Harm::CrdRefused("unknown field"),
        ),
        misfit(word(), json!(5)),
        misfit(json!({"type": "string", "enum": ["x"]}), json!("y")),
        misfit(json!({"type": "integer", "minimum": 1}), json!(0)),
        misfit(json!({"type": "string", "maxLength": 1}), json!("yy")),
        misfit(json!({"type": "array", "items": word(), "minItems": 1}), json!([])),
        crd("/metadata/name", json!("kiln.GROUP"), "metadata.name"),
        crd("/spec/scope", Value::Null, "spec.scope"),
        crd("/spec/versions/0/storage", json!(false), "storage version"),
        crd("/spec/versions/0/schema", Value::Null, "Required"),
        schema(json!({"description": "no type"}), "type: Required"),
        schema(json!({"type": "array"}), "items: Required"),
        schema(json!({"type": "object", "$ref": "#/a"}), "$ref"),
        schema(
            json!({"type": "object", "properties": {"c": word()}, "additionalProperties": word()}),
            "additionalProperties",
        ),
        schema(json!({"type": "array", "items": word(), "uniqueItems": true}), "uniqueItems"),
        upgrade("CrdRefused", &[("/spec/scope", "", json!("Cluster"))], Harm::CrdRefused("immutable")),
        upgrade("CrdRefused", &[("/spec/names/kind", "", json!("Oven"))], Harm::CrdRefused("immutable")),
        upgrade("VersionRemoved", &[(VERSION, "/name", json!("v2"))], Harm::CrdRefused("storedVersions")),
        upgrade("FieldRemoved", &[(SPEC, "/properties/a", Value::Null)], Harm::Lost("/spec/a")),
        upgrade("SubresourceRemoved", &[(VERSION, "/subresources/status", Value::Null)], Harm::NoSubresource("status")),
        upgrade("SubresourceRemoved", &[(VERSION, "/subresources/scale", Value::Null)], Harm::NoSubresource("scale")),
    ]
}

async fn play(
    space: &Space,
    group: String,
    Story { rule, edits, object: changes, is_upgrade, harm }: Story,
) -> Result<()> {
    let mut first = version("v1", true, json!({"a": {"type": "string"}, "size": {"type": "integer"}}));
    first["subresources"] =
        json!({"status": {}, "scale": {"specReplicasPath": ".spec.size", "statusReplicasPath": ".status.count"}});
    let sound = json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": "kilns.GROUP"},
        "spec": {"group": "GROUP", "scope": "Namespaced", "names": {"kind": "Kiln", "plural": "kilns"}, "versions": [first]},
    });
    let mut crd = sound.clone();
    for (path, value) in edits {
        let operation = json!([{"op": if value.is_null() { "remove" } else { "add" }, "path": path, "value": value}]);
        json_patch::patch(&mut crd, &serde_json::from_value::<json_patch::Patch>(operation)?)?;
    }
    let mut object =
        json!({"apiVersion": "GROUP/v1", "kind": "Kiln", "metadata": {"name": "a"}, "spec": {"a": "x", "size": 1}});
    json_patch::merge(&mut object, &changes);
    let [sound, crd, object] = [sound, crd, object].map(|document| document.to_string().replace("GROUP", &group));

    let is_about_objects = ["FieldsDropped", "NotStored", "NotServed", "ObjectRefused"].contains(&rule);
    let folder = Folder::new()?;
    let earlier = folder.path().join("earlier.json");
    std::fs::write(&earlier, &sound)?;
    let against = if is_upgrade { format!("--against {}", earlier.display()) } else { String::new() };
    let input = if is_about_objects { format!("{crd}\n{object}") } else { crd.clone() };
    let found = offline(&format!("doctor -o json -f - {against}"))?.stdin(input).exits(1).await?.json()?;
    let errors: Vec<&str> = items(&found["findings"])
        .iter()
        .filter(|one| one["severity"] == "error")
        .map(|one| text(&one["rule"]))
        .collect();
    ensure!(errors == [rule], "{found}");

    let apply = |document: &str| space.kubectl("apply -f -").stdin(document.to_owned());
    let create = || space.kubectl("create --validate=false -f -").stdin(object.clone());
    let url = format!("/apis/{group}/v1/namespaces/{}/kilns/a", space.namespace);
    let get = |url: &str| space.kubectl(&format!("get --raw {url}"));
    if is_upgrade {
        apply(&sound).ok().await?;
        eventually(async || create().ok().await).await?;
    }
    if let Harm::CrdRefused(words) = harm {
        return apply(&crd).exits(1).await?.says(&[words]).map(drop);
    }
    apply(&crd).ok().await?;
    eventually(async || get(&format!("/apis/{group}/v1")).ok().await).await?;
    if !is_upgrade && !matches!(harm, Harm::ObjectRefused(_)) {
        eventually(async || create().ok().await).await?;
    }
    eventually(async || match harm {
        Harm::ObjectRefused(words) | Harm::CrdRefused(words) => create().exits(1).await?.says(&[words]).map(drop),
        Harm::NoSubresource(name) => get(&format!("{url}/{name}")).exits(1).await?.says(&["NotFound"]).map(drop),
        Harm::Lost(pointer) => {
            let url = if rule == "NotStored" { url.replace("/v1/", "/v2/") } else { url.clone() };
            let stored = get(&url).ok().await?.json()?;
            ensure!(
                stored.pointer(pointer).is_none() && object.contains(pointer.rsplit('/').next().unwrap_or_default()),
                "{stored}"
            );
            Ok(())
        }
    })
    .await
}

#[tokio::test]
async fn the_server_does_the_harm_that_each_error_names() -> Result<()> {
    const AT_ONCE: usize = 3;
    let world = World::bare().await?;
    let space = &world.existing_space("default");
    let mut stories = stories().into_iter().enumerate().peekable();
    while stories.peek().is_some() {
        let plays = stories.by_ref().take(AT_ONCE).map(async |(number, story)| {
            let title = format!("story {number}, of {}", story.rule);
            play(space, format!("story-{number}.example.com"), story).await.context(title)
        });
        try_join_all(plays).await?;
    }
    Ok(())
}
