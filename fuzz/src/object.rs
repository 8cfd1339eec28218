//! Objects as a person declares them, and as a server might store them.

use serde_json::{Map, Value, json};
use trueup_core::bundle::{Ignore, ManualAdditions, Options};
use trueup_core::kubernetes::object::map_at;
use trueup_core::model::bundle_id::BundleId;

use crate::Dice;

pub fn bundle() -> BundleId {
    BundleId { namespace: "ns".into(), name: "app".into(), uid: "bundle".into() }
}

/// It has a keyed list, one with two keys, a set and an atomic list.
pub fn deployment(name: &str) -> Value {
    let ports = json!([{"port": 53, "protocol": "TCP"}, {"port": 53, "protocol": "UDP"}]);
    let containers = json!([{"name": "a", "ports": ports, "args": [[1], [2]]}, {"name": "b", "resources": {}}]);
    json!({
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": name, "namespace": "ns", "annotations": {"a": "b"}, "finalizers": ["a", "b"]},
        "spec": {"replicas": 2, "paused": false, "template": {"spec": {"containers": containers}}},
    })
}

pub fn options(dice: &mut Dice, kind: &str) -> Options {
    let path = |dice: &mut Dice| {
        let start = dice.pick(&["", "/spec", "/spec/template/spec/containers", "/spec/template/spec/containers/*"]);
        (0..dice.below(3)).fold(format!("{start}/{}", dice.word()), |path, _| format!("{path}/{}", dice.word()))
    };
    let mut options = Options::default();
    options.manual_additions = dice.pick(&[ManualAdditions::Keep, ManualAdditions::Remove]);
    options.ignore.push(Ignore {
        kind: kind.into(),
        name: None,
        paths: (0..dice.below(3)).map(|_| path(dice)).collect(),
    });
    options
}

/// `object` at a version, with `managedFields` by which each manager owns the fields of its own document.
pub fn stored(mut object: Value, version: usize, managers: &[(&str, &Value)]) -> Value {
    let entry = |(manager, owned): &(&str, &Value)| {
        let operation = if *manager == "trueup" { "Apply" } else { "Update" };
        json!({"manager": manager, "operation": operation, "apiVersion": "apps/v1", "fieldsV1": fields(owned)})
    };
    let metadata = map_at(&mut object, &["metadata"]);
    metadata.insert("uid".into(), "object".into());
    metadata.insert("resourceVersion".into(), version.to_string().into());
    metadata.insert("managedFields".into(), managers.iter().map(entry).collect());
    object
}

fn fields(value: &Value) -> Value {
    let item = |item: &Value| {
        let key = match (&item["name"], &item["port"], &item["protocol"]) {
            (name @ Value::String(_), ..) => json!({"name": name}),
            (_, port @ Value::Number(_), protocol @ Value::String(_)) => json!({"port": port, "protocol": protocol}),
            _ => return item.is_string().then(|| (format!("v:{item}"), json!({}))),
        };
        let mut inner = fields(item);
        inner["."] = json!({});
        Some((format!("k:{key}"), inner))
    };
    Value::Object(match value {
        Value::Object(map) => map.iter().map(|(name, inner)| (format!("f:{name}"), fields(inner))).collect(),
        Value::Array(items) => {
            let set: Map<_, _> = items.iter().map(item).collect::<Option<_>>().unwrap_or_default();
            // A schema gives all items of a list one sort of key, and an apply may not repeat one.
            let sorts: Vec<_> =
                set.keys().map(|key| key.split('"').take(1 + usize::from(key.starts_with('k'))).last()).collect();
            let is_keyed = set.len() == items.len() && sorts.windows(2).all(|pair| pair[0] == pair[1]);
            if is_keyed { set } else { Map::new() }
        }
        _ => Map::new(),
    })
}
