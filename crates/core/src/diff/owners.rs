//! Who owns which fields of an object.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::fields::FieldSet;
use super::path::{Path, position};
use crate::bundle::MANAGER;
use crate::kubernetes::kinds::is_predecessor;
use crate::kubernetes::object::{items, text};

/// The manager that holds the fields that trueup owned in an object that it has orphaned.
const ORPHANED: &str = "trueup-orphaned";

/// One entry of `managedFields`.
#[derive(Debug, Clone)]
pub(crate) struct Owner {
    pub manager: String,
    /// Whether it applies these fields, as opposed to having updated them once.
    pub applies: bool,
    pub subresource: String,
    /// Whether it is a tool that trueup takes over from, or a person who uses one.
    pub is_predecessor: bool,
    api_version: String,
    time: Value,
    pub fields: FieldSet,
}

impl Owner {
    pub fn is_trueup(&self) -> bool {
        self.manager == MANAGER
    }

    /// Neither trueup nor a tool that it replaces.
    pub fn is_controller(&self) -> bool {
        !self.is_trueup() && !self.is_predecessor
    }

    pub fn time(&self) -> &str {
        text(&self.time)
    }

    fn encode(&self) -> Value {
        let mut entry = json!({
            "manager": self.manager,
            "operation": if self.applies { "Apply" } else { "Update" },
            "apiVersion": self.api_version,
            "time": self.time,
            "fieldsType": "FieldsV1",
            "fieldsV1": self.fields.encode(),
        });
        if !self.subresource.is_empty() {
            entry["subresource"] = self.subresource.as_str().into();
        }
        entry
    }
}

#[derive(Debug, Clone, Default)]
pub struct Owners(Vec<Owner>);

impl Owners {
    pub fn parse(managed_fields: &Value) -> Self {
        let owner = |entry: &Value| Owner {
            manager: text(&entry["manager"]).into(),
            is_predecessor: is_predecessor(text(&entry["manager"])),
            applies: entry["operation"] == "Apply",
            subresource: text(&entry["subresource"]).into(),
            api_version: text(&entry["apiVersion"]).into(),
            time: entry["time"].clone(),
            fields: FieldSet { member: false, ..FieldSet::parse(&entry["fieldsV1"]) },
        };
        Self(items(managed_fields).iter().map(owner).collect())
    }

    /// Counts these managers among the predecessors.
    pub(crate) fn supersede(&mut self, managers: &[String]) {
        for owner in &mut self.0 {
            if !owner.is_trueup() && managers.contains(&owner.manager) {
                owner.is_predecessor = true;
            }
        }
    }

    /// The same owners, with `manager` in the place of trueup.
    pub(super) fn seen_by(mut self, manager: &str) -> Self {
        for owner in &mut self.0 {
            if owner.manager == manager {
                owner.manager = MANAGER.into();
                owner.is_predecessor = false;
            } else if owner.is_trueup() {
                owner.manager = manager.into();
            }
        }
        self
    }

    /// This one owner, in the place of trueup.
    pub(super) fn of_trueup(owner: &Owner) -> Self {
        Self(vec![owner.clone()]).seen_by(&owner.manager)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &Owner> {
        self.0.iter()
    }

    /// The fields that any of the chosen owners has.
    pub(crate) fn union(&self, chosen: impl Fn(&Owner) -> bool) -> Cow<'_, FieldSet> {
        let mut sets = self.0.iter().filter(|owner| chosen(owner)).map(|owner| &owner.fields);
        let mut union = Cow::Borrowed(sets.next().unwrap_or(FieldSet::nothing()));
        for set in sets {
            union.to_mut().add(set);
        }
        union
    }

    pub(crate) fn all(&self) -> Cow<'_, FieldSet> {
        self.union(|_| true)
    }

    pub(crate) fn include_trueup(&self) -> bool {
        self.0.iter().any(Owner::is_trueup)
    }

    /// Whether an annotation has an owner, and trueup is not among them.
    pub(crate) fn only_others_wrote_annotation(&self, name: &str) -> bool {
        let owns = |owner: &&Owner| !owner.fields.field("metadata").field("annotations").field(name).is_empty();
        let mut writers = self.0.iter().filter(owns).peekable();
        writers.peek().is_some() && !writers.any(Owner::is_trueup)
    }

    /// The owners of the value at `path`, or of the atomic value that it is part of.
    pub(crate) fn owning(&self, object: &Value, path: &Path) -> Vec<&Owner> {
        let Some(route) = route(object, path) else { return Vec::new() };
        let all = self.all();
        let mut known = &*all;
        let mut steps = 0;
        while let Some((step, item)) = route.get(steps)
            && !known.is_leaf()
        {
            known = descend(known, step, *item);
            steps += 1;
        }
        self.0.iter().filter(|owner| !follow(&owner.fields, &route[..steps]).is_empty()).collect()
    }

    /// Whether an entry was written under another version of the object's kind.
    pub(crate) fn include_other_version(&self, api_version: &str) -> bool {
        self.0.iter().any(|owner| owner.api_version != api_version)
    }

    /// The `managedFields` with every entry under one version.
    pub(crate) fn under_version(&self, api_version: &str) -> Value {
        // The server keeps one entry for each manager, operation and subresource of a version.
        let mut merged: BTreeMap<(&str, bool, &str), Owner> = BTreeMap::new();
        for owner in &self.0 {
            let entry = merged.entry((&owner.manager, owner.applies, &owner.subresource));
            entry
                .or_insert_with(|| Owner { api_version: api_version.into(), ..owner.clone() })
                .fields
                .add(&owner.fields);
        }
        merged.values().map(Owner::encode).collect()
    }

    /// The manager that changed the value at `path`. A removal or a reordering leaves no trace, and has none.
    pub(crate) fn last_writer(&self, object: &Value, path: &Path) -> Option<&str> {
        let route = route(object, path)?;
        let wrote = |owner: &&Owner| {
            let fields = follow(&owner.fields, &route);
            !fields.is_empty() && fields.items.is_empty()
        };
        let writers = self.0.iter().filter(|owner| !owner.is_trueup()).filter(wrote);
        writers.max_by_key(|owner| owner.time()).map(|owner| owner.manager.as_str())
    }

    /// The `managedFields` with trueup's entries turned into updates by the manager [`ORPHANED`].
    pub(crate) fn disowned(&self) -> Value {
        let (ours, theirs): (Vec<_>, Vec<_>) =
            self.0.iter().partition(|owner| owner.is_trueup() || owner.manager == ORPHANED);
        // The server keeps one entry for each manager, operation and version.
        let mut renamed: BTreeMap<&str, Owner> = BTreeMap::new();
        for owner in ours {
            let entry = renamed.entry(&owner.api_version);
            entry
                .or_insert_with(|| Owner { manager: ORPHANED.into(), applies: false, ..owner.clone() })
                .fields
                .add(&owner.fields);
        }
        theirs.into_iter().chain(renamed.values()).map(Owner::encode).collect()
    }
}

/// A step of a path, with the list item that it picks.
type RouteStep<'a> = (&'a String, Option<&'a Value>);

/// The values along a path are found once, since there may be thousands of owners.
fn route<'a>(object: &'a Value, path: &'a Path) -> Option<Vec<RouteStep<'a>>> {
    let mut route = Vec::new();
    let mut value = object;
    for step in path.steps() {
        let is_item = value.is_array();
        value = if is_item { &value[position(items(value), step)?] } else { value.get(step)? };
        route.push((step, is_item.then_some(value)));
    }
    Some(route)
}

fn follow<'a>(fields: &'a FieldSet, route: &[RouteStep]) -> &'a FieldSet {
    route.iter().fold(fields, |fields, (step, item)| descend(fields, step, *item))
}

fn descend<'a>(fields: &'a FieldSet, step: &str, item: Option<&Value>) -> &'a FieldSet {
    match (item, &fields.keying) {
        (Some(item), Some(keying)) => fields.item(&keying.id(item)),
        (Some(_), None) => FieldSet::nothing(),
        (None, _) => fields.field(step),
    }
}
