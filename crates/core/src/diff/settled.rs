//! A declaration in the form that the server gives it.

use std::collections::{HashMap, HashSet};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::encoding::{as_optional_text, as_text};
use super::fields::{FieldSet, Keying};
use super::owners::{Owner, Owners};
use super::patch::has_names;
use super::reply::Reply;
use crate::kubernetes::object::{is_zero, items};

/// The server's reply to an apply, cut down to what was declared.
///
/// Defaults, canonical spellings and admission's rewrites are on both sides of a comparison with it, so they are not
/// drift. No schema is needed: the reply's `managedFields` says which lists are keyed and which maps are atomic.
#[derive(Debug, Clone)]
pub struct Settled(pub(super) Node, pub(super) Option<Box<Reply>>);

/// Replies differ in their times and versions, which are no part of the form.
impl PartialEq for Settled {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) enum Node {
    /// A zero value, which the server leaves out.
    Absent,
    /// Declared, but with nothing to defend: the server drops it, or it is a list that only others have items in.
    Unclaimed,
    /// A scalar, or an atomic list or map.
    Whole(#[serde(with = "as_text")] Value),
    /// `{}` or `[]`. Whether it is atomic shows only once somebody puts something in it.
    Empty {
        is_list: bool,
        #[serde(with = "as_optional_text")]
        stored: Option<Value>,
    },
    Map {
        fields: Box<[(Box<str>, Node)]>,
        stored: bool,
    },
    List(Box<List>),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct List {
    pub keying: Keying,
    pub items: Vec<Item>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Item {
    pub id: String,
    pub step: String,
    /// How many items the server stores under this key. Admission can repeat the name of an env entry.
    pub copies: usize,
    pub node: Node,
}

impl Settled {
    pub(crate) fn new(declared: &Value, reply: &Value, owners: &Owners) -> Self {
        let ours = owners.union(|owner: &Owner| owner.is_trueup() && owner.applies);
        Self(settle(declared, Source::Reply(Some(reply), &ours), &owners.all()), None)
    }

    /// Takes `stored` as what the server makes of `declared`, whoever owns its fields. `known` tells its structure.
    pub(crate) fn observed(declared: &Value, stored: &Value, known: &FieldSet) -> Self {
        Self(settle(declared, Source::Reply(Some(stored), FieldSet::nothing()), known), None)
    }

    /// Assumes that the server stores `declared` unchanged, for when it cannot be asked.
    ///
    /// `known` tells the structure of `live`.
    pub(crate) fn assumed(declared: &Value, live: &Value, known: &FieldSet) -> Self {
        Self(settle(declared, Source::Assumed(live), known), None)
    }

    /// The fields that are declared.
    pub(crate) fn fields(&self) -> FieldSet {
        self.0.fields()
    }

    pub(crate) fn to_bytes(&self) -> Vec<u8> {
        postcard::to_allocvec(&self.0).unwrap_or_default()
    }

    pub(crate) fn from_bytes(bytes: &[u8]) -> Option<Self> {
        postcard::from_bytes(bytes).ok().map(|node| Self(node, None))
    }
}

impl Node {
    pub fn field(&self, name: &str) -> Option<&Self> {
        let Self::Map { fields, .. } = self else { return None };
        fields.binary_search_by(|(field, _)| (**field).cmp(name)).ok().map(|index| &fields[index].1)
    }

    /// The declared items by id.
    pub fn items(&self) -> HashMap<&str, &Self> {
        let Self::List(list) = self else { return Default::default() };
        list.items.iter().map(|item| (item.id.as_str(), &item.node)).collect()
    }

    /// Whether the declaration fixes this whole value, so that others cannot add to it.
    pub fn is_whole(&self) -> bool {
        matches!(self, Self::Whole(_) | Self::Absent)
    }

    /// The value that has just the declared fields.
    pub fn value(&self) -> Option<Value> {
        match self {
            Self::Absent | Self::Unclaimed => None,
            Self::Whole(value) => Some(value.clone()),
            Self::Empty { stored, .. } => stored.clone(),
            Self::Map { fields, stored } => {
                let field = |(name, node): &(Box<str>, Self)| Some((name.to_string(), node.value()?));
                stored.then(|| Value::Object(fields.iter().filter_map(field).collect()))
            }
            Self::List(list) => Some(list.items.iter().filter_map(|item| item.node.value()).collect()),
        }
    }

    fn fields(&self) -> FieldSet {
        let mut set = FieldSet { member: true, ..FieldSet::default() };
        match self {
            Self::Unclaimed => set.member = false,
            Self::Map { fields, .. } => {
                set.fields = fields.iter().map(|(name, node)| (name.to_string(), node.fields())).collect()
            }
            Self::List(list) => {
                set.keying = Some(list.keying.clone());
                set.items = list.items.iter().map(|item| (item.id.clone(), item.node.fields())).collect();
            }
            _ => {}
        }
        set
    }
}

#[derive(Clone, Copy)]
enum Source<'a> {
    /// The value in the reply, and what trueup applied there.
    Reply(Option<&'a Value>, &'a FieldSet),
    /// The live value, which only helps to complete the keys of list items.
    Assumed(&'a Value),
}

fn settle(declared: &Value, source: Source, all: &FieldSet) -> Node {
    let stored = match source {
        Source::Reply(stored, _) => stored,
        Source::Assumed(_) => Some(declared),
    };
    let same_shape = stored.is_none_or(|stored| std::mem::discriminant(stored) == std::mem::discriminant(declared));
    match declared {
        Value::Array(items) if items.is_empty() && all.has_parts() => Node::Unclaimed,
        Value::Array(items) if items.is_empty() => Node::Empty { is_list: true, stored: stored.cloned() },
        Value::Object(fields) if fields.is_empty() => {
            let ours_alone =
                |stored: &Value| if same_shape && all.has_parts() { Value::Object(Map::new()) } else { stored.clone() };
            Node::Empty { is_list: false, stored: stored.map(ours_alone) }
        }
        // A live map that is empty is owned as a leaf, whether or not it is atomic.
        Value::Object(fields)
            if same_shape && (!all.is_leaf() || matches!(source, Source::Assumed(live) if is_zero(live))) =>
        {
            let field = |(name, declared): (&String, &Value)| {
                let source = match source {
                    Source::Reply(stored, ours) => {
                        Source::Reply(stored.and_then(|map| map.get(name)), ours.field(name))
                    }
                    Source::Assumed(live) => Source::Assumed(&live[name]),
                };
                (name.as_str().into(), settle(declared, source, all.field(name)))
            };
            sorted_map(fields.iter().map(field).collect(), stored.is_some())
        }
        Value::Array(declared) if same_shape && let Some(keying) = keying(declared, source, all) => {
            settle_list(declared, source, all, keying)
        }
        _ => match stored {
            Some(stored) => Node::Whole(stored.clone()),
            None if is_zero(declared) && !declared.is_null() => Node::Absent,
            None => Node::Unclaimed,
        },
    }
}

fn sorted_map(mut fields: Vec<(Box<str>, Node)>, stored: bool) -> Node {
    fields.sort_by(|a, b| a.0.cmp(&b.0));
    Node::Map { fields: fields.into(), stored }
}

fn keying(declared: &[Value], source: Source, all: &FieldSet) -> Option<Keying> {
    // Nobody owns what admission adds. Merging such a list loses nothing, and if it is atomic the apply replaces it.
    let unowned =
        matches!(source, Source::Assumed(live) if all.is_empty() && has_names(items(live)) && has_names(declared));
    all.keying.clone().or_else(|| unowned.then(Keying::by_name))
}

fn settle_list(declared: &[Value], source: Source, all: &FieldSet, keying: Keying) -> Node {
    let candidates: Vec<&Value> = match source {
        Source::Reply(stored, ours) => {
            let is_ours = |item: &&Value| ours.items.is_empty() || !ours.item(&keying.id(item)).is_empty();
            stored.map_or(&[][..], items).iter().filter(is_ours).collect()
        }
        Source::Assumed(live) => items(live).iter().collect(),
    };
    let mut copies: HashMap<String, usize> = HashMap::new();
    if matches!(source, Source::Reply(..)) && candidates.len() > declared.len() {
        for candidate in &candidates {
            *copies.entry(keying.id(candidate)).or_default() += 1;
        }
    }
    let mut settled = Vec::new();
    for (index, (item, found)) in declared.iter().zip(keying.pair(declared, &candidates)).enumerate() {
        let stored = found.map(|found| candidates[found]);
        let keyed = stored.unwrap_or(item);
        let id = keying.id(keyed);
        let (order, inner) = match (source, found) {
            (Source::Reply(_, ours), Some(found)) => (found, Source::Reply(stored, ours.item(&id))),
            (Source::Reply(..), None) => continue,
            (Source::Assumed(_), _) => (index, Source::Assumed(stored.unwrap_or(&Value::Null))),
        };
        let node = with_keys(settle(item, inner, all.item(&id)), keyed, &keying);
        settled
            .push((order, Item { step: keying.step(keyed), copies: copies.get(&id).copied().unwrap_or(1), id, node }));
    }
    settled.sort_by_key(|(order, _)| *order);
    let mut seen = HashSet::new();
    let mut items = Vec::with_capacity(settled.len());
    for (_, item) in settled {
        if seen.insert(item.id.clone()) {
            items.push(item);
        }
    }
    Node::List(Box::new(List { keying, items }))
}

/// Adds the keys that the server filled in, since they are part of what the item is.
fn with_keys(node: Node, stored: &Value, keying: &Keying) -> Node {
    let missing =
        stored.as_object().into_iter().flatten().filter(|(name, _)| keying.is_key(name) && node.field(name).is_none());
    let missing: Vec<_> = missing.map(|(name, value)| (name.as_str().into(), Node::Whole(value.clone()))).collect();
    match node {
        Node::Map { fields, stored } => sorted_map(fields.into_iter().chain(missing).collect(), stored),
        other => other,
    }
}
