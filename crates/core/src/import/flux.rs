//! Translates the Kustomizations of Flux, and what its HelmReleases have in common with them.

use serde_json::{Value, json};

use super::fields::Fields;
use super::flux_sources::{self, Sources, folder};
use super::{Translation, flux_release};
use crate::kubernetes::object::{Gvk, ObjectKey, is_zero, items, text};

pub const KUSTOMIZATION: (&str, &str) = ("kustomize.toolkit.fluxcd.io", "Kustomization");
pub const RELEASE: (&str, &str) = ("helm.toolkit.fluxcd.io", "HelmRelease");

pub fn is(object: &Value, (group, kind): (&str, &str)) -> bool {
    let gvk = Gvk::of(object);
    gvk.group == group && gvk.kind == kind
}

/// The source that an object names, if any.
pub fn source_of(object: &Value) -> Option<ObjectKey> {
    let spec = &object["spec"];
    let references = [&spec["sourceRef"], &spec["chartRef"], &spec["chart"]["spec"]["sourceRef"]];
    let reference = references.into_iter().find(|reference| reference.is_object())?;
    Some(flux_sources::key_of(reference, text(&object["metadata"]["namespace"])))
}

/// Each Kustomization and HelmRelease among `objects`, which has their sources too.
pub fn translate(objects: &[Value]) -> Vec<Translation> {
    let translate = |object: &Value| {
        let mut translation = Translation::of(object);
        let namespace = translation.original.namespace.clone();
        let mut spec = Fields::new("spec.", &object["spec"]);
        let sources = Sources { objects, namespace: &namespace };
        let bundle = if is(object, RELEASE) {
            translation.name = release_bundle(objects, &namespace, &translation.name);
            flux_release::translate(&mut spec, &sources, &mut translation)
        } else {
            kustomization(&mut spec, &sources)
        };
        let bundle = bundle.and_then(|bundle| with_common_settings(bundle, &mut spec, object, objects));
        translation.inventory =
            items(&object["status"]["inventory"]["entries"]).iter().filter_map(inventory_key).collect();
        match bundle {
            Some(bundle) => {
                translation.notes.extend(spec.into_notes());
                let cascades = bundle["deletionPolicy"].is_null();
                translation.orphaning(bundle, cascades)
            }
            None => Translation { notes: [translation.notes, spec.notes].concat(), ..translation },
        }
    };
    objects.iter().filter(|object| is(object, KUSTOMIZATION) || is(object, RELEASE)).map(translate).collect()
}

/// A Kustomization often declares a HelmRelease of its own name.
fn release_bundle(objects: &[Value], namespace: &str, name: &str) -> String {
    let is_namesake = |it: &Value| it["metadata"]["namespace"] == namespace && it["metadata"]["name"] == name;
    match objects.iter().any(|object| is(object, KUSTOMIZATION) && is_namesake(object)) {
        true => format!("{name}-release"),
        false => name.into(),
    }
}

/// Reads `NAMESPACE_NAME_GROUP_KIND`, in which a colon of the name is two underscores.
fn inventory_key(entry: &Value) -> Option<ObjectKey> {
    let (namespace, rest) = text(&entry["id"]).split_once('_')?;
    let (rest, kind) = rest.rsplit_once('_')?;
    let (name, group) = rest.rsplit_once('_')?;
    Some(ObjectKey {
        group: group.into(),
        kind: kind.into(),
        namespace: namespace.into(),
        name: name.replace("__", ":"),
    })
}

fn kustomization(spec: &mut Fields, sources: &Sources) -> Option<Value> {
    let mut source = sources.take(spec, "sourceRef", sources.namespace)?;
    source["path"] = json!(folder(text(&spec.take("path"))));
    source["patches"] = spec.patches("patches").into();
    let unknown = ["components", "images", "namePrefix", "nameSuffix"];
    spec.refuse(&unknown, "put it in the kustomization.yaml at `path`");
    spec.skip(&["ignoreMissingComponents", "retryInterval", "wait"]);
    source["targetNamespace"] = spec.take("targetNamespace");
    if source["targetNamespace"].is_string() {
        spec.differs("targetNamespace", "it is set, but moves only objects that name no namespace");
    }
    let variables = spec.take("postBuild.substitute");
    let entries = spec.list("postBuild.substituteFrom");
    source["variables"] = variables;
    source["variablesFrom"] = entries.iter().map(|entry| input(spec, "postBuild.substituteFrom", entry)).collect();
    if let Some(provider) = spec.text("decryption.provider") {
        match spec.text("decryption.secretRef.name").filter(|_| provider == "sops") {
            Some(name) => source["decrypt"] = json!({"secretName": name}),
            None => spec.blocks("decryption", "trueup decrypts only with age keys from a Secret"),
        }
    }
    spec.lose(
        &["force"],
        "a change to an immutable field stops the rollout, unless the object has trueup.dev/recreate",
    );
    spec.lose(&["healthChecks"], "the health of every object of the Bundle counts, and of no other");
    let prunes = spec.flag("prune").is_some();
    let deletes = spec.text("deletionPolicy").filter(|it| it != "MirrorPrune").map_or(prunes, |it| it != "Orphan");
    Some(
        json!({"source": source, "prune": (!prunes).then_some(false), "deletionPolicy": (!deletes).then_some("Orphan")}),
    )
}

/// An entry of `variablesFrom` or `valuesFrom`.
pub(super) fn input(spec: &mut Fields, path: &str, entry: &Value) -> Value {
    if entry["optional"] == true {
        spec.differs(
            &format!("{path}[].optional"),
            &format!("the {} {} must exist", text(&entry["kind"]), text(&entry["name"])),
        );
    }
    json!({if entry["kind"] == "Secret" { "secret" } else { "configMap" }: entry["name"]})
}

fn with_common_settings(mut bundle: Value, spec: &mut Fields, object: &Value, objects: &[Value]) -> Option<Value> {
    if spec.refuse(&["kubeConfig"], "trueup manages only the cluster that it runs in") {
        return None;
    }
    let own_namespace = text(&object["metadata"]["namespace"]);
    let dependencies = spec.list("dependsOn");
    if dependencies.iter().any(|dependency| !is_zero(&dependency["readyExpr"])) {
        spec.differs("dependsOn[].readyExpr", "a Bundle waits until the other is Ready");
    }
    let depend = |dependency: &Value| {
        let namespace = dependency["namespace"].as_str().unwrap_or(own_namespace);
        let name = text(&dependency["name"]);
        let name = if is(object, RELEASE) { release_bundle(objects, namespace, name) } else { name.into() };
        json!({"name": if namespace == own_namespace { name } else { format!("{namespace}/{name}") }})
    };
    bundle["dependsOn"] = dependencies.iter().map(depend).collect();
    bundle["serviceAccountName"] = spec.take("serviceAccountName");
    bundle["suspend"] = json!(spec.flag("suspend"));
    if let Some(timeout) = spec.duration("timeout") {
        bundle["rollout"]["timeout"] = json!(timeout);
    }
    let mut metadata = spec.take("commonMetadata");
    if metadata.is_object() && !is_zero(&metadata) {
        metadata["name"] = "any".into();
        let patch = json!({"apiVersion": "v1", "kind": "Any", "metadata": metadata}).to_string();
        let patches = items(&bundle["source"]["patches"]).iter().cloned();
        bundle["source"]["patches"] = patches.chain([json!({"patch": patch, "target": {"name": ".*"}})]).collect();
    }
    spec.lose(&["healthCheckExprs"], "write them as `health` rules, in which the object is `self`");
    // Drift is repaired as it happens.
    spec.skip(&["interval"]);
    Some(bundle)
}
