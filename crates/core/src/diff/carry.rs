//! Puts the live values of ignored and yielded fields into a declaration, so that applying it leaves them alone.

use std::collections::BTreeSet;

use serde_json::{Map, Value};

use super::fields::{FieldSet, Keying};
use super::mask::Mask;
use super::owners::{Owner, Owners};
use super::patch::has_names;
use super::path::selects;

/// The declaration with live values wherever `mask` covers it.
///
/// An undeclared field is carried only if an apply would otherwise remove it, so trueup comes to own nothing of others'.
pub(crate) fn carry(declared: Value, live: &Value, owners: &Owners, mask: &Mask) -> Value {
    if mask.is_empty() {
        return declared;
    }
    let all = owners.all();
    let ours = owners.union(Owner::is_trueup);
    walk(Some(declared), Some(live), mask, Some(Ownership { all: &all, ours: &ours })).unwrap_or_default()
}

/// Does what [`carry`] does inside an atomic value, whose parts have no owners of their own.
pub(super) fn overlay(wanted: Option<Value>, live: Option<&Value>, mask: &Mask) -> Option<Value> {
    walk(wanted, live, mask, None)
}

#[derive(Clone, Copy)]
struct Ownership<'a> {
    all: &'a FieldSet,
    ours: &'a FieldSet,
}

impl Ownership<'_> {
    fn field(self, name: &str) -> Self {
        Self { all: self.all.field(name), ours: self.ours.field(name) }
    }

    fn item(self, item: &Value) -> Self {
        let id = self.all.keying.as_ref().map(|keying| keying.id(item)).unwrap_or_default();
        Self { all: self.all.item(&id), ours: self.ours.item(&id) }
    }
}

/// `ownership` is absent inside an atomic value.
fn walk(wanted: Option<Value>, live: Option<&Value>, mask: &Mask, ownership: Option<Ownership>) -> Option<Value> {
    if mask.is_empty() || (wanted.is_none() && ownership.is_some_and(|ownership| ownership.ours.is_empty())) {
        return wanted;
    }
    if mask.covers() && (live.is_none() || ownership.is_none_or(|ownership| !ownership.all.has_parts())) {
        return live.cloned();
    }
    let ownership = ownership.filter(|ownership| !ownership.all.is_leaf());
    let was_empty = wanted.as_ref().is_some_and(is_empty);
    let carried = match (wanted, live) {
        (Some(Value::Object(wanted)), _) => walk_map(wanted, live, mask, ownership),
        (None, Some(Value::Object(_))) => walk_map(Map::new(), live, mask, ownership),
        (Some(Value::Array(wanted)), _) => walk_list(wanted, live, mask, ownership),
        (None, Some(Value::Array(_))) => walk_list(Vec::new(), live, mask, ownership),
        (wanted, _) => return wanted,
    };
    (!is_empty(&carried) || was_empty || live.is_some_and(is_empty)).then_some(carried)
}

fn is_empty(value: &Value) -> bool {
    value.as_object().is_some_and(Map::is_empty) || value.as_array().is_some_and(Vec::is_empty)
}

fn walk_map(mut wanted: Map<String, Value>, live: Option<&Value>, mask: &Mask, ownership: Option<Ownership>) -> Value {
    let live = live.and_then(Value::as_object);
    let names: BTreeSet<String> = wanted.keys().chain(live.into_iter().flat_map(Map::keys)).cloned().collect();
    for name in names {
        let inner = ownership.map(|ownership| ownership.field(&name));
        let value = walk(wanted.remove(&name), live.and_then(|live| live.get(&name)), &mask.field(&name), inner);
        if let Some(value) = value {
            wanted.insert(name, value);
        }
    }
    Value::Object(wanted)
}

fn walk_list(wanted: Vec<Value>, live: Option<&Value>, mask: &Mask, ownership: Option<Ownership>) -> Value {
    let live = live.map_or(&[][..], crate::kubernetes::object::items);
    let keying = ownership.and_then(|ownership| ownership.all.keying.as_ref());
    let pairs = match keying {
        Some(keying) => keying.pair(&wanted, &live.iter().collect::<Vec<_>>()),
        None => pair_unkeyed(&wanted, live, mask),
    };
    // A list with no keys is atomic.
    let ownership = if keying.is_some() { ownership } else { None };
    let inner = |item| ownership.map(|ownership| ownership.item(item));
    let mut carried = Vec::new();
    let mut paired = vec![false; live.len()];
    for (index, (item, found)) in wanted.into_iter().zip(pairs).enumerate() {
        let Some(found) = found else {
            // An item that is not there yet is being created, so its ignored fields are set.
            if !mask.item(index, &item).covers() {
                carried.push(item);
            }
            continue;
        };
        paired[found] = true;
        let live_item = &live[found];
        if let Some(item) = walk(Some(item), Some(live_item), &mask.item(index, live_item), inner(live_item)) {
            carried.push(item);
        }
    }
    for (index, item) in live.iter().enumerate() {
        if paired[index] {
            continue;
        }
        let mask = mask.item(index, item);
        if mask.covers()
            && let Some(item) = walk(None, Some(item), &mask, inner(item))
        {
            carried.insert(index.min(carried.len()), item);
        }
    }
    Value::Array(carried)
}

/// Pairs the items of an atomic list: by the mask's own selectors, else by name, else in order.
fn pair_unkeyed(wanted: &[Value], live: &[Value], mask: &Mask) -> Vec<Option<usize>> {
    if has_names(wanted) && has_names(live) {
        return Keying::by_name().pair(wanted, &live.iter().collect::<Vec<_>>());
    }
    let mut unselected = (0..live.len()).filter(|index| mask.selector(&live[*index]).is_none());
    let mut searched = std::collections::HashMap::new();
    let mut pair = |item| match mask.selector(item) {
        Some(step) => {
            let from: &mut usize = searched.entry(step).or_default();
            let found = (*from..live.len()).find(|index| selects(step, &live[*index]));
            *from = found.map_or(live.len(), |found| found + 1);
            found
        }
        None => unselected.next(),
    };
    wanted.iter().map(&mut pair).collect()
}
