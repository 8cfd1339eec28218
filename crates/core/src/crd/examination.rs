//! Runs every check on a set of documents, and says what it could not check.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde_json::Value;

use super::check::Sample;
use super::definition::Crd;
use super::document::{CrdDocument, Node};
use super::finding::{Finding, Rule, Severity};
use super::validation::{Fault, Misfit, misfits};
use super::{check_upgrade, refusals};
use crate::diff::Path;
use crate::kubernetes::kinds::{CRD_GROUP, CRD_KIND, is_built_in};
use crate::kubernetes::object::{Gvk, ObjectKey, text};
use crate::text::{counted, some_of};

/// The result of [`examine`].
#[derive(Debug, Clone, Default, PartialEq)]
#[non_exhaustive]
pub struct Examination {
    /// How many CRDs were checked.
    pub crds: usize,
    /// How many objects were checked against one of them.
    pub objects: usize,
    /// The worst first.
    pub findings: Vec<Finding>,
    /// How many more findings have been silenced.
    pub silenced: usize,
    /// What was not checked, and why.
    pub unchecked: Vec<String>,
}

impl Examination {
    /// Leaves out the findings that [`Finding::is_named`] by any of `names`.
    pub fn silence(&mut self, names: &[&str]) {
        self.silenced +=
            self.findings.extract_if(.., |finding| names.iter().any(|name| finding.is_named(name))).count();
    }
}

/// Whether a document is a CRD, and not only a kustomize patch for one.
pub fn is_definition(document: &Value) -> bool {
    is_of_crd_kind(document) && !(document["spec"]["group"].is_null() && document["spec"]["names"].is_null())
}

fn is_of_crd_kind(document: &Value) -> bool {
    document["kind"] == CRD_KIND && Gvk::of(document).group == CRD_GROUP
}

/// Checks the CRDs among `documents`, and the other objects against them.
///
/// With `earlier`, each CRD is also checked as an upgrade of its namesake there. The error names a CRD that cannot be read.
pub fn examine(documents: &[Value], earlier: Option<&[Value]>) -> Result<Examination, String> {
    let mut examination = Examination::default();
    let mut samples: HashMap<String, Vec<Sample>> = HashMap::new();
    for sample in documents.iter().enumerate().filter(|(_, document)| !is_of_crd_kind(document)) {
        samples.entry(Gvk::of(sample.1).group).or_default().push(sample);
    }
    let mut checked = BTreeSet::new();
    let mut without_earlier = Vec::new();
    for (index, mut crd) in definitions(documents, &mut examination.unchecked)? {
        let document = CrdDocument(&documents[index]);
        let namesakes: Vec<_> = documents.iter().map(CrdDocument).filter(|other| other.name() == crd.name).collect();
        // kubebuilder keeps the webhook in a patch beside the CRD.
        if namesakes.iter().any(|other| other.has_webhook() && !is_definition(other.0)) {
            crd.unconverted_storage = None;
        }
        let of_group = samples.get(&crd.group).map(Vec::as_slice).unwrap_or_default();
        let is_of_kind = |(_, object): &Sample| text(&object["kind"]).eq_ignore_ascii_case(&crd.kind);
        let own: Vec<Sample> = of_group.iter().copied().filter(is_of_kind).collect();
        checked.extend(own.iter().map(|(index, _)| *index));

        let mut findings = refusals::find(document);
        findings.extend(crd.check_samples(&own));
        findings.extend(own.iter().flat_map(|sample| check_fit(document, &crd, *sample)));
        let is_namesake = |old: &&Value| is_definition(old) && CrdDocument(old).name() == crd.name;
        match earlier.map(|earlier| earlier.iter().find(is_namesake)) {
            Some(Some(old)) => findings.extend(check_upgrade(old, document.0)),
            Some(None) => without_earlier.push(crd.name.clone()),
            None => {}
        }
        examination.crds += 1;
        for finding in findings {
            if namesakes.iter().any(|namesake| finding.is_silenced_by(namesake.0)) {
                examination.silenced += 1;
            } else {
                examination.findings.push(Finding { document: finding.document.or(Some(index)), ..finding });
            }
        }
    }
    examination.findings.sort_by_key(|finding| finding.severity);
    examination.objects = checked.len();

    if !without_earlier.is_empty() {
        examination
            .unchecked
            .push(format!("the upgrade of {}, for want of an earlier definition", some_of(&without_earlier)));
    }
    let others = samples.values().flatten().filter(|(index, _)| !checked.contains(index));
    examination.unchecked.extend(without_crd(others.map(|(_, object)| Gvk::of(object))));
    if examination.objects > 0 {
        examination.unchecked.push("the objects against CEL rules, patterns, formats and webhooks".into());
    }
    Ok(examination)
}

/// The CRDs with their indexes. A project often has copies of each, and patches for it.
fn definitions(documents: &[Value], unchecked: &mut Vec<String>) -> Result<Vec<(usize, Crd)>, String> {
    let mut found: Vec<(usize, Crd)> = Vec::new();
    let mut patched = BTreeSet::new();
    let is_current = |document: &Value| is_definition(document) && Gvk::of(document).version == "v1";
    for (index, document) in documents.iter().enumerate().filter(|(_, document)| is_of_crd_kind(document)) {
        let key = ObjectKey::of(document);
        if !is_definition(document) {
            patched.insert(key.name);
        } else if !is_current(document) {
            let outdated = format!("{key} is {}, which Kubernetes no longer serves", text(&document["apiVersion"]));
            if !documents.iter().any(|other| other["metadata"]["name"] == key.name && is_current(other)) {
                return Err(format!("{outdated}; convert it to v1"));
            }
            unchecked.push(format!("a copy of {outdated}"));
        } else if !found
            .iter()
            .any(|(known, crd)| crd.name == key.name && documents[*known]["spec"] == document["spec"])
        {
            found
                .push((index, Crd::from_json(document).map_err(|error| format!("{key} is not a valid CRD: {error}"))?));
        }
    }
    if !patched.is_empty() {
        let names = some_of(&Vec::from_iter(patched));
        unchecked.push(format!("the kustomize patches for {names}; to check their result, use -k"));
    }
    Ok(found)
}

fn without_crd(kinds: impl Iterator<Item = Gvk>) -> Vec<String> {
    let mut counts: BTreeMap<Option<Gvk>, usize> = BTreeMap::new();
    for gvk in kinds {
        *counts.entry(Some(gvk).filter(|gvk| !is_built_in(&gvk.group))).or_default() += 1;
    }
    let describe = |(gvk, count)| match gvk {
        Some(gvk) => format!("{} of the kind {gvk}, for want of its CRD", counted(count, "object")),
        None => format!("{} of built-in kinds", counted(count, "object")),
    };
    counts.into_iter().map(describe).collect()
}

/// What the API server would refuse an object for.
fn check_fit(document: CrdDocument, crd: &Crd, (index, object): Sample) -> Vec<Finding> {
    let Gvk { kind, version: name, .. } = Gvk::of(object);
    let key = ObjectKey::of(object);
    let finding = |grade, field: Path, message: String| Finding {
        document: Some(index),
        ..document.subject(&name).finding(grade, &field, field.clone(), message)
    };
    let not_served = |field: &str, why: String| {
        vec![finding((Severity::Error, Rule::NotServed), Path::of([field]), format!("{key} is refused, since {why}"))]
    };
    if kind != crd.kind {
        return not_served("kind", format!("its kind is spelt {}", crd.kind));
    }
    let Some((version, place)) = document.version(&name).filter(|_| crd.version(&name).is_some()) else {
        let served: Vec<&String> = crd.versions.iter().map(|version| &version.name).collect();
        return not_served("apiVersion", format!("{name} is not served; the CRD serves {}", some_of(&served)));
    };
    let describe = |Misfit { field, fault }| {
        let (severity, message) = match fault {
            Fault::Value(fault) => (Severity::Error, format!("{key} is refused, since {field} {fault}")),
            Fault::Missing => {
                (Severity::Hint, format!("{key} lacks the required {field}, and is refused unless a webhook adds it"))
            }
        };
        finding((severity, Rule::ObjectRefused), field, message)
    };
    misfits(Node::root(version, &place).schema, object).into_iter().map(describe).collect()
}
