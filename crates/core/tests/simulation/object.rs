//! A flat object, with the server's rules for who owns its fields.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};
use trueup_core::bundle::{HOOK, MANAGER, PRUNE, RECREATE, WAVE};
use trueup_core::kubernetes::object::{Gvk, ObjectKey, items, text};
use trueup_core::model::tracking::ANNOTATION;
use trueup_core::rollout::hook_object::FINALIZER as HOOK_FINALIZER;

pub const NAMESPACE: &str = "ns";
/// Only hooks are Jobs.
pub const KINDS: [(&str, &str); 3] = [("v1", "ConfigMap"), ("example.com/v1", "Note"), ("batch/v1", "Job")];
/// Few objects, so that whatever happens is likely to happen to the same one.
pub const NAMES: [Name; 3] = [Name(0, 'a'), Name(0, 'b'), Name(1, 'c')];

/// An index into [`KINDS`], and a name.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Name(pub usize, pub char);

pub fn gvk(kind: usize) -> Gvk {
    Gvk::new(KINDS[kind].0, KINDS[kind].1)
}

/// The index of a kind in [`KINDS`].
pub fn kind_named(kind: &str) -> usize {
    KINDS.iter().position(|(_, name)| *name == kind).unwrap()
}

impl Name {
    pub fn of(key: &ObjectKey) -> Self {
        Self(kind_named(&key.kind), key.name.chars().next().unwrap())
    }

    pub fn key(self) -> ObjectKey {
        gvk(self.0).key(NAMESPACE, &self.1.to_string())
    }

    pub fn manifest(self) -> Value {
        let (api_version, kind) = KINDS[self.0];
        json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": self.1, "namespace": NAMESPACE}})
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Field {
    Tracking,
    /// Declared by every declaration, as a number that rises with each new one.
    Revision,
    /// Declared by some, so that fields are retired.
    Extra,
    /// Declared by none.
    Added,
    Wave,
    /// The mark that protects an object. Its only value here is `false`.
    Prune,
    /// Declared by all or none in a seed, and seldom changed. `admission` has a say in it.
    Image,
    Recreate,
    Hook,
    DeletePolicy,
    TimeToLive,
}

pub type Fields = BTreeMap<Field, String>;

/// An outsider's value is no revision.
pub fn revision_of(fields: &Fields) -> Option<u64> {
    fields.get(&Field::Revision)?.parse().ok()
}

pub fn wave_of(fields: &Fields) -> i64 {
    fields.get(&Field::Wave).map_or(0, |wave| wave.parse().unwrap())
}

impl Field {
    const ALL: [Self; 11] = [
        Self::Hook,
        Self::DeletePolicy,
        Self::TimeToLive,
        Self::Tracking,
        Self::Revision,
        Self::Extra,
        Self::Added,
        Self::Wave,
        Self::Prune,
        Self::Image,
        Self::Recreate,
    ];

    fn path(self) -> &'static [&'static str] {
        match self {
            Self::Tracking => &["metadata", "annotations", ANNOTATION],
            Self::Revision => &["data", "revision"],
            Self::Extra => &["data", "extra"],
            Self::Added => &["data", "added"],
            Self::Wave => &["metadata", "annotations", WAVE],
            Self::Prune => &["metadata", "annotations", PRUNE],
            Self::Image => &["data", "image"],
            Self::Recreate => &["metadata", "annotations", RECREATE],
            Self::Hook => &["metadata", "annotations", HOOK],
            Self::DeletePolicy => &["metadata", "annotations", "helm.sh/hook-delete-policy"],
            Self::TimeToLive => &["spec", "ttlSecondsAfterFinished"],
        }
    }

    fn managed_path(self) -> &'static [&'static str] {
        match self {
            Self::Tracking => &["f:metadata", "f:annotations", "f:trueup.dev/tracking"],
            Self::Revision => &["f:data", "f:revision"],
            Self::Extra => &["f:data", "f:extra"],
            Self::Added => &["f:data", "f:added"],
            Self::Wave => &["f:metadata", "f:annotations", "f:trueup.dev/wave"],
            Self::Prune => &["f:metadata", "f:annotations", "f:trueup.dev/prune"],
            Self::Image => &["f:data", "f:image"],
            Self::Recreate => &["f:metadata", "f:annotations", "f:trueup.dev/recreate"],
            Self::Hook => &["f:metadata", "f:annotations", "f:trueup.dev/hook"],
            Self::DeletePolicy => &["f:metadata", "f:annotations", "f:helm.sh/hook-delete-policy"],
            Self::TimeToLive => &["f:spec", "f:ttlSecondsAfterFinished"],
        }
    }
}

fn get<'a>(value: &'a Value, path: &[&str]) -> Option<&'a Value> {
    path.iter().try_fold(value, |value, step| value.get(step))
}

fn put(value: &mut Value, path: &[&str], leaf: Value) {
    *path.iter().fold(value, |value, step| &mut value[step]) = leaf;
}

pub fn read_fields(object: &Value) -> Fields {
    Field::ALL.into_iter().filter_map(|field| Some((field, text(get(object, field.path())?).into()))).collect()
}

pub fn write_fields(fields: &Fields, object: &mut Value) {
    for (field, value) in fields {
        put(object, field.path(), value.as_str().into());
    }
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Object {
    pub uid: u64,
    pub version: u64,
    pub fields: Fields,
    /// The fields of each manager, and whether it applies them.
    pub managers: BTreeMap<(String, bool), BTreeSet<Field>>,
    pub has_finalizer: bool,
    pub has_hook_finalizer: bool,
    pub terminating: bool,
    /// For a Job that has finished.
    pub has_succeeded: Option<bool>,
}

pub fn has_hook_finalizer(object: &Value) -> bool {
    items(&object["metadata"]["finalizers"]).contains(&HOOK_FINALIZER.into())
}

impl Object {
    /// A forced server-side apply by trueup.
    pub fn apply(&mut self, applied: Fields) {
        let applier = (MANAGER.to_owned(), true);
        for field in self.managers.remove(&applier).unwrap_or_default() {
            if !applied.contains_key(&field) && !self.managers.values().any(|owned| owned.contains(&field)) {
                self.fields.remove(&field);
            }
        }
        let owned = applied.keys().copied().collect();
        self.replace_fields(self.fields.clone().into_iter().chain(applied).collect());
        self.managers.insert(applier, owned);
    }

    /// Any other write. Its manager takes the fields that it changes.
    pub fn update(&mut self, manager: &str, fields: Fields) {
        for field in self.replace_fields(fields) {
            if self.fields.contains_key(&field) {
                self.managers.entry((manager.into(), false)).or_default().insert(field);
            }
        }
    }

    /// Returns the fields that have changed, which no manager owns any more.
    fn replace_fields(&mut self, fields: Fields) -> Vec<Field> {
        let changed: Vec<Field> =
            Field::ALL.into_iter().filter(|field| self.fields.get(field) != fields.get(field)).collect();
        for owned in self.managers.values_mut() {
            owned.retain(|field| !changed.contains(field));
        }
        self.managers.retain(|_, owned| !owned.is_empty());
        self.fields = fields;
        changed
    }

    /// Takes on the JSON that a patch of trueup's has left.
    pub fn patched(&mut self, object: &Value) {
        let entry = |entry: &Value| {
            let owned = Field::ALL.into_iter().filter(|field| get(&entry["fieldsV1"], field.managed_path()).is_some());
            ((text(&entry["manager"]).into(), entry["operation"] == "Apply"), owned.collect())
        };
        self.managers = items(&object["metadata"]["managedFields"]).iter().map(entry).collect();
        self.update(MANAGER, read_fields(object));
        self.has_hook_finalizer = has_hook_finalizer(object);
    }

    pub fn is_managed_by_trueup(&self, field: Field) -> bool {
        self.managers.iter().any(|((manager, _), owned)| manager == MANAGER && owned.contains(&field))
    }

    /// The object in its normalized form.
    pub fn json(&self, name: Name) -> Value {
        let mut object = name.manifest();
        write_fields(&self.fields, &mut object);
        object["status"] = match self.has_succeeded {
            Some(true) => json!({"conditions": [{"type": "Complete", "status": "True"}]}),
            Some(false) => json!({"conditions": [{"type": "Failed", "status": "True"}]}),
            None => json!({}),
        };
        let entry = |((manager, applies), owned): (&(String, bool), &BTreeSet<Field>)| {
            let operation = if *applies { "Apply" } else { "Update" };
            let mut entry = json!({"manager": manager, "operation": operation, "apiVersion": KINDS[name.0].0});
            for field in owned {
                put(&mut entry["fieldsV1"], field.managed_path(), json!({}));
            }
            entry
        };
        let metadata = &mut object["metadata"];
        metadata["managedFields"] = self.managers.iter().map(entry).collect();
        metadata["uid"] = self.uid.to_string().into();
        metadata["resourceVersion"] = self.version.to_string().into();
        if self.has_finalizer {
            metadata["finalizers"] = json!(["example.com/hold"]);
        }
        if self.has_hook_finalizer {
            metadata["finalizers"] = json!([HOOK_FINALIZER]);
        }
        if self.terminating {
            metadata["deletionTimestamp"] = "2030-01-01T00:00:00Z".into();
        }
        object
    }
}
