//! The objects by which a revision differs from the one before it.

use std::collections::{BTreeMap, HashSet};

use trueup_core::bundle::Keep;
use trueup_core::kubernetes::object::{Document, ObjectKey};
use trueup_core::model::declaration::{Dialect, flatten, keep_of, key_of};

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
    /// Whether its declaration protects it from pruning.
    is_protected: bool,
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
            if !object.is_protected && bundle.spec.options.prune {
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
        let mut key = key_of(&object);
        let is_protected =
            Dialect::of(&object).is_some() || matches!(keep_of(&key, &object), Some(Keep::OnPrune | Keep::Always));
        let declared = Declared { name: key.to_string(), is_protected };
        if key.namespace.is_empty() {
            key.namespace = default_namespace.into();
        }
        objects.insert(key, declared);
    }
    objects
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::bundle::tests::bundle;

    #[test]
    fn only_a_mark_against_pruning_keeps_a_dropped_object() {
        for (options, is_kept) in [("Prune=false", true), ("Delete=false", false), ("Prune=false,Delete=false", true)] {
            let metadata = json!({"name": "a", "annotations": {"argocd.argoproj.io/sync-options": options}});
            let old = Document::new(&json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}));
            let difference = Difference::between(&[old], &[], &bundle(json!({}), Value::Null));
            assert_eq!(
                (difference.kept.len(), difference.removed.len()),
                (is_kept.into(), (!is_kept).into()),
                "{options}"
            );
        }
    }
}
