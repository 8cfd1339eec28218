//! Changes to the options of a Bundle.

use serde_json::{Value, json};
use trueup_core::bundle::{DeletionPolicy, Dependency, HealthRule, Ignore, ManualAdditions, Mode, ReportRule};
use trueup_core::kubernetes::object::{as_map, items};

use crate::{Bundle, patch};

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
            "ignore": self.ignore.as_ref().map(|wanted| patch::list(items(&stored["ignore"]), wanted)),
            "supersedes": self.supersedes,
            "health": self.health.as_ref().map(|wanted| patch::list(items(&stored["health"]), wanted)),
            "report": self.report,
            "dependsOn": self.depends_on.as_ref().map(|wanted| patch::list(items(&stored["dependsOn"]), wanted)),
        });
        // In a merge patch, a null would remove the option.
        as_map(&mut spec).retain(|_, value| !value.is_null());
        Ok(spec)
    }
}
