//! Finds the fields that a chart renders differently each time, such as a password that it does not look up.

use std::collections::{BTreeMap, HashSet};

use serde_json::Value;
use serde_json::value::to_raw_value;

use super::cluster::{Answer, ClusterView, Lookup};
use super::discovery::Discovery;
use crate::diff::changes;
use crate::kubernetes::object::{Document, Gvk, ObjectKey, map_at};
use crate::model::declaration::{Content, Dialect, key_of};
use crate::text::{line, some_of};

/// The cluster as it will be once the objects are applied. A chart then finds the password that it has just made.
pub fn as_if_applied(view: &ClusterView, objects: &[Document], namespace: &str) -> ClusterView {
    let (mut applied, discovery) = (view.clone(), Discovery::of(view));
    for declaration in Content::read(objects, namespace, None).declarations {
        let Ok(mut declared) = declaration.body.parse() else { continue };
        let gvk = Gvk::of(&declared);
        let Some((plural, is_namespaced)) = discovery.resource(&gvk) else { continue };
        let ObjectKey { namespace, name, .. } = declaration.key;
        let namespace = if is_namespaced { namespace } else { String::new() };
        map_at(&mut declared, &["metadata"]).insert("namespace".into(), namespace.as_str().into());
        let lookup = Lookup { api_version: gvk.api_version(), plural: plural.into(), namespace, name };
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
