//! Compares two declarations, with no cluster.

use std::collections::BTreeMap;

use trueup_core::kubernetes::object::ObjectKey;
use trueup_core::model::declaration::{Content, Declaration};

use super::changes;
use super::report::{Effect, Previewed};

/// What is added, changed and dropped from `old` to `new`.
pub fn between(old: &Content, new: &Content) -> Vec<Previewed> {
    let mut dropped: BTreeMap<&ObjectKey, &Declaration> = old.declarations.iter().map(|it| (&it.key, it)).collect();
    let body = |declaration: &Declaration| declaration.body.parse().unwrap_or_default();
    let mut objects = Vec::new();
    for declaration in &new.declarations {
        match dropped.remove(&declaration.key) {
            None => objects.push(Previewed::new(&declaration.key, Effect::Create)),
            Some(before) if before.digest == declaration.digest => {}
            Some(before) => {
                let changes = changes::between(body(before), body(declaration));
                objects.push(Previewed { changes, ..Previewed::new(&declaration.key, Effect::Change) });
            }
        }
    }
    objects.extend(dropped.into_keys().map(|key| Previewed::new(key, Effect::Delete)));
    objects
}
