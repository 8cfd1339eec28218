//! What is known of the Bundle as a whole.

mod rollouts;
mod source;

use std::collections::{BTreeMap, BTreeSet, HashMap};

use jiff::Timestamp;

use super::after;
use super::declared::{Declared, LastDeclared};
use super::dispatch::DEADLINE;
use super::earlier::Earlier;
use super::rollout::{Dependencies, RolloutRecord};
use crate::bundle::{BundleStatus, FINALIZER, ORPHAN_FINALIZER, Options};
use crate::health::{Reporter, Rule};
use crate::kubernetes::object::{GroupKind, Gvk, ObjectKey, is_older};
use crate::model::bundle_id::BundleId;
use crate::model::declaration::Declaration;
use crate::model::kind::Kind;
use crate::plan::order;
use crate::plan::prune::Occasion;
use crate::plan::warnings;
use crate::protocol::message::{Action, BundleMeta, Command, Desired, KindState};
use crate::protocol::quiet_objects::QuietObjects;
use crate::rollout::permit::Permit;

pub(super) struct BundleState {
    id: BundleId,
    /// Without its declarations, which the objects' states hold.
    desired: Desired,
    /// Its status lacks `quiet_objects`.
    meta: Option<BundleMeta>,
    quiet_objects: QuietObjects,
    received: Received,
    /// The states are boxed, since a node of the map has room for many more than most Bundles have.
    kinds: BTreeMap<Gvk, Box<KindState>>,
    /// The CRD generation with which each kind was last listed, which outlasts a replay.
    crd_generations: HashMap<Gvk, Option<i64>>,
    declared: Declared,
    last_declared: LastDeclared,
    /// Whether it was deleted with `--cascade=orphan`. The status keeps that, since Kubernetes does not.
    told_to_orphan: bool,
    pruned_generation: i64,
    health_rules: Vec<CompiledRule>,
    reporter: Result<Reporter, String>,
    rollout: RolloutRecord,
    permit: Permit,
    earlier: Earlier,
    dependencies: Dependencies,
}

/// What the watcher has sent since the last replay began.
#[derive(Default)]
struct Received {
    desired: bool,
    meta: bool,
}

pub(super) struct CompiledRule {
    pub kind: String,
    pub rule: Result<Rule, String>,
}

/// How a new spec's options differ from the last.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum SpecChange {
    SameOptions,
    Options,
    /// The server may answer another ServiceAccount differently.
    ServiceAccount,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum KindChange {
    None,
    State,
    /// Its CRD has changed, so the server may store its objects differently.
    Definition,
}

impl BundleState {
    pub fn new(id: BundleId) -> Self {
        Self {
            id,
            desired: Desired::default(),
            meta: None,
            quiet_objects: QuietObjects::default(),
            received: Received::default(),
            kinds: BTreeMap::new(),
            crd_generations: HashMap::new(),
            declared: Declared::default(),
            last_declared: LastDeclared::default(),
            told_to_orphan: false,
            pruned_generation: 0,
            health_rules: Vec::new(),
            reporter: Ok(Reporter::default()),
            rollout: RolloutRecord::default(),
            permit: Permit::Nothing,
            earlier: Earlier::default(),
            dependencies: Dependencies::default(),
        }
    }

    pub fn forget_observations(&mut self) {
        self.received = Received::default();
        self.kinds.clear();
    }

    /// Whether a replay brings another spec than the last that was seen. That one may have been undone by a restore.
    pub fn has_lost_track(&self, desired: &Desired) -> bool {
        let is_same = desired.generation == self.generation() && desired.content.digest == self.desired.content.digest;
        !self.received.desired && !is_same
    }

    pub fn set_desired(&mut self, mut desired: Desired, declarations: &[Declaration]) -> SpecChange {
        let change = if self.options().service_account_name != desired.options.service_account_name {
            SpecChange::ServiceAccount
        } else if *self.options() != desired.options {
            SpecChange::Options
        } else {
            SpecChange::SameOptions
        };
        if change == SpecChange::ServiceAccount || self.options().depends_on != desired.options.depends_on {
            self.dependencies.declare(&desired.options.depends_on, &self.id.namespace);
        }
        if !desired.earlier.is_empty() {
            self.earlier.replace(std::mem::take(&mut desired.earlier));
        }
        self.earlier.add_hooks(&desired.content.digest, declarations);
        if self.options().health != desired.options.health {
            self.health_rules.clear();
            for source in &desired.options.health {
                let rule = Rule::compile(&source.healthy, source.degraded.as_deref());
                self.health_rules.push(CompiledRule { kind: source.kind.clone(), rule });
            }
        }
        if self.options().report != desired.options.report {
            self.reporter = Reporter::compile(&desired.options.report);
        }
        if desired.deleting {
            self.declared = Declared::default();
            self.last_declared =
                LastDeclared::of(declarations, &self.id.namespace, &desired.options.service_account_name);
        } else {
            self.declared = Declared::of(declarations);
            if desired.content.flaws.is_empty() {
                self.declared.warnings = warnings::find(&desired.options, declarations);
            }
        }
        // Only a restore takes a generation back.
        if desired.generation < self.generation() {
            self.pruned_generation = 0;
        }
        self.desired = desired;
        self.received.desired = true;
        change
    }

    /// Says whether anything has changed that decisions about objects rest on.
    pub fn set_meta(&mut self, mut new: BundleMeta) -> bool {
        let is_orphaning =
            new.orphaning || new.status.orphaning || new.finalizers.iter().any(|name| name == ORPHAN_FINALIZER);
        let mut concerns_objects = is_orphaning && !self.told_to_orphan;
        self.told_to_orphan |= is_orphaning;
        self.pruned_generation = self.pruned_generation.max(new.status.pruned_generation);
        let mut has_new_status = true;
        if let Some(old) = self.meta.take() {
            concerns_objects |= old.unready != new.unready
                || old.cycle != new.cycle
                || source::prune_hold(&old) != source::prune_hold(&new)
                || old.namespace_terminating != new.namespace_terminating
                || old.uninstalling != new.uninstalling;
            // The reply to our own write can be ahead of the watch.
            let is_known =
                new.resource_version == old.resource_version || is_older(&new.resource_version, &old.resource_version);
            if self.received.meta && is_known {
                new.resource_version = old.resource_version;
                new.finalizers = old.finalizers;
                new.status = old.status;
                has_new_status = false;
            }
        }
        if has_new_status {
            self.quiet_objects = QuietObjects::take_from(&mut new.status);
        }
        self.dependencies.observe(&new);
        self.meta = Some(new);
        self.received.meta = true;
        concerns_objects
    }

    /// Takes in a write to the Bundle that the server has accepted, unless the watch is already past it.
    pub fn written(&mut self, action: Action, quiet_objects: QuietObjects, resource_version: String) {
        let Some(meta) = &mut self.meta else { return };
        if is_older(&resource_version, &meta.resource_version) {
            return;
        }
        meta.resource_version = resource_version;
        match action {
            Action::Status { status, .. } => {
                meta.status = *status;
                self.quiet_objects = quiet_objects;
            }
            Action::Finalizers { finalizers, .. } => meta.finalizers = finalizers,
            _ => {}
        }
    }

    pub fn set_kind(&mut self, gvk: Gvk, state: KindState) -> KindChange {
        if *self.kind(&gvk) == state {
            return KindChange::None;
        }
        let mut change = KindChange::State;
        if let KindState::Listed(kind) = &state {
            let generation = kind.crd.as_ref().map(|crd| crd.generation);
            let before = self.crd_generations.insert(gvk.clone(), generation);
            if before.is_some_and(|before| before != generation) {
                change = KindChange::Definition;
            }
        }
        match state {
            KindState::Pending => self.kinds.remove(&gvk),
            state => self.kinds.insert(gvk, Box::new(state)),
        };
        change
    }

    /// Whether enough is known to decide anything.
    pub fn is_complete(&self) -> bool {
        self.received.desired && self.received.meta
    }

    pub fn id(&self) -> &BundleId {
        &self.id
    }

    pub fn generation(&self) -> i64 {
        self.desired.generation
    }

    pub fn options(&self) -> &Options {
        &self.desired.options
    }

    /// The parts of the declaration that could not be read.
    pub fn flaws(&self) -> &[String] {
        &self.desired.content.flaws
    }

    /// Whether its revision is unreadable only until a request succeeds.
    pub fn has_outage(&self) -> bool {
        self.desired.content.is_outage
    }

    pub fn health_rules(&self) -> &[CompiledRule] {
        &self.health_rules
    }

    /// The compiled `report`, or what is wrong with it.
    pub fn reporter(&self) -> Result<&Reporter, &String> {
        self.reporter.as_ref()
    }

    pub fn meta(&self) -> Option<&BundleMeta> {
        self.meta.as_ref()
    }

    /// Of the objects, it is sure to list only those that have a problem.
    pub fn stored_status(&self) -> Option<&BundleStatus> {
        self.meta().map(|meta| &meta.status)
    }

    pub fn whole_status(&self) -> Option<BundleStatus> {
        self.stored_status().map(|status| self.quiet_objects.restore(status))
    }

    pub fn has_stored(&self, status: &BundleStatus) -> bool {
        let mut status = status.clone();
        QuietObjects::take_from(&mut status) == self.quiet_objects && self.stored_status() == Some(&status)
    }

    /// Whether the stored status is of this generation, and names no problem of an object.
    pub fn had_no_problem_with(&self, key: &ObjectKey) -> bool {
        self.stored_status().is_some_and(|status| {
            let mut problems = status.objects.iter().take_while(|listed| listed.sync.is_problem());
            status.observed_generation == self.generation()
                && !problems.any(|listed| listed.object.name == key.name && ObjectKey::from(&listed.object) == *key)
        })
    }

    /// Whether an object has changed since the Bundle, and so its status, was last written.
    pub fn predates(&self, resource_version: &str) -> bool {
        self.meta().is_some_and(|meta| is_older(&meta.resource_version, resource_version))
    }

    pub fn refresh(&self) -> Option<&String> {
        self.meta()?.refresh.as_ref()
    }

    pub fn has_finalizer(&self) -> bool {
        self.meta().is_some_and(|meta| meta.finalizers.iter().any(|finalizer| finalizer == FINALIZER))
    }

    pub fn unready_dependencies(&self) -> &[String] {
        self.dependencies.unready()
    }

    pub fn is_deleting(&self) -> bool {
        self.desired.deleting
    }

    /// Whether the Bundle must go now, whatever is left undone, since its namespace or its CRD is waiting for it.
    pub fn must_go(&self) -> bool {
        self.is_deleting() && self.meta().is_some_and(|meta| meta.namespace_terminating || meta.uninstalling)
    }

    /// The declaration that a Bundle which is being deleted had of an object.
    pub fn last_declaration(&self, key: &ObjectKey) -> Option<&Declaration> {
        self.last_declared.declarations.get(key)
    }

    pub fn declared(&self) -> &Declared {
        &self.declared
    }

    /// Whether an object gives the Bundle's own ServiceAccount its permissions.
    pub fn is_own_permission(&self, key: &ObjectKey, object: &serde_json::Value) -> bool {
        self.last_declared.own_roles.contains(key)
            || order::binds(key, object, &self.id.namespace, &self.options().service_account_name)
    }

    pub fn was_told_to_orphan(&self) -> bool {
        self.told_to_orphan && self.is_deleting()
    }

    /// What was created after this generation may have come in the place of a workload that is still there.
    pub fn pruned_generation(&self) -> i64 {
        self.pruned_generation.min(self.generation())
    }

    /// Notes that this generation is applied, and has left no replaced workload behind.
    pub fn pruned(&mut self) {
        self.pruned_generation = self.generation();
    }

    /// Why an object that the Bundle tracks and does not declare is left over.
    pub fn occasion(&self, key: &ObjectKey) -> Occasion {
        let is_uninstalling = self.meta().is_some_and(|meta| meta.uninstalling);
        if !self.is_deleting() {
            return Occasion::Dropped;
        }
        let was_declared = self.last_declared.declarations.contains_key(key);
        Occasion::of_deleted_bundle(self.options(), self.told_to_orphan || is_uninstalling, was_declared)
    }

    pub fn kind(&self, gvk: &Gvk) -> &KindState {
        self.kinds.get(gvk).map_or(&KindState::Pending, Box::as_ref)
    }

    /// A kind in whichever version is listed.
    pub fn listed_kind(&self, kind: &GroupKind) -> Option<&Kind> {
        let versions = self.kinds.range(kind.in_any_version()..);
        let mut versions = versions.take_while(|(gvk, _)| gvk.group == kind.group && gvk.kind == kind.kind);
        versions.find_map(|(_, state)| match &**state {
            KindState::Listed(kind) => Some(kind),
            _ => None,
        })
    }

    /// Whether the watcher has sent all that the Bundle tracks of a kind.
    pub fn knows_all_of(&self, kind: &GroupKind) -> bool {
        self.listed_kind(kind).is_some() || *self.kind(&kind.in_any_version()) == KindState::Unknown
    }

    /// The undeclared kinds in which the Bundle may have objects that it knows nothing of, each with its list's error.
    pub fn unlisted_kinds(&self) -> impl Iterator<Item = (&GroupKind, Option<&str>)> {
        let unlisted = self.undeclared_kinds().filter(|kind| !self.knows_all_of(kind));
        unlisted.map(|kind| match self.kind(&kind.in_any_version()) {
            KindState::Failing(error) => (kind, Some(error.as_str())),
            _ => (kind, None),
        })
    }

    pub fn has_failing_kind(&self) -> bool {
        let mut failing = self.kinds.keys().filter(|gvk| matches!(self.kind(gvk), KindState::Failing(_)));
        failing.any(|gvk| self.declared.kinds.contains(&gvk.group_kind()))
    }

    /// Whether the list of such a kind is under way, and has not failed.
    pub fn is_listing(&self) -> bool {
        self.unlisted_kinds().any(|(_, error)| error.is_none())
    }

    /// Whether the stored status names every declared kind, so that an object written now is found after a crash.
    pub fn kinds_are_stored(&self) -> bool {
        self.declared.kinds.iter().all(|kind| self.stored_kinds().contains(kind))
    }

    /// A kind leaves the status only when a complete list has shown that the Bundle has nothing of it.
    pub fn kinds_to_store(&self, has_objects: impl Fn(&GroupKind) -> bool) -> Vec<GroupKind> {
        let kept = self.undeclared_kinds().filter(|kind| has_objects(kind) || !self.knows_all_of(kind));
        let kinds: BTreeSet<&GroupKind> = self.declared.kinds.iter().chain(kept).collect();
        kinds.into_iter().cloned().collect()
    }

    fn stored_kinds(&self) -> &[GroupKind] {
        self.stored_status().map_or(&[], |status| &status.kinds)
    }

    fn undeclared_kinds(&self) -> impl Iterator<Item = &GroupKind> {
        self.stored_kinds().iter().filter(|kind| !self.declared.kinds.contains(kind))
    }

    /// A command that is made as the ServiceAccount of `bundle`, which is this one unless a claim is being checked.
    pub fn command(&self, bundle: &BundleId, action: Action, now: Timestamp) -> Command {
        // A dry run is valid at any generation, and another Bundle's is not known here.
        let generation = if *bundle == self.id { self.generation() } else { 0 };
        Command { bundle: bundle.clone(), generation, deadline: after(now, DEADLINE), bundle_version: None, action }
    }

    /// A command that holds only while the status is as it was last seen.
    pub fn command_by_status(&self, action: Action, now: Timestamp) -> Command {
        let bundle_version = self.meta().map(|meta| meta.resource_version.clone());
        Command { bundle_version, ..self.command(&self.id, action, now) }
    }
}
