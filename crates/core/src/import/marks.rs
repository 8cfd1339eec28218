//! Finds the labels and annotations by which an object asks Flux or Argo CD for something that trueup does not do.

use serde_json::Value;

use super::Note;
use super::argocd::{APPLICATION, HARMLESS_OPTIONS};
use super::flux::{KUSTOMIZATION, RELEASE, is};
use crate::bundle::RECREATE;
use crate::kubernetes::object::{ObjectKey, text};
use crate::model::declaration::Dialect;

pub(super) const RECONCILE: &str = "kustomize.toolkit.fluxcd.io/reconcile";

/// `object` is a declared or a live one.
pub fn unhonoured(object: &Value) -> Vec<Note> {
    let metadata = &object["metadata"];
    let marks = ["labels", "annotations"].into_iter().filter_map(|section| metadata[section].as_object()).flatten();
    // A hook is made anew each time anyway.
    let recreates = metadata["annotations"][RECREATE] == "true" || Dialect::of(object).is_some();
    let notes = marks.filter_map(|(name, value)| {
        let way_out = way_out(name, text(value).trim(), recreates)?;
        Some(Note::blocks(format!(
            "{} has {name}: {}, which trueup cannot honour; {way_out}",
            ObjectKey::of(object),
            text(value)
        )))
    });
    notes.collect()
}

fn way_out(name: &str, value: &str, recreates: bool) -> Option<&'static str> {
    const HOLD: &str = "remove the mark once the object may be as declared, or leave the object out of the source";
    const RECREATE_INSTEAD: &str = "annotate it with trueup.dev/recreate: \"true\" in the source, or remove the mark";
    match (name, value.to_ascii_lowercase().as_str()) {
        ("kustomize.toolkit.fluxcd.io/ssa", "override" | "merge") => None,
        ("kustomize.toolkit.fluxcd.io/ssa", _) => {
            Some("remove the mark, and `ignore` the fields that others may change")
        }
        ("kustomize.toolkit.fluxcd.io/force", "enabled") if !recreates => Some(RECREATE_INSTEAD),
        (RECONCILE | "helm.toolkit.fluxcd.io/driftDetection", "disabled") => Some(HOLD),
        ("argocd.argoproj.io/sync-options", _) => {
            let mut options = value.split(',').map(|option| option.trim().split_once('=').unwrap_or((option, "")));
            options.find_map(|option| match option {
                ("Prune" | "Delete" | "", _) | (_, "false") => None,
                ("Replace" | "Force", _) if recreates => None,
                ("Replace", _) if !value.contains("Force=true") => {
                    Some("remove that option, which no size of an object calls for with trueup")
                }
                ("Replace" | "Force", _) => Some(RECREATE_INSTEAD),
                (name, _) => (!HARMLESS_OPTIONS.contains(&name)).then_some("remove that option"),
            })
        }
        _ => None,
    }
}

/// What is wrong with enforcing a declared object that is another tool's.
pub fn undoes_detaching(declared: &Value) -> Option<Note> {
    let key = ObjectKey::of(declared);
    let is_of_flux = is(declared, KUSTOMIZATION) || is(declared, RELEASE);
    if is_of_flux && declared["spec"]["suspend"] == false {
        return Some(Note::blocks(format!(
            "it declares {key} with suspend: false, and would resume it; remove that field"
        )));
    }
    if is_of_flux {
        return Some(Note::differs(format!(
            "it declares {key}; once that is imported, a change to it has no effect, so commit its Bundle in its place"
        )));
    }
    let why = format!(
        "it declares {key}, and would undo its detaching; import the Applications, and commit their Bundles in their place"
    );
    is(declared, APPLICATION).then(|| Note::blocks(why))
}
