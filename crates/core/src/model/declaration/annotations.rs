//! Reads the annotations by which a declared object tells trueup how to treat it.

use serde_json::Value;

use super::hook::ARGO_WAVE;
use crate::bundle::{Keep, PRUNE, RECREATE, WAVE};
use crate::kubernetes::kinds;
use crate::kubernetes::object::{ObjectKey, text};

pub(super) fn check_annotations(object: &Value) -> Result<(), String> {
    if wave_of(object).is_none() {
        return Err(format!("the annotation {WAVE} must be a whole number in quotes, such as \"1\""));
    }
    let annotations = &object["metadata"]["annotations"];
    if !annotations.is_null() && !annotations.is_object() {
        return Err("metadata.annotations must be a map".into());
    }
    let is_flag = |value: &Value| value.is_null() || value == "true" || value == "false";
    match [PRUNE, RECREATE].into_iter().find(|name| !is_flag(&annotations[name])) {
        Some(name) => Err(format!("the annotation {name} must be \"true\" or \"false\", in quotes")),
        None => Ok(()),
    }
}

/// An object's wave, unless its annotation is not a number.
pub fn wave_of(object: &Value) -> Option<i64> {
    let annotations = &object["metadata"]["annotations"];
    match &annotations[WAVE] {
        // Argo CD takes a wave that is not a number for 0.
        Value::Null => Some(text(&annotations[ARGO_WAVE]).trim().parse().unwrap_or_default()),
        wave => wave.as_str()?.trim().parse().ok(),
    }
}

const HELM_POLICY: &str = "helm.sh/resource-policy";
const ARGO_OPTIONS: &str = "argocd.argoproj.io/sync-options";
const FLUX_PRUNE: &str = "kustomize.toolkit.fluxcd.io/prune";

/// A label or annotation that protects an object from deletion.
pub struct KeepMark {
    /// `labels` or `annotations`.
    pub section: &'static str,
    pub name: &'static str,
    pub keep: Keep,
}

/// trueup's own mark, and those of Helm, Argo CD and Flux, which protect as they do there.
pub fn keep_marks(object: &Value) -> Vec<KeepMark> {
    let annotations = &object["metadata"]["annotations"];
    let labels = &object["metadata"]["labels"];
    let is = |value: &Value, word: &str| text(value).trim().eq_ignore_ascii_case(word);
    // trueup has nobody to ask, so what Argo CD deletes only on confirmation is kept too.
    let argo_forbids = |action: &str| {
        let mut options = text(&annotations[ARGO_OPTIONS]).split(',').filter_map(|option| option.split_once('='));
        options
            .any(|(name, value)| name.trim().eq_ignore_ascii_case(action) && !value.trim().eq_ignore_ascii_case("true"))
    };
    let candidates = [
        ("annotations", PRUNE, Keep::Always, !annotations[PRUNE].is_null() && annotations[PRUNE] != "true"),
        ("annotations", HELM_POLICY, Keep::Always, is(&annotations[HELM_POLICY], "keep")),
        ("annotations", ARGO_OPTIONS, Keep::OnPrune, argo_forbids("Prune")),
        ("annotations", ARGO_OPTIONS, Keep::OnDeletion, argo_forbids("Delete")),
        ("annotations", FLUX_PRUNE, Keep::Always, is(&annotations[FLUX_PRUNE], "disabled")),
        ("labels", FLUX_PRUNE, Keep::Always, is(&labels[FLUX_PRUNE], "disabled")),
    ];
    let present = candidates.into_iter().filter(|(.., is_present)| *is_present);
    present.map(|(section, name, keep, _)| KeepMark { section, name, keep }).collect()
}

/// How an object is protected: by its marks, and by its kind unless it is annotated to be pruned.
pub fn keep_of(key: &ObjectKey, object: &Value) -> Option<Keep> {
    if kinds::traits(key).precious && object["metadata"]["annotations"][PRUNE] != "true" {
        return Some(Keep::Always);
    }
    Keep::combined(keep_marks(object).into_iter().map(|mark| Some(mark.keep)))
}
