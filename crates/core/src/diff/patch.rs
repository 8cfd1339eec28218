//! The difference between two documents, with their lists aligned.

use std::collections::{HashMap, HashSet, VecDeque};

use json_patch::jsonptr::PointerBuf;
use json_patch::{AddOperation, MoveOperation, Patch, PatchOperation, RemoveOperation, ReplaceOperation};
use serde_json::Value;

use super::path::{Path, Trail, plain};

/// The RFC 6902 patch that turns `actual` into `desired`.
///
/// Lists are aligned, so adding, removing or moving one item is one operation. Numbers are compared by value.
///
/// ```
/// use serde_json::json;
///
/// let actual = json!({"env": [{"name": "A"}, {"name": "B"}, {"name": "C", "value": "1"}]});
/// let desired = json!({"env": [{"name": "A"}, {"name": "C", "value": "2"}]});
/// assert_eq!(
///     json!(trueup_core::diff::patch(&actual, &desired)),
///     json!([{"op": "remove", "path": "/env/1"}, {"op": "replace", "path": "/env/1/value", "value": "2"}]),
/// );
/// ```
pub fn patch(actual: &Value, desired: &Value) -> Patch {
    let mut operations = Vec::new();
    walk(actual, desired, Place::ROOT, &mut |place, edit| {
        let path = pointer(place.by_index);
        operations.push(match edit {
            Edit::Add(value) => PatchOperation::Add(AddOperation { path, value: value.clone() }),
            Edit::Remove(_) => PatchOperation::Remove(RemoveOperation { path }),
            Edit::Replace(_, value) => PatchOperation::Replace(ReplaceOperation { path, value: value.clone() }),
            Edit::Move(from) => PatchOperation::Move(MoveOperation { from: pointer(from), path }),
        });
    });
    Patch(operations)
}

/// One operation of a patch, for people to read.
#[derive(Debug, Clone, PartialEq, serde::Serialize)]
pub struct Change {
    /// The field, with list items named where they have names.
    #[serde(serialize_with = "as_text")]
    pub path: Path,
    /// Absent for an addition. Both values are absent for a list item that moves.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub actual: Option<Value>,
    /// Absent for a removal.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub desired: Option<Value>,
}

fn as_text<S: serde::Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(path)
}

/// What [`patch`] does, with the values before and after.
pub fn changes(actual: &Value, desired: &Value) -> Vec<Change> {
    let mut changes = Vec::new();
    walk(actual, desired, Place::ROOT, &mut |place, edit| {
        let (actual, desired) = match edit {
            Edit::Add(value) => (None, Some(value)),
            Edit::Remove(value) => (Some(value), None),
            Edit::Replace(actual, desired) => (Some(actual), Some(desired)),
            Edit::Move(_) => (None, None),
        };
        changes.push(Change { path: place.by_name.path(), actual: actual.cloned(), desired: desired.cloned() });
    });
    changes
}

enum Edit<'a> {
    Add(&'a Value),
    Remove(&'a Value),
    Replace(&'a Value, &'a Value),
    Move(Trail<'a>),
}

#[derive(Clone, Copy)]
struct Place<'a> {
    by_index: Trail<'a>,
    by_name: Trail<'a>,
    /// The length of its JSON Pointer, in bytes.
    length: usize,
}

impl<'a> Place<'a> {
    const ROOT: Self = Self { by_index: Trail::Root, by_name: Trail::Root, length: 0 };
    /// Each operation repeats its pointer, so below a longer one a value is replaced whole.
    const LONGEST: usize = 1024;

    fn step(&'a self, by_index: &'a str, by_name: &'a str) -> Self {
        let length = self.length + 1 + by_index.len();
        Self { by_index: self.by_index.step(by_index), by_name: self.by_name.step(by_name), length }
    }
}

fn pointer(trail: Trail) -> PointerBuf {
    PointerBuf::from_tokens(trail.path().steps().iter().map(String::as_str))
}

type Sink<'s> = dyn FnMut(Place, Edit) + 's;

fn walk(actual: &Value, desired: &Value, place: Place, sink: &mut Sink) {
    let may_descend = place.length <= Place::LONGEST;
    match (actual, desired) {
        (Value::Object(actual), Value::Object(desired)) if may_descend && actual.keys().eq(desired.keys()) => {
            for ((name, value), wanted) in actual.iter().zip(desired.values()) {
                walk(value, wanted, place.step(name, name), sink);
            }
        }
        (Value::Object(actual), Value::Object(desired)) if may_descend => {
            for (name, value) in actual {
                match desired.get(name) {
                    Some(wanted) => walk(value, wanted, place.step(name, name), sink),
                    None => sink(place.step(name, name), Edit::Remove(value)),
                }
            }
            for (name, value) in desired.iter().filter(|(name, _)| !actual.contains_key(*name)) {
                sink(place.step(name, name), Edit::Add(value));
            }
        }
        // Aligning would go over the one item several times, and that may be most of the document.
        (Value::Array(actual), Value::Array(desired))
            if may_descend
                && let ([actual], [desired]) = (&actual[..], &desired[..])
                && actual["name"] == desired["name"] =>
        {
            let name = actual["name"].as_str().map(|name| format!("name={name}"));
            walk(actual, desired, place.step("0", name.as_deref().unwrap_or("0")), sink);
        }
        _ if same(actual, desired) => {}
        (Value::Array(actual), Value::Array(desired)) if may_descend => walk_list(actual, desired, place, sink),
        _ => sink(place, Edit::Replace(actual, desired)),
    }
}

/// Equality in which `2.0` is `2`, and yet no two 64-bit integers are alike.
pub(crate) fn same(left: &Value, right: &Value) -> bool {
    let whole = |number: &serde_json::Number| {
        let float = number.as_f64().filter(|float| float.fract() == 0.0 && float.abs() < 1e20);
        number.as_i128().or(float.map(|float| float as i128))
    };
    match (left, right) {
        (Value::Number(left), Value::Number(right)) => {
            left == right || whole(left).is_some_and(|n| Some(n) == whole(right))
        }
        (Value::Array(left), Value::Array(right)) => {
            left.len() == right.len() && left.iter().zip(right).all(|(left, right)| same(left, right))
        }
        (Value::Object(left), Value::Object(right)) => {
            left.len() == right.len()
                && left.iter().all(|(name, left)| right.get(name).is_some_and(|right| same(left, right)))
        }
        _ => left == right,
    }
}

fn walk_list(actual: &[Value], desired: &[Value], place: Place, sink: &mut Sink) {
    let named = has_names(actual) && has_names(desired);
    let mut edit = |index: usize, item: &Value, act: &mut dyn FnMut(Place, &mut Sink)| {
        let index = index.to_string();
        let name = if named { format!("name={}", plain(&item["name"])) } else { index.clone() };
        act(place.step(&index, &name), sink);
    };
    if let Some((from, to)) = single_move(actual, desired) {
        let source = from.to_string();
        return edit(to, &actual[from], &mut |at, sink| sink(at, Edit::Move(place.by_index.step(&source))));
    }
    let ids = |items| identities(items, named);
    let mut from = 0;
    let mut to = 0;
    for (kept_from, kept_to) in align(&ids(actual), &ids(desired)).into_iter().chain([(actual.len(), desired.len())]) {
        // Between two kept items, those without names pair up by position, as edits of one another.
        let paired = if named { 0 } else { (kept_from - from).min(kept_to - to) };
        for offset in 0..paired {
            edit(to + offset, &desired[to + offset], &mut |at, sink| {
                walk(&actual[from + offset], &desired[to + offset], at, sink)
            });
        }
        for item in &actual[from + paired..kept_from] {
            edit(to + paired, item, &mut |at, sink| sink(at, Edit::Remove(item)));
        }
        for (index, item) in desired.iter().enumerate().take(kept_to).skip(to + paired) {
            edit(index, item, &mut |at, sink| sink(at, Edit::Add(item)));
        }
        if named
            && let Some(before) = actual.get(kept_from)
            && let Some(after) = desired.get(kept_to)
        {
            edit(kept_to, after, &mut |at, sink| walk(before, after, at, sink));
        }
        from = kept_from + 1;
        to = kept_to + 1;
    }
}

/// Whether every item has a name of its own.
pub(super) fn has_names(items: &[Value]) -> bool {
    let mut names = HashSet::new();
    items.iter().all(|item| item["name"].as_str().is_some_and(|name| names.insert(name)))
}

fn identities(items: &[Value], named: bool) -> Vec<&Value> {
    items.iter().map(|item| if named { &item["name"] } else { item }).collect()
}

/// The one item whose move is the whole difference, as its index before and after.
fn single_move(actual: &[Value], desired: &[Value]) -> Option<(usize, usize)> {
    if actual.len() != desired.len() {
        return None;
    }
    let differs = |index: &usize| actual[*index] != desired[*index];
    let first = (0..actual.len()).find(differs)?;
    let last = (0..actual.len()).rfind(differs)?;
    let moved = |a: &[Value], b: &[Value]| a[first] == b[last] && a[first + 1..=last] == b[first..last];
    if moved(actual, desired) {
        Some((first, last))
    } else if moved(desired, actual) {
        Some((last, first))
    } else {
        None
    }
}

/// The pairs of indices of a common subsequence, in near-linear time.
///
/// It is a longest one unless the lists are long and their items repeat, where finding that takes quadratic time.
fn align(left: &[&Value], right: &[&Value]) -> Vec<(usize, usize)> {
    const EXACT_UP_TO: usize = 512;
    let prefix = left.iter().zip(right).take_while(|(a, b)| a == b).count();
    let suffix = left[prefix..].iter().rev().zip(right[prefix..].iter().rev()).take_while(|(a, b)| a == b).count();
    let left_end = left.len() - suffix;
    let right_end = right.len() - suffix;
    let middle_left = &left[prefix..left_end];
    let middle_right = &right[prefix..right_end];

    let mut places: HashMap<&Value, VecDeque<usize>> = HashMap::new();
    for (index, item) in middle_right.iter().enumerate() {
        places.entry(item).or_default().push_back(index);
    }
    let exact = middle_left.len().max(middle_right.len()) <= EXACT_UP_TO;
    let mut candidates = Vec::new();
    for (index, item) in middle_left.iter().enumerate() {
        let Some(places) = places.get_mut(item) else { continue };
        if exact {
            candidates.extend(places.iter().rev().map(|place| (index, *place)));
        } else if let Some(place) = places.pop_front() {
            candidates.push((index, place));
        }
    }
    let middle = longest_rising(&candidates).into_iter().map(|(a, b)| (prefix + a, prefix + b));
    (0..prefix).map(|i| (i, i)).chain(middle).chain((0..suffix).map(|i| (left_end + i, right_end + i))).collect()
}

/// The longest run of pairs whose second halves rise, by patience sorting.
fn longest_rising(pairs: &[(usize, usize)]) -> Vec<(usize, usize)> {
    let mut tails: Vec<usize> = Vec::new();
    let mut before = Vec::with_capacity(pairs.len());
    for (index, pair) in pairs.iter().enumerate() {
        let length = tails.partition_point(|tail| pairs[*tail].1 < pair.1);
        before.push(length.checked_sub(1).map(|shorter| tails[shorter]));
        match tails.get_mut(length) {
            Some(tail) => *tail = index,
            None => tails.push(index),
        }
    }
    let mut run: Vec<_> =
        std::iter::successors(tails.last().copied(), |index| before[*index]).map(|i| pairs[i]).collect();
    run.reverse();
    run
}
