//! Finds the declared fields that the server did not store.

use serde_json::Value;

use super::fields::FieldSet;
use super::owners::Owners;
use super::path::{Found, Path, Trail};
use crate::kubernetes::object::is_zero;

/// The declared fields that have a value to lose, and that the server's reply lacks.
pub(crate) fn dropped(declared: &Value, reply: &Value, owners: &Owners) -> Vec<Path> {
    let mut found = Found::default();
    find_dropped(declared, Some(reply), &owners.all(), Trail::Root, &mut found);
    found.paths
}

fn find_dropped(declared: &Value, stored: Option<&Value>, all: &FieldSet, trail: Trail, found: &mut Found) {
    match (declared, stored) {
        (_, None) if !is_zero(declared) => {
            found.add(trail);
        }
        (Value::Object(fields), Some(Value::Object(stored))) => {
            for (name, value) in fields {
                find_dropped(value, stored.get(name), all.field(name), trail.step(name), found);
            }
        }
        (Value::Array(declared), Some(Value::Array(stored))) => match &all.keying {
            Some(keying) => {
                for (item, index) in declared.iter().zip(keying.pair(declared, &stored.iter().collect::<Vec<_>>())) {
                    // Where the list has as many items as before, admission has rewritten a key, not dropped an item.
                    if index.is_some() || stored.len() < declared.len() {
                        let stored = index.map(|index| &stored[index]);
                        let inner = stored.map_or(FieldSet::nothing(), |stored| all.item(&keying.id(stored)));
                        find_dropped(item, stored, inner, trail.step(&keying.step(item)), found);
                    }
                }
            }
            // Items of an atomic list can be matched only by position, so only if admission has added or removed none.
            None if declared.len() == stored.len() => {
                for (index, (item, stored)) in declared.iter().zip(stored).enumerate() {
                    find_dropped(item, Some(stored), FieldSet::nothing(), trail.step(&index.to_string()), found);
                }
            }
            None => {}
        },
        _ => {}
    }
}
