//! Changes to the options of a Bundle.

use serde::Deserialize;
use serde_json::{Value, json};
use trueup_core::bundle::{
    Approval, DeletionPolicy, Dependency, HealthRule, Ignore, ManualAdditions, Mode, OnFailure, Options, PruneLimit,
    ReportRule, Timeout,
};
use trueup_core::kubernetes::object::{as_map, items};
use trueup_core::model::spec_patch;

use crate::Bundle;

/// With a source, to set no limit is to get the default.
pub(crate) const NO_LIMIT: PruneLimit = PruneLimit::Percent(100);

/// The options to set. Those that are absent stay as they are, and a list replaces the Bundle's.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct OptionChanges {
    pub mode: Option<Mode>,
    pub prune: Option<bool>,
    pub suspend: Option<bool>,
    pub deletion_policy: Option<DeletionPolicy>,
    pub manual_additions: Option<ManualAdditions>,
    pub service_account_name: Option<String>,
    pub ignore: Option<Vec<Ignore>>,
    pub supersedes: Option<Vec<String>>,
    pub health: Option<Vec<HealthRule>>,
    pub report: Option<Vec<ReportRule>>,
    pub depends_on: Option<Vec<Dependency>>,
    pub preflight: Option<bool>,
    pub approval: Option<Approval>,
    /// `Some(None)` removes the limit.
    pub prune_limit: Option<Option<PruneLimit>>,
    pub rollout_timeout: Option<Timeout>,
    pub on_failure: Option<OnFailure>,
    /// Whether the Bundle's source is removed.
    pub detach: bool,
}

impl OptionChanges {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// The merge patch of the spec of `bundle`.
    pub(crate) fn patch(&self, bundle: Option<&Bundle>) -> anyhow::Result<Value> {
        let stored = bundle.map(Bundle::stored_spec).transpose()?.unwrap_or_default();
        let mut spec = json!({
            "mode": self.mode,
            "prune": self.prune,
            "suspend": self.suspend,
            "deletionPolicy": self.deletion_policy,
            "manualAdditions": self.manual_additions,
            "serviceAccountName": self.service_account_name,
            "ignore": self.ignore.as_ref().map(|wanted| spec_patch::list(items(&stored["ignore"]), wanted)),
            "supersedes": self.supersedes,
            "health": self.health.as_ref().map(|wanted| spec_patch::list(items(&stored["health"]), wanted)),
            "report": self.report,
            "dependsOn": self.depends_on.as_ref().map(|wanted| spec_patch::list(items(&stored["dependsOn"]), wanted)),
        });
        // In a merge patch, a null would remove the option.
        as_map(&mut spec).retain(|_, value| !value.is_null());
        let mut rollout = json!({
            "preflight": self.preflight,
            "approval": self.approval,
            "timeout": self.rollout_timeout,
            "onFailure": self.on_failure,
        });
        as_map(&mut rollout).retain(|_, value| !value.is_null());
        let has_source = !stored["source"].is_null();
        if self.detach && has_source {
            spec["source"] = Value::Null;
        }
        match self.prune_limit {
            Some(None) if has_source && !self.detach => rollout["pruneLimit"] = json!(NO_LIMIT),
            Some(limit) if limit.is_some() || !stored["rollout"].is_null() => rollout["pruneLimit"] = json!(limit),
            _ => {}
        }
        if rollout != json!({}) {
            spec["rollout"] = rollout;
        }
        Ok(spec)
    }

    /// The options that `bundle` has with these changes.
    pub(crate) fn applied_to(&self, bundle: Option<&Bundle>) -> anyhow::Result<Options> {
        let mut spec = bundle.map(Bundle::stored_spec).transpose()?.unwrap_or_default();
        json_patch::merge(&mut spec, &self.patch(bundle)?);
        let options = Options::deserialize(&spec)?;
        Ok(if spec["source"].is_null() { options } else { options.with_source() })
    }
}
