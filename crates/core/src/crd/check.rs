//! Finds what a CRD prunes. The rules stay quiet about what sound CRDs are known to have.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::definition::{Crd, Version};
use super::finding::{Finding, Rule, Severity, Subject};
use super::json_path;
use super::schema::{IMPLIED, PRESERVE, Pruned, Schema, schema_for};
use crate::diff::Path;
use crate::kubernetes::object::{Gvk, ObjectKey, is_zero};

const PRESERVE_MARKER: &str = "+kubebuilder:pruning:PreserveUnknownFields";
const FIELD_MARKER: &str = "+optional, on a Go field with this JSON name";
const METADATA_MARKER: &str = "controller-gen crd:generateEmbeddedObjectMeta=true";

/// Names that say that a field holds content of somebody else's design.
const FREE_FORM_NAMES: [&str; 8] =
    ["config", "configuration", "settings", "values", "parameters", "raw", "template", "manifest"];

/// An object, with its index among the documents.
pub(super) type Sample<'a> = (usize, &'a Value);

impl Crd {
    /// Finds what this CRD would prune, worst first: of any object, and of those in `objects` that are of its kind.
    ///
    /// [`super::examine`] also finds what the API server would refuse.
    pub fn check(&self, objects: &[Value]) -> Vec<Finding> {
        self.check_samples(&objects.iter().enumerate().collect::<Vec<_>>())
    }

    pub(super) fn check_samples(&self, samples: &[Sample]) -> Vec<Finding> {
        let mut findings = Vec::new();
        for version in &self.versions {
            let gvk = self.resource(version).gvk;
            let storage = self.unconverted_storage.as_deref().filter(|storage| storage.name != version.name);
            let mut checker = Checker { version, storage, findings: BTreeMap::new() };
            for sample in samples.iter().filter(|(_, object)| Gvk::of(object) == gvk) {
                checker.check_object(*sample);
            }
            checker.check_paths();
            checker.check_sample_statuses(samples.iter().copied().filter(|(_, object)| Gvk::of(object) == gvk));
            checker.check_storage();
            checker.check_status();
            checker.check_schema(&version.schema, &Path::default(), &Path::default(), false);
            findings.extend(checker.findings.into_values());
        }
        findings.sort_by_key(|finding| finding.severity);
        findings
    }
}

struct Checker<'a> {
    version: &'a Version,
    /// The version in which this one's objects are stored as they are, if that is another.
    storage: Option<&'a Version>,
    /// By the place that their patch changes, so that one fault is one finding. The rules run worst first.
    findings: BTreeMap<String, Finding>,
}

impl Checker<'_> {
    fn report(
        &mut self,
        grade: (Severity, Rule),
        field: &Path,
        message: String,
        patch: Vec<Value>,
        marker: &str,
    ) -> &mut Finding {
        let place = patch.last().and_then(|operation| operation["path"].as_str()).unwrap_or_default().to_owned();
        let subject = Subject { crd: &self.version.crd, version: &self.version.name };
        let finding = subject.finding(grade, field, Path::parse(&place), message);
        self.findings.entry(place).or_insert(Finding { patch, marker: marker.into(), ..finding })
    }

    /// `pruner` is the version whose schema lacks the field.
    fn report_pruned(
        &mut self,
        grade: (Severity, Rule),
        pruner: &Version,
        pruned: &Pruned,
        harm: &str,
    ) -> &mut Finding {
        let parent = field_of(&pruned.schema);
        let (field, cause, marker) = match pruned.field.steps().last() {
            Some(name) if !pruned.bare => (parent.child(name), "is not in the schema".to_owned(), FIELD_MARKER),
            _ => {
                let marker = marker_for_bare(&parent);
                (parent, format!("is an object with neither properties nor {PRESERVE}"), marker)
            }
        };
        let mut message = format!("{field} {cause}");
        if pruner.name != self.version.name {
            message += &format!(" in the storage version {}, and no webhook converts it", pruner.name);
        }
        self.report(grade, &field, format!("{message}, so {harm}"), vec![pruner.keep(pruned)], marker)
    }

    fn report_lost(&mut self, grade: (Severity, Rule), pruner: &Version, (index, object): Sample, pruned: &Pruned) {
        let harm = if is_in_status(pruned) { "a controller cannot write it" } else { "declared content is lost" };
        let finding = self.report_pruned(grade, pruner, pruned, harm);
        if finding.lost.is_empty() {
            finding.document = Some(index);
            finding.place = pruned.field.clone();
        }
        finding.lost.push(format!("{}: {}", ObjectKey::of(object), pruned.field));
    }

    fn check_object(&mut self, sample: Sample) {
        let own = self.version.schema.pruned(sample.1);
        for pruned in own.iter().filter(|pruned| !is_in_status(pruned)) {
            self.report_lost((Severity::Error, Rule::FieldsDropped), self.version, sample, pruned);
        }
        if let Some(storage) = self.storage
            && own.iter().all(is_in_status)
        {
            for pruned in storage.schema.pruned(sample.1).iter().filter(|pruned| !is_in_status(pruned)) {
                self.report_lost((Severity::Error, Rule::NotStored), storage, sample, pruned);
            }
        }
    }

    /// A status in a manifest is never applied, but shows what the controller is meant to write.
    fn check_sample_statuses<'s>(&mut self, samples: impl Iterator<Item = Sample<'s>>) {
        for sample in samples {
            for pruned in self.version.schema.pruned(sample.1) {
                if is_in_status(&pruned) && pruned.field.get(sample.1).is_some_and(|value| !is_zero(value)) {
                    self.report_lost((Severity::Warning, Rule::StatusDropped), self.version, sample, &pruned);
                }
            }
        }
    }

    fn check_paths(&mut self) {
        let version = self.version;
        let grade = (Severity::Error, Rule::PathPruned);
        for path in &version.scale {
            if let Some(pruned) = first_pruned(&version.schema, path) {
                self.report_pruned(grade, version, &pruned, &format!("the scale path {path} never has a value"));
            }
        }
        for (index, path) in version.columns.iter().enumerate() {
            match first_pruned(&version.schema, path) {
                Some(pruned) if pruned.bare || pruned.schema.steps().is_empty() => {
                    self.report_pruned(grade, version, &pruned, &format!("the column {path} never has a value"));
                }
                Some(pruned) => self.report_dead_column(index, path, &pruned),
                None => {}
            }
        }
    }

    /// A schema that lists its fields is generated from the controller's types, so it is the column that is wrong.
    fn report_dead_column(&mut self, index: usize, path: &str, pruned: &Pruned) {
        let Some(name) = pruned.field.steps().last() else { return };
        let column = format!("/spec/versions/{}/additionalPrinterColumns/{index}", self.version.index);
        let guard = json!({"op": "test", "path": format!("{column}/jsonPath"), "value": path});
        let meant = self.version.schema.at(&pruned.schema).and_then(|holder| holder.nearest_property(name));
        let repointed = meant.zip(path.strip_suffix(name.as_str())).map(|(meant, stem)| format!("{stem}{meant}"));
        let (way_out, fix) = match repointed {
            Some(new) => (
                format!("it may mean {new}"),
                json!({"op": "replace", "path": format!("{column}/jsonPath"), "value": new}),
            ),
            None => ("point it at a field that is, or remove it".into(), json!({"op": "remove", "path": column})),
        };
        let message =
            format!("the column {path} never has a value, since {} is not in the schema; {way_out}", pruned.field);
        let marker = "correct the JSONPath of its +kubebuilder:printcolumn";
        self.report((Severity::Error, Rule::PathPruned), &pruned.field, message, vec![guard, fix], marker);
    }

    /// It is no error, since some operators add their webhook to the CRD only when they start.
    fn check_storage(&mut self) {
        let Some(storage) = self.storage else { return };
        for pruned in storage.schema.prunes_of(&self.version.schema) {
            self.report_pruned((Severity::Warning, Rule::NotStored), storage, &pruned, "what is put there is lost");
        }
    }

    fn check_status(&mut self) {
        let version = self.version;
        let status = Path::of(["status"]);
        let shows_status =
            version.columns.iter().any(|path| json_path::steps(path).first() == Some(&Some("status".into())));
        if shows_status && !version.status_subresource {
            let message = "columns show the status, but there is no status subresource, so a controller that writes to /status gets 404";
            let grade = (Severity::Warning, Rule::NoStatusSubresource);
            self.report(
                grade,
                &status,
                message.into(),
                vec![version.add_status_subresource()],
                "+kubebuilder:subresource:status",
            );
        }
        if version.status_subresource && version.schema.prunes_whole_status() {
            let message = "there is a status subresource, but the schema keeps nothing of a status; that is right if no controller writes one";
            self.report(
                (Severity::Hint, Rule::NoStatusSchema),
                &status,
                message.into(),
                vec![version.keep_status()],
                FIELD_MARKER,
            );
        }
    }

    /// `kept` says that a list above keeps the unknown fields of its items.
    fn check_schema(&mut self, schema: &Schema, field: &Path, at: &Path, kept: bool) {
        let kept = kept || schema.preserves;
        let is_resource = schema.embedded || at.steps().is_empty();
        let is_implied = |name: &str| is_resource && IMPLIED.contains(&name);
        // The server does not read the `required` of anything but an object.
        for name in schema.required.iter().filter(|name| schema.is_object && !kept && !is_implied(name)) {
            if schema.field(name, at).is_none() {
                let harm = format!("the required {name} is pruned, and no object that has {field} is valid");
                let pruned = missing(schema, field.child(name), at);
                self.report_pruned((Severity::Error, Rule::RequiredPruned), self.version, &pruned, &harm);
            }
        }
        if schema.is_bare() && !schema.embedded && !kept {
            self.report_bare(field, at);
        }
        for (name, inner) in schema.properties.iter().filter(|(name, _)| !is_implied(name)) {
            self.check_schema(inner, &field.child(name), &at.child("properties").child(name), false);
        }
        if let Some(items) = &schema.items {
            self.check_schema(items, &field.child("*"), &at.child("items"), kept);
        }
        if let Some(additional) = &schema.additional {
            self.check_schema(additional, &field.child("*"), &at.child("additionalProperties"), false);
        }
    }

    fn report_bare(&mut self, field: &Path, at: &Path) {
        let steps: Vec<&str> = field.steps().iter().map(String::as_str).collect();
        let (severity, harm) = match steps[..] {
            [] | ["spec" | "status"] => return,
            [.., "template" | "podTemplate", "metadata"] => (Severity::Warning, "its labels and annotations are lost"),
            [.., "metadata"] => (Severity::Hint, "labels and annotations that are put there are lost"),
            [.., name] if FREE_FORM_NAMES.iter().any(|ending| name.to_lowercase().ends_with(ending)) => {
                (Severity::Warning, "it is always stored as {}")
            }
            _ => (Severity::Hint, "it is always stored as {}; that is right if it is only a marker"),
        };
        let message = format!("{field} is an object with neither properties nor {PRESERVE}, so {harm}");
        self.report(
            (severity, Rule::BareObject),
            field,
            message,
            vec![self.version.preserve_at(at)],
            marker_for_bare(field),
        );
    }
}

fn is_in_status(pruned: &Pruned) -> bool {
    pruned.field.steps().first().is_some_and(|field| field == "status")
}

fn marker_for_bare(field: &Path) -> &'static str {
    if field.steps().last().is_some_and(|name| name == "metadata") { METADATA_MARKER } else { PRESERVE_MARKER }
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
    for step in json_path::steps(json_path) {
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
