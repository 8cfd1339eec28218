//! The structure of a CRD's schema, and the API server's rules for pruning by it.

use std::collections::BTreeMap;
use std::ops::Not;

use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Value, json};

use crate::diff::{Found, Path, Trail};

pub(super) const PRESERVE: &str = "x-kubernetes-preserve-unknown-fields";

/// The fields of a resource that no schema needs to list.
pub(super) const IMPLIED: [&str; 3] = ["apiVersion", "kind", "metadata"];

/// An OpenAPI schema, without descriptions and validation.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Schema {
    #[serde(
        rename = "type",
        deserialize_with = "is_object",
        serialize_with = "object",
        skip_serializing_if = "Not::not"
    )]
    pub(super) is_object: bool,
    #[serde(deserialize_with = "or_default", skip_serializing_if = "BTreeMap::is_empty")]
    pub(super) properties: BTreeMap<String, Schema>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) items: Option<Box<Schema>>,
    #[serde(rename = "additionalProperties", deserialize_with = "additional", skip_serializing_if = "Option::is_none")]
    pub(super) additional: Option<Box<Schema>>,
    #[serde(deserialize_with = "or_default", skip_serializing_if = "Vec::is_empty")]
    pub(super) required: Vec<String>,
    #[serde(rename = "x-kubernetes-preserve-unknown-fields", skip_serializing_if = "Not::not")]
    pub(super) preserves: bool,
    #[serde(rename = "x-kubernetes-embedded-resource", skip_serializing_if = "Not::not")]
    pub(super) embedded: bool,
    #[serde(skip_serializing_if = "Not::not")]
    nullable: bool,
}

fn is_object<'de, D: Deserializer<'de>>(deserializer: D) -> Result<bool, D::Error> {
    Ok(String::deserialize(deserializer)? == "object")
}

fn object<S: serde::Serializer>(_: &bool, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str("object")
}

fn or_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(deserializer: D) -> Result<T, D::Error> {
    Ok(Option::deserialize(deserializer)?.unwrap_or_default())
}

fn additional<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Box<Schema>>, D::Error> {
    match Value::deserialize(deserializer)? {
        Value::Null => Ok(None),
        // The key is kept, but nothing says what is inside its value.
        Value::Bool(_) => Ok(Some(Box::default())),
        schema => Schema::deserialize(schema).map(|schema| Some(Box::new(schema))).map_err(serde::de::Error::custom),
    }
}

/// A field that the API server would not store.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Pruned {
    /// The field, in the object.
    pub field: Path,
    /// The schema that lacks it, from the root of the version's schema.
    pub schema: Path,
    /// Whether that schema is a bare `type: object`, which keeps nothing.
    pub bare: bool,
    /// A schema that would keep it.
    pub wanted: Value,
}

/// Takes a pruned field, the schema that lacks it, the path to that schema, and the field's value.
type Sink<'a> = dyn FnMut(Trail, &Schema, &Path, &Value) + 'a;

impl Schema {
    pub(super) fn free_form() -> Self {
        Self { preserves: true, ..Self::default() }
    }

    /// Whether it is an object that keeps no field at all.
    pub(super) fn is_bare(&self) -> bool {
        self.is_object && self.properties.is_empty() && self.additional.is_none() && !self.preserves
    }

    /// The schema of a field, and the steps to it.
    pub(super) fn field(&self, name: &str, at: &Path) -> Option<(&Self, Path)> {
        match self.properties.get(name) {
            Some(schema) => Some((schema, at.child("properties").child(name))),
            None => Some((self.additional.as_deref()?, at.child("additionalProperties"))),
        }
    }

    /// The part of the schema that these steps lead to.
    pub(super) fn at(&self, path: &Path) -> Option<&Self> {
        let mut schema = self;
        let mut steps = path.steps().iter();
        while let Some(step) = steps.next() {
            schema = match step.as_str() {
                "properties" => schema.properties.get(steps.next()?)?,
                "items" => schema.items.as_deref()?,
                _ => schema.additional.as_deref()?,
            };
        }
        Some(schema)
    }

    /// The property that `name` may be a misspelling of, or an earlier name for.
    pub(super) fn nearest_property(&self, name: &str) -> Option<&str> {
        const MOST_COMPARED: usize = 200;
        const LONGEST: usize = 64;
        let name = Some(name.to_lowercase()).filter(|name| name.len() <= LONGEST)?;
        let known = self.properties.keys().take(MOST_COMPARED).filter(|known| known.len() <= LONGEST);
        let distances = known.filter_map(|known| {
            let lower = known.to_lowercase();
            let distance = strsim::damerau_levenshtein(&lower, &name);
            (distance <= name.len() / 4 || lower.ends_with(&name) || name.ends_with(&lower))
                .then_some((distance, known))
        });
        distances.min().map(|(_, known)| known.as_str())
    }

    pub(crate) fn has_status(&self) -> bool {
        self.properties.contains_key("status")
    }

    pub(crate) fn has_status_field(&self, name: &str) -> bool {
        self.properties.get("status").is_some_and(|status| status.properties.contains_key(name))
    }

    /// Whether nothing that a controller writes to the status is stored.
    pub(crate) fn prunes_whole_status(&self) -> bool {
        self.properties.get("status").map_or(!self.preserves && self.additional.is_none(), Self::is_bare)
    }

    /// Every field of `object` that the API server would drop or refuse as unknown, up to 16 MiB of paths.
    pub fn pruned(&self, object: &Value) -> Vec<Pruned> {
        let mut fields = Found::default();
        let mut pruned = Vec::new();
        self.find_pruned(object, false, Trail::Root, &Path::default(), &mut |trail, holder, at, value| {
            if let Some(field) = fields.add(trail) {
                pruned.push(Pruned {
                    field: field.clone(),
                    schema: at.clone(),
                    bare: holder.properties.is_empty(),
                    wanted: schema_for(value),
                });
            }
        });
        pruned
    }

    /// `kept` says that a list above keeps the unknown fields of its items.
    fn find_pruned(&self, value: &Value, kept: bool, field: Trail, at: &Path, found: &mut Sink) {
        let kept = kept || self.preserves;
        let is_container = |value: &Value| value.is_object() || value.is_array();
        match (value, &self.items) {
            (Value::Object(fields), _) => {
                let is_resource = self.embedded || at.steps().is_empty();
                for (name, value) in
                    fields.iter().filter(|(name, _)| !(is_resource && IMPLIED.contains(&name.as_str())))
                {
                    match self.field(name, at) {
                        Some((schema, at)) if is_container(value) => {
                            schema.find_pruned(value, false, field.step(name), &at, found)
                        }
                        None if !kept && !value.is_null() => found(field.step(name), self, at, value),
                        _ => {}
                    }
                }
            }
            (Value::Array(items), Some(schema)) => {
                for (index, item) in items.iter().enumerate().filter(|(_, item)| is_container(item)) {
                    schema.find_pruned(item, kept, field.step(&index.to_string()), &at.child("items"), found);
                }
            }
            _ => {}
        }
    }

    /// Removes the nulls that a create would drop, and that an apply would refuse.
    pub(crate) fn remove_refused_nulls(&self, value: &mut Value) {
        match (value, &self.items) {
            (Value::Object(fields), _) => {
                fields.retain(|name, value| match self.properties.get(name).or(self.additional.as_deref()) {
                    Some(schema) => {
                        schema.remove_refused_nulls(value);
                        !value.is_null() || schema.nullable
                    }
                    None => !value.is_null() || self.preserves,
                })
            }
            (Value::Array(items), Some(schema)) => {
                for item in items {
                    schema.remove_refused_nulls(item);
                }
            }
            _ => {}
        }
    }
}

/// A schema that accepts and keeps values like this one.
pub(super) fn schema_for(value: &Value) -> Value {
    match value {
        Value::Bool(_) => json!({"type": "boolean"}),
        Value::Number(number) => json!({"type": if number.is_f64() { "number" } else { "integer" }}),
        Value::String(_) => json!({"type": "string"}),
        Value::Array(_) => json!({"type": "array", "items": {PRESERVE: true}}),
        Value::Object(_) => json!({"type": "object", PRESERVE: true}),
        Value::Null => json!({PRESERVE: true}),
    }
}
