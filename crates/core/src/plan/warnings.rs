//! Finds what a Bundle says to no effect: options that match no declared object, and annotations that trueup does not read.
//!
//! A warning blocks nothing. It depends on the spec alone, so it is the same at any time and after a restart.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::bundle::{APPROVED, DOCTOR_IGNORE, HOOK, Hold, ORIGINS, Options, PRUNE, RECREATE, REFRESH, TRACE, WAVE};
use crate::kubernetes::kinds::is_named;
use crate::kubernetes::object::ObjectKey;
use crate::model::declaration::Declaration;
use crate::model::revision::BUNDLE_ANNOTATION;
use crate::text::line;

/// What the names of trueup's annotations start with.
pub const ANNOTATION_PREFIX: &str = "trueup.dev/";

/// The annotations that a declaration may set.
const SETTINGS: [&str; 5] = [WAVE, PRUNE, RECREATE, HOOK, DOCTOR_IGNORE];
/// Those that trueup writes, and that an export from a cluster therefore has.
const WRITTEN: [&str; 5] = [TRACE, REFRESH, APPROVED, ORIGINS, BUNDLE_ANNOTATION];

const MOST_WARNINGS: usize = 20;
const LONGEST_WARNING: usize = 600;
/// The entries of each option that are checked, and the names among which a near miss is sought.
const MOST_COMPARED: usize = 500;
const LONGEST_NAME: usize = 253;

/// The warnings about a Bundle with these options and declarations. If there are too many, the last says so.
pub fn find(options: &Options, declarations: &[Declaration]) -> Vec<String> {
    let mut warnings = Vec::new();
    if names_objects(options) {
        warnings.extend(Subjects::of(declarations).unmatched(options).take(MOST_WARNINGS + 1));
    }
    warnings.extend(unread_marks(declarations));
    if warnings.len() > MOST_WARNINGS {
        warnings.truncate(MOST_WARNINGS);
        warnings.push("there are more warnings than these".into());
    }
    warnings.iter().map(|warning| line(warning, LONGEST_WARNING)).collect()
}

/// Whether any option names a kind. If none does, only declarations that mention [`ANNOTATION_PREFIX`] matter.
pub fn names_objects(options: &Options) -> bool {
    !(options.ignore.is_empty() && options.health.is_empty() && options.report.is_empty() && options.holds.is_empty())
}

/// The declared objects, by group and kind.
struct Subjects<'a>(BTreeMap<(&'a str, &'a str), Vec<&'a ObjectKey>>);

impl<'a> Subjects<'a> {
    fn of(declarations: &'a [Declaration]) -> Self {
        let mut kinds: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for Declaration { key, .. } in declarations {
            kinds.entry((key.group.as_str(), key.kind.as_str())).or_default().push(key);
        }
        Self(kinds)
    }

    fn unmatched(&self, options: &Options) -> impl Iterator<Item = String> {
        let ignore = options.ignore.iter().take(MOST_COMPARED).filter_map(|rule| {
            let mismatch = self.mismatch(&rule.kind, rule.name.as_deref())?;
            Some(format!("an entry of `ignore` has no effect: {mismatch}"))
        });
        let health = options.health.iter().take(MOST_COMPARED).filter_map(|rule| {
            let mismatch = self.mismatch(&rule.kind, None)?;
            Some(format!("an entry of `health` has no effect: {mismatch}"))
        });
        let report = options.report.iter().take(MOST_COMPARED).filter_map(|rule| {
            let mismatch = self.mismatch(&rule.kind, rule.name.as_deref())?;
            Some(format!("an entry of `report` has no effect: {mismatch}"))
        });
        let holds = options.holds.iter().take(MOST_COMPARED).filter_map(|hold| {
            let mismatch = self.hold_mismatch(hold)?;
            Some(format!("an entry of `holds` covers no declared object: {mismatch}"))
        });
        ignore.chain(health).chain(report).chain(holds)
    }

    fn of_kind(&self, name: &str) -> impl Iterator<Item = &'a ObjectKey> {
        let kinds = self.0.iter().filter(move |((group, kind), _)| is_named(name, group, kind));
        kinds.flat_map(|(_, keys)| keys.iter().copied())
    }

    /// Why a kind, or one object of it, is not among the declared.
    fn mismatch(&self, kind: &str, name: Option<&str>) -> Option<String> {
        if self.of_kind(kind).next().is_none() {
            let shown = line(kind, LONGEST_NAME);
            return Some(format!("no declared object is of the kind {shown}; {}", way_out(self.nearest_kind(kind))));
        }
        let name = name?;
        if self.of_kind(kind).any(|key| key.name == name) {
            return None;
        }
        let meant = nearest(name, self.of_kind(kind).map(|key| key.name.as_str()));
        Some(format!("no declared {kind} is named {}; {}", line(name, LONGEST_NAME), way_out(meant.map(Into::into))))
    }

    fn hold_mismatch(&self, hold: &Hold) -> Option<String> {
        if self.of_kind(&hold.kind).any(|key| hold.covers(key)) {
            return None;
        }
        self.mismatch(&hold.kind, Some(&hold.name)).or_else(|| {
            let elsewhere = self.of_kind(&hold.kind).find(|key| key.name == hold.name)?;
            let namespace = hold.namespace.as_deref()?;
            Some(format!("it names the namespace {namespace}; {}", way_out(Some(elsewhere.to_string()))))
        })
    }

    /// The declared kind that a misspelling, a plural or a short name may stand for. It has a group if `word` has one.
    fn nearest_kind(&self, word: &str) -> Option<String> {
        let bare = word.split('.').next().unwrap_or(word).to_ascii_lowercase();
        let kinds = || self.0.keys().map(|(_, kind)| *kind);
        let is_abbreviated = |kind: &&str| bare.len() >= 3 && kind.to_ascii_lowercase().starts_with(&bare);
        let meant = nearest(&bare, kinds()).or_else(|| kinds().find(is_abbreviated))?;
        let (group, _) = self.0.keys().find(|(_, kind)| *kind == meant)?;
        Some(if word.contains('.') && !group.is_empty() { format!("{meant}.{group}") } else { meant.into() })
    }
}

/// One warning for each unknown annotation, and for each setting that is written as a label.
fn unread_marks(declarations: &[Declaration]) -> Vec<String> {
    #[derive(Deserialize)]
    struct Object {
        metadata: Metadata,
    }
    #[derive(Deserialize)]
    struct Metadata {
        #[serde(default)]
        annotations: BTreeMap<String, IgnoredAny>,
        #[serde(default)]
        labels: HashMap<String, IgnoredAny>,
    }
    let mut warnings = Vec::new();
    let mut annotations = BTreeSet::new();
    let mut labels = BTreeSet::new();
    for declaration in declarations.iter().filter(|declaration| declaration.mentions(ANNOTATION_PREFIX)) {
        let Ok(Object { metadata }) = serde_json::from_slice(&declaration.body.0) else { continue };
        let key = &declaration.key;
        let is_ordinary = [WAVE, RECREATE].into_iter().find(|name| metadata.annotations.contains_key(*name));
        if let Some(name) = is_ordinary
            && metadata.annotations.contains_key(HOOK)
        {
            warnings.push(format!("{key} is no hook, since it has the annotation {name}; remove that, or {HOOK}"));
        }
        for name in SETTINGS {
            if metadata.labels.contains_key(name) && !metadata.annotations.contains_key(name) && labels.insert(name) {
                warnings.push(format!("the label {name} on {key} has no effect; make it an annotation"));
            }
        }
        for name in metadata.annotations.into_keys() {
            let Some(word) = name.strip_prefix(ANNOTATION_PREFIX) else { continue };
            if SETTINGS.contains(&name.as_str()) || WRITTEN.contains(&name.as_str()) || annotations.contains(&name) {
                continue;
            }
            let words = SETTINGS.into_iter().filter_map(|setting| setting.strip_prefix(ANNOTATION_PREFIX));
            let meant = nearest(word, words).map(|word| format!("{ANNOTATION_PREFIX}{word}"));
            let shown = line(&name, LONGEST_NAME);
            warnings.push(format!("the annotation {shown} on {key} is unknown, and has no effect; {}", way_out(meant)));
            if warnings.len() > MOST_WARNINGS {
                return warnings;
            }
            annotations.insert(name);
        }
    }
    warnings
}

/// The candidate that differs from `word` by no more than a slip of the hand.
fn nearest<'a>(word: &str, candidates: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let most_edits = if word.len() < 6 { 1 } else { 2 };
    let word = word.to_ascii_lowercase();
    let similar = candidates.filter(|candidate| candidate.len().abs_diff(word.len()) <= most_edits);
    let distances = similar
        .take(MOST_COMPARED)
        .map(|candidate| (strsim::osa_distance(&word, &candidate.to_ascii_lowercase()), candidate));
    distances.filter(|(edits, _)| *edits <= most_edits).min().map(|(_, candidate)| candidate)
}

fn way_out(meant: Option<String>) -> String {
    match meant {
        Some(meant) => format!("did you mean {meant}?"),
        None => "correct or remove it".into(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::kubernetes::object::Document;
    use crate::model::declaration::Content;

    fn warnings(options: Value, mut metadata: Value) -> Vec<String> {
        metadata["name"] = "web".into();
        let object = json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata});
        let content = Content::read(&[Document::new(&object)], "shop", None);
        find(&serde_json::from_value(options).unwrap(), &content.declarations)
    }

    #[test]
    fn what_matches_nothing_is_reported_with_its_near_miss() {
        let ignore = |kind: &str, name: Option<&str>| json!({"ignore": [{"kind": kind, "name": name, "paths": []}]});
        let hold = |name: &str, namespace: &str| json!({"holds": [{"kind": "Deployment", "name": name, "namespace": namespace, "until": "2030-01-01T00:00:00Z"}]});
        let table = [
            (ignore("deployment.v1.apps", Some("web")), json!({}), None),
            (ignore("Deploymnet", None), json!({}), Some("did you mean Deployment?")),
            (ignore("deploy", None), json!({}), Some("did you mean Deployment?")),
            (ignore("Deployment.app", None), json!({}), Some("did you mean Deployment.apps?")),
            (ignore("Deployment", Some("wbe")), json!({}), Some("is named wbe; did you mean web?")),
            (json!({"health": [{"kind": "Kiln", "healthy": "true"}]}), json!({}), Some("Kiln; correct or remove it")),
            (hold("web", "shop"), json!({}), None),
            (hold("web", "shops"), json!({}), Some("did you mean Deployment shop/web?")),
            (hold("database", "shop"), json!({}), Some("is named database; correct or remove it")),
            (json!({}), json!({"annotations": {WAVE: "1", TRACE: "", "demo.trueup.dev/a": ""}}), None),
            (json!({}), json!({"annotations": {"trueup.dev/waves": "1"}}), Some("did you mean trueup.dev/wave?")),
            (json!({}), json!({"labels": {PRUNE: "false"}}), Some("make it an annotation")),
        ];
        for (options, metadata, ending) in table {
            let found = warnings(options.clone(), metadata);
            assert_eq!(found.len(), usize::from(ending.is_some()), "{options} {found:?}");
            assert!(ending.is_none_or(|ending| found[0].ends_with(ending)), "{options} {found:?}");
        }
    }

    #[test]
    fn the_warnings_are_bounded() {
        let ignore = vec![json!({"kind": "K".repeat(10_000), "paths": []}); 1000];
        let found = warnings(json!({"ignore": ignore}), json!({}));
        assert_eq!(found.len(), MOST_WARNINGS + 1);
        assert!(found.iter().all(|warning| warning.chars().count() <= LONGEST_WARNING));
    }
}
