//! Tells from a kind's schema whether a field wants a number or a boolean.

use std::sync::Arc;

use serde_json::Value;

use crate::kubernetes::object::{Gvk, items, text};

#[derive(Debug, Clone, PartialEq)]
pub enum Step {
    Field(String),
    Index(usize),
}

/// The OpenAPI schema of one kind.
#[derive(Clone)]
pub struct KindSchema {
    root: Value,
    /// What its references lead to.
    components: Arc<Value>,
}

impl KindSchema {
    /// `components` is `components.schemas` of the API server's document for the kind's group and version.
    pub fn in_open_api(components: &Arc<Value>, gvk: &Gvk) -> Option<Self> {
        let is_kind = |it: &Value| it["group"] == gvk.group && it["version"] == gvk.version && it["kind"] == gvk.kind;
        let mut schemas = components.as_object()?.values();
        let root = schemas.find(|schema| items(&schema["x-kubernetes-group-version-kind"]).iter().any(is_kind))?;
        Some(Self { root: root.clone(), components: components.clone() })
    }

    pub fn in_crd(crd: &Value, gvk: &Gvk) -> Option<Self> {
        let spec = Some(&crd["spec"]).filter(|spec| spec["group"] == gvk.group && spec["names"]["kind"] == gvk.kind)?;
        let version = items(&spec["versions"]).iter().find(|version| version["name"] == gvk.version)?;
        Some(Self { root: version["schema"]["openAPIV3Schema"].clone(), components: Arc::default() })
    }

    fn followed<'a>(&'a self, schema: &'a Value) -> &'a Value {
        let reference = schema["$ref"].as_str().or(schema["allOf"][0]["$ref"].as_str());
        reference.and_then(|it| it.rsplit('/').next()).map_or(schema, |name| &self.components[name])
    }

    /// Turns the text at a place into a number or a boolean, if that is what the schema wants there.
    pub fn retype(&self, object: &mut Value, place: &[Step]) -> Option<()> {
        let mut schema = &self.root;
        let mut value = object;
        for step in place {
            (schema, value) = match step {
                Step::Field(name) => {
                    (schema["properties"].get(name).unwrap_or(&schema["additionalProperties"]), value.get_mut(name)?)
                }
                Step::Index(index) => (&schema["items"], value.get_mut(index)?),
            };
            schema = self.followed(schema);
        }
        let read: Value = serde_json::from_str(text(value)).ok()?;
        let is_wanted = match text(&schema["type"]) {
            _ if schema["x-kubernetes-int-or-string"] == true || schema["format"] == "int-or-string" => read.is_i64(),
            "integer" => read.is_i64(),
            "number" => read.is_number(),
            "boolean" => read.is_boolean(),
            _ => false,
        };
        is_wanted.then(|| *value = read)
    }
}
