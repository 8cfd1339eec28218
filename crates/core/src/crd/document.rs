//! A CRD as its author wrote it, with the validation that [`super::Schema`] leaves out.

use serde_json::Value;

use super::finding::Subject;
use crate::diff::Path;
use crate::kubernetes::object::{items, text};

#[derive(Clone, Copy)]
pub(super) struct CrdDocument<'a>(pub &'a Value);

/// A part of a schema.
#[derive(Clone)]
pub(super) struct Node<'a> {
    pub schema: &'a Value,
    /// The field of an object that it describes.
    pub field: Path,
    /// Where in the CRD it is.
    pub place: Path,
}

impl<'a> CrdDocument<'a> {
    pub fn name(self) -> &'a str {
        text(&self.0["metadata"]["name"])
    }

    pub fn subject(self, version: &'a str) -> Subject<'a> {
        Subject { crd: self.name(), version }
    }

    /// Every version, served or not, with its place.
    pub fn versions(self) -> impl Iterator<Item = (&'a Value, Path)> {
        let versions = items(&self.0["spec"]["versions"]).iter().enumerate();
        versions.map(|(index, version)| (version, Path::of(["spec", "versions", &index.to_string()])))
    }

    pub fn version(self, name: &str) -> Option<(&'a Value, Path)> {
        self.versions().find(|(version, _)| version["name"] == name)
    }

    pub fn storage(self) -> Option<(&'a Value, Path)> {
        self.versions().find(|(version, _)| version["storage"] == true)
    }

    pub fn has_webhook(self) -> bool {
        self.0["spec"]["conversion"]["strategy"] == "Webhook"
    }
}

impl<'a> Node<'a> {
    pub fn root(version: &'a Value, place: &Path) -> Self {
        let place = place.child("schema").child("openAPIV3Schema");
        Self { schema: &version["schema"]["openAPIV3Schema"], field: Path::default(), place }
    }

    pub fn children(&self) -> Vec<Self> {
        let properties = self.schema["properties"].as_object().into_iter().flatten().map(|(name, schema)| Self {
            schema,
            field: self.field.child(name),
            place: self.place.child("properties").child(name),
        });
        let others = ["items", "additionalProperties"].into_iter().filter(|key| self.schema[key].is_object());
        let others = others.map(|key| Self {
            schema: &self.schema[key],
            field: self.field.child("*"),
            place: self.place.child(key),
        });
        properties.chain(others).collect()
    }
}
