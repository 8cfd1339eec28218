//! Finds the undeclared fields that may be why the server refuses an object.

use serde_json::Value;

use super::fields::FieldSet;
use super::path::{Mask, Path};
use super::settled::{Node, Settled};
use crate::kubernetes::api_error::Cause;

/// No refusal is overcome by removing one of these.
const FIXED: [&str; 4] = ["apiVersion", "kind", "metadata", "status"];

/// The search for what is in the way gives up on more suspects than this.
pub(crate) const MOST_SUSPECTS: usize = 32;
/// Each part copies the path above it, so below a longer one, in bytes, a value counts as atomic.
const LONGEST_PATH: usize = 1024;

/// The undeclared parts of `object` that the causes of a refusal lead to. `known` tells the object's structure.
///
/// They are suspects: the caller finds out by dry runs which of them must go.
pub(crate) fn obstacles(
    object: &Value,
    declared: &Settled,
    known: &FieldSet,
    mask: &Mask,
    causes: &[Cause],
) -> Vec<Path> {
    let root = Spot { value: object, declared: Some(&declared.0), known, mask: mask.clone(), path: Path::default() };
    let routes: Vec<_> = causes.iter().map(|cause| (Route::follow(root.clone(), &cause.field), cause)).collect();
    let mut found: Vec<Path> = routes.iter().flat_map(|(route, cause)| route.suspects(cause)).collect();
    if found.is_empty() {
        found = routes.iter().filter_map(|(route, _)| route.nearest_list()).flat_map(Spot::undeclared_parts).collect();
    }
    found.sort();
    found.dedup_by(|inner, outer| inner.starts_with(outer));
    found
}

#[derive(Clone)]
struct Spot<'a> {
    value: &'a Value,
    declared: Option<&'a Node>,
    known: &'a FieldSet,
    mask: Mask<'a>,
    path: Path,
}

impl<'a> Spot<'a> {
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
                    let (known, mask) = (self.known.field(name), self.mask.field(name));
                    (name.clone(), Self { value, declared, known, mask, path: self.path.child(name) })
                };
                Box::new(fields.iter().map(part))
            }
            (Value::Array(items), Some(keying)) => {
                let declared = self.declared.map(Node::items).unwrap_or_default();
                let part = move |(index, value): (usize, &'a Value)| {
                    let (id, path) = (keying.id(value), self.path.child(keying.step(value)));
                    let (declared, mask) = (declared.get(id.as_str()).copied(), self.mask.item(index, value));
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
    spots: Vec<Spot<'a>>,
    complete: bool,
}

impl<'a> Route<'a> {
    fn follow(root: Spot<'a>, field: &str) -> Self {
        let mut spots = vec![root];
        for step in Path::from_server(field).steps() {
            let next = spots.last().and_then(|spot| spot.parts().find(|(name, _)| name == step));
            match next {
                Some((_, spot)) => spots.push(spot),
                None => return Self { spots, complete: false },
            }
        }
        Self { spots, complete: true }
    }

    fn nearest_list(&self) -> Option<&Spot<'a>> {
        self.spots.iter().rfind(|spot| spot.value.is_array())
    }

    fn suspects(&self, cause: &Cause) -> Vec<Path> {
        let Some((last, above)) = self.spots.split_last() else { return Vec::new() };
        if let Some(list) = self.nearest_list().filter(|_| cause.is_duplicate()) {
            // An item that collides goes whole: without its name it would be accepted, and useless.
            return list.undeclared_parts();
        }
        if last.is_removable() {
            return vec![last.path.clone()];
        }
        let siblings = above.last().filter(|_| self.complete).map(Spot::undeclared_parts).unwrap_or_default();
        last.undeclared_parts().into_iter().chain(siblings).collect()
    }
}
