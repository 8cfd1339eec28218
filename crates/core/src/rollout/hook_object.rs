//! The object of one run of a hook: its name and body, its outcome, and what becomes of one that is in its way.

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::bundle::rollout_status::{HookRun, HookState, Rollout, Stage, Step};
use crate::bundle::{HealthReason, Options};
use crate::health;
use crate::kubernetes::kinds;
use crate::kubernetes::object::{Document, ObjectKey, items, map_at, text};
use crate::model::bundle_id::BundleId;
use crate::model::declaration::{DeletePolicy, Dialect, Hook, keep_of};
use crate::model::kind::Kind;
use crate::model::live::Live;
use crate::model::tracking::Tracking;
use crate::plan::apply::{History, Plan};

/// It keeps a Job with a time to live until its outcome is stored. Otherwise it could vanish unseen, and run twice.
pub const FINALIZER: &str = "trueup.dev/hook";

/// A Job's name must fit in a label, with the suffix.
const LONGEST_PREFIX: usize = 57;

/// What the tracking of a run's object says, and what tells it from the object of any other run.
pub fn mark(rollout: &Rollout, stage: Stage, attempt: u32) -> String {
    format!("{}/{}/{attempt}", rollout.phase(stage), rollout.id)
}

pub fn mark_on<'a>(live: &'a Live, bundle: &BundleId) -> Option<&'a str> {
    live.tracked_by(&bundle.uid)?.hook.as_deref()
}

pub fn is_of_rollout(mark: &str, rollout: &Rollout) -> bool {
    mark.split('/').nth(1) == Some(&rollout.id)
}

/// Whether a stored rollout has yet to record the outcome of the run with this mark.
pub fn is_outcome_awaited(key: &ObjectKey, found: &str, stored: &Rollout) -> bool {
    let is_its_run =
        |run: &&HookRun| ObjectKey::from(&run.object) == *key && mark(stored, run.stage, run.attempt) == found;
    match stored.hooks.iter().find(is_its_run) {
        Some(run) => run.state == HookState::Running,
        None => {
            stored.step != Step::Done
                && is_of_rollout(found, stored)
                && found.ends_with(&format!("/{}", stored.attempt))
        }
    }
}

pub fn has_finalizer(live: &Live) -> bool {
    items(&live.object["metadata"]["finalizers"]).iter().any(|finalizer| finalizer == FINALIZER)
}

/// A generated name follows from the run, so that it is the same after a crash.
pub fn key_for(hook: &Hook, mark: &str) -> ObjectKey {
    let key = &hook.declaration.key;
    let Some(prefix) = hook.name_prefix() else { return key.clone() };
    let suffix = hex::encode(&Sha256::digest(format!("{mark}/{}", key.name))[..3]);
    ObjectKey { name: prefix.chars().take(LONGEST_PREFIX).chain(suffix.chars()).collect(), ..key.clone() }
}

pub(super) fn is_run_of(run: &HookRun, hook: &Hook, rollout: &Rollout) -> bool {
    let object = &run.object;
    let key = &hook.declaration.key;
    let has_name = || match hook.name_prefix() {
        Some(_) => object.name == key_for(hook, &mark(rollout, run.stage, run.attempt)).name,
        None => object.name == key.name,
    };
    object.kind == key.kind && object.group == key.group && object.namespace == key.namespace && has_name()
}

/// The apply that creates the object, or that changes `existing`.
pub fn body(
    hook: &Hook,
    mark: &str,
    bundle: &BundleId,
    kind: &Kind,
    existing: Option<&Live>,
) -> serde_json::Result<Value> {
    let mut declaration = hook.declaration.clone();
    declaration.key = key_for(hook, mark);
    let mut object = declaration.body.parse()?;
    let has_time_to_live =
        kinds::traits(&declaration.key).expires && !object["spec"]["ttlSecondsAfterFinished"].is_null();
    let finalizers = [items(&object["metadata"]["finalizers"]), &[json!(FINALIZER)]].concat();
    let metadata = map_at(&mut object, &["metadata"]);
    metadata.insert("name".into(), declaration.key.name.as_str().into());
    if has_time_to_live {
        metadata.insert("finalizers".into(), finalizers.into());
    }
    declaration.body = Document::new(&object);

    let history = History { hook: Some(mark.into()), is_sealed: true, ..History::default() };
    let plan = Plan::new(&declaration, bundle, &Options::default(), kind.crd.as_deref(), None, history)?;
    let mut body = plan.guarded(plan.body());
    if let Some(live) = existing {
        let metadata = map_at(&mut body, &["metadata"]);
        metadata.insert("uid".into(), live.uid().into());
        metadata.insert("resourceVersion".into(), live.resource_version().into());
    }
    Ok(body)
}

/// Whether an object of this kind does its work once, so that only a new one runs again.
pub fn runs_to_an_end(key: &ObjectKey) -> bool {
    matches!((key.group.as_str(), key.kind.as_str()), ("batch", "Job") | ("", "Pod") | ("argoproj.io", "Workflow"))
}

/// The state that an object shows of its run, and why it has failed.
pub fn outcome(hook: &Hook, live: &Live) -> (HookState, String) {
    let key = &hook.declaration.key;
    let object = &live.object;
    let status = &object["status"];
    let by_health = |has_succeeded: bool| match health::builtin(object) {
        health if health.reason == HealthReason::Degraded => (HookState::Failed, health.message),
        health if health.reason == HealthReason::Healthy && has_succeeded => (HookState::Succeeded, String::new()),
        _ => (HookState::Running, String::new()),
    };
    let outcome = if kinds::traits(key).expires {
        by_health(health::finished_at(object).is_some())
    } else if runs_to_an_end(key) {
        match text(&status["phase"]) {
            "Succeeded" => (HookState::Succeeded, String::new()),
            phase @ ("Failed" | "Error") => {
                let details = [health::builtin(object).message, text(&status["message"]).into()];
                let detail = details.into_iter().find(|detail| !detail.is_empty());
                (HookState::Failed, detail.unwrap_or(format!("its phase is {phase}")))
            }
            _ => (HookState::Running, String::new()),
        }
    } else if hook.dialect == Dialect::ArgoCd && key.group == "apps" {
        by_health(true)
    } else {
        (HookState::Succeeded, String::new())
    };
    if outcome.0 == HookState::Running && live.is_terminating() { deleted_early() } else { outcome }
}

pub fn deleted_early() -> (HookState, String) {
    (HookState::Failed, "it was deleted before it was seen to finish".into())
}

/// Whether no delete policy may delete the object.
pub fn is_protected(hook: &Hook, live: &Live, bundle: &BundleId) -> bool {
    let declaration = &hook.declaration;
    !declaration.deletable
        || keep_of(&declaration.key, &live.object).is_some()
        || live.foreign_controller(&bundle.uid).is_some()
}

/// What is done about an object that has a hook's name, and is not of this run.
#[derive(Debug, PartialEq)]
pub enum Namesake {
    AwaitDeletion,
    Delete,
    ApplyOver,
    /// With the reason.
    Refuse(String),
}

pub fn namesake(hook: &Hook, live: &Live, bundle: &BundleId) -> Namesake {
    let runs_once = runs_to_an_end(&hook.declaration.key);
    let is_ours = live.tracked_by(&bundle.uid).is_some();
    if live.is_terminating() {
        return Namesake::AwaitDeletion;
    }
    // A hook may be left from an earlier Bundle of this name.
    let is_foreign = |it: &&Tracking| !is_ours && (it.hook.is_none() || it.bundle != bundle.to_string());
    if let Some(tracking) = live.tracking.as_ref().filter(is_foreign) {
        return Namesake::Refuse(format!(
            "the Bundle {} has an object of that name; rename one of the two, or delete it if that Bundle is gone",
            tracking.bundle
        ));
    }
    match (is_protected(hook, live, bundle), runs_once) {
        (true, true) => {
            Namesake::Refuse("its last run is protected from deletion; delete that, or use a generateName".into())
        }
        (true, false) => Namesake::ApplyOver,
        _ if !is_ours && Dialect::of(&live.object).is_none() => {
            Namesake::Refuse("an object of that name exists, and is no hook; delete that, or rename the hook".into())
        }
        // Applying over a Job that has run would skip the hook in silence, so it is replaced under any policy.
        _ if runs_once || hook.is_deleted(DeletePolicy::BeforeCreation) => Namesake::Delete,
        _ => Namesake::ApplyOver,
    }
}
