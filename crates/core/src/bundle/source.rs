//! `spec.source`: where a Bundle's objects come from.

use std::collections::BTreeMap;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::record::is_default;
use super::{Chart, Helm, Timeout};
use crate::kubernetes::object::Document;

/// Where the objects come from. The fetcher stores what it gives as revisions in `packed`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "[has(self.git), has(self.oci), has(self.chart)].filter(given, given).size() == 1",
    "message": "set exactly one of git, oci and chart",
}]))]
#[non_exhaustive]
pub struct Source {
    /// A Git repository.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub git: Option<Git>,
    /// An artifact in an OCI registry.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub oci: Option<Oci>,
    /// A chart in a Helm repository or an OCI registry.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub chart: Option<Chart>,
    /// A chart, a kustomization, or a folder of manifests. The default is the root.
    #[serde(skip_serializing_if = "String::is_empty")]
    #[schemars(length(max = 1024))]
    pub path: String,
    /// Files of a plain folder to leave out, as lines of a .gitignore in `path`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 256), inner(length(max = 1024)))]
    pub exclude: Vec<String>,
    /// The namespace of objects that name none, and of a chart's release. The default is the Bundle's.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 63), regex(pattern = r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?$"))]
    pub target_namespace: Option<String>,
    /// Whether that namespace is declared too.
    #[serde(skip_serializing_if = "is_default")]
    pub create_namespace: bool,
    /// The time between polls, such as 5m. The default is 30s.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "Timeout::json_schema")]
    pub interval: Option<Timeout>,
    /// Patches to the objects, as in a kustomization.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 256))]
    pub patches: Vec<SourcePatch>,
    /// Values for ${NAME} in the objects' strings. They win over `variablesFrom`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub variables: Option<BTreeMap<String, String>>,
    /// Secrets and ConfigMaps of this namespace whose keys are variables. Later ones win.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 16))]
    pub variables_from: Option<Vec<VariablesFrom>>,
    /// Whether the source may declare nothing, which prunes every object.
    #[serde(skip_serializing_if = "is_default")]
    pub allow_empty: bool,
    /// How a chart is rendered.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub helm: Option<Helm>,
    /// The keys for files that SOPS has encrypted: age identities, in entries that end in .agekey.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub decrypt: Option<Keys>,
    /// The keys of which one must have signed: allowed_signers or PGP keys for Git, and entries that end in .pub for cosign.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub verify: Option<Keys>,
}

impl Source {
    pub const DEFAULT_INTERVAL: Duration = Duration::from_secs(30);

    pub fn interval(&self) -> Duration {
        self.interval.map_or(Self::DEFAULT_INTERVAL, Timeout::duration)
    }

    /// The Secret with the credentials for its URL.
    pub fn secret_name(&self) -> Option<&str> {
        let git = self.git.as_ref().map(|git| &git.secret_name);
        let oci = self.oci.as_ref().map(|oci| &oci.secret_name);
        git.or(oci).or(self.chart.as_ref().map(|chart| &chart.secret_name))?.as_deref()
    }

    pub fn release_name<'a>(&'a self, bundle_name: &'a str) -> &'a str {
        self.helm.as_ref().and_then(|helm| helm.release_name.as_deref()).unwrap_or(bundle_name)
    }

    pub fn has_variables(&self) -> bool {
        self.variables.is_some() || self.variables_from.is_some()
    }

    /// The same for two sources that give the same objects. It is stored, so it must not change between versions.
    #[doc(hidden)]
    pub fn fingerprint(&self) -> String {
        let relevant = Self { interval: None, ..self.clone() };
        hex::encode(&Sha256::digest(Document::new(&relevant).0)[..8])
    }
}

/// A Git repository, and which of its commits to follow. The default is its default branch.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "[has(self.branch), has(self.tag), has(self.semver), has(self.commit)].filter(given, given).size() <= 1",
    "message": "set at most one of branch, tag, semver and commit",
}]))]
#[non_exhaustive]
pub struct Git {
    /// https://HOST/PATH, http://HOST/PATH, ssh://USER@HOST/PATH or USER@HOST:PATH.
    #[schemars(length(min = 1, max = 1024))]
    pub url: String,
    /// A branch.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 255))]
    pub branch: Option<String>,
    /// A tag.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 255))]
    pub tag: Option<String>,
    /// A range such as ^1.2, of which the highest tag is followed.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 255))]
    pub semver: Option<String>,
    /// A commit, by all 40 digits of its id.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(regex(pattern = "^[0-9a-fA-F]{40}$"))]
    pub commit: Option<String>,
    /// A Secret of this namespace with username and password, bearerToken, identity and known_hosts, or ca.crt.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 253), regex(pattern = OBJECT_NAME))]
    pub secret_name: Option<String>,
}

/// A repository of an OCI registry, and which of its artifacts to follow. The default is the tag latest.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "[has(self.tag), has(self.semver), has(self.digest)].filter(given, given).size() <= 1",
    "message": "set at most one of tag, semver and digest",
}]))]
#[non_exhaustive]
pub struct Oci {
    /// oci://HOST/PATH.
    #[schemars(length(min = 1, max = 1024))]
    pub url: String,
    /// A tag.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 255))]
    pub tag: Option<String>,
    /// A range such as ^1.2, of which the highest tag is followed.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 255))]
    pub semver: Option<String>,
    /// The digest of a manifest, as sha256: and 64 digits.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(regex(pattern = "^sha256:[0-9a-f]{64}$"))]
    pub digest: Option<String>,
    /// Whether the registry may be reached over plain HTTP.
    #[serde(default, skip_serializing_if = "is_default")]
    pub insecure: bool,
    /// A Secret of this namespace with username and password, bearerToken, .dockerconfigjson, or ca.crt.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 253), regex(pattern = OBJECT_NAME))]
    pub secret_name: Option<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Keys {
    /// A Secret of this namespace.
    #[schemars(length(max = 253), regex(pattern = OBJECT_NAME))]
    pub secret_name: String,
}

pub(super) const OBJECT_NAME: &str = r"^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$";

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct SourcePatch {
    /// A strategic merge patch or a JSON Patch, as YAML.
    pub patch: String,
    /// The objects to patch. Without it, the one that the patch names.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub target: Option<PatchTarget>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct PatchTarget {
    /// The API group.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub group: String,
    /// The API version.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub version: String,
    /// The kind.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub kind: String,
    /// The name, or a regular expression.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub name: String,
    /// The namespace that the object names, or a regular expression.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub namespace: String,
    /// A selector of labels.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub label_selector: String,
    /// A selector of annotations.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub annotation_selector: String,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "has(self.secret) != has(self.configMap)",
    "message": "set exactly one of secret and configMap",
}]))]
#[non_exhaustive]
pub struct VariablesFrom {
    /// The name of a Secret.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 253), regex(pattern = OBJECT_NAME))]
    pub secret: Option<String>,
    /// The name of a ConfigMap.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 253), regex(pattern = OBJECT_NAME))]
    pub config_map: Option<String>,
}

/// What the current revision has come from.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Resolved {
    /// The commit or the digest whose content the current revision has.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub resolved: String,
    /// The author of that commit, as the commit says.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub author: String,
    /// The first line of its message; for a digest, the chart's version or the tag.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub subject: String,
}

impl Resolved {
    pub fn new(id: &str, author: &str, subject: &str) -> Self {
        let clean = |text: &str| crate::text::line(text.trim(), 120);
        Self { resolved: id.into(), author: clean(author), subject: clean(subject) }
    }

    fn is_digest(&self) -> bool {
        self.resolved.contains(':')
    }

    /// Its first 12 digits.
    pub fn short_id(&self) -> String {
        self.resolved.rsplit(':').next().unwrap_or_default().chars().take(12).collect()
    }

    /// Such as `commit 0123456789ab`, or `chart shop 1.2.0 (sha256:0123456789ab)`.
    pub fn short(&self) -> String {
        match self.is_digest() {
            true => format!("{} (sha256:{})", self.subject, self.short_id()),
            false => format!("commit {}", self.short_id()),
        }
    }
}

impl std::fmt::Display for Resolved {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.is_digest() {
            true => f.write_str(&self.short()),
            false => write!(f, "{} by {}: {}", self.short(), self.author, self.subject),
        }
    }
}
