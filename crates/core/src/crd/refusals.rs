//! Finds the commonest things for which the API server refuses a CRD, or ignores a part of it.

use serde_json::{Value, json};

use super::document::{CrdDocument, Node};
use super::finding::{Finding, Rule, Severity, Subject};
use super::schema::PRESERVE;
use crate::diff::Path;
use crate::kubernetes::object::text;

const MOST: usize = 100;
const REFUSED: (Severity, Rule) = (Severity::Error, Rule::CrdRefused);

const SPEC_FIELDS: &str = "group names scope versions conversion preserveUnknownFields";
const VERSION_FIELDS: &str =
    "name served storage deprecated deprecationWarning schema subresources additionalPrinterColumns selectableFields";
const EXTENSIONS: &str =
    "preserve-unknown-fields embedded-resource int-or-string list-map-keys list-type map-type validations";

pub(super) fn find(crd: CrdDocument) -> Vec<Finding> {
    let spec = &crd.0["spec"];
    let mut findings = Vec::new();
    let mut refuse = |pointer: &str, why: String| {
        let place = Path::parse(pointer);
        findings.push(crd.subject("").finding(
            REFUSED,
            &place,
            place.clone(),
            format!("the API server refuses the CRD: {why}"),
        ));
    };
    let name = format!("{}.{}", text(&spec["names"]["plural"]), text(&spec["group"]));
    if crd.name() != name {
        refuse("/metadata/name", format!("it must be named {name}"));
    }
    if spec["scope"] != "Namespaced" && spec["scope"] != "Cluster" {
        refuse("/spec/scope", "its scope must be Namespaced or Cluster".into());
    }
    if crd.versions().filter(|(version, _)| version["storage"] == true).count() != 1 {
        refuse("/spec/versions", "exactly one version must have storage: true".into());
    }
    findings.extend(unknown_fields(crd, spec, &Path::of(["spec"]), SPEC_FIELDS));
    for (version, place) in crd.versions() {
        findings.extend(unknown_fields(crd, version, &place, VERSION_FIELDS));
        // A CRD from before version 1 may still be on a cluster with no schema.
        if spec["preserveUnknownFields"] != true {
            check_schema(crd.subject(text(&version["name"])), &Node::root(version, &place), &mut findings);
        }
    }
    findings.truncate(MOST);
    findings
}

fn unknown_fields(crd: CrdDocument, holder: &Value, place: &Path, known: &str) -> Vec<Finding> {
    let fields = holder.as_object().into_iter().flatten();
    let unknown = fields.filter(|(name, value)| !value.is_null() && !known.split(' ').any(|known| known == *name));
    let finding = |(name, value): (&String, &Value)| {
        let field = place.child(name);
        let belongs_in_versions = VERSION_FIELDS.split(' ').any(|known| known == name);
        let way_out = if belongs_in_versions { "move it into each of spec.versions" } else { "correct or remove it" };
        let message = format!("a CRD has no field {field}, so kubectl refuses it and other clients lose it; {way_out}");
        let mut finding =
            crd.subject("").finding((Severity::Error, Rule::UnknownCrdField), &field, field.clone(), message);
        if belongs_in_versions {
            let lacking = crd.versions().filter(|(version, _)| version[name].is_null());
            let added =
                lacking.map(|(_, place)| json!({"op": "add", "path": place.child(name).pointer(), "value": value}));
            finding.patch = added.take(MOST).collect();
        }
        finding
    };
    unknown.take(MOST).map(finding).collect()
}

fn check_schema(subject: Subject, node: &Node, findings: &mut Vec<Finding>) {
    let Node { schema, field, place } = node;
    if findings.len() >= MOST {
        return;
    }
    let is_typeless = schema[PRESERVE] == true || schema["x-kubernetes-int-or-string"] == true;
    let has_properties = schema["properties"].as_object().is_some_and(|properties| !properties.is_empty());
    let fault = if schema.is_null() && field.steps().is_empty() {
        Some("has no schema; give the version a schema.openAPIV3Schema".into())
    } else if !schema["$ref"].is_null() {
        Some("uses $ref; put the schema in its place".into())
    } else if text(&schema["type"]).is_empty() && !is_typeless {
        Some(format!("has no type; give it one, or {PRESERVE}"))
    } else if schema["type"] == "array" && schema["items"].is_null() {
        Some("is an array with no items; say what they are".into())
    } else if has_properties && (schema["additionalProperties"].is_object() || schema["additionalProperties"] == false)
    {
        Some("has both properties and additionalProperties; keep one".into())
    } else if schema["uniqueItems"] == true {
        Some("has uniqueItems; use x-kubernetes-list-type: set".into())
    } else {
        None::<String>
    };
    if let Some(fault) = fault {
        findings.push(subject.finding(
            REFUSED,
            field,
            place.clone(),
            format!("the API server refuses the CRD: {field} {fault}"),
        ));
    }
    let extensions =
        schema.as_object().into_iter().flatten().filter_map(|(name, _)| name.strip_prefix("x-kubernetes-"));
    for unknown in extensions.filter(|name| !EXTENSIONS.split(' ').any(|known| known == *name)) {
        let name = format!("x-kubernetes-{unknown}");
        let message = format!("{field} has {name}, which means nothing in a CRD; correct or remove it");
        let severity = if unknown.starts_with("preserve") { Severity::Warning } else { Severity::Hint };
        findings.push(subject.finding((severity, Rule::UnknownCrdField), field, place.child(name), message));
    }
    for child in node.children() {
        check_schema(subject, &child, findings);
    }
}
