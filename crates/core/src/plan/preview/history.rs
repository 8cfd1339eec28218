//! Works out from a Bundle's status and current declaration what the reconciler remembers of an object.

use crate::bundle::{BundleStatus, Facts, Keep, SyncReason};
use crate::kubernetes::kinds;
use crate::kubernetes::object::ObjectKey;
use crate::model::declaration::Declaration;
use crate::model::live::Live;
use crate::plan::apply::{History, Plan, Scaling};
use crate::plan::scalers::Scalers;

/// What is known of one object from before the declaration that is being previewed.
#[derive(Debug, Clone, Default)]
pub struct Past {
    /// What the Bundle declares of it now.
    current: Option<Declaration>,
    facts: Facts,
    /// Whether the status says that the current declaration has had its turn.
    was_tried: bool,
}

impl Past {
    pub fn new(key: &ObjectKey, current: Option<&Declaration>, status: &BundleStatus) -> Self {
        let record = status.records.iter().find(|record| ObjectKey::from(&record.object) == *key);
        let listed = status.objects.iter().find(|listed| ObjectKey::from(&listed.object) == *key);
        let tried = [SyncReason::InSync, SyncReason::Immutable, SyncReason::Contested];
        Self {
            current: current.cloned(),
            facts: record.map(|record| record.facts.clone()).unwrap_or_default(),
            was_tried: listed.is_none_or(|listed| tried.contains(&listed.sync)),
        }
    }

    /// How its last declaration protects it.
    pub fn declared_keep(&self) -> Option<Keep> {
        Keep::combined([self.facts.keep, self.current.as_ref().and_then(Declaration::keep)])
    }

    /// A declaration with the digest that the differ has for it, as far as that can be told.
    ///
    /// The differ takes the digest of a Secret after sealing it, with a key that users do not have.
    pub fn with_applied_digest(&self, declaration: &Declaration, live: Option<&Live>) -> Declaration {
        let mut declaration = declaration.clone();
        let is_unchanged = self.current.as_ref().is_some_and(|current| current.digest == declaration.digest);
        if kinds::is_confidential(&declaration.key)
            && is_unchanged
            && self.was_tried
            && let Some(applied) = self.facts.replaced_at.clone().or_else(|| live?.claimed_digest())
        {
            declaration.digest = applied;
        }
        declaration
    }

    /// `scalers` are those of the new declaration.
    pub fn history(&self, declaration: &Declaration, live: Option<&Live>, scalers: &Scalers) -> History {
        let scaling = match (scalers.name(&declaration.key), self.facts.scaled) {
            (true, _) => Scaling::Scaler,
            (false, true) => Scaling::ScalerGone,
            (false, false) => Scaling::NoScaler,
        };
        let applied = live.and_then(|live| live.tracking.as_ref()).map(|tracking| &tracking.digest);
        let current = self.current.as_ref().map(|current| self.with_applied_digest(current, live));
        let previous =
            current.filter(|current| current.digest != declaration.digest && Some(&current.digest) == applied);
        History { scaling, previous, ..History::default() }
    }

    /// Whether a refused update comes from a changed declaration, as opposed to a changed object.
    pub fn is_new_declaration(&self, declaration: &Declaration, plan: &Plan, live: &Live) -> bool {
        let digest = Some(&declaration.digest);
        let was_applied = live.claimed_digest().as_ref() == digest || self.facts.replaced_at.as_ref() == digest;
        !was_applied || plan.ignored_change().is_some()
    }
}
