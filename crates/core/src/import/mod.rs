//! Translates what Flux, Argo CD and Helm deploy into Bundles.
//!
//! A translation takes each setting that it understands out of the other tool's object. Whatever is left is named, so
//! a setting of a later version of that tool is never dropped without a word.

pub mod argocd;
pub mod detach;
mod fields;
pub mod flux;
mod flux_release;
mod flux_sources;
pub mod helm;
pub mod marks;

use std::collections::BTreeSet;

use serde::Serialize;
use serde_json::{Value, json};

use crate::bundle::{API_VERSION, KIND};
use crate::kubernetes::object::{ObjectKey, as_map};

/// The annotation of a Bundle that says what it was imported from: `v1 GROUP/KIND/NAMESPACE/NAME`.
pub const IMPORTED: &str = "trueup.dev/imported";

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Note {
    pub weight: Weight,
    pub text: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Weight {
    /// The Bundle behaves in another way, and does no harm by that.
    Differs,
    /// The Bundle is not enforced.
    Blocks,
}

impl Note {
    pub fn differs(text: impl AsRef<str>) -> Self {
        Self { weight: Weight::Differs, text: crate::text::line(text.as_ref(), 1000) }
    }

    pub fn blocks(text: impl AsRef<str>) -> Self {
        Self { weight: Weight::Blocks, ..Self::differs(text) }
    }
}

#[derive(Debug, Clone, Default)]
pub struct Translation {
    /// The other tool's object. A Helm release has the kind `Release`.
    pub original: ObjectKey,
    /// The Bundle's name. It is in the namespace of the original, where the Secrets of that are.
    pub name: String,
    /// Absent if no Bundle could do the same.
    pub spec: Option<Value>,
    pub notes: Vec<Note>,
    /// What the other tool says that it has applied.
    pub inventory: Vec<ObjectKey>,
    /// The Helm release behind it: the namespace of its records, and its name.
    pub release: Option<(String, String)>,
    /// Whether a branch may be a tag, or the other way round. Argo CD does not say which it follows.
    pub is_ref_guessed: bool,
    pub payload: Option<helm::Payload>,
}

impl Translation {
    fn of(object: &Value) -> Self {
        let original = ObjectKey::of(object);
        Self { name: original.name.clone(), original, notes: detach::obstacles(object), ..Self::default() }
    }

    /// Fields that are null, and maps and lists that are empty, are left out.
    fn with_spec(mut self, mut spec: Value) -> Self {
        let values = spec.pointer_mut("/source/helm/values").map(Value::take);
        tidy(&mut spec);
        if let Some(values) = values.filter(|values| values.as_object().is_some_and(|it| !it.is_empty())) {
            spec["source"]["helm"]["values"] = values;
        }
        self.spec = Some(spec);
        self
    }

    /// The Bundle is in the other tool's namespace, which uninstalling that tool deletes. So it deletes nothing itself.
    fn orphaning(mut self, mut spec: Value, original_cascades: bool) -> Self {
        spec["deletionPolicy"] = "Orphan".into();
        self.notes.extend(original_cascades.then(|| {
            Note::differs(format!(
                "deleting its Bundle will delete no object, since that happens when the namespace {} is deleted; \
                 for the objects to go with it, set deletionPolicy: Delete",
                self.original.namespace
            ))
        }));
        self.with_spec(spec)
    }

    /// The namespace that the Bundle would create.
    pub fn created_namespace(&self) -> Option<&str> {
        let source = Some(&self.spec.as_ref()?["source"]).filter(|source| source["createNamespace"] == true)?;
        Some(source["targetNamespace"].as_str().unwrap_or(&self.original.namespace))
    }

    pub fn leave_namespace(&mut self) {
        if let Some(spec) = &mut self.spec {
            as_map(&mut spec["source"]).remove("createNamespace");
        }
    }

    pub fn is_blocked(&self) -> bool {
        self.spec.is_none() || self.notes.iter().any(|note| note.weight == Weight::Blocks)
    }

    pub fn mark(&self) -> String {
        format!("v1 {}", self.original.id())
    }

    /// It only observes, so that applying it by hand starts no fight with the other tool.
    pub fn bundle(&self) -> Option<Value> {
        let mut spec = self.spec.clone()?;
        as_map(&mut spec).insert("mode".into(), "Observe".into());
        let metadata =
            json!({"namespace": self.original.namespace, "name": self.name, "annotations": {IMPORTED: self.mark()}});
        Some(json!({"apiVersion": API_VERSION, "kind": KIND, "metadata": metadata, "spec": spec}))
    }

    /// Takes the branch for a tag, or the tag for a branch.
    pub fn guess_again(&mut self) {
        let Some(git) = self.spec.as_mut().and_then(|spec| spec.pointer_mut("/source/git")).map(as_map) else { return };
        let (from, to) = if git.contains_key("tag") { ("tag", "branch") } else { ("branch", "tag") };
        let name = git.remove(from);
        git.extend(name.map(|name| (to.to_owned(), name)));
        self.is_ref_guessed = false;
    }
}

fn tidy(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.values_mut().for_each(tidy);
            fields.retain(|_, field| !field.is_null() && *field != json!({}) && *field != json!([]));
        }
        Value::Array(items) => items.iter_mut().for_each(tidy),
        _ => {}
    }
}

/// An object has one Bundle, so of those that would create the same namespace only the first does.
pub fn share_namespaces(translations: &mut [Translation]) {
    let mut created = BTreeSet::new();
    for translation in translations {
        if translation.created_namespace().is_some_and(|namespace| !created.insert(namespace.to_owned())) {
            translation.leave_namespace();
        }
    }
}
