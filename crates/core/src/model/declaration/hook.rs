//! Reads the annotations that make an object a hook: trueup's own, Argo CD's and Helm's.

use serde_json::Value;

use super::object::Declaration;
use crate::bundle::{HOOK, RECREATE, WAVE};
use crate::kubernetes::object::{annotation, text};
use crate::text::line;

const ARGO_HOOK: &str = "argocd.argoproj.io/hook";
const ARGO_POLICY: &str = "argocd.argoproj.io/hook-delete-policy";
pub(super) const ARGO_WAVE: &str = "argocd.argoproj.io/sync-wave";
const HELM_HOOK: &str = "helm.sh/hook";
const HELM_POLICY: &str = "helm.sh/hook-delete-policy";
const HELM_WEIGHT: &str = "helm.sh/hook-weight";

/// What follows the prefix in the key of a hook that has only a `generateName`.
pub(super) const GENERATED: char = '*';

/// Whose annotation makes it a hook. Of several, the first here counts.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Dialect {
    Trueup,
    ArgoCd,
    Helm,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Phase {
    PreInstall,
    PostInstall,
    PreUpgrade,
    PostUpgrade,
    PreRollback,
    PostRollback,
    PreDelete,
    PostDelete,
    /// Among the waves of an install, an upgrade or a rollback.
    Sync,
    Failure,
}

use Phase::*;

type Words = [(&'static str, &'static [Phase])];

/// Helm's words are trueup's too.
const COMMON_WORDS: &Words = &[
    ("pre-install", &[PreInstall]),
    ("post-install", &[PostInstall]),
    ("pre-upgrade", &[PreUpgrade]),
    ("post-upgrade", &[PostUpgrade]),
    ("pre-rollback", &[PreRollback]),
    ("post-rollback", &[PostRollback]),
    ("pre-delete", &[PreDelete]),
    ("post-delete", &[PostDelete]),
];
const OWN_WORDS: &Words = &[("failure", &[Failure])];
const TEST_WORDS: &Words = &[("test", &[]), ("test-success", &[]), ("test-failure", &[])];
const ARGO_WORDS: &Words = &[
    ("PreSync", &[PreInstall, PreUpgrade, PreRollback]),
    ("Sync", &[Sync]),
    ("PostSync", &[PostInstall, PostUpgrade, PostRollback]),
    ("SyncFail", &[Failure]),
    ("PreDelete", &[PreDelete]),
    ("PostDelete", &[PostDelete]),
    ("Skip", &[]),
];

impl Dialect {
    /// The dialect in which an object is a hook, if it is one.
    pub fn of(object: &Value) -> Option<Self> {
        let annotations = &object["metadata"]["annotations"];
        // Version 0.1.0 had no hooks, and these two were the way to get their effect.
        if !annotations[WAVE].is_null() || !annotations[RECREATE].is_null() {
            return None;
        }
        // Helm 2's `crd-install` only puts a CRD first, as trueup does anyway.
        let marks = |value: &Value| !value.is_null() && value != "" && value != "crd-install";
        [Self::Trueup, Self::ArgoCd, Self::Helm].into_iter().find(|dialect| marks(&annotations[dialect.annotation()]))
    }

    fn annotation(self) -> &'static str {
        match self {
            Self::Trueup => HOOK,
            Self::ArgoCd => ARGO_HOOK,
            Self::Helm => HELM_HOOK,
        }
    }

    fn words(self) -> impl Iterator<Item = &'static (&'static str, &'static [Phase])> {
        let (first, second): (&Words, &Words) = match self {
            Self::Trueup => (COMMON_WORDS, OWN_WORDS),
            Self::ArgoCd => (ARGO_WORDS, &[]),
            Self::Helm => (COMMON_WORDS, TEST_WORDS),
        };
        first.iter().chain(second)
    }

    /// The phases in which a hook of this dialect runs, or what is wrong with its annotation.
    pub fn phases(self, object: &Value) -> Result<Vec<Phase>, String> {
        let name = self.annotation();
        let listed = annotation(object, name)
            .ok_or_else(|| format!("the annotation {name} must be one string, with commas between its phases"))?;
        let mut phases = Vec::new();
        for word in words_in(listed) {
            let Some((_, meant)) = self.words().find(|(known, _)| known.eq_ignore_ascii_case(word)) else {
                let known: Vec<&str> = self.words().map(|(known, _)| *known).collect();
                let word = line(word, 60);
                return Err(format!("the annotation {name} has the unknown phase {word:?}; use {}", known.join(", ")));
            };
            // Argo CD's Skip outweighs the phases beside it.
            if meant.is_empty() && self == Self::ArgoCd {
                return Ok(Vec::new());
            }
            phases.extend_from_slice(meant);
        }
        Ok(phases)
    }
}

fn words_in(list: &str) -> impl Iterator<Item = &str> {
    list.split(',').map(str::trim).filter(|word| !word.is_empty())
}

/// When the object of a hook is deleted.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum DeletePolicy {
    BeforeCreation,
    OnSuccess,
    OnFailure,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Hook {
    pub declaration: Declaration,
    pub dialect: Dialect,
    /// Empty for one that never runs.
    pub phases: Vec<Phase>,
    /// Helm's weight, or Argo CD's wave.
    pub weight: i64,
    pub delete_policies: Vec<DeletePolicy>,
    /// What is wrong with its annotation.
    pub flaw: Option<String>,
}

impl Hook {
    pub fn of(declaration: &Declaration) -> Option<Self> {
        if !declaration.is_hook {
            return None;
        }
        let object = declaration.body.parse().ok()?;
        let dialect = Dialect::of(&object)?;
        let number = |name| annotation(&object, name).map(|number| number.trim().parse().unwrap_or_default());
        let weight = match dialect {
            Dialect::Helm => number(HELM_WEIGHT).or(number(ARGO_WAVE)),
            Dialect::Trueup | Dialect::ArgoCd => number(ARGO_WAVE).or(number(HELM_WEIGHT)),
        };
        let phases = dialect.phases(&object);
        Some(Self {
            declaration: declaration.clone(),
            dialect,
            flaw: phases.as_ref().err().cloned(),
            phases: phases.unwrap_or_default(),
            weight: weight.unwrap_or_default(),
            delete_policies: delete_policies(&object),
        })
    }

    /// Its `generateName`, if it has no name.
    pub fn name_prefix(&self) -> Option<&str> {
        self.declaration.key.name.split_once(GENERATED).map(|(prefix, _)| prefix)
    }

    pub fn is_deleted(&self, policy: DeletePolicy) -> bool {
        self.delete_policies.contains(&policy)
    }
}

fn delete_policies(object: &Value) -> Vec<DeletePolicy> {
    let annotations = &object["metadata"]["annotations"];
    let words: Vec<&str> =
        [HELM_POLICY, ARGO_POLICY].iter().flat_map(|name| words_in(text(&annotations[name]))).collect();
    if words.is_empty() {
        return vec![DeletePolicy::BeforeCreation];
    }
    let policy = |word: &str| match word.replace('-', "").to_ascii_lowercase().as_str() {
        "beforehookcreation" => Some(DeletePolicy::BeforeCreation),
        "hooksucceeded" => Some(DeletePolicy::OnSuccess),
        "hookfailed" => Some(DeletePolicy::OnFailure),
        _ => None,
    };
    words.into_iter().filter_map(policy).collect()
}

/// Says what is wrong with an object's hook annotation.
pub fn check_hook(object: &Value) -> Result<(), String> {
    Dialect::of(object).map_or(Ok(()), |dialect| dialect.phases(object).map(drop))
}

/// Whether it is only for `helm test`.
pub fn is_helm_test(object: &Value) -> bool {
    let is_test = |word: &str| TEST_WORDS.iter().any(|(known, _)| *known == word);
    annotation(object, HELM_HOOK).is_some_and(|listed| listed.split(',').all(|word| is_test(word.trim())))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::kubernetes::object::Document;
    use crate::model::declaration::Content;

    fn read(annotations: &Value) -> Declaration {
        let job =
            json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "a", "annotations": annotations}});
        Content::read([Document::new(&job)], "ns", None).declarations.remove(0)
    }

    #[test]
    fn each_dialect_gives_its_phases() {
        let table = [
            (json!({HOOK: "pre-install, failure,"}), Some(vec![PreInstall, Failure])),
            (json!({HELM_HOOK: "Post-Delete,test"}), Some(vec![PostDelete])),
            (json!({ARGO_HOOK: "PostSync"}), Some(vec![PostInstall, PostUpgrade, PostRollback])),
            (json!({ARGO_HOOK: "Sync", HELM_HOOK: "pre-install"}), Some(vec![Sync])),
            (json!({ARGO_HOOK: "PreSync,Skip"}), Some(vec![])),
            (json!({HELM_HOOK: "crd-install"}), None),
            (json!({HELM_HOOK: "pre-install", WAVE: "0"}), None),
            (json!({ARGO_HOOK: "PreSync", RECREATE: "true"}), None),
        ];
        for (annotations, phases) in table {
            let declaration = read(&annotations);
            assert_eq!(declaration.flaw, None);
            assert_eq!(Hook::of(&declaration).map(|hook| hook.phases), phases, "{annotations}");
        }
    }

    #[test]
    fn an_unknown_phase_is_named_with_the_known_ones() {
        for (name, word, known) in
            [(HOOK, "test", "failure"), (HELM_HOOK, "preinstall", "pre-install"), (ARGO_HOOK, "pre-install", "PreSync")]
        {
            let why = check_hook(&read(&json!({name: word})).body.parse().unwrap()).unwrap_err();
            assert!(why.contains(name) && why.contains(&format!("{word:?}")) && why.contains(known), "{why}");
        }
    }

    #[test]
    fn without_a_delete_policy_the_last_run_makes_way() {
        use DeletePolicy::*;
        let table = [
            (json!({HOOK: "failure"}), vec![BeforeCreation]),
            (json!({HOOK: "failure", HELM_POLICY: "hook-succeeded, hook-failed"}), vec![OnSuccess, OnFailure]),
            (json!({ARGO_HOOK: "Sync", ARGO_POLICY: "BeforeHookCreation,HookFailed"}), vec![BeforeCreation, OnFailure]),
            (json!({HELM_HOOK: "pre-install", HELM_POLICY: "never"}), vec![]),
        ];
        for (annotations, policies) in table {
            assert_eq!(Hook::of(&read(&annotations)).unwrap().delete_policies, policies, "{annotations}");
        }
    }
}
