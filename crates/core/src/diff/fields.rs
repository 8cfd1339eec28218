//! Sets of fields, as `managedFields` records them.
//!
//! Their shape also tells the structure of an object: a list whose items are listed is keyed, and a list or map that
//! is owned with nothing listed inside it is atomic.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};

use serde_json::{Map, Value};

use super::path::plain;
use crate::kubernetes::kinds::DEFAULT_KEY;

const MAX_KEY_CHOICES: usize = 32;

/// What tells the items of a list apart.
#[derive(Debug, Clone, PartialEq, serde::Serialize, serde::Deserialize)]
pub(crate) enum Keying {
    Fields(BTreeSet<String>),
    /// The list is a set, and each item is its own key.
    Whole,
}

impl Keying {
    pub fn by_name() -> Self {
        Self::Fields(["name".to_owned()].into())
    }

    /// The key of an item, as JSON.
    pub fn id(&self, item: &Value) -> String {
        match self {
            Self::Fields(names) => project(keys(item, names)),
            Self::Whole => item.to_string(),
        }
    }

    /// The step of a path that picks an item.
    pub fn step(&self, item: &Value) -> String {
        match self {
            Self::Fields(names) => {
                let pairs = keys(item, names).into_iter().map(|(name, value)| format!("{name}={}", plain(value)));
                pairs.collect::<Vec<_>>().join(",")
            }
            Self::Whole => format!("={}", plain(item)),
        }
    }

    pub fn is_key(&self, field: &str) -> bool {
        matches!(self, Self::Fields(names) if names.contains(field))
    }

    /// For each declared item, the index of the stored item that it is. A declared item may lack a defaulted key.
    pub fn pair(&self, declared: &[Value], stored: &[&Value]) -> Vec<Option<usize>> {
        let mut by_given_keys: BTreeMap<Vec<&String>, Vec<usize>> = BTreeMap::new();
        for (index, item) in declared.iter().enumerate() {
            let given = match self {
                Self::Fields(names) => keys(item, names).into_keys().collect(),
                Self::Whole => Vec::new(),
            };
            by_given_keys.entry(given).or_default().push(index);
        }
        // Each choice of keys costs a pass over the list, so where there are too many, all of an item's keys must match.
        let mut groups: Vec<_> = by_given_keys.into_iter().collect();
        if groups.len() > MAX_KEY_CHOICES {
            let mut free = FreeItems::new(stored.iter().enumerate().map(|(index, item)| (index, self.id(item))));
            return declared.iter().map(|item| free.take(&self.id(item))).collect();
        }
        groups.sort_by_key(|(given, _)| std::cmp::Reverse(given.len()));

        let mut pairs = vec![None; declared.len()];
        let mut taken = vec![false; stored.len()];
        let (protocol, default_protocol) = DEFAULT_KEY;
        for (given, indices) in groups {
            let id = |item: &Value| {
                if *self == Self::Whole {
                    item.to_string()
                } else {
                    project(given.iter().filter_map(|name| Some((*name, item.get(name)?))))
                }
            };
            let protocol_is_defaulted = self.is_key(protocol) && !given.iter().any(|name| *name == protocol);
            let is_other_protocol = |item: &Value| {
                protocol_is_defaulted
                    && matches!(item[protocol].as_str(), Some(name @ ("TCP" | "UDP" | "SCTP")) if name != default_protocol)
            };
            let candidates =
                stored.iter().enumerate().filter(|(index, item)| !taken[*index] && !is_other_protocol(item));
            let mut free = FreeItems::new(candidates.map(|(index, item)| (index, id(item))));
            for index in indices {
                if let Some(found) = free.take(&id(&declared[index])) {
                    pairs[index] = Some(found);
                    taken[found] = true;
                }
            }
        }
        pairs
    }
}

/// The indices of the stored items that no declared item is paired with yet, by id.
struct FreeItems(HashMap<String, VecDeque<usize>>);

impl FreeItems {
    fn new(ids: impl Iterator<Item = (usize, String)>) -> Self {
        let mut by_id: HashMap<String, VecDeque<usize>> = HashMap::new();
        for (index, id) in ids {
            by_id.entry(id).or_default().push_back(index);
        }
        Self(by_id)
    }

    /// Takes the first free item that has this id.
    fn take(&mut self, id: &str) -> Option<usize> {
        self.0.get_mut(id)?.pop_front()
    }
}

/// The keys that an item has. It goes by the item's fields, since forged `managedFields` can name any number of keys.
fn keys<'a>(item: &'a Value, names: &BTreeSet<String>) -> BTreeMap<&'a String, &'a Value> {
    item.as_object().into_iter().flatten().filter(|(name, _)| names.contains(*name)).collect()
}

fn project<'a>(keys: impl IntoIterator<Item = (&'a String, &'a Value)>) -> String {
    Value::Object(keys.into_iter().map(|(name, value)| (name.clone(), value.clone())).collect()).to_string()
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct FieldSet {
    /// Whether this place itself is in the set.
    pub(super) member: bool,
    pub(super) fields: BTreeMap<String, FieldSet>,
    pub(super) items: BTreeMap<String, FieldSet>,
    pub(super) keying: Option<Keying>,
}

static NOTHING: FieldSet = FieldSet { member: false, fields: BTreeMap::new(), items: BTreeMap::new(), keying: None };

impl FieldSet {
    /// Reads the `fieldsV1` format. What it does not understand it leaves out.
    pub fn parse(encoded: &Value) -> Self {
        let Some(entries) = encoded.as_object() else { return Self::default() };
        let mut set = Self { member: entries.is_empty() || entries.contains_key("."), ..Self::default() };
        for (name, inner) in entries {
            match name.split_once(':') {
                Some(("f", field)) => {
                    set.fields.insert(field.into(), Self::parse(inner));
                }
                Some((prefix @ ("k" | "v"), key)) => {
                    let Ok(key) = serde_json::from_str::<Value>(key) else { continue };
                    let keying = match &key {
                        Value::Object(fields) if prefix == "k" => Keying::Fields(fields.keys().cloned().collect()),
                        _ => Keying::Whole,
                    };
                    set.merge_keying(&keying);
                    set.items.insert(key.to_string(), Self::parse(inner));
                }
                _ => {}
            }
        }
        set
    }

    pub(super) fn encode(&self) -> Value {
        let prefix = if self.keying == Some(Keying::Whole) { "v" } else { "k" };
        let fields = self.fields.iter().map(|(name, inner)| (format!("f:{name}"), inner.encode()));
        let items = self.items.iter().map(|(id, inner)| (format!("{prefix}:{id}"), inner.encode()));
        let itself = (self.member && self.has_parts()).then(|| (".".to_owned(), Value::Object(Map::new())));
        Value::Object(fields.chain(items).chain(itself).collect())
    }

    pub(crate) fn add(&mut self, other: &Self) {
        self.member |= other.member;
        if let Some(keying) = &other.keying {
            self.merge_keying(keying);
        }
        for (ours, theirs) in [(&mut self.fields, &other.fields), (&mut self.items, &other.items)] {
            for (name, inner) in theirs {
                ours.entry(name.clone()).or_default().add(inner);
            }
        }
    }

    fn merge_keying(&mut self, keying: &Keying) {
        match (&mut self.keying, keying) {
            (Some(Keying::Fields(known)), Keying::Fields(more)) => known.extend(more.iter().cloned()),
            (unknown @ None, _) => *unknown = Some(keying.clone()),
            _ => {}
        }
    }

    pub(super) fn nothing() -> &'static Self {
        &NOTHING
    }

    pub(crate) fn field(&self, name: &str) -> &Self {
        self.fields.get(name).unwrap_or(&NOTHING)
    }

    pub(super) fn item(&self, id: &str) -> &Self {
        self.items.get(id).unwrap_or(&NOTHING)
    }

    pub(crate) fn is_empty(&self) -> bool {
        !self.member && !self.has_parts()
    }

    pub(crate) fn has_parts(&self) -> bool {
        !self.fields.is_empty() || !self.items.is_empty()
    }

    /// Whether this place is owned as one value.
    pub(super) fn is_leaf(&self) -> bool {
        self.member && !self.has_parts()
    }
}
