//! Finds the undeclared fields that may be why the server refuses an object.

use serde_json::Value;

use super::fields::FieldSet;
use super::mask::Mask;
use super::path::Path;
use super::settled::{Node, Settled};
use crate::kubernetes::api_error::Cause;

/// Removing one of these never makes the server accept an object.
const FIXED: [&str; 4] = ["apiVersion", "kind", "metadata", "status"];

/// The search for what is in the way gives up on more suspects than this.
pub(crate) const MOST_SUSPECTS: usize = 32;
/// Each part copies the path above it, so below a longer one, in bytes, a value counts as atomic.
const LONGEST_PATH: usize = 1024;

/// The undeclared parts of `object` that the causes of an API error lead to. `known` tells the object's structure.
///
/// They are suspects: the caller finds out by dry runs which of them must go.
pub(crate) fn obstacles(
    object: &Value,
    declared: &Settled,
    known: &FieldSet,
    mask: &Mask,
    causes: &[Cause],
) -> Vec<Path> {
    let root = Place { value: object, declared: Some(&declared.0), known, mask: mask.clone(), path: Path::default() };
    let routes: Vec<_> = causes.iter().map(|cause| (Route::follow(root.clone(), &cause.field), cause)).collect();
    let mut found: Vec<Path> = routes.iter().flat_map(|(route, cause)| route.suspects(cause)).collect();
    if found.is_empty() {
        found = routes.iter().filter_map(|(route, _)| route.nearest_list()).flat_map(Place::undeclared_parts).collect();
    }
    found.sort();
    found.dedup_by(|inner, outer| inner.starts_with(outer));
    found
}

/// One place in the object, with what is declared and known there.
#[derive(Clone)]
struct Place<'a> {
    value: &'a Value,
    declared: Option<&'a Node>,
    known: &'a FieldSet,
    mask: Mask<'a>,
    path: Path,
}

impl<'a> Place<'a> {
    /// The fields or items inside, each with its name or index. An atomic value has none.
    fn parts(&self) -> Box<dyn Iterator<Item = (String, Self)> + '_> {
        let length: usize = self.path.steps().iter().map(|step| 1 + step.len()).sum();
        if self.declared.is_some_and(Node::is_whole) || length > LONGEST_PATH {
            return Box::new(std::iter::empty());
        }
        let keying = match self.declared {
            Some(Node::List(list)) => Some(&list.keying),
            _ => self.known.keying.as_ref(),
        };
        match (self.value, keying) {
            (Value::Object(fields), _) => {
                let part = |(name, value): (&String, &'a Value)| {
                    let declared = self.declared.and_then(|declared| declared.field(name));
                    let known = self.known.field(name);
                    let mask = self.mask.field(name);
                    (name.clone(), Self { value, declared, known, mask, path: self.path.child(name) })
                };
                Box::new(fields.iter().map(part))
            }
            (Value::Array(items), Some(keying)) => {
                let declared = self.declared.map(Node::items).unwrap_or_default();
                let part = move |(index, value): (usize, &'a Value)| {
                    let id = keying.id(value);
                    let path = self.path.child(keying.step(value));
                    let declared = declared.get(id.as_str()).copied();
                    let mask = self.mask.item(index, value);
                    (index.to_string(), Self { value, declared, known: self.known.item(&id), mask, path })
                };
                Box::new(items.iter().enumerate().map(part))
            }
            _ => Box::new(std::iter::empty()),
        }
    }

    fn is_removable(&self) -> bool {
        let fixed = match self.path.steps() {
            [field] => FIXED.contains(&field.as_str()),
            [field, ..] => field == "status" || (field == "metadata" && self.path.steps().len() == 2),
            [] => true,
        };
        self.declared.is_none() && !fixed && !self.mask.covers()
    }

    fn undeclared_parts(&self) -> Vec<Path> {
        let removable = self.parts().filter(|(_, part)| part.is_removable());
        removable.map(|(_, part)| part.path).take(MOST_SUSPECTS + 1).collect()
    }
}

/// The way from the root to the field that a cause names, as far as it exists.
struct Route<'a> {
    places: Vec<Place<'a>>,
    complete: bool,
}

impl<'a> Route<'a> {
    fn follow(root: Place<'a>, field: &str) -> Self {
        let mut places = vec![root];
        for step in Path::from_server(field).steps() {
            let next = places.last().and_then(|place| place.parts().find(|(name, _)| name == step));
            match next {
                Some((_, place)) => places.push(place),
                None => return Self { places, complete: false },
            }
        }
        Self { places, complete: true }
    }

    fn nearest_list(&self) -> Option<&Place<'a>> {
        self.places.iter().rfind(|place| place.value.is_array())
    }

    fn suspects(&self, cause: &Cause) -> Vec<Path> {
        let Some((last, above)) = self.places.split_last() else { return Vec::new() };
        if cause.is_duplicate()
            && let Some(list) = self.nearest_list()
        {
            // An item that collides goes whole: without its name it would be accepted, and useless.
            return list.undeclared_parts();
        }
        if last.is_removable() {
            return vec![last.path.clone()];
        }
        let mut suspects = last.undeclared_parts();
        if self.complete
            && let Some(parent) = above.last()
        {
            suspects.extend(parent.undeclared_parts());
        }
        suspects
    }
}
