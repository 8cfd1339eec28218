//! The identity of Kubernetes objects, and access to their JSON.

use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// What makes two objects the same object. The version is not part of it.
#[derive(Debug, Clone, Default, Eq)]
pub struct ObjectKey {
    pub group: String,
    pub kind: String,
    /// Empty for a cluster-scoped object.
    pub namespace: String,
    pub name: String,
}

impl ObjectKey {
    pub fn of(object: &Value) -> Self {
        let Gvk { group, kind, .. } = Gvk::of(object);
        let metadata = &object["metadata"];
        Self { group, kind, namespace: text(&metadata["namespace"]).into(), name: text(&metadata["name"]).into() }
    }

    /// The form that annotations and statuses store.
    pub fn id(&self) -> String {
        format!("{}/{}/{}/{}", self.group, self.kind, self.namespace, self.name)
    }

    pub fn group_kind(&self) -> GroupKind {
        GroupKind { group: self.group.clone(), kind: self.kind.clone() }
    }

    pub fn at_version(&self, version: &str) -> Gvk {
        Gvk { group: self.group.clone(), kind: self.kind.clone(), version: version.into() }
    }
}

/// The order of the fields. It is not derived, since most keys have an empty group, and glibc's `memcmp` for AVX-512
/// is very slow on the dangling pointer of an empty string: that took two thirds of a starting differ's time.
impl Ord for ObjectKey {
    fn cmp(&self, other: &Self) -> Ordering {
        let compare = |ours: &str, theirs: &str| {
            if ours.is_empty() || theirs.is_empty() { ours.len().cmp(&theirs.len()) } else { ours.cmp(theirs) }
        };
        compare(&self.group, &other.group)
            .then_with(|| compare(&self.kind, &other.kind))
            .then_with(|| compare(&self.namespace, &other.namespace))
            .then_with(|| compare(&self.name, &other.name))
    }
}

impl PartialOrd for ObjectKey {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for ObjectKey {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other) == Ordering::Equal
    }
}

impl Hash for ObjectKey {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (&self.group, &self.kind, &self.namespace, &self.name).hash(state);
    }
}

impl fmt::Display for ObjectKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.namespace.as_str() {
            "" => write!(f, "{} {}", self.kind, self.name),
            namespace => write!(f, "{} {namespace}/{}", self.kind, self.name),
        }
    }
}

/// A kind, in any version.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, schemars::JsonSchema)]
pub struct GroupKind {
    /// The API group; empty for the core group.
    #[serde(default)]
    pub group: String,
    /// The kind.
    pub kind: String,
}

impl GroupKind {
    pub fn in_any_version(&self) -> Gvk {
        Gvk { group: self.group.clone(), kind: self.kind.clone(), version: String::new() }
    }
}

/// A kind in one version. An empty version stands for any that is served.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Gvk {
    pub group: String,
    pub kind: String,
    pub version: String,
}

impl Gvk {
    pub fn new(api_version: &str, kind: &str) -> Self {
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        Self { group: group.into(), kind: kind.into(), version: version.into() }
    }

    pub fn of(object: &Value) -> Self {
        Self::new(text(&object["apiVersion"]), text(&object["kind"]))
    }

    pub fn api_version(&self) -> String {
        if self.group.is_empty() { self.version.clone() } else { format!("{}/{}", self.group, self.version) }
    }

    pub fn group_kind(&self) -> GroupKind {
        GroupKind { group: self.group.clone(), kind: self.kind.clone() }
    }

    pub fn key(&self, namespace: &str, name: &str) -> ObjectKey {
        ObjectKey { group: self.group.clone(), kind: self.kind.clone(), namespace: namespace.into(), name: name.into() }
    }
}

impl fmt::Display for Gvk {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.kind, self.api_version().trim_end_matches('/'))
    }
}

/// Where the API server serves a kind.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Resource {
    pub gvk: Gvk,
    pub plural: String,
    pub namespaced: bool,
}

/// JSON kept as text, which takes a tenth of the memory of a tree.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Document(pub Bytes);

impl Document {
    pub fn new(value: &impl Serialize) -> Self {
        let mut bytes = serde_json::to_vec(value).unwrap_or_default();
        bytes.shrink_to_fit();
        Self(bytes.into())
    }

    pub fn parse(&self) -> serde_json::Result<Value> {
        serde_json::from_slice(&self.0)
    }

    /// The same for a reader of YAML, which refuses some characters that JSON allows and folds others.
    pub fn for_yaml(self) -> Bytes {
        let is_unsafe =
            |c: char| matches!(c, '\u{7f}'..='\u{9f}' | '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}');
        let Some(text) = str::from_utf8(&self.0).ok().filter(|text| text.contains(is_unsafe)) else { return self.0 };
        let mut escaped = String::with_capacity(text.len());
        for c in text.chars() {
            if is_unsafe(c) {
                escaped += &format!("\\u{:04x}", u32::from(c));
            } else {
                escaped.push(c);
            }
        }
        escaped.into()
    }
}

/// Only the size is shown, so that no log can hold an object's values.
impl fmt::Debug for Document {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Document({} bytes)", self.0.len())
    }
}

/// The string, or an empty one for any other value.
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// The items, or none for any other value.
pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub fn annotation<'a>(object: &'a Value, name: &str) -> Option<&'a str> {
    object["metadata"]["annotations"][name].as_str()
}

/// The map that `value` holds, which replaces a value of any other type.
pub fn as_map(value: &mut Value) -> &mut Map<String, Value> {
    match value {
        Value::Object(map) => map,
        other => {
            *other = Value::Object(Map::new());
            as_map(other)
        }
    }
}

/// The map at the end of `path`, made if need be.
pub fn map_at<'a>(value: &'a mut Value, path: &[&str]) -> &'a mut Map<String, Value> {
    as_map(path.iter().fold(value, |value, name| as_map(value).entry(*name).or_insert(Value::Null)))
}

/// Whether one resourceVersion is certainly before another. Versions that are not numbers have no order.
pub fn is_older(version: &str, than: &str) -> bool {
    matches!((version.parse::<u128>(), than.parse::<u128>()), (Ok(version), Ok(than)) if version < than)
}

/// Whether a resourceVersion has a place in an order. That of an aggregated server may be any text.
pub fn is_ordered(version: &str) -> bool {
    version.parse::<u128>().is_ok()
}

/// Null, `false`, `0`, `""`, `[]`, or a map of nothing else: what Go leaves out when it stores an object.
pub fn is_zero(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::Bool(flag) => !flag,
        Value::Number(number) => number.as_f64() == Some(0.0),
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(map) => map.values().all(is_zero),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_compare_as_the_tuples_of_their_fields() {
        let words = ["", "a", "ab", "b"];
        let fields = (0..256).map(|number: usize| [0, 2, 4, 6].map(|shift| words[number >> shift & 3]));
        let key = |[group, kind, namespace, name]: [&str; 4]| {
            Gvk { group: group.into(), kind: kind.into(), version: String::new() }.key(namespace, name)
        };
        for one in fields.clone() {
            for other in fields.clone() {
                assert_eq!(key(one).cmp(&key(other)), one.cmp(&other), "{one:?} and {other:?}");
            }
        }
    }
}
