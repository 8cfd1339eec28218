//! Stops Flux or Argo CD from acting on one of its objects, so that not even deleting that object deletes another.

use serde_json::{Value, json};

use super::Note;
use super::argocd::{APPLICATION, FINALIZER};
use super::flux::{KUSTOMIZATION, is};
use super::marks::RECONCILE;
use crate::kubernetes::object::{Gvk, ObjectKey, annotation, items, text};

/// The annotation of a detached object: `{"v": 1, "undo": MERGE PATCH}`.
pub const DETACHED: &str = "trueup.dev/detached";
const SKIP: &str = "argocd.argoproj.io/skip-reconcile";

/// The merge patch that gives a detached object back to its tool.
pub fn undo(object: &Value) -> Option<Value> {
    let mut stored: Value =
        serde_json::from_str(annotation(object, DETACHED)?).ok().filter(|it: &Value| it["v"] == 1)?;
    let mut undo = json!({});
    // It is taken from the cluster and printed as a command, so it may restore only what detaching has changed.
    for path in changed_paths(object) {
        *place(&mut undo, &path) = place(&mut stored["undo"], &path).take();
    }
    undo["metadata"]["annotations"][DETACHED] = Value::Null;
    Some(undo)
}

/// The object as it was before it was detached.
pub fn restored(mut object: Value) -> Value {
    if let Some(undo) = undo(&object) {
        json_patch::merge(&mut object, &undo);
    }
    object
}

fn changed_paths(object: &Value) -> Vec<Vec<&'static str>> {
    match is(object, APPLICATION) {
        true => vec![
            vec!["metadata", "annotations", SKIP],
            vec!["spec", "syncPolicy", "automated"],
            vec!["metadata", "finalizers"],
        ],
        false => vec![vec!["metadata", "annotations", RECONCILE], vec!["spec", "suspend"]],
    }
}

fn place<'a>(value: &'a mut Value, path: &[&str]) -> &'a mut Value {
    path.iter().fold(value, |value, name| crate::kubernetes::object::as_map(value).entry(*name).or_insert(Value::Null))
}

/// The merge patch that detaches a live object, or does so again. It fails if the object has changed since it was read.
///
/// Flux deletes nothing for an object that is suspended, and the annotation keeps a parent from resuming or pruning it.
pub fn patch(object: &Value) -> Value {
    let is_kept = |finalizer: &&Value| {
        !text(finalizer).starts_with(FINALIZER) && !text(finalizer).contains("-delete-finalizer.argocd")
    };
    let values = match is(object, APPLICATION) {
        true => vec![
            "true".into(),
            Value::Null,
            items(&object["metadata"]["finalizers"]).iter().filter(is_kept).cloned().collect(),
        ],
        false => vec!["disabled".into(), true.into()],
    };
    let mut before = restored(object.clone());
    let mut undo = json!({});
    let mut patch = json!({});
    for (path, value) in changed_paths(object).iter().zip(values) {
        *place(&mut undo, path) = place(&mut before, path).take();
        *place(&mut patch, path) = value;
    }
    patch["metadata"]["annotations"][DETACHED] = json!({"v": 1, "undo": undo}).to_string().into();
    patch["metadata"]["resourceVersion"] = object["metadata"]["resourceVersion"].clone();
    patch
}

/// Why detaching would not last, or would leave something half done.
pub fn obstacles(object: &Value) -> Vec<Note> {
    let metadata = &object["metadata"];
    let mut notes = Vec::new();
    if let Some(set) = items(&metadata["ownerReferences"]).iter().find(|owner| owner["kind"] == "ApplicationSet") {
        let name = text(&set["name"]);
        notes.push(Note::blocks(format!(
            "the ApplicationSet {name} would attach it again; delete that with --cascade=orphan"
        )));
    }
    if metadata["deletionTimestamp"].is_string() {
        notes.push(Note::blocks("it is being deleted"));
    }
    let is_busy = |it: &Value| it["type"] == "Reconciling" && it["status"] == "True" && it["reason"] == "Progressing";
    let is_reconciling =
        object["spec"]["suspend"] != true && items(&object["status"]["conditions"]).iter().any(is_busy);
    if object["operation"].is_object() || is_reconciling {
        notes.push(Note::blocks("a sync of it is under way; run this again once that has ended"));
    }
    notes
}

/// The Application or Kustomization that may declare an Application.
pub fn parent(object: &Value) -> Option<ObjectKey> {
    let own = ObjectKey::of(object);
    let labels = &object["metadata"]["labels"];
    if !is(object, APPLICATION) {
        return None;
    }
    if let Some(name) = labels["kustomize.toolkit.fluxcd.io/name"].as_str() {
        let (group, kind) = KUSTOMIZATION;
        let namespace = &labels["kustomize.toolkit.fluxcd.io/namespace"];
        return Some(Gvk::new(&format!("{group}/v1"), kind).key(text(namespace), name));
    }
    let tracked = annotation(object, "argocd.argoproj.io/tracking-id").and_then(|id| id.split(':').next());
    let named =
        tracked.or(labels["argocd.argoproj.io/instance"].as_str()).or(labels["app.kubernetes.io/instance"].as_str())?;
    let (namespace, name) = named.split_once('_').unwrap_or((&own.namespace, named));
    Some(ObjectKey { namespace: namespace.into(), name: name.into(), ..own.clone() }).filter(|parent| *parent != own)
}

/// What a parent means for its detached child, to which it may give back the finalizer that deletes.
pub fn of_parent(parent: &Value) -> Note {
    let key = ObjectKey::of(parent);
    let automated = &parent["spec"]["syncPolicy"]["automated"];
    let is_active = match is(parent, APPLICATION) {
        true => automated.is_object() && automated["enabled"] != false,
        false => parent["spec"]["suspend"] != true,
    };
    match is_active {
        true => Note::blocks(format!("the {key} declares it, and would attach it again; stop that one's sync first")),
        false => Note::differs(format!("the {key} declares it; remove it there before that one syncs again")),
    }
}
