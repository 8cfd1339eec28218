//! Finds what a new definition of a CRD would lose or refuse, of what the old one stored and served.

use std::collections::{HashMap, HashSet};

use serde::Deserialize;
use serde_json::Value;

use super::document::{CrdDocument, Node};
use super::finding::{Finding, Rule, Severity, Subject};
use super::schema::Schema;
use super::validation::BOUNDS;
use crate::diff::Path;
use crate::kubernetes::object::{items, text};
use crate::text::{line, some_of};

const MOST: usize = 200;

/// What replacing the CRD `old` with `new` would lose or refuse, worst first.
pub fn check_upgrade(old: &Value, new: &Value) -> Vec<Finding> {
    let old = CrdDocument(old);
    let new = CrdDocument(new);
    let mut findings = Vec::new();
    for pointer in ["/spec/scope", "/spec/names/kind"] {
        if let Some(before) = old.0.pointer(pointer).filter(|before| new.0.pointer(pointer) != Some(before)) {
            let place = Path::parse(pointer);
            let message = format!("the API server refuses the upgrade: {pointer} is immutable, and was {before}");
            findings.push(new.subject("").finding((Severity::Error, Rule::CrdRefused), &place, place.clone(), message));
        }
    }
    for (before, _) in old.versions().take(MOST) {
        let name = text(&before["name"]);
        let same = new.version(name);
        findings.extend(removed_version(old, new, before, same.as_ref().map(|(after, _)| *after)));
        // Without a webhook, what is stored in a version that goes is read through the schema of the new storage version.
        let successor = same.or_else(|| new.storage().filter(|_| before["storage"] == true && !new.has_webhook()));
        if let Some((after, place)) = successor
            && (before["served"] == true || before["storage"] == true)
        {
            compare_versions(new.subject(text(&after["name"])), before, after, &place, &mut findings);
        }
    }
    findings.sort_by_key(|finding| finding.severity);
    findings.truncate(MOST);
    findings
}

fn removed_version(old: CrdDocument, new: CrdDocument, before: &Value, after: Option<&Value>) -> Option<Finding> {
    let name = text(&before["name"]);
    let is_stored = before["storage"] == true || items(&old.0["status"]["storedVersions"]).contains(&before["name"]);
    let (severity, message) = match after {
        None if is_stored => (
            Severity::Error,
            format!(
                "the API server refuses the upgrade: objects may be stored as {name}; keep it with served: false until \
                 they have been migrated and it has left status.storedVersions"
            ),
        ),
        _ if before["served"] != true || after.is_some_and(|after| after["served"] == true) => return None,
        _ => {
            (Severity::Warning, format!("{name} is no longer served, so the manifests and clients that use it get 404"))
        }
    };
    Some(new.subject(name).finding(
        (severity, Rule::VersionRemoved),
        &Path::default(),
        Path::of(["spec", "versions"]),
        message,
    ))
}

fn compare_versions(subject: Subject, before: &Value, after: &Value, place: &Path, findings: &mut Vec<Finding>) {
    for (name, harm) in
        [("status", "a controller that writes to /status"), ("scale", "an autoscaler, or kubectl scale,")]
    {
        if before["subresources"][name].is_object() && !after["subresources"][name].is_object() {
            let message = format!("the {name} subresource is gone, so {harm} gets 404; put it back");
            let grade = (Severity::Error, Rule::SubresourceRemoved);
            findings.push(subject.finding(grade, &Path::of([name]), place.child("subresources"), message));
        }
    }
    let old = Node::root(before, place);
    let new = Node::root(after, place);
    if let (Ok(old_schema), Ok(new_schema)) = (Schema::deserialize(old.schema), Schema::deserialize(new.schema)) {
        for pruned in new_schema.prunes_of(&old_schema) {
            let field = &pruned.field;
            let place = Path::of(new.place.steps().iter().chain(pruned.schema.steps()));
            // The schema may now list all that anybody has put there.
            let (severity, what) = match field.steps().split_last() {
                Some((last, holder)) if last == "*" => {
                    (Severity::Warning, format!("what {} does not list is pruned now", Path::of(holder)))
                }
                _ => (Severity::Error, format!("{field} has left the schema")),
            };
            let message = format!("{what}, so stored objects lose it; keep it in the schema until none needs it");
            findings.push(subject.finding((severity, Rule::FieldRemoved), field, place, message));
        }
    }
    compare_validation(subject, &old, &new, findings);
}

fn compare_validation(subject: Subject, old: &Node, new: &Node, findings: &mut Vec<Finding>) {
    if findings.len() >= 2 * MOST {
        return;
    }
    let changes = tightenings(old.schema, new.schema);
    if !changes.is_empty() {
        let message = format!("{} {}, so values that were valid are refused", new.field, changes.join(", and "));
        let grade = (Severity::Warning, Rule::ValidationTightened);
        findings.push(subject.finding(grade, &new.field, new.place.clone(), line(&message, 1000)));
    }
    let earlier: HashMap<Path, Node> = old.children().into_iter().map(|child| (child.place.clone(), child)).collect();
    for child in new.children() {
        if let Some(before) = earlier.get(&child.place) {
            compare_validation(subject, before, &child, findings);
        }
    }
}

/// Each goes on from the name of the field.
fn tightenings(old: &Value, new: &Value) -> Vec<String> {
    let mut changes = Vec::new();
    let is_new = |keyword: &str| !new[keyword].is_null() && new[keyword] != old[keyword];
    let only_in = |one: &[Value], other: &[Value]| -> Vec<String> {
        let other: HashSet<&Value> = other.iter().collect();
        one.iter()
            .filter(|value| !other.contains(value))
            .map(|value| value.as_str().map_or(value.to_string(), Into::into))
            .collect()
    };
    let is_widened = old["type"] == "integer" && new["type"] == "number";
    if is_new("type") && !is_widened && (!old["type"].is_null() || new["type"] != "object") {
        changes.push(format!("must now be of the type {}", text(&new["type"])));
    }
    let mut required = only_in(items(&new["required"]), items(&old["required"]));
    required.retain(|name| new["properties"][name]["default"].is_null());
    if !required.is_empty() {
        changes.push(format!("now requires {}", some_of(&required)));
    }
    let dropped = only_in(items(&old["enum"]), items(&new["enum"]));
    if is_new("enum") && old["enum"].is_null() {
        changes.push(format!("must now be one of {}", some_of(items(&new["enum"]))));
    } else if is_new("enum") && !dropped.is_empty() {
        changes.push(format!("no longer takes {}", some_of(&dropped)));
    }
    for (lower, upper) in BOUNDS {
        for (keyword, sign) in [(lower, 1.0), (upper, -1.0)] {
            let is_tighter = |bound: &f64| old[keyword].as_f64().is_none_or(|before| sign * bound > sign * before);
            changes.extend(
                new[keyword].as_f64().filter(is_tighter).map(|bound| format!("has a {keyword} of {bound} now")),
            );
        }
    }
    let is_checked_format = new["type"] == "string";
    for keyword in ["pattern", "multipleOf", "format"].into_iter().filter(|name| *name != "format" || is_checked_format)
    {
        if is_new(keyword) {
            changes.push(format!("has the {keyword} {} now", new[keyword]));
        }
    }
    let list_type = "x-kubernetes-list-type";
    if is_new(list_type) && new[list_type] != "atomic" {
        changes.push("may no longer have duplicates".into());
    }
    let rules = |schema: &Value| -> Vec<Value> {
        items(&schema["x-kubernetes-validations"]).iter().map(|validation| validation["rule"].clone()).collect()
    };
    changes.extend(only_in(&rules(new), &rules(old)).into_iter().map(|rule| format!("has the new rule {rule}")));
    changes
}
