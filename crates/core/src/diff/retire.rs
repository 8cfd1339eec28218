//! Removes the fields that have left a declaration.

use serde_json::Value;

use super::fields::{FieldSet, Keying};
use super::mask::Mask;
use super::owners::{Owner, Owners};
use super::path::{Found, Trail};
use super::settled::{Node, Settled};
use crate::kubernetes::defaults::is_default;

#[derive(Debug, Default)]
pub(crate) struct Retired {
    pub found: Found,
    /// What would be retired, did not a controller apply it.
    pub kept: Found,
    /// Whether an apply would leave any of them, since it removes only what nothing but the last apply owns.
    pub outlasts_apply: bool,
}

/// Removes from `object` what trueup owns, or declared `before`, and no longer declares.
pub(crate) fn retire(
    object: &mut Value,
    declared: &Settled,
    before: &FieldSet,
    owners: &Owners,
    mask: &Mask,
) -> Retired {
    let by_our_apply = |owner: &Owner| owner.is_trueup() && owner.applies;
    let mut ours = owners.union(Owner::is_trueup);
    ours.to_mut().add(before);
    let owned = Ownership {
        ours: &ours,
        last_apply: &owners.union(by_our_apply),
        beside_last_apply: &owners.union(|owner| !by_our_apply(owner)),
        others: &owners.union(|owner| !owner.is_trueup()),
        applied_by_controllers: &owners.union(|owner| owner.is_controller() && owner.applies),
    };
    let mut retired = Retired::default();
    retired.retire_within(object, Some(&declared.0), owned, None, mask, Trail::Root);
    retired
}

/// Who owns the fields at one place in the object.
#[derive(Clone, Copy)]
struct Ownership<'a> {
    ours: &'a FieldSet,
    last_apply: &'a FieldSet,
    beside_last_apply: &'a FieldSet,
    others: &'a FieldSet,
    applied_by_controllers: &'a FieldSet,
}

impl<'a> Ownership<'a> {
    fn descend(self, step: impl Fn(&'a FieldSet) -> &'a FieldSet) -> Self {
        Self {
            ours: step(self.ours),
            last_apply: step(self.last_apply),
            beside_last_apply: step(self.beside_last_apply),
            others: step(self.others),
            applied_by_controllers: step(self.applied_by_controllers),
        }
    }
}

impl Retired {
    fn record(&mut self, owned: Ownership, trail: Trail) {
        if owned.last_apply.is_empty() || !owned.beside_last_apply.is_empty() {
            self.outlasts_apply = true;
        }
        self.found.add(trail);
    }

    /// Retires what is inside `value`. `keying` is that of the list of which it is an item.
    fn retire_within(
        &mut self,
        value: &mut Value,
        declared: Option<&Node>,
        owned: Ownership,
        keying: Option<&Keying>,
        mask: &Mask,
        trail: Trail,
    ) {
        if mask.covers() || declared.is_some_and(Node::is_whole) {
            return;
        }
        match (value, &owned.ours.keying) {
            (Value::Object(fields), _) => fields.retain(|name, value| {
                let owned = owned.descend(|set| set.field(name));
                let mask = mask.field(name);
                if owned.ours.is_empty() || mask.covers() || keying.is_some_and(|keying| keying.is_key(name)) {
                    return true;
                }
                match declared.and_then(|declared| declared.field(name)) {
                    None => self.retire_field(value, owned, &mask, trail.step(name)),
                    declared => {
                        self.retire_within(value, declared, owned, None, &mask, trail.step(name));
                        true
                    }
                }
            }),
            (Value::Array(items), Some(keying)) => {
                let declared = declared.map(Node::items).unwrap_or_default();
                let mut index = 0;
                items.retain_mut(|item| {
                    let id = keying.id(item);
                    let step = keying.step(item);
                    let owned = owned.descend(|set| set.item(&id));
                    let mask = mask.item(index, item);
                    index += 1;
                    let declared = declared.get(id.as_str()).copied();
                    if owned.ours.is_empty() || mask.covers() {
                        return true;
                    }
                    let stays = declared.is_some() || !owned.applied_by_controllers.is_empty();
                    if stays {
                        let kept_before = self.kept.paths.len();
                        self.retire_within(item, declared, owned, Some(keying), &mask, trail.step(&step));
                        if declared.is_none() {
                            self.kept.paths.truncate(kept_before);
                            self.kept.add(trail.step(&step));
                        }
                    } else {
                        self.record(owned, trail.step(&step));
                    }
                    stays
                });
            }
            _ => {}
        }
    }

    /// Retires an undeclared field, and says whether any of it stays.
    fn retire_field(&mut self, value: &mut Value, owned: Ownership, mask: &Mask, trail: Trail) -> bool {
        if !owned.ours.has_parts() && !owned.others.has_parts() {
            let stays = !owned.applied_by_controllers.is_empty();
            if stays {
                self.kept.add(trail);
            } else {
                self.record(owned, trail);
            }
            return stays;
        }
        let recorded_before = self.found.paths.len();
        self.retire_within(value, None, owned, None, mask, trail);
        // The defaults of what was removed have no owner, unless somebody else has created the object.
        let was_set = |name: &str, value: &Value| {
            !owned.applied_by_controllers.field(name).is_empty()
                || (!owned.others.field(name).is_empty() && !is_default(name, value))
        };
        let stays = match value {
            Value::Object(left) => left.iter().any(|(name, value)| was_set(name, value) || mask.field(name).covers()),
            Value::Array(left) => !left.is_empty(),
            _ => true,
        };
        let stays = stays || owned.applied_by_controllers.is_leaf();
        if !stays {
            self.found.paths.truncate(recorded_before);
            self.record(owned, trail);
        }
        stays
    }
}
