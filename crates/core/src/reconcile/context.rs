//! What is known of the Bundle as a whole.

use std::collections::{BTreeSet, HashMap};

use jiff::Timestamp;

use super::{DEADLINE, after};
use crate::bundle::{BundleStatus, DeletionPolicy, FINALIZER, Options};
use crate::health::Rule;
use crate::kubernetes::object::{GroupKind, Gvk, ObjectKey, is_older};
use crate::model::bundle_id::BundleId;
use crate::model::declaration::Declaration;
use crate::model::kind::Kind;
use crate::protocol::message::{Action, BundleMeta, Command, Desired, KindState};

pub(super) struct Context {
    pub bundle: BundleId,
    /// Without its declarations, which the entries hold.
    pub desired: Desired,
    has_desired: bool,
    pub standing: Option<BundleMeta>,
    /// Whether the standing has been told since the last resync.
    has_standing: bool,
    kinds: HashMap<Gvk, KindState>,
    /// The CRD generation with which each kind was last listed, which outlasts a resync.
    definitions: HashMap<Gvk, Option<i64>>,
    declared_kinds: BTreeSet<GroupKind>,
    /// What a Bundle that is being deleted declared at the end, and whether each may be deleted.
    last_declared: HashMap<ObjectKey, bool>,
    /// Whether it was deleted with `--cascade=orphan`, whose finalizer the garbage collector soon removes.
    told_to_orphan: bool,
    pub rules: Vec<(String, Result<Rule, String>)>,
}

/// How a new spec differs from the last.
pub(super) struct Change {
    pub options: bool,
    pub account: bool,
}

impl Context {
    pub fn new(bundle: BundleId) -> Self {
        Self {
            bundle,
            desired: Desired::default(),
            has_desired: false,
            standing: None,
            has_standing: false,
            kinds: HashMap::new(),
            definitions: HashMap::new(),
            declared_kinds: BTreeSet::new(),
            last_declared: HashMap::new(),
            told_to_orphan: false,
            rules: Vec::new(),
        }
    }

    pub fn is_complete(&self) -> bool {
        self.has_desired && self.has_standing
    }

    pub fn forget(&mut self) {
        (self.has_desired, self.has_standing) = (false, false);
        self.kinds.clear();
    }

    pub fn options(&self) -> &Options {
        &self.desired.options
    }

    pub fn desire(&mut self, desired: Desired, declarations: &[Declaration]) -> Change {
        let (old, new) = (self.options(), &desired.options);
        let change = Change { options: old != new, account: old.service_account_name != new.service_account_name };
        if old.health != new.health {
            let compile = |rule: &crate::bundle::HealthRule| {
                (rule.kind.clone(), Rule::compile(&rule.healthy, rule.degraded.as_deref()))
            };
            self.rules = new.health.iter().map(compile).collect();
        }
        let (last, current) = if desired.deleting { (declarations, &[][..]) } else { (&[][..], declarations) };
        self.declared_kinds = current.iter().map(|declaration| declaration.key.group_kind()).collect();
        self.last_declared = last.iter().map(|declaration| (declaration.key.clone(), declaration.deletable)).collect();
        (self.desired, self.has_desired) = (desired, true);
        change
    }

    /// Takes in a standing, and says whether the surroundings that decide about objects have changed.
    pub fn stand(&mut self, mut new: BundleMeta) -> bool {
        self.told_to_orphan |= new.finalizers.iter().any(|finalizer| finalizer == "orphan");
        let old = self.standing.take();
        let surroundings =
            |standing: &BundleMeta| (standing.unready.clone(), standing.namespace_terminating, standing.uninstalling);
        let changed = old.as_ref().is_some_and(|old| surroundings(old) != surroundings(&new));
        // The reply to our own write can be ahead of the watch.
        let is_current = |old: &BundleMeta| {
            old.resource_version == new.resource_version || is_older(&new.resource_version, &old.resource_version)
        };
        if let Some(old) = old.filter(|old| self.has_standing && is_current(old)) {
            (new.resource_version, new.finalizers, new.status) = (old.resource_version, old.finalizers, old.status);
        }
        (self.standing, self.has_standing) = (Some(new), true);
        changed
    }

    /// Returns nothing if the state is the same, and else whether the kind's definition has changed.
    pub fn set_kind(&mut self, gvk: Gvk, state: KindState) -> Option<bool> {
        if *self.kind(&gvk) == state {
            return None;
        }
        let redefined = match &state {
            KindState::Listed(kind) => {
                let generation = kind.crd.as_ref().map(|crd| crd.generation);
                self.definitions.insert(gvk.clone(), generation).is_some_and(|before| before != generation)
            }
            _ => false,
        };
        match state {
            KindState::Pending => self.kinds.remove(&gvk),
            state => self.kinds.insert(gvk, state),
        };
        Some(redefined)
    }

    pub fn kind(&self, gvk: &Gvk) -> &KindState {
        self.kinds.get(gvk).unwrap_or(&KindState::Pending)
    }

    /// The kind of an object in whichever version is listed.
    pub fn any_version(&self, key: &ObjectKey) -> Option<&Kind> {
        self.kinds.iter().find_map(|(gvk, state)| match state {
            KindState::Listed(kind) if gvk.group == key.group && gvk.kind == key.kind => Some(kind),
            _ => None,
        })
    }

    pub fn stored_status(&self) -> Option<&BundleStatus> {
        self.standing.as_ref().map(|standing| &standing.status)
    }

    fn stored_kinds(&self) -> &[GroupKind] {
        self.stored_status().map_or(&[], |status| &status.kinds)
    }

    pub fn has_finalizer(&self) -> bool {
        self.standing.iter().flat_map(|standing| &standing.finalizers).any(|finalizer| finalizer == FINALIZER)
    }

    /// Whether the stored status names every declared kind, so that an object written now is found after a crash.
    pub fn kinds_are_stored(&self) -> bool {
        self.declared_kinds.iter().all(|kind| self.stored_kinds().contains(kind))
    }

    /// Whether all that the Bundle tracks of a kind has been told.
    pub fn is_surveyed(&self, kind: &GroupKind) -> bool {
        self.any_version(&kind.in_any_version().key("", "")).is_some()
            || *self.kind(&kind.in_any_version()) == KindState::Unknown
    }

    /// The undeclared kinds in which the Bundle may have objects that it has not been told of, and why not.
    pub fn unsurveyed(&self) -> impl Iterator<Item = (&GroupKind, Option<&str>)> {
        let kinds =
            self.stored_kinds().iter().filter(|kind| !self.declared_kinds.contains(kind) && !self.is_surveyed(kind));
        kinds.map(|kind| match self.kind(&kind.in_any_version()) {
            KindState::Failing(why) => (kind, Some(why.as_str())),
            _ => (kind, None),
        })
    }

    /// The kinds to store. One leaves only when a complete list has shown that the Bundle has nothing of it.
    pub fn inventory(&self, is_used: impl Fn(&GroupKind) -> bool) -> Vec<GroupKind> {
        let kept = self
            .stored_kinds()
            .iter()
            .filter(|kind| !self.declared_kinds.contains(kind) && (is_used(kind) || !self.is_surveyed(kind)));
        self.declared_kinds.iter().chain(kept).collect::<BTreeSet<_>>().into_iter().cloned().collect()
    }

    /// Whether the last declaration of a Bundle that is being deleted lets an object be deleted, if it has the object.
    pub fn last_wish(&self, key: &ObjectKey) -> Option<bool> {
        self.last_declared.get(key).copied()
    }

    pub fn unready(&self) -> &[String] {
        self.standing.as_ref().map_or(&[], |standing| &standing.unready)
    }

    /// Whether the Bundle is being deleted, and is to leave its objects.
    pub fn is_orphaning(&self) -> bool {
        let uninstalling = self.standing.as_ref().is_some_and(|standing| standing.uninstalling);
        self.desired.deleting
            && (self.options().deletion_policy == DeletionPolicy::Orphan || self.told_to_orphan || uninstalling)
    }

    /// Whether the Bundle must go now, whatever is left undone, since something else is waiting for it.
    pub fn must_go(&self) -> bool {
        self.desired.deleting
            && self.standing.as_ref().is_some_and(|standing| standing.namespace_terminating || standing.uninstalling)
    }

    pub fn command(&self, bundle: &BundleId, action: Action, now: Timestamp) -> Command {
        let generation = if *bundle == self.bundle { self.desired.generation } else { 0 };
        Command { bundle: bundle.clone(), generation, deadline: after(now, DEADLINE), action }
    }
}
