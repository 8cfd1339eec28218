//! Finds the fields that a chart renders differently each time, such as a password that it does not look up.

use std::collections::{BTreeMap, HashSet};

use serde_json::Value;
use serde_json::value::to_raw_value;

use super::cluster::{Answer, ClusterView, Lookup};
use super::discovery::Discovery;
use crate::diff::changes;
use crate::kubernetes::object::{Document, Gvk, ObjectKey, map_at};
use crate::model::declaration::{Content, Declaration, Dialect, key_of};
use crate::text::{line, some_of};

/// Each object, with the lookup that would find it.
pub fn by_lookup(discovery: &Discovery, objects: &[Document], namespace: &str) -> BTreeMap<Lookup, Value> {
    let with_lookup = |declaration: Declaration| {
        let mut declared = declaration.body.parse().ok()?;
        let gvk = Gvk::of(&declared);
        let (plural, is_namespaced) = discovery.resource(&gvk)?;
        let ObjectKey { namespace, name, .. } = declaration.key;
        let namespace = if is_namespaced { namespace } else { String::new() };
        map_at(&mut declared, &["metadata"]).insert("namespace".into(), namespace.as_str().into());
        Some((Lookup { api_version: gvk.api_version(), plural: plural.into(), namespace, name }, declared))
    };
    Content::read(objects, namespace, None).declarations.into_iter().filter_map(with_lookup).collect()
}

/// The answers about Secrets and ConfigMaps that would gain an object or a key once `objects` are applied.
pub fn pending_answers(view: &ClusterView, objects: &[Document], namespace: &str) -> BTreeMap<Lookup, Answer> {
    let holds_values = |it: &Lookup| it.api_version == "v1" && ["secrets", "configmaps"].contains(&it.plural.as_str());
    if !view.answers.keys().any(holds_values) {
        return BTreeMap::new();
    }
    let pending = |(lookup, mut declared): (Lookup, Value)| {
        if !holds_values(&lookup) {
            return None;
        }
        match view.answers.get(&lookup)? {
            Answer::Forbidden(_) => return None,
            Answer::Absent => {}
            Answer::Found(live) => {
                let live: Value = serde_json::from_str(live.get()).ok()?;
                declared["data"].as_object()?.keys().find(|key| live["data"].get(key).is_none())?;
                json_patch::merge(&mut declared, &live);
            }
        }
        Some((lookup, Answer::Found(to_raw_value(&declared).ok()?)))
    };
    by_lookup(&Discovery::of(view), objects, namespace).into_iter().filter_map(pending).collect()
}

/// The cluster as it will be once the objects are applied. A chart then finds the password that it has just made.
pub fn as_if_applied(view: &ClusterView, objects: &[Document], namespace: &str) -> ClusterView {
    let mut applied = view.clone();
    for (lookup, declared) in by_lookup(&Discovery::of(view), objects, namespace) {
        let Some(answer) = applied.answers.get_mut(&lookup) else { continue };
        let mut live = match answer {
            Answer::Found(live) => serde_json::from_str(live.get()).unwrap_or_default(),
            Answer::Absent => Value::Null,
            Answer::Forbidden(_) => continue,
        };
        json_patch::merge(&mut live, &declared);
        *answer = to_raw_value(&live).map_or(Answer::Absent, Answer::Found);
    }
    applied
}

/// Names what differs between two renders, and gives no value. Of hooks, which are made anew anyway, only Secrets count.
pub fn warning(first: &[Document], second: &[Document]) -> Option<String> {
    let only_in = |own: &[Document], other: &[Document]| -> BTreeMap<ObjectKey, Value> {
        let other: HashSet<_> = other.iter().map(|object| &object.0).collect();
        let differing = own.iter().filter(|object| !other.contains(&object.0)).filter_map(|object| object.parse().ok());
        let is_lasting = |object: &Value| Dialect::of(object).is_none() || object["kind"] == "Secret";
        differing.filter(is_lasting).map(|object| (key_of(&object), object)).collect()
    };
    let (first, second) = (only_in(first, second), only_in(second, first));
    let describe = |(key, object): (&ObjectKey, &Value)| match second.get(key) {
        Some(other) => {
            let paths: Vec<String> =
                changes(object, other).iter().map(|change| line(&change.path.to_string(), 120)).collect();
            format!("{key} ({})", some_of(&paths))
        }
        None => format!("{key} (all of it)"),
    };
    let unstable: Vec<String> = first.iter().map(describe).collect();
    (!unstable.is_empty()).then(|| {
        format!(
            "the chart gives other values at each render, so the next will change {}; set them in its values, or `ignore` them",
            some_of(&unstable)
        )
    })
}
