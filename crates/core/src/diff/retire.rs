//! Removes the fields that have left a declaration.

use serde_json::Value;

use super::fields::{FieldSet, Keying};
use super::owners::{Owner, Owners};
use super::path::{Found, Mask, Trail};
use super::settled::{Node, Settled};

#[derive(Debug, Default)]
pub(crate) struct Retired {
    pub found: Found,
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
    let sets = [
        ours,
        owners.union(by_our_apply),
        owners.union(|owner| !by_our_apply(owner)),
        owners.union(|owner| !owner.is_trueup()),
        owners.union(|owner| owner.is_controller() && owner.applies),
    ];
    let mut retired = Retired::default();
    retired.within(object, Some(&declared.0), Claims::new(sets.each_ref().map(|set| &**set)), None, mask, Trail::Root);
    retired
}

/// Who has a claim to one place.
#[derive(Clone, Copy)]
struct Claims<'a> {
    ours: &'a FieldSet,
    last_apply: &'a FieldSet,
    beside_last_apply: &'a FieldSet,
    others: &'a FieldSet,
    applied_by_controllers: &'a FieldSet,
}

impl<'a> Claims<'a> {
    fn new([ours, last_apply, beside_last_apply, others, applied_by_controllers]: [&'a FieldSet; 5]) -> Self {
        Self { ours, last_apply, beside_last_apply, others, applied_by_controllers }
    }

    fn descend(self, step: impl Fn(&'a FieldSet) -> &'a FieldSet) -> Self {
        Self::new(
            [self.ours, self.last_apply, self.beside_last_apply, self.others, self.applied_by_controllers].map(step),
        )
    }
}

impl Retired {
    fn note(&mut self, claims: Claims, trail: Trail) {
        self.outlasts_apply |= claims.last_apply.is_empty() || !claims.beside_last_apply.is_empty();
        self.found.add(trail);
    }

    /// Retires what is inside `value`. `keying` is that of the list of which it is an item.
    fn within(
        &mut self,
        value: &mut Value,
        declared: Option<&Node>,
        claims: Claims,
        keying: Option<&Keying>,
        mask: &Mask,
        trail: Trail,
    ) {
        if mask.covers() || declared.is_some_and(Node::is_whole) {
            return;
        }
        match (value, &claims.ours.keying) {
            (Value::Object(fields), _) => fields.retain(|name, value| {
                let (claims, mask) = (claims.descend(|set| set.field(name)), mask.field(name));
                if claims.ours.is_empty() || mask.covers() || keying.is_some_and(|keying| keying.is_key(name)) {
                    return true;
                }
                match declared.and_then(|declared| declared.field(name)) {
                    None => self.keeps_field(value, claims, &mask, trail.step(name)),
                    declared => {
                        self.within(value, declared, claims, None, &mask, trail.step(name));
                        true
                    }
                }
            }),
            (Value::Array(items), Some(keying)) => {
                let (declared, mut indices) = (declared.map(Node::items).unwrap_or_default(), 0..);
                items.retain_mut(|item| {
                    let (id, step) = (keying.id(item), keying.step(item));
                    let (claims, mask) =
                        (claims.descend(|set| set.item(&id)), mask.item(indices.next().unwrap_or(0), item));
                    let declared = declared.get(id.as_str()).copied();
                    if claims.ours.is_empty() || mask.covers() {
                        return true;
                    }
                    let stays = declared.is_some() || !claims.applied_by_controllers.is_empty();
                    if stays {
                        self.within(item, declared, claims, Some(keying), &mask, trail.step(&step));
                    } else {
                        self.note(claims, trail.step(&step));
                    }
                    stays
                });
            }
            _ => {}
        }
    }

    /// Retires an undeclared field, and says whether any of it stays.
    fn keeps_field(&mut self, value: &mut Value, claims: Claims, mask: &Mask, trail: Trail) -> bool {
        if !claims.ours.has_parts() && !claims.others.has_parts() {
            let stays = !claims.applied_by_controllers.is_empty();
            if !stays {
                self.note(claims, trail);
            }
            return stays;
        }
        let noted = self.found.paths.len();
        self.within(value, None, claims, None, mask, trail);
        // What is left of a map and has no owner is a default of what was removed.
        let stays = match value {
            Value::Object(left) => {
                left.keys().any(|name| !claims.others.field(name).is_empty() || mask.field(name).covers())
            }
            Value::Array(left) => !left.is_empty(),
            _ => true,
        };
        let stays = stays || claims.applied_by_controllers.is_leaf();
        if !stays {
            self.found.paths.truncate(noted);
            self.note(claims, trail);
        }
        stays
    }
}
