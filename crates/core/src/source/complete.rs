//! Makes what a tool has given into what the Bundle declares: its variables, its namespace, and not nothing.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use serde_json::{Value, json};

use super::Problem;
use super::schemas::{KindSchema, Step};
use super::variables::{self, Variables};
use crate::bundle::{Source, SourceReason};
use crate::kubernetes::kinds::{self, CRD_KIND};
use crate::kubernetes::object::{Document, GroupKind, Gvk, ObjectKey, map_at, text};
use crate::model::declaration::{check_identity, key_of};
use crate::model::revision::{MAX_BYTES, MAX_OBJECT_BYTES};
use crate::text::some_of;

/// Objects whose variables are replaced, and in which a number may still be text.
pub struct Draft {
    objects: Vec<(Document, Vec<Vec<Step>>)>,
    definitions: Vec<Value>,
    /// The kinds of the objects that have such text.
    typable: BTreeSet<Gvk>,
    warnings: Vec<String>,
}

pub struct Completed {
    pub objects: Vec<Document>,
    pub warnings: Vec<String>,
    /// Whether a schema was lacking, so that the same input may give other objects later.
    pub is_provisional: bool,
}

fn parsed(document: &Document) -> Result<Value, Problem> {
    document.parse().map_err(|_| Problem::render_failed("an object is nested too deeply"))
}

fn has(document: &Document, word: &str) -> bool {
    memchr::memmem::find(&document.0, word.as_bytes()).is_some()
}

impl Draft {
    /// `values` are those of `variablesFrom`.
    pub fn new(
        source: &Source,
        rendered: Vec<Document>,
        mut values: BTreeMap<String, String>,
    ) -> Result<Self, Problem> {
        if rendered.is_empty() && !source.allow_empty {
            return Err(Problem::new(
                SourceReason::Empty,
                "it declares no object (in a folder, only .yaml, .yml and .json files are read); \
                 to declare nothing and prune all, set allowEmpty",
            ));
        }
        values.extend(source.variables.clone().unwrap_or_default());
        let mut variables = Variables::new(values);
        let mut draft =
            Self { objects: Vec::new(), definitions: Vec::new(), typable: BTreeSet::new(), warnings: Vec::new() };
        for mut document in rendered {
            let mut places = Vec::new();
            if source.has_variables() && has(&document, "${") {
                let mut object = parsed(&document)?;
                places = substitute(&mut variables, &mut object)?;
                draft.typable.extend((!places.is_empty()).then(|| Gvk::of(&object)));
                document = Document::new(&object);
            }
            if (source.has_variables() || source.target_namespace.is_some()) && has(&document, CRD_KIND) {
                draft.definitions.extend(Some(parsed(&document)?).filter(|object| object["kind"] == CRD_KIND));
            }
            draft.objects.push((document, places));
        }
        if !variables.unknown.is_empty() {
            let names: Vec<_> = variables.unknown.iter().map(|name| crate::text::line(name, 80)).collect();
            draft.warnings.push(format!(
                "these variables have no value, and are left as they are: {}; set them, or write $${{NAME}}",
                some_of(&names)
            ));
        }
        Ok(draft)
    }

    fn declared_schema(&self, gvk: &Gvk) -> Option<KindSchema> {
        self.definitions.iter().find_map(|crd| KindSchema::in_crd(crd, gvk))
    }

    /// The kinds whose schemas must come from the cluster.
    pub fn needed_schemas(&self) -> Vec<Gvk> {
        let has_only_text = |gvk: &Gvk| gvk.group.is_empty() && matches!(gvk.kind.as_str(), "ConfigMap" | "Secret");
        self.typable.iter().filter(|gvk| !has_only_text(gvk) && self.declared_schema(gvk).is_none()).cloned().collect()
    }

    pub fn complete(
        mut self,
        source: &Source,
        bundle_namespace: &str,
        mut schemas: BTreeMap<Gvk, KindSchema>,
    ) -> Result<Completed, Problem> {
        let lacking: Vec<Gvk> = self.needed_schemas().into_iter().filter(|gvk| !schemas.contains_key(gvk)).collect();
        if !lacking.is_empty() {
            let kinds = some_of(&lacking);
            self.warnings.push(format!("variables stay text in {kinds}, since the cluster has given no schema"));
        }
        schemas.extend(self.typable.iter().filter_map(|gvk| Some((gvk.clone(), self.declared_schema(gvk)?))));
        let cluster_scoped: HashSet<GroupKind> = (self.definitions.iter().map(|crd| &crd["spec"]))
            .filter(|spec| spec["scope"] == "Cluster")
            .map(|spec| GroupKind { group: text(&spec["group"]).into(), kind: text(&spec["names"]["kind"]).into() })
            .collect();
        let namespace = source.target_namespace.as_deref().unwrap_or(bundle_namespace);
        let own_namespace = Gvk::new("v1", "Namespace").key("", namespace);
        let mut lacks_namespace = source.create_namespace;
        let mut objects = Vec::new();
        for (mut document, places) in self.objects {
            if !places.is_empty() || source.target_namespace.is_some() || lacks_namespace {
                let mut object = parsed(&document)?;
                let key = key_of(&object);
                if let Some(schema) = schemas.get(&Gvk::of(&object)) {
                    for place in &places {
                        schema.retype(&mut object, place);
                    }
                }
                lacks_namespace &= ObjectKey { namespace: String::new(), ..key.clone() } != own_namespace;
                let is_namespaced = !kinds::is_cluster_scoped(&key) && !cluster_scoped.contains(&key.group_kind());
                if source.target_namespace.is_some() && key.namespace.is_empty() && is_namespaced {
                    map_at(&mut object, &["metadata"]).insert("namespace".into(), namespace.into());
                }
                document = Document::new(&object);
            }
            objects.push(document);
        }
        if lacks_namespace {
            let object = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}});
            objects.insert(0, Document::new(&object));
        }
        let sizes = objects.iter().map(|object| object.0.len());
        if sizes.clone().sum::<usize>() > MAX_BYTES || sizes.max() > Some(MAX_OBJECT_BYTES) {
            return Err(too_large());
        }
        Ok(Completed { objects, warnings: self.warnings, is_provisional: !lacking.is_empty() })
    }
}

fn too_large() -> Problem {
    Problem::render_failed(format!(
        "with its variables, an object has over {} MiB, or all have over {} MiB",
        MAX_OBJECT_BYTES >> 20,
        MAX_BYTES >> 20
    ))
}

/// An error names the object as the repository has it, since a variable may be a secret.
fn substitute(variables: &mut Variables, object: &mut Value) -> Result<Vec<Vec<Step>>, Problem> {
    let key = key_of(object);
    let invalid = |what: &str| Problem::render_failed(format!("{key}: with its variables, {what}"));
    let places = variables.replace_in(object).map_err(|error| match error {
        variables::Error::TooLarge => too_large(),
        variables::Error::SameKeys => invalid("a map has the same key twice"),
    })?;
    check_identity(object).map_err(|_| invalid("its apiVersion, kind, name or namespace is not valid"))?;
    Ok(places)
}
