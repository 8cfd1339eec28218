//! The rules of `trueup doctor`. They stay quiet about what sound CRDs are known to have.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::Value;

use super::definition::{Crd, Version};
use super::schema::{IMPLIED, PRESERVE, Pruned, Schema, schema_for};
use crate::diff::Path;
use crate::kubernetes::object::{Gvk, ObjectKey};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    /// Something is certainly lost.
    Error,
    /// Something is probably lost.
    Warning,
    /// It may well be meant.
    Hint,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub enum Rule {
    /// An object has fields that its CRD prunes.
    FieldsDropped,
    /// A printer column or the scale subresource reads a field that is pruned.
    PathPruned,
    /// A required field is pruned, so no object is valid.
    RequiredPruned,
    /// Columns show a status, but there is no status subresource.
    NoStatusSubresource,
    /// There is a status subresource, but the schema has no status.
    NoStatusSchema,
    /// An object below `spec` keeps no fields.
    BareObject,
}

/// One way in which a CRD loses something, with its fix.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Finding {
    pub severity: Severity,
    pub rule: Rule,
    pub crd: String,
    pub version: String,
    /// The field, as a JSON Pointer into an object, with `*` for any item or key.
    pub field: String,
    pub message: String,
    /// Each field of the given objects that is lost in this way.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub lost: Vec<String>,
    /// The RFC 6902 patch to the CRD that fixes it.
    pub patch: Vec<Value>,
    /// The same fix for a CRD that kubebuilder generates.
    pub marker: String,
}

impl Finding {
    /// The kubectl command that applies the patch.
    pub fn command(&self) -> String {
        super::fix::command(&self.crd, &self.patch)
    }
}

const PRESERVE_MARKER: &str = "+kubebuilder:pruning:PreserveUnknownFields";
const FIELD_MARKER: &str = "+optional, on a Go field with this JSON name";

/// Names that say that a field holds content of somebody else's design.
const FREE_FORM_NAMES: [&str; 8] =
    ["config", "configuration", "settings", "values", "parameters", "raw", "template", "manifest"];

impl Crd {
    /// Finds what this CRD would lose, worst first: of any object, and of those in `objects` that are of its kind.
    pub fn check(&self, objects: &[Value]) -> Vec<Finding> {
        let mut findings = Vec::new();
        for version in &self.versions {
            let gvk = self.resource(version).gvk;
            let mut checker = Checker { version, findings: BTreeMap::new() };
            for object in objects.iter().filter(|object| Gvk::of(object) == gvk) {
                checker.check_object(object);
            }
            checker.check_paths();
            checker.check_status();
            checker.check_schema(&version.schema, &Path::default(), &Path::default());
            findings.extend(checker.findings.into_values());
        }
        findings.sort_by_key(|finding| finding.severity);
        findings
    }
}

struct Checker<'a> {
    version: &'a Version,
    /// By the place that their patch changes, so that one fault is one finding. The rules run worst first.
    findings: BTreeMap<String, Finding>,
}

impl Checker<'_> {
    fn report(
        &mut self,
        (severity, rule): (Severity, Rule),
        field: &Path,
        message: String,
        fix: Value,
        marker: &str,
    ) -> &mut Finding {
        self.findings.entry(fix["path"].to_string()).or_insert_with(|| Finding {
            severity,
            rule,
            crd: self.version.crd.clone(),
            version: self.version.name.clone(),
            field: field.to_string(),
            message,
            lost: Vec::new(),
            patch: vec![fix],
            marker: marker.into(),
        })
    }

    fn report_pruned(&mut self, rule: Rule, pruned: &Pruned, consequence: &str) -> &mut Finding {
        let parent = field_of(&pruned.schema);
        let (field, cause, marker) = match pruned.field.steps().last() {
            Some(name) if !pruned.bare => (parent.child(name), "is not in the schema".to_owned(), FIELD_MARKER),
            _ => (parent, format!("is an object with neither properties nor {PRESERVE}"), PRESERVE_MARKER),
        };
        let message = format!("{field} {cause}, so {consequence}");
        self.report((Severity::Error, rule), &field, message, self.version.keep(pruned), marker)
    }

    fn check_object(&mut self, object: &Value) {
        for pruned in self.version.schema.pruned(object) {
            // A status in a manifest is never applied.
            if pruned.field.steps().first().is_some_and(|field| field != "status") {
                let finding = self.report_pruned(Rule::FieldsDropped, &pruned, "declared content is lost");
                finding.lost.push(format!("{}: {}", ObjectKey::of(object), pruned.field));
            }
        }
    }

    fn check_paths(&mut self) {
        let columns = self.version.columns.iter().map(|path| ("the column", path));
        for (reader, path) in columns.chain(self.version.scale.iter().map(|path| ("the scale path", path))) {
            if let Some(pruned) = first_pruned(&self.version.schema, path) {
                self.report_pruned(Rule::PathPruned, &pruned, &format!("{reader} {path} never has a value"));
            }
        }
    }

    fn check_status(&mut self) {
        let version = self.version;
        let status = Path::of(["status"]);
        let shows_status =
            version.columns.iter().any(|path| json_path_steps(path).first() == Some(&Some("status".into())));
        if shows_status && !version.status_subresource {
            let message = "columns show the status, but there is no status subresource, so a controller that writes to /status gets 404";
            let rule = (Severity::Warning, Rule::NoStatusSubresource);
            self.report(
                rule,
                &status,
                message.into(),
                version.add_status_subresource(),
                "+kubebuilder:subresource:status",
            );
        }
        if version.status_subresource && !version.schema.has_status() && version.schema.prunes_whole_status() {
            let message =
                "there is a status subresource, but no status in the schema, so all that a controller writes is pruned";
            self.report(
                (Severity::Warning, Rule::NoStatusSchema),
                &status,
                message.into(),
                version.keep_status(),
                FIELD_MARKER,
            );
        }
    }

    fn check_schema(&mut self, schema: &Schema, field: &Path, at: &Path) {
        let is_resource = schema.embedded || at.steps().is_empty();
        for name in schema.required.iter().filter(|name| !(is_resource && IMPLIED.contains(&name.as_str()))) {
            if schema.field(name, at).is_none() && !schema.preserves {
                self.report_pruned(
                    Rule::RequiredPruned,
                    &missing(schema, field.child(name), at),
                    &format!("the required {name} is pruned and no object is valid"),
                );
            }
        }
        if schema.is_bare()
            && !schema.embedded
            && let [top, .., name] = field.steps()
            && top == "spec"
            && name != "metadata"
        {
            let free_form = FREE_FORM_NAMES.iter().any(|ending| name.to_lowercase().ends_with(ending));
            let (severity, doubt) = if free_form {
                (Severity::Warning, "")
            } else {
                (Severity::Hint, "; that is right if it is only a marker")
            };
            let message = format!(
                "{field} is an object with neither properties nor {PRESERVE}, so it is always stored as {{}}{doubt}"
            );
            self.report((severity, Rule::BareObject), field, message, self.version.preserve_at(at), PRESERVE_MARKER);
        }
        for (name, inner) in &schema.properties {
            self.check_schema(inner, &field.child(name), &at.child("properties").child(name));
        }
        if let Some(items) = &schema.items
            && !(schema.preserves && items.properties.is_empty())
        {
            self.check_schema(items, &field.child("*"), &at.child("items"));
        }
        if let Some(additional) = &schema.additional {
            self.check_schema(additional, &field.child("*"), &at.child("additionalProperties"));
        }
    }
}

fn missing(schema: &Schema, field: Path, at: &Path) -> Pruned {
    Pruned { field, schema: at.clone(), bare: schema.properties.is_empty(), wanted: schema_for(&Value::Null) }
}

/// The field of an object that a place in the schema describes.
fn field_of(schema: &Path) -> Path {
    let mut steps = schema.steps().iter();
    Path::of(std::iter::from_fn(
        || if steps.next()? == "properties" { steps.next().cloned() } else { Some("*".into()) },
    ))
}

/// The first field on a JSONPath that the schema prunes.
fn first_pruned(root: &Schema, json_path: &str) -> Option<Pruned> {
    let mut schema = root;
    let mut field = Path::default();
    let mut at = Path::default();
    let mut kept = false;
    for step in json_path_steps(json_path) {
        let is_resource = schema.embedded || at.steps().is_empty();
        kept |= schema.preserves;
        match &step {
            None => {
                schema = schema.items.as_deref()?;
                at = at.child("items");
            }
            Some(name) if name.is_empty() || name == "*" || (is_resource && IMPLIED.contains(&name.as_str())) => {
                return None;
            }
            Some(name) => {
                let Some((inner, inner_at)) = schema.field(name, &at) else {
                    let is_pruned = !kept && schema.is_object;
                    return is_pruned.then(|| missing(schema, field.child(name), &at));
                };
                schema = inner;
                at = inner_at;
                kept = false;
            }
        }
        field = field.child(step.unwrap_or("*".into()));
    }
    None
}

/// The steps of a JSONPath: the name of a field, or `None` for an index or a filter.
fn json_path_steps(path: &str) -> Vec<Option<String>> {
    let mut steps = Vec::new();
    let mut chars = path.chars();
    while let Some(c) = chars.next() {
        match c {
            '.' => steps.push(Some(String::new())),
            '[' => {
                let inside = take_bracketed(&mut chars);
                steps.push(
                    inside
                        .strip_prefix(['\'', '"'])
                        .map(|quoted| quoted.trim_end_matches(['\'', '"']).replace('\\', "")),
                );
            }
            c => {
                let Some(Some(name)) = steps.last_mut() else { continue };
                if c != '\\' {
                    name.push(c);
                } else if let Some(escaped) = chars.next() {
                    name.push(escaped);
                }
            }
        }
    }
    steps
}

/// Reads from just after a `[` to its matching `]`, and returns what is between them.
fn take_bracketed(chars: &mut std::str::Chars) -> String {
    let mut inside = String::new();
    let mut depth = 1;
    for c in chars {
        match c {
            '[' => depth += 1,
            ']' if depth == 1 => break,
            ']' => depth -= 1,
            _ => {}
        }
        inside.push(c);
    }
    inside
}
