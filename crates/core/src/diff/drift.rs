//! Compares a live object with its settled declaration.

use std::collections::HashMap;

use serde_json::{Map, Value};

use super::carry::overlay;
use super::fields::FieldSet;
use super::owners::{Owner, Owners};
use super::patch::same;
use super::path::{Found, Mask, Path, Trail};
use super::settled::{List, Node, Settled};
use crate::kubernetes::object::items;

pub(crate) struct Enforced {
    /// The live object with its drift undone.
    pub target: Value,
    /// The first places that have drifted, whether or not they are spared. The rest are undone all the same.
    pub drifted: Vec<Path>,
}

/// Undoes drift. What `mask` covers is not drift, and drift at exactly a path in `spared` is left in place.
pub(crate) fn enforce(settled: &Settled, live: &Value, owners: &Owners, mask: &Mask, spared: &[Path]) -> Enforced {
    let mut walk = Walk { spared, drifted: Found::few(), count: 0, is_trial: false };
    let others = owners.union(|owner: &Owner| !owner.is_trueup());
    let mut target = Some(live.clone());
    walk.node(&settled.0, &mut target, &others, mask, Trail::Root);
    Enforced { target: target.unwrap_or_default(), drifted: walk.drifted.paths }
}

struct Walk<'a> {
    spared: &'a [Path],
    drifted: Found,
    count: usize,
    /// Whether all that matters is if there is any drift.
    is_trial: bool,
}

impl Walk<'_> {
    /// Records drift, and says whether to undo it.
    fn found(&mut self, trail: Trail) -> bool {
        self.count += 1;
        !self.is_trial && self.drifted.add(trail).is_none_or(|path| !self.spared.contains(path))
    }

    fn set(&mut self, live: &mut Option<Value>, wanted: Option<&Value>, mask: &Mask, trail: Trail) {
        let masked = (!mask.is_empty()).then(|| overlay(wanted.cloned(), live.as_ref(), mask));
        let wanted = masked.as_ref().map_or(wanted, Option::as_ref);
        let equal = match (live.as_ref(), wanted) {
            (Some(live), Some(wanted)) => same(live, wanted),
            (live, wanted) => live.is_none() && wanted.is_none(),
        };
        if !equal && self.found(trail) {
            *live = wanted.cloned();
        }
    }

    fn node(&mut self, node: &Node, live: &mut Option<Value>, others: &FieldSet, mask: &Mask, trail: Trail) {
        if mask.covers() {
            return;
        }
        match node {
            Node::Unclaimed => {}
            Node::Absent => self.set(live, None, mask, trail),
            Node::Whole(value) => self.set(live, Some(value), mask, trail),
            Node::Empty { is_list, stored } => {
                let others_may_add = match live {
                    Some(Value::Array(_)) => *is_list && others.has_parts(),
                    Some(Value::Object(_)) => !is_list && !others.is_leaf(),
                    _ => false,
                };
                if !others_may_add {
                    self.set(live, stored.as_ref(), mask, trail);
                }
            }
            Node::Map { fields, stored } => match live {
                Some(Value::Object(map)) => self.map(fields, map, others, mask, trail),
                Some(_) => self.set(live, node.value().as_ref(), &Mask::default(), trail),
                None => {
                    let (mut map, drifted) = (Map::new(), self.count);
                    self.map(fields, &mut map, others, mask, trail);
                    let needed_empty = *stored && mask.is_empty() && self.count == drifted;
                    if !map.is_empty() || (needed_empty && self.found(trail)) {
                        *live = Some(Value::Object(map));
                    }
                }
            },
            Node::List(list) => {
                let drifted = self.count;
                let repaired = self.list(list, live.as_ref().map_or(&[][..], items), others, mask, trail);
                if self.count > drifted && !repaired.is_empty() {
                    *live = Some(Value::Array(repaired));
                }
            }
        }
    }

    fn map(
        &mut self,
        fields: &[(Box<str>, Node)],
        map: &mut Map<String, Value>,
        others: &FieldSet,
        mask: &Mask,
        trail: Trail,
    ) {
        for (name, node) in fields {
            let (name, mut value) =
                map.remove_entry(&**name).map_or_else(|| (name.to_string(), None), |(k, v)| (k, Some(v)));
            self.node(node, &mut value, others.field(&name), &mask.field(&name), trail.step(&name));
            map.extend(value.map(|value| (name, value)));
        }
    }

    /// Declared items get their declared order, and the items of others keep their places.
    fn list(&mut self, list: &List, live: &[Value], others: &FieldSet, mask: &Mask, trail: Trail) -> Vec<Value> {
        let mut copies: HashMap<String, Vec<usize>> = HashMap::new();
        for (index, item) in live.iter().enumerate() {
            copies.entry(list.keying.id(item)).or_default().push(index);
        }
        let mut slots: Vec<Option<Value>> = live.iter().cloned().map(Some).collect();
        // The slots of the declared items that are there, in declared order, each with the missing ones that follow it.
        let (mut placed, mut leading): (Vec<(usize, Vec<Value>)>, Vec<Value>) = Default::default();
        for (index, item) in list.items.iter().enumerate() {
            let (trail, others) = (trail.step(&item.step), others.item(&item.id));
            let Some(copies) = copies.get(&item.id) else {
                let missing = item.node.value().filter(|value| !mask.item(index, value).covers() && self.found(trail));
                placed.last_mut().map_or(&mut leading, |(_, following)| following).extend(missing);
                continue;
            };
            let mask = mask.item(index, &live[copies[0]]);
            if mask.covers() {
                continue;
            }
            let is_intact = |slot: &usize| {
                let mut trial = Walk { spared: &[], drifted: Found::few(), count: 0, is_trial: true };
                trial.node(&item.node, &mut Some(live[*slot].clone()), others, &mask, trail);
                trial.count == 0
            };
            // A trial within a trial would double the work with each level of nesting.
            let has_choice = copies.len() > 1 && !self.is_trial;
            let kept = has_choice.then(|| copies.iter().copied().find(is_intact)).flatten().unwrap_or(copies[0]);
            if copies.len() > 1 && self.found(trail) {
                copies.iter().filter(|slot| **slot != kept).for_each(|slot| slots[*slot] = None);
            }
            self.node(&item.node, &mut slots[kept], others, &mask, trail);
            placed.push((kept, Vec::new()));
        }

        let mut places: Vec<usize> = placed.iter().map(|(slot, _)| *slot).collect();
        if !places.is_sorted() && self.found(trail) {
            places.sort_unstable();
        }
        let mut runs: HashMap<usize, Vec<Value>> = HashMap::new();
        let first = places.iter().min().copied().unwrap_or(slots.len());
        for (place, (slot, following)) in places.into_iter().zip(placed) {
            runs.insert(place, slots[slot].take().into_iter().chain(following).collect());
        }
        let mut repaired = Vec::with_capacity(live.len());
        for (place, slot) in slots.into_iter().chain([None]).enumerate() {
            if place == first {
                repaired.append(&mut leading);
            }
            repaired.extend(slot.into_iter().chain(runs.remove(&place).into_iter().flatten()));
        }
        repaired
    }
}
