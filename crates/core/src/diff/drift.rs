//! Compares a live object with its settled declaration.

use std::collections::HashMap;

use serde_json::{Map, Value};

use super::carry::overlay;
use super::fields::FieldSet;
use super::mask::Mask;
use super::owners::{Owner, Owners};
use super::patch::same;
use super::path::{Found, Path, Trail};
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
    let walk = Walk { spared, within: None, drifted: Found::few(), count: 0, is_trial: false };
    run(walk, settled, live, owners, mask)
}

/// `live` with only that drift undone which is at or below one of `paths`.
pub(crate) fn enforce_within(settled: &Settled, live: &Value, owners: &Owners, mask: &Mask, paths: &[Path]) -> Value {
    let walk = Walk { spared: &[], within: Some(paths), drifted: Found::few(), count: 0, is_trial: false };
    run(walk, settled, live, owners, mask).target
}

fn run(mut walk: Walk, settled: &Settled, live: &Value, owners: &Owners, mask: &Mask) -> Enforced {
    let others = owners.union(|owner: &Owner| !owner.is_trueup());
    let mut target = Some(live.clone());
    walk.node(&settled.0, &mut target, &others, mask, Trail::Root);
    Enforced { target: target.unwrap_or_default(), drifted: walk.drifted.paths }
}

struct Walk<'a> {
    spared: &'a [Path],
    within: Option<&'a [Path]>,
    drifted: Found,
    /// How many places have drifted, including those for which `drifted` has no room.
    count: usize,
    /// A trial only counts drift, and undoes none.
    is_trial: bool,
}

impl Walk<'_> {
    /// Records drift, and says whether to undo it.
    fn record_drift(&mut self, trail: Trail) -> bool {
        self.count += 1;
        if self.is_trial {
            return false;
        }
        match (self.drifted.add(trail), self.within) {
            (Some(path), Some(within)) => within.iter().any(|outer| path.starts_with(outer)),
            (Some(path), None) => !self.spared.contains(path),
            (None, within) => within.is_none(),
        }
    }

    fn set(&mut self, live: &mut Option<Value>, wanted: Option<&Value>, mask: &Mask, trail: Trail) {
        let masked;
        let wanted = if mask.is_empty() {
            wanted
        } else {
            masked = overlay(wanted.cloned(), live.as_ref(), mask);
            masked.as_ref()
        };
        let equal = match (live.as_ref(), wanted) {
            (Some(live), Some(wanted)) => same(live, wanted),
            (live, wanted) => live.is_none() && wanted.is_none(),
        };
        if !equal && self.record_drift(trail) {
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
                    let mut map = Map::new();
                    let count_before = self.count;
                    self.map(fields, &mut map, others, mask, trail);
                    let needed_empty = *stored && mask.is_empty() && self.count == count_before;
                    if !map.is_empty() || (needed_empty && self.record_drift(trail)) {
                        *live = Some(Value::Object(map));
                    }
                }
            },
            Node::List(list) => {
                let count_before = self.count;
                let repaired = self.list(list, live.as_ref().map_or(&[][..], items), others, mask, trail);
                if self.count > count_before && !repaired.is_empty() {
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
            let (name, mut value) = match map.remove_entry(&**name) {
                Some((name, value)) => (name, Some(value)),
                None => (name.to_string(), None),
            };
            self.node(node, &mut value, others.field(&name), &mask.field(&name), trail.step(&name));
            if let Some(value) = value {
                map.insert(name, value);
            }
        }
    }

    /// Declared items get their declared order, and the items of others keep their places.
    fn list(&mut self, list: &List, live: &[Value], others: &FieldSet, mask: &Mask, trail: Trail) -> Vec<Value> {
        let mut copies: HashMap<String, Vec<usize>> = HashMap::new();
        for (index, item) in live.iter().enumerate() {
            copies.entry(list.keying.id(item)).or_default().push(index);
        }
        let mut slots: Vec<Option<Value>> = live.iter().cloned().map(Some).collect();
        // The declared items that the live list has, in declared order.
        let mut present: Vec<PresentItem> = Vec::new();
        // The missing items that are declared before any of those.
        let mut leading: Vec<Value> = Vec::new();
        for (index, item) in list.items.iter().enumerate() {
            let trail = trail.step(&item.step);
            let others = others.item(&item.id);
            let Some(copies) = copies.get(&item.id) else {
                if let Some(missing) = item.node.value()
                    && !mask.item(index, &missing).covers()
                    && self.record_drift(trail)
                {
                    match present.last_mut() {
                        Some(previous) => previous.missing_after.push(missing),
                        None => leading.push(missing),
                    }
                }
                continue;
            };
            let mask = mask.item(index, &live[copies[0]]);
            if mask.covers() {
                continue;
            }
            let is_intact = |slot: &usize| {
                let mut trial = Walk { spared: &[], within: None, drifted: Found::few(), count: 0, is_trial: true };
                trial.node(&item.node, &mut Some(live[*slot].clone()), others, &mask, trail);
                trial.count == 0
            };
            // A trial within a trial would double the work with each level of nesting.
            let kept = if copies.len() > 1 && !self.is_trial {
                copies.iter().copied().find(is_intact).unwrap_or(copies[0])
            } else {
                copies[0]
            };
            if copies.len() > item.copies && self.record_drift(trail) {
                for &slot in copies {
                    if slot != kept {
                        slots[slot] = None;
                    }
                }
            }
            self.node(&item.node, &mut slots[kept], others, &mask, trail);
            present.push(PresentItem { slot: kept, missing_after: Vec::new() });
        }

        let mut places: Vec<usize> = present.iter().map(|item| item.slot).collect();
        if !places.is_sorted() && self.record_drift(trail) {
            places.sort_unstable();
        }
        rebuild_list(slots, leading, present, places)
    }
}

/// A declared item that the live list has.
struct PresentItem {
    /// Its index in the live list.
    slot: usize,
    /// The missing items that are declared between it and the next present one.
    missing_after: Vec<Value>,
}

/// Moves each `present` item to its entry in `places`, and puts `leading` before the first of them, or else last.
fn rebuild_list(
    mut slots: Vec<Option<Value>>,
    mut leading: Vec<Value>,
    present: Vec<PresentItem>,
    places: Vec<usize>,
) -> Vec<Value> {
    let first = places.iter().min().copied();
    let mut runs: HashMap<usize, Vec<Value>> = HashMap::new();
    for (place, item) in places.into_iter().zip(present) {
        runs.insert(place, slots[item.slot].take().into_iter().chain(item.missing_after).collect());
    }
    let mut rebuilt = Vec::with_capacity(slots.len());
    for (place, slot) in slots.into_iter().enumerate() {
        if first == Some(place) {
            rebuilt.append(&mut leading);
        }
        if let Some(item) = slot {
            rebuilt.push(item);
        }
        if let Some(run) = runs.remove(&place) {
            rebuilt.extend(run);
        }
    }
    rebuilt.append(&mut leading);
    rebuilt
}
