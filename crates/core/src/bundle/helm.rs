//! `spec.source.chart` and `spec.source.helm`.

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::record::is_default;
use super::source::OBJECT_NAME;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Chart {
    /// oci://HOST/PATH/NAME, or the URL of a Helm repository.
    #[schemars(length(min = 1, max = 1024))]
    pub url: String,
    /// The chart's name in a Helm repository.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 255))]
    pub name: Option<String>,
    /// A version, or a range such as ^1.2 of which the highest is followed. The default is the highest release.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 255))]
    pub version: Option<String>,
    /// Whether the registry may be reached over plain HTTP.
    #[serde(default, skip_serializing_if = "is_default")]
    pub insecure: bool,
    /// A Secret of this namespace with username and password, bearerToken, .dockerconfigjson, or ca.crt.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 253), regex(pattern = OBJECT_NAME))]
    pub secret_name: Option<String>,
}

impl Chart {
    pub fn at(url: &str) -> Self {
        Self { url: url.into(), ..Self::default() }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct Helm {
    /// The name of the release. The default is the Bundle's.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 53), regex(pattern = OBJECT_NAME))]
    pub release_name: Option<String>,
    /// Files of values, as seen from the chart's folder. A path that starts with / starts at the repository's root.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64), inner(length(max = 1024)))]
    pub values_files: Vec<String>,
    /// Secrets and ConfigMaps of this namespace with values. They win over `valuesFiles`, and later ones win.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16))]
    pub values_from: Vec<ValuesFrom>,
    /// Values that win over all others. Whoever may read the Bundle sees them.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "any_object")]
    pub values: Option<Value>,
    /// JSON pointers into `values`. The chart gets these as integers, as from `helm --set`, and other numbers as floats.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 1024), inner(length(max = 1024)))]
    pub integers: Vec<String>,
    /// Whether the files in crds/ are left out.
    #[serde(skip_serializing_if = "is_default")]
    pub skip_crds: bool,
    /// Whether the values are not checked against values.schema.json, as is needed if that refers to a URL.
    #[serde(skip_serializing_if = "is_default")]
    pub skip_schema_validation: bool,
}

fn any_object(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"type": "object", "x-kubernetes-preserve-unknown-fields": true})
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "has(self.secret) != has(self.configMap)",
    "message": "set exactly one of secret and configMap",
}]))]
#[non_exhaustive]
pub struct ValuesFrom {
    /// The name of a Secret.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 253), regex(pattern = OBJECT_NAME))]
    pub secret: Option<String>,
    /// The name of a ConfigMap.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 253), regex(pattern = OBJECT_NAME))]
    pub config_map: Option<String>,
    /// The entry that holds the values, as YAML. The default is values.yaml.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 253))]
    pub key: Option<String>,
}

impl ValuesFrom {
    pub fn key(&self) -> &str {
        self.key.as_deref().unwrap_or("values.yaml")
    }
}
