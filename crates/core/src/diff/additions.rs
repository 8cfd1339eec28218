//! Finds what people have added by hand.

use serde_json::{Map, Value};

use super::fields::FieldSet;
use super::mask::Mask;
use super::owners::Owners;
use super::path::{Found, Path, Trail};
use super::settled::{Node, Settled};
use crate::kubernetes::defaults::is_noise;
use crate::kubernetes::kinds::NEVER_MANUAL;

/// The first undeclared fields of `live` that only predecessors own.
pub(crate) fn additions(settled: &Settled, live: &Value, owners: &Owners, mask: &Mask) -> Vec<Path> {
    let manual = owners.union(|owner| owner.is_predecessor && owner.subresource != "status");
    let mut found = Found::few();
    if !manual.is_empty() {
        let rest = owners.union(|owner| !owner.is_predecessor);
        walk(live, Some(&settled.0), &manual, &rest, mask, Trail::Root, &mut found);
    }
    found.paths
}

/// The additions that are worth a person's attention.
pub(crate) fn notable(additions: Vec<Path>, live: &Value) -> Vec<Path> {
    let mut notable = Vec::new();
    for path in additions {
        match (path.steps().last(), path.get(live)) {
            (Some(field), Some(value)) if is_noise(field, value) => {}
            (Some(field), Some(Value::Object(entries))) if is_partly_noise(field, entries) => {
                let by_hand = entries.iter().filter(|(name, value)| !is_noise(name, value));
                notable.extend(by_hand.map(|(name, _)| path.child(name)));
            }
            _ => notable.push(path),
        }
    }
    notable.truncate(Found::FEW);
    notable
}

/// Whether these are labels or annotations of which the server or a tool has set some.
fn is_partly_noise(field: &str, entries: &Map<String, Value>) -> bool {
    matches!(field, "labels" | "annotations") && entries.iter().any(|(name, value)| is_noise(name, value))
}

fn walk(
    value: &Value,
    declared: Option<&Node>,
    manual: &FieldSet,
    rest: &FieldSet,
    mask: &Mask,
    trail: Trail,
    found: &mut Found,
) {
    if manual.is_empty() || mask.covers() || declared.is_some_and(Node::is_whole) {
        return;
    }
    if declared.is_none() && rest.is_empty() && manual.member && mask.is_empty() && !contains_never_manual(value) {
        found.add(trail);
        return;
    }
    match (value, &manual.keying) {
        (Value::Object(fields), _) => {
            let is_root = matches!(trail, Trail::Root);
            for (name, value) in fields {
                if !(NEVER_MANUAL.contains(&name.as_str()) || (is_root && name == "status")) {
                    let declared = declared.and_then(|declared| declared.field(name));
                    walk(
                        value,
                        declared,
                        manual.field(name),
                        rest.field(name),
                        &mask.field(name),
                        trail.step(name),
                        found,
                    );
                }
            }
        }
        (Value::Array(items), Some(keying)) => {
            let declared = declared.map(Node::items).unwrap_or_default();
            for (index, item) in items.iter().enumerate() {
                let id = keying.id(item);
                let declared = declared.get(id.as_str()).copied();
                // An undeclared item that a controller has a part in is left whole, since half an item is not valid.
                if declared.is_some() || rest.item(&id).is_empty() {
                    let mut mask = mask.item(index, item);
                    if declared.is_none() && !mask.covers() {
                        mask = Mask::default();
                    }
                    walk(
                        item,
                        declared,
                        manual.item(&id),
                        rest.item(&id),
                        &mask,
                        trail.step(&keying.step(item)),
                        found,
                    );
                }
            }
        }
        _ => {}
    }
}

fn contains_never_manual(value: &Value) -> bool {
    let mut fields = value.as_object().into_iter().flatten();
    fields.any(|(name, value)| NEVER_MANUAL.contains(&name.as_str()) || contains_never_manual(value))
}
