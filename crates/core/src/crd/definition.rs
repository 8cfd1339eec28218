//! Reads the parts of a CRD that decide what its objects keep.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::schema::Schema;
use crate::diff::Path;
use crate::kubernetes::object::{Gvk, Resource};

/// The parts of a CustomResourceDefinition that decide what its objects keep.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Crd {
    pub name: String,
    pub group: String,
    pub kind: String,
    pub plural: String,
    pub namespaced: bool,
    /// Whether the API server serves its objects yet.
    pub established: bool,
    /// The versions that are served.
    pub versions: Vec<Arc<Version>>,
    /// The storage version, unless a webhook converts to it.
    pub(super) unconverted_storage: Option<Arc<Version>>,
}

/// One served version of a CRD.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Version {
    /// The name of the CRD.
    pub crd: String,
    /// The CRD's generation. What the server makes of an object may change with it.
    pub generation: i64,
    pub name: String,
    /// Its index in the CRD's `spec.versions`.
    pub index: usize,
    pub schema: Schema,
    pub status_subresource: bool,
    /// The JSON Pointer of the field behind the `scale` subresource.
    pub replicas: Option<String>,
    /// The JSONPaths of its printer columns.
    pub columns: Vec<String>,
    /// The JSONPaths of its `scale` subresource.
    pub scale: Vec<String>,
}

impl Crd {
    /// Reads an `apiextensions.k8s.io/v1` CRD.
    pub fn from_json(crd: &Value) -> serde_json::Result<Self> {
        Raw::deserialize(crd).map(Self::from_raw)
    }

    /// Reads a CRD from JSON text, without building a tree of all its descriptions.
    pub fn from_slice(crd: &[u8]) -> serde_json::Result<Self> {
        serde_json::from_slice(crd).map(Self::from_raw)
    }

    /// The served version of that name.
    pub fn version(&self, name: &str) -> Option<&Arc<Version>> {
        self.versions.iter().find(|version| version.name == name)
    }

    #[doc(hidden)]
    pub fn resource(&self, version: &Version) -> Resource {
        let gvk = Gvk { group: self.group.clone(), kind: self.kind.clone(), version: version.name.clone() };
        Resource { gvk, plural: self.plural.clone(), namespaced: self.namespaced }
    }

    fn from_raw(Raw { metadata, spec, status }: Raw) -> Self {
        let version = |index: usize, raw: RawVersion| {
            let scale = &raw.subresources["scale"];
            let paths = scale.as_object().into_iter().flat_map(|paths| paths.values());
            let mut schema = raw.schema.and_then(|holder| holder.root).unwrap_or_else(Schema::free_form);
            schema.preserves |= spec.preserve_unknown_fields;
            Arc::new(Version {
                crd: metadata.name.clone(),
                generation: metadata.generation,
                name: raw.name,
                index,
                schema,
                status_subresource: raw.subresources["status"].is_object(),
                replicas: scale["specReplicasPath"].as_str().map(|path| Path::of(path.split('.').skip(1)).pointer()),
                columns: raw.additional_printer_columns.into_iter().flatten().map(|column| column.json_path).collect(),
                scale: paths.filter_map(Value::as_str).map(Into::into).collect(),
            })
        };
        let mut versions = Vec::new();
        let mut unconverted_storage = None;
        for (index, raw) in spec.versions.into_iter().enumerate() {
            let is_served = raw.served;
            let is_unconverted_storage = raw.storage && spec.conversion["strategy"] != "Webhook";
            let version = version(index, raw);
            if is_unconverted_storage {
                unconverted_storage = Some(version.clone());
            }
            if is_served {
                versions.push(version);
            }
        }
        let is_established = |condition: &Value| condition["type"] == "Established" && condition["status"] == "True";
        Self {
            established: crate::kubernetes::object::items(&status["conditions"]).iter().any(is_established),
            namespaced: spec.scope != "Cluster",
            name: metadata.name,
            group: spec.group,
            kind: spec.names.kind,
            plural: spec.names.plural,
            versions,
            unconverted_storage,
        }
    }
}

#[derive(Deserialize)]
struct Raw {
    metadata: RawMetadata,
    spec: RawSpec,
    #[serde(default)]
    status: Value,
}

#[derive(Deserialize)]
struct RawMetadata {
    name: String,
    #[serde(default)]
    generation: i64,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct RawSpec {
    group: String,
    names: RawNames,
    #[serde(default)]
    scope: String,
    #[serde(default)]
    preserve_unknown_fields: bool,
    #[serde(default)]
    conversion: Value,
    versions: Vec<RawVersion>,
}

#[derive(Deserialize)]
struct RawNames {
    kind: String,
    plural: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct RawVersion {
    name: String,
    #[serde(default)]
    served: bool,
    #[serde(default)]
    storage: bool,
    schema: Option<RawSchema>,
    #[serde(default)]
    subresources: Value,
    additional_printer_columns: Option<Vec<RawColumn>>,
}

#[derive(Deserialize)]
struct RawSchema {
    #[serde(rename = "openAPIV3Schema")]
    root: Option<Schema>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct RawColumn {
    json_path: String,
}
