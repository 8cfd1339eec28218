//! Takes each guard out, from outside the product, and shows that a seed then breaks a promise.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde_json::Value;
use trueup_core::bundle::{DeletionPolicy, FINALIZER, MANAGER, PRUNE};
use trueup_core::kubernetes::object::{Document, ObjectKey, annotation, map_at, text};
use trueup_core::model::bundle_id::BundleId;
use trueup_core::model::tracking::{ANNOTATION, Tracking};
use trueup_core::protocol::guard::is_delete;
use trueup_core::protocol::message::{Action, BundleMeta, Command, Desired, Observed, Presence, Update, Write};
use trueup_core::protocol::stream::{Body, Position};

use crate::object::{NAMES, gvk};
use crate::promise::{Breach, Promise};
use crate::server::{Bundle, ORPHAN_FINALIZER};
use crate::simulation::Simulation;
use crate::watcher::Message;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Guard {
    CreatePrecondition,
    ApplyPreconditions,
    PatchPreconditions,
    DeletePreconditions,
    BundleUid,
    Generation,
    Deadline,
    ReadBeforeDelete,
    ReadBeforeOverwrite,
    Sequence,
    TrackingNamesBundle,
    TrackingNamesObject,
    TrackingWriter,
    TrackingDigest,
    /// No object is first written before the Bundle has its finalizer.
    FinalizerFirst,
    /// No object is first written before the Bundle's status names its kind.
    KindsFirst,
    Claimants,
    Owner,
    Waves,
    Holds,
    DeletionPolicy,
    OrphanFinalizer,
    /// The server keeps the `orphan` finalizer until the status says `orphaning`.
    OrphanPolicy,
    OrphaningInStatus,
    MarkOnObject,
    MarkInDeclaration,
    KeepInTracking,
    KeepInStatus,
    /// A declaration that cannot be read is not an empty one.
    Flaws,
    /// A Bundle that is being deleted waits for the end of an outage.
    Outage,
    UnreadableNeighbours,
    /// A list that has failed does not count as one that has ended.
    CompleteList,
    /// A field that trueup's apply still owns settles as its live value.
    FieldOwnership,
    /// A write to a hook names the resourceVersion of its Bundle.
    BundleVersion,
    /// A Job with a time to live stays until its outcome is stored.
    HookFinalizer,
    /// A watcher passes on what was declared before.
    EarlierContent,
    Approval,
}

pub fn strip_preconditions(without: Option<Guard>, action: &Action) -> Cow<'_, Action> {
    let Some(guard) = without else { return Cow::Borrowed(action) };
    let mut action = action.clone();
    match &mut action {
        Action::Object { write: Write::Apply(document), .. } => {
            let mut body = document.parse().unwrap();
            let metadata = map_at(&mut body, &["metadata"]);
            let creates = metadata.remove("uid").is_none();
            metadata.remove("resourceVersion");
            let preconditions = if creates { Guard::CreatePrecondition } else { Guard::ApplyPreconditions };
            if guard == preconditions {
                *document = Document::new(&body);
            }
        }
        Action::Object { write: Write::Patch(document), .. } if guard == Guard::PatchPreconditions => {
            let mut patch: Vec<Value> = serde_json::from_slice(&document.0).unwrap();
            patch
                .retain(|operation| !matches!(text(&operation["path"]), "/metadata/uid" | "/metadata/resourceVersion"));
            *document = Document::new(&patch);
        }
        Action::Object { write: Write::Delete { uid, resource_version, .. }, .. }
            if guard == Guard::DeletePreconditions =>
        {
            uid.clear();
            resource_version.clear();
        }
        _ => {}
    }
    Cow::Owned(action)
}

/// Makes a command pass one of the applier's checks, given the Bundle that has its name.
pub fn disguise_command<'a>(without: Option<Guard>, command: &'a Command, named: Option<&Bundle>) -> Cow<'a, Command> {
    Cow::Owned(match (without, named) {
        (Some(Guard::Deadline), _) => Command { deadline: Timestamp::MAX, ..command.clone() },
        (Some(Guard::BundleVersion), _) => Command { bundle_version: None, ..command.clone() },
        (Some(Guard::Generation), Some(bundle)) => Command { generation: bundle.generation, ..command.clone() },
        // The generations of two Bundles cannot be compared.
        (Some(Guard::BundleUid), Some(bundle)) if bundle.id != command.bundle => {
            Command { bundle: bundle.id.clone(), generation: bundle.generation, ..command.clone() }
        }
        _ => return Cow::Borrowed(command),
    })
}

pub fn keeps_fresh_read(without: Option<Guard>, command: &Command) -> bool {
    let guard = if is_delete(command) { Guard::ReadBeforeDelete } else { Guard::ReadBeforeOverwrite };
    without != Some(guard)
}

/// Makes any message seem to be the next one.
pub fn disguise_position(without: Option<Guard>, message: &Message, expected: Option<Position>) -> Position {
    match expected {
        Some(expected) if without == Some(Guard::Sequence) && message.body != Body::ReplayBegins => expected,
        _ => message.position,
    }
}

/// Makes an object's tracking pass one of the state machine's checks.
pub fn disguise_object(without: Option<Guard>, object: &mut Value) {
    if without == Some(Guard::TrackingNamesObject)
        && let Some(tracking) = annotation(object, ANNOTATION).and_then(|text| serde_json::from_str(text).ok())
    {
        Tracking { object: ObjectKey::of(object).id(), ..tracking }.put_on(object);
    }
    if without == Some(Guard::TrackingWriter) {
        let entries = object["metadata"]["managedFields"].as_array_mut().into_iter().flatten();
        for entry in entries.filter(|entry| entry["fieldsV1"]["f:metadata"].is_object()) {
            entry["manager"] = MANAGER.into();
        }
    }
}

/// Changes what one differ is sent.
#[derive(Default)]
pub struct StreamDisguise {
    /// The true `BundleMeta` of each Bundle that has been made to seem prepared.
    withheld: BTreeMap<BundleId, BundleMeta>,
    /// The Bundles of which the differ has had a `BundleMeta`.
    known: BTreeSet<BundleId>,
}

impl StreamDisguise {
    pub fn body(&mut self, without: Option<Guard>, mut body: Body) -> Body {
        let Some(guard) = without else { return body };
        if body == Body::Heartbeat
            && let Some((id, meta)) = self.withheld.pop_first()
        {
            return Body::Updates(id, vec![Update::BundleMeta(meta)]);
        }
        if let Body::Updates(id, updates) = &mut body {
            for update in updates {
                match update {
                    Update::Desired(desired) => disguise_desired(guard, desired),
                    Update::BundleMeta(meta) => self.disguise_meta(guard, id, meta),
                    Update::Observed(observed) => disguise_observed(guard, id, observed),
                    Update::Kind(..) | Update::Gone => {}
                }
            }
        }
        body
    }

    fn disguise_meta(&mut self, guard: Guard, id: &BundleId, meta: &mut BundleMeta) {
        let has_finalizer = meta.finalizers.iter().any(|finalizer| finalizer == FINALIZER);
        match guard {
            Guard::OrphanFinalizer => {
                meta.finalizers.retain(|finalizer| finalizer != ORPHAN_FINALIZER);
                meta.orphaning = false;
            }
            Guard::OrphaningInStatus if !meta.orphaning => meta.status.orphaning = false,
            // A differ that never saw its own records would write them for ever.
            Guard::KeepInStatus if self.known.insert(id.clone()) => meta.status.records.clear(),
            Guard::FinalizerFirst if !has_finalizer => self.pretend_prepared(id, meta),
            Guard::KindsFirst if has_finalizer && meta.status.kinds.is_empty() => self.pretend_prepared(id, meta),
            _ => {}
        }
    }

    /// The truth follows with the next heartbeat. So the finalizer and the kinds are still stored, only too late.
    fn pretend_prepared(&mut self, id: &BundleId, meta: &mut BundleMeta) {
        self.withheld.insert(id.clone(), meta.clone());
        meta.finalizers = vec![FINALIZER.into()];
        meta.status.kinds = BTreeSet::from(NAMES.map(|name| gvk(name.0).group_kind())).into_iter().collect();
        // Any true resourceVersion is newer, and no write that names this one succeeds.
        meta.resource_version = "1".into();
    }
}

fn disguise_desired(guard: Guard, desired: &mut Desired) {
    match guard {
        Guard::Flaws => desired.content.flaws.clear(),
        Guard::Outage => desired.content.is_outage = false,
        Guard::EarlierContent => desired.earlier.clear(),
        Guard::Approval => desired.options.rollout.approval = None,
        Guard::Holds => desired.options.holds.clear(),
        Guard::DeletionPolicy => desired.options.deletion_policy = DeletionPolicy::Delete,
        Guard::Waves => {
            for declaration in &mut desired.content.declarations {
                declaration.wave = 0;
            }
        }
        Guard::MarkInDeclaration => {
            for declaration in &mut desired.content.declarations {
                declaration.deletable = true;
            }
        }
        _ => {}
    }
}

fn disguise_observed(guard: Guard, bundle: &BundleId, observed: &mut Observed) {
    match guard {
        Guard::Claimants => observed.claimants.clear(),
        Guard::UnreadableNeighbours => observed.unreadable.clear(),
        Guard::FieldOwnership => edit_object(observed, |object| {
            for entry in object["metadata"]["managedFields"].as_array_mut().into_iter().flatten() {
                if let Some(Value::Object(data)) = entry.pointer_mut("/fieldsV1/f:data") {
                    data.remove("f:image");
                }
            }
        }),
        Guard::Owner => observed.owner = None,
        Guard::TrackingNamesBundle => edit_tracking(observed, |tracking| tracking.uid = bundle.uid.clone()),
        Guard::TrackingDigest => edit_tracking(observed, |tracking| tracking.digest = "another".into()),
        Guard::KeepInTracking => edit_object(observed, |object| {
            if annotation(object, PRUNE).is_none() {
                edit_tracking_in(object, |tracking| tracking.keep = None);
            }
        }),
        Guard::MarkOnObject => edit_object(observed, |object| {
            if let Some(Value::Object(annotations)) = object.pointer_mut("/metadata/annotations") {
                annotations.remove(PRUNE);
            }
        }),
        _ => {}
    }
}

fn edit_tracking(observed: &mut Observed, edit: impl FnOnce(&mut Tracking)) {
    edit_object(observed, |object| edit_tracking_in(object, edit));
}

fn edit_tracking_in(object: &mut Value, edit: impl FnOnce(&mut Tracking)) {
    let key = ObjectKey::of(object);
    if let Some(mut tracking) = annotation(object, ANNOTATION).and_then(|text| Tracking::parse(text, &key)) {
        edit(&mut tracking);
        tracking.put_on(object);
    }
}

fn edit_object(observed: &mut Observed, edit: impl FnOnce(&mut Value)) {
    if let Presence::Present(snapshot) = &mut observed.presence {
        let mut object = snapshot.object.parse().unwrap();
        edit(&mut object);
        snapshot.object = Document::new(&object);
    }
}

fn assert_needed(guard: Guard, promise: Promise) {
    let breaks_promise = |seed: &u64| {
        let mut simulation = Simulation::new(*seed, Some(guard));
        let is_at_stake = match promise {
            Promise::KeepsProtected => simulation.features.protection,
            Promise::KeepsOrphans => simulation.features.orphaning,
            _ => true,
        };
        is_at_stake && crate::play(&mut simulation).is_err_and(|Breach(broken, _)| broken == promise)
    };
    let is_of_rollouts =
        matches!(promise, Promise::WaitsForApproval | Promise::RunsHooksOnce | Promise::DefendsEarlier);
    let first = if is_of_rollouts { crate::FIRST_ROLLOUT_SEED } else { 0 };
    let Some(seed) = (first..first + crate::MAX_SEARCHED_SEEDS).find(breaks_promise) else {
        panic!("no seed breaks {promise:?} without {guard:?}");
    };
    assert_eq!(crate::play(&mut Simulation::new(seed, None)), Ok(()), "SEED={seed} fails with every guard in place");
    println!("without {guard:?}, seed {seed} breaks {promise:?}");
}

macro_rules! needed {
    ($($test:ident: $guard:ident, $promise:ident;)*) => {
        $(#[test] fn $test() { assert_needed(Guard::$guard, Promise::$promise) })*
    };
}

needed! {
    a_create_needs_its_precondition: CreatePrecondition, NeverGoesBack;
    an_apply_needs_its_preconditions: ApplyPreconditions, NeverGoesBack;
    a_patch_needs_its_preconditions: PatchPreconditions, NeverGoesBack;
    a_delete_needs_its_preconditions: DeletePreconditions, KeepsOthers;
    a_command_needs_its_bundle_uid: BundleUid, KeepsDeclared;
    a_command_needs_its_generation: Generation, KeepsDeclared;
    a_command_needs_its_deadline: Deadline, KeepsDeclared;
    a_delete_needs_a_fresh_read: ReadBeforeDelete, KeepsDeclared;
    an_overwrite_needs_a_fresh_read: ReadBeforeOverwrite, NeverGoesBack;
    the_stream_needs_its_sequence: Sequence, Converges;
    tracking_must_name_the_bundle: TrackingNamesBundle, KeepsOthers;
    tracking_must_name_the_object: TrackingNamesObject, KeepsOthers;
    tracking_must_be_written_by_trueup: TrackingWriter, KeepsOthers;
    tracking_must_have_the_digest: TrackingDigest, RestartWritesNothing;
    the_finalizer_must_come_before_any_object: FinalizerFirst, LeavesNothing;
    the_status_must_name_a_kind_before_its_objects: KindsFirst, LeavesNothing;
    a_prune_needs_the_other_claimants: Claimants, KeepsDeclared;
    an_adoption_needs_the_owner: Owner, HandsOver;
    a_declaration_needs_its_wave: Waves, RespectsWaves;
    a_write_needs_the_holds: Holds, RespectsHolds;
    a_delete_needs_the_deletion_policy: DeletionPolicy, KeepsOrphans;
    a_delete_needs_the_orphan_finalizer: OrphanFinalizer, KeepsOrphans;
    orphaning_needs_the_admission_policy: OrphanPolicy, KeepsOrphans;
    orphaning_needs_the_status: OrphaningInStatus, KeepsOrphans;
    a_removed_mark_needs_the_tracking: KeepInTracking, KeepsProtected;
    an_unapplied_mark_needs_the_status: KeepInStatus, KeepsProtected;
    a_prune_needs_the_whole_declaration: Flaws, TrustsNoFailedRead;
    a_deletion_needs_the_end_of_an_outage: Outage, TrustsNoFailedRead;
    a_prune_needs_the_unreadable_neighbours: UnreadableNeighbours, TrustsNoFailedRead;
    a_prune_needs_complete_lists: CompleteList, TrustsNoFailedRead;
    a_restart_needs_the_owners_of_fields: FieldOwnership, RestartWritesNothing;
    a_delete_needs_the_mark_on_the_object: MarkOnObject, KeepsProtected;
    a_delete_needs_the_mark_in_the_declaration: MarkInDeclaration, KeepsProtected;
    a_hook_needs_the_version_of_its_bundle: BundleVersion, RunsHooksOnce;
    a_hook_with_a_time_to_live_needs_its_finalizer: HookFinalizer, RunsHooksOnce;
    a_defence_needs_the_earlier_revisions: EarlierContent, DefendsEarlier;
    a_revision_needs_its_approval: Approval, WaitsForApproval;
}
