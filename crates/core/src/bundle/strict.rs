//! Reads a spec for a service, which must understand all of it before it acts on any of it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use serde_json::value::RawValue;
use serde_json::{Map, Value};

use super::Options;
use super::definition::spec_schema;
use crate::text::{line, some_of};

/// Each is compared with every object, in a process that serves other namespaces too.
const MOST_IGNORED_PATHS: usize = 2000;
const MOST_HOLDS: usize = 1000;
const MOST_DEPENDENCIES: usize = 1000;

/// Why a service refuses a spec.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum SpecError {
    #[error("the spec cannot be read: {0}; correct it")]
    Malformed(String),
    #[error("this version of trueup does not know {}; upgrade trueup, or remove that from the Bundle", some_of(.0))]
    UnknownFields(Vec<String>),
    #[error("it has {count} {what}, and a Bundle may have {limit}; remove some, or split the Bundle")]
    TooMany { what: &'static str, count: usize, limit: usize },
}

/// The options in the JSON of a spec. A field that this version does not know is refused, at any depth.
///
/// Two parts are not checked: the declared objects, and the earlier revisions, which no service reads.
pub fn read_options(spec: &str) -> Result<Options, SpecError> {
    static SCHEMA: LazyLock<Value> = LazyLock::new(|| spec_schema().to_value());

    let raw_fields: BTreeMap<String, &RawValue> = serde_json::from_str(spec).map_err(malformed)?;
    let mut fields = Map::new();
    for (name, raw) in raw_fields {
        if name != "resources" {
            fields.insert(name, serde_json::from_str(raw.get()).map_err(malformed)?);
        }
    }
    if let Some(Value::Object(packed)) = fields.get_mut("packed") {
        packed.remove("earlier");
    }
    let spec = Value::Object(fields);

    let mut unknown = BTreeSet::new();
    find_unknown_fields(&spec, &SCHEMA, "spec", &mut unknown);
    if !unknown.is_empty() {
        return Err(SpecError::UnknownFields(unknown.into_iter().collect()));
    }
    let has_source = !spec["source"].is_null();
    let options = serde_json::from_value(spec).map_err(malformed)?;
    check_limits(&options)?;
    Ok(if has_source { options.with_source() } else { options })
}

fn check_limits(options: &Options) -> Result<(), SpecError> {
    let paths = options.ignore.iter().map(|rule| rule.paths.len().max(1)).sum();
    let limits = [
        ("paths in `ignore`", paths, MOST_IGNORED_PATHS),
        ("holds", options.holds.len(), MOST_HOLDS),
        ("entries in `dependsOn`", options.depends_on.len(), MOST_DEPENDENCIES),
    ];
    match limits.into_iter().find(|(_, count, limit)| count > limit) {
        Some((what, count, limit)) => Err(SpecError::TooMany { what, count, limit }),
        None => Ok(()),
    }
}

fn malformed(error: serde_json::Error) -> SpecError {
    SpecError::Malformed(line(&error.to_string(), 200))
}

/// A value of another type than its schema says is left for deserialization to report.
fn find_unknown_fields(value: &Value, schema: &Value, path: &str, unknown: &mut BTreeSet<String>) {
    match value {
        Value::Object(fields) => {
            let Some(properties) = schema["properties"].as_object() else { return };
            for (name, field) in fields {
                let path = format!("{path}.{name}");
                match properties.get(name) {
                    Some(schema) => find_unknown_fields(field, schema, &path, unknown),
                    None => {
                        unknown.insert(line(&path, 200));
                    }
                }
            }
        }
        Value::Array(items) => {
            let path = format!("{path}[]");
            for item in items {
                find_unknown_fields(item, &schema["items"], &path, unknown);
            }
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn unknown_fields_are_refused_by_name_at_any_depth() {
        let table = [
            (json!({"resources": [], "fleet": {"all": {}}}), vec!["spec.fleet"]),
            (json!({"source": {"git": {"url": "a", "depth": 1}}}), vec!["spec.source.git.depth"]),
            (json!({"packed": {"revision": 1, "origin": "a"}}), vec!["spec.packed.origin"]),
            (
                json!({"dependsOn": [{"name": "a", "namespace": "b"}, {"name": "c", "namespace": "d"}], "window": 1}),
                vec!["spec.dependsOn[].namespace", "spec.window"],
            ),
            (json!({"mode": "Sometimes", "schedule": "daily"}), vec!["spec.schedule"]),
        ];
        for (spec, expected) in table {
            let error = read_options(&spec.to_string()).unwrap_err();
            assert_eq!(error, SpecError::UnknownFields(expected.iter().map(ToString::to_string).collect()));
            assert!(error.to_string().contains(expected[0]) && error.to_string().contains("upgrade trueup"));
        }
    }

    #[test]
    fn every_known_field_is_read_and_objects_and_earlier_revisions_may_hold_anything() {
        let options = json!({
            "mode": "Observe", "suspend": true, "prune": false, "deletionPolicy": "Orphan",
            "manualAdditions": "Remove", "serviceAccountName": "deployer",
            "holds": [{"kind": "A", "name": "a", "namespace": "b", "until": "2030-01-01T00:00:00Z"}],
            "ignore": [{"kind": "A", "name": "a", "paths": ["/spec"]}],
            "health": [{"kind": "A", "healthy": "true", "degraded": "false"}],
            "dependsOn": [{"name": "base"}],
        });
        let mut spec = options.clone();
        spec["resources"] = json!([{"anything": {"at": "all"}}]);
        spec["packed"] = json!({
            "revision": 2, "secrets": ["a"], "digest": "d", "objects": 1, "createdAt": "2030-01-01T00:00:00Z",
            "restores": 1, "earlier": [{"revision": 1, "origin": "a"}],
        });
        assert_eq!(json!(read_options(&spec.to_string()).unwrap()), options);
    }

    #[test]
    fn too_many_ignored_paths_or_holds_are_refused() {
        let hold = json!({"kind": "A", "name": "a", "until": "2030-01-01T00:00:00Z"});
        let ignore = |count| json!({"ignore": vec![json!({"kind": "A", "paths": vec!["/a"; count]}); 2]});
        let holds = |count| json!({"holds": vec![&hold; count]});
        for (spec, is_read) in [(ignore(1000), true), (ignore(1001), false), (holds(1000), true), (holds(1001), false)]
        {
            assert_eq!(!matches!(read_options(&spec.to_string()), Err(SpecError::TooMany { .. })), is_read);
        }
    }

    #[test]
    fn a_value_of_the_wrong_type_is_malformed() {
        for spec in ["null", "[]", r#"{"mode": "Sometimes"}"#, r#"{"suspend": {"until": 1}}"#] {
            assert!(matches!(read_options(spec), Err(SpecError::Malformed(_))), "{spec}");
        }
    }
}
