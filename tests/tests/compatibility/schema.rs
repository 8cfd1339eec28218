//! The Bundle CRD takes all that a release's took, and the core's types keep every field that a release stored.

use anyhow::{Context, Result, ensure};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};
use trueup_core::bundle::{BundleSpec, BundleStatus, definition};
use trueup_core::events::Record;
use trueup_core::kubernetes::object::{items, text};
use trueup_core::model::tracking::Tracking;

use crate::releases::{expect_kept, recorded};
use crate::upgrade::Recording;

/// Expects that every value which `released` accepts is accepted by `today`, and stored in the same way.
fn expect_no_stricter(path: &str, released: &Value, today: &Value) -> Result<()> {
    ensure!(today.is_object(), "{path} is no longer in the schema");
    let keywords = released.as_object().into_iter().chain(today.as_object()).flat_map(Map::keys);
    for keyword in keywords {
        let old = &released[keyword];
        let new = &today[keyword];
        let is_fine = match keyword.as_str() {
            "description" | "properties" | "items" => true,
            "required" | "x-kubernetes-validations" => {
                items(new).iter().all(|demand| has_demand(old, demand) || is_only_about_new_field(demand, released))
            }
            // These only limit what is accepted, so they may go.
            "enum" | "format" | "pattern" if new.is_null() => true,
            "enum" => !old.is_null() && items(old).iter().all(|value| items(new).contains(value)),
            "maximum" | "maxItems" | "maxLength" => new.is_null() || (!old.is_null() && new.as_f64() >= old.as_f64()),
            "minimum" | "minItems" | "minLength" => new.as_f64() <= old.as_f64(),
            "x-kubernetes-preserve-unknown-fields" => new == true || old != true,
            _ => old == new,
        };
        ensure!(is_fine, "`{keyword}` of {path} was {old}, and is {new}");
    }
    for (name, field) in released["properties"].as_object().into_iter().flatten() {
        expect_no_stricter(&format!("{path}/{name}"), field, &today["properties"][name])?;
    }
    if released["items"].is_object() {
        expect_no_stricter(&format!("{path}/*"), &released["items"], &today["items"])?;
    }
    Ok(())
}

/// Whether a list has a required field's name, or a validation rule whatever its message.
fn has_demand(demands: &Value, demand: &Value) -> bool {
    items(demands).iter().any(|known| known == demand || (demand.is_object() && known["rule"] == demand["rule"]))
}

/// Whether a validation rule asks nothing new of a value that lacks a field which `released` did not have.
fn is_only_about_new_field(demand: &Value, released: &Value) -> bool {
    let rule = text(&demand["rule"]);
    let is_new = |field: &str| field.chars().all(char::is_alphanumeric) && released["properties"][field].is_null();
    if let Some((field, rest)) = rule.strip_prefix("has(self.").and_then(|rest| rest.split_once(") ? ")) {
        let is_released =
            |(_, otherwise)| has_demand(&released["x-kubernetes-validations"], &json!({"rule": otherwise}));
        return is_new(field) && !rest.contains('?') && rest.split_once(" : ").is_some_and(is_released);
    }
    let parts = rule.strip_prefix("!has(self.").and_then(|rest| rest.split_once(") || "));
    parts.is_some_and(|(field, rest)| is_new(field) && !rest.contains('?'))
}

#[test]
fn a_schema_that_takes_less_is_noticed() {
    let field = json!({"type": "string", "enum": ["x", "y"], "maxLength": 2});
    let released = json!({"properties": {"a": field}, "x-kubernetes-validations": [{"rule": "has(self.a)"}]});
    let with_rule =
        |rule| json!({"properties": {"a": {"type": "string"}}, "x-kubernetes-validations": [{"rule": rule}]});
    let table = [
        (json!({"properties": {"a": {"type": "string"}, "b": {"type": "integer"}}}), true),
        (json!({"properties": {"a": {"type": "string", "enum": ["x", "y", "z"], "maxLength": 3}}}), true),
        (json!({"properties": {}}), false),
        (json!({"properties": {"a": {"type": "integer"}}}), false),
        (json!({"properties": {"a": {"type": "string", "enum": ["x"]}}}), false),
        (json!({"properties": {"a": {"type": "string", "maxLength": 1}}}), false),
        (json!({"properties": {"a": {"type": "string", "minLength": 1}}}), false),
        (json!({"properties": {"a": {"type": "string", "pattern": "x"}}}), false),
        (json!({"properties": {"a": {"type": "string", "default": "x"}}}), false),
        (json!({"properties": {"a": {"type": "string"}}, "required": ["a"]}), false),
        (with_rule("false"), false),
        (with_rule("!has(self.a) || false"), false),
        (with_rule("!has(self.b) || false"), true),
        (with_rule("has(self.b) ? false : has(self.a)"), true),
        (with_rule("has(self.a) ? false : has(self.a)"), false),
        (with_rule("has(self.b) ? true : false"), false),
    ];
    for (today, is_fine) in table {
        assert_eq!(expect_no_stricter("", &released, &today).is_ok(), is_fine, "{today}");
    }
}

#[test]
fn the_crd_takes_every_bundle_that_a_released_one_took() -> Result<()> {
    let today = definition();
    for (_, released) in recorded("crd.json")? {
        let released: Value = serde_json::from_str(&released)?;
        for field in ["group", "names", "scope"] {
            expect_kept(field, &released["spec"][field], &today["spec"][field])?;
        }
        for old in items(&released["spec"]["versions"]) {
            let new = items(&today["spec"]["versions"]).iter().find(|new| new["name"] == old["name"]);
            let new = new.with_context(|| format!("the version {} is gone", old["name"]))?;
            for field in ["served", "subresources"] {
                expect_kept(field, &old[field], &new[field])?;
            }
            for column in items(&old["additionalPrinterColumns"]) {
                ensure!(items(&new["additionalPrinterColumns"]).contains(column), "the column {column} is gone");
            }
            expect_no_stricter("", &old["schema"]["openAPIV3Schema"], &new["schema"]["openAPIV3Schema"])?;
        }
    }
    Ok(())
}

fn expect_kept_by<T: Serialize + DeserializeOwned>(what: &str, stored: &Value) -> Result<()> {
    let read = T::deserialize(stored).with_context(|| format!("cannot read {what}"))?;
    expect_kept(what, stored, &serde_json::to_value(read)?)
}

/// A value that has every field of a schema, and none at its default.
fn filled(name: &str, schema: &Value) -> Value {
    if let Some(choice) = items(&schema["enum"]).iter().find(|choice| **choice != schema["default"]) {
        return choice.clone();
    }
    match text(&schema["type"]) {
        "object" => {
            let fields = schema["properties"].as_object().into_iter().flatten();
            Value::Object(fields.map(|(name, field)| (name.clone(), filled(name, field))).collect())
        }
        "array" => json!([filled(name, &schema["items"])]),
        "boolean" => json!(schema["default"] != true),
        "integer" => json!(7),
        _ if schema["format"] == "date-time" => json!("2030-01-31T18:00:00Z"),
        _ if name == "sync" || name == "health" => json!("Progressing"),
        _ => json!(name),
    }
}

#[test]
fn every_field_of_a_released_crd_survives_a_read_and_a_write() -> Result<()> {
    for (_, released) in recorded("crd.json")? {
        let released: Value = serde_json::from_str(&released)?;
        let bundle = filled("", &released["spec"]["versions"][0]["schema"]["openAPIV3Schema"]);
        expect_kept_by::<BundleSpec>("spec", &bundle["spec"])?;
        expect_kept_by::<BundleStatus>("status", &bundle["status"])?;
    }
    Ok(())
}

#[test]
fn every_field_that_a_release_stored_survives_a_read_and_a_write() -> Result<()> {
    for recording in Recording::of_each_release()? {
        let annotations = |name: &str| -> Result<Vec<Value>> {
            let found =
                recording.objects.values().filter_map(|object| object["metadata"]["annotations"][name].as_str());
            let found: Vec<Value> = found.map(serde_json::from_str).collect::<Result<_, _>>()?;
            ensure!(!found.is_empty(), "no recorded object has {name}");
            Ok(found)
        };
        for tracking in annotations("trueup.dev/tracking")? {
            expect_kept_by::<Tracking>("tracking", &tracking)?;
        }
        for record in annotations("trueup.dev/record")? {
            expect_kept_by::<Record>("record", &record)?;
        }
        for bundle in recording.objects.values().filter(|object| object["kind"] == "Bundle") {
            expect_kept_by::<BundleSpec>("spec", &bundle["spec"])?;
            expect_kept_by::<BundleStatus>("status", &bundle["status"])?;
        }
    }
    Ok(())
}
