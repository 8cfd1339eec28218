//! What a chart sees of the cluster.
//!
//! The renderer has no token. It answers helm from a [`ClusterView`], and reports what that lacked. The fetcher reads
//! those as the Bundle's ServiceAccount, and asks again.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

/// With more, a request to the renderer would be too large.
pub const MOST_VIEW_BYTES: usize = 24 << 20;
pub const MOST_LOOKUPS: usize = 10_000;

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ClusterView {
    /// What the server answers at `/version`.
    pub version: Box<RawValue>,
    /// Its aggregated discovery at `/api`, and at `/apis`.
    pub discovery: [Box<RawValue>; 2],
    /// Whether the release is there already.
    pub is_upgrade: bool,
    pub answers: BTreeMap<Lookup, Answer>,
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Answer {
    Found(Box<RawValue>),
    Absent,
    /// With the server's reason.
    Forbidden(String),
}

impl Answer {
    pub fn size(&self) -> usize {
        if let Self::Found(object) = self { object.get().len() } else { 0 }
    }
}

/// A read of one object or one list. It cannot stand for a subresource, such as a log or a proxy.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Lookup {
    pub api_version: String,
    pub plural: String,
    /// Empty for all, or for none.
    pub namespace: String,
    /// Empty for a list.
    pub name: String,
}

impl Lookup {
    /// Reads the path of a request, which has been decoded.
    pub fn at(path: &str) -> Option<Self> {
        let segments: Vec<&str> = path.strip_prefix('/')?.split('/').collect();
        let (api_version, rest) = match segments.as_slice() {
            ["api", "v1", rest @ ..] => ("v1".to_owned(), rest),
            ["apis", group, version, rest @ ..] => (format!("{group}/{version}"), rest),
            _ => return None,
        };
        let (namespace, plural, name) = match *rest {
            [plural] => ("", plural, ""),
            [plural, name] => ("", plural, name),
            ["namespaces", namespace, plural] => (namespace, plural, ""),
            ["namespaces", namespace, plural, name] => (namespace, plural, name),
            _ => return None,
        };
        // Under `watch` and `proxy`, the server reads the rest of a path in another way.
        let is_plain = segments.iter().all(|it| !matches!(*it, "" | "." | "..") && it.len() <= 253)
            && !matches!(plural, "watch" | "proxy");
        is_plain.then(|| Self { api_version, plural: plural.into(), namespace: namespace.into(), name: name.into() })
    }
}

impl fmt::Display for Lookup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "/{}/{}", if self.api_version == "v1" { "api" } else { "apis" }, self.api_version)?;
        if !self.namespace.is_empty() {
            write!(f, "/namespaces/{}", self.namespace)?;
        }
        write!(f, "/{}{}{}", self.plural, if self.name.is_empty() { "" } else { "/" }, self.name)
    }
}

impl From<Lookup> for String {
    fn from(lookup: Lookup) -> Self {
        lookup.to_string()
    }
}

impl TryFrom<String> for Lookup {
    type Error = &'static str;

    fn try_from(path: String) -> Result<Self, Self::Error> {
        Self::at(&path).ok_or("that is not the path of an object or a list")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_objects_and_lists_can_be_looked_up() {
        let allowed = [
            "/api/v1/namespaces",
            "/api/v1/namespaces/shop",
            "/api/v1/namespaces/shop/secrets",
            "/apis/apps/v1/namespaces/shop/deployments/web",
            "/apis/rbac.authorization.k8s.io/v1/clusterroles/system:a",
        ];
        for path in allowed {
            assert_eq!(Lookup::at(path).unwrap().to_string(), path);
        }
        let refused = [
            "/metrics",
            "/api/v1",
            "/api/v1/nodes/a/proxy",
            "/api/v1/namespaces/shop/pods/web/log",
            "/api/v1/watch/secrets",
            "/api/v1/namespaces/../secrets",
            "/apis/apps/v1/deployments/",
        ];
        for path in refused {
            assert_eq!(Lookup::at(path), None, "{path}");
        }
    }
}
