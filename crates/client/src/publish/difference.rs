//! The objects by which a revision differs from the one before it.

use std::collections::{BTreeMap, HashSet};

use trueup_core::kubernetes::object::{Document, ObjectKey};
use trueup_core::model::declaration::{flatten, keep_of};

use crate::Bundle;

/// Each object is named as it was declared.
#[derive(Debug, Default, PartialEq, serde::Serialize)]
pub struct Difference {
    pub added: Vec<String>,
    pub changed: Vec<String>,
    pub removed: Vec<String>,
    /// No longer declared, and not deleted.
    pub kept: Vec<String>,
}

struct Declared {
    name: String,
    keep_of: bool,
}

impl Difference {
    pub(super) fn between(old: &[Document], new: &[Document], bundle: &Bundle) -> Self {
        let only_old = unmatched(old, new, &bundle.metadata.namespace);
        let only_new = unmatched(new, old, &bundle.metadata.namespace);
        let mut difference = Self::default();
        for (key, object) in &only_new {
            if only_old.contains_key(key) {
                difference.changed.push(object.name.clone());
            } else {
                difference.added.push(object.name.clone());
            }
        }
        for (key, object) in only_old {
            if only_new.contains_key(&key) {
                continue;
            }
            if object.keep_of && bundle.spec.options.prune {
                difference.removed.push(object.name);
            } else {
                difference.kept.push(object.name);
            }
        }
        difference
    }
}

/// The objects of `documents` that have no exact copy in `others`.
fn unmatched(documents: &[Document], others: &[Document], default_namespace: &str) -> BTreeMap<ObjectKey, Declared> {
    let others: HashSet<_> = others.iter().map(|other| &other.0[..]).collect();
    let documents = documents.iter().filter(|document| !others.contains(&document.0[..]));
    let mut objects = BTreeMap::new();
    for object in documents.filter_map(|document| document.parse().ok()).flat_map(flatten) {
        let mut key = ObjectKey::of(&object);
        let declared = Declared { name: key.to_string(), keep_of: keep_of(&key, &object).is_none() };
        if key.namespace.is_empty() {
            key.namespace = default_namespace.into();
        }
        objects.insert(key, declared);
    }
    objects
}
