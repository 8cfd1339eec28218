//! Decides whether an object that a Bundle tracks, and no longer declares, may be deleted.
//!
//! This says what becomes of the object. When that happens is up to the reconciler, which waits for holds and gates.
//! Apart from [`super::recreate`], nothing else allows a delete.

use std::collections::BTreeSet;

use crate::bundle::{API_VERSION, BundleStatus, DeletionPolicy, KIND, Keep, Options, PRUNE};
use crate::kubernetes::object::{GroupKind, Gvk, ObjectKey, text};
use crate::kubernetes::{kinds, pods};
use crate::model::bundle_id::BundleId;
use crate::model::declaration::{Dialect, keep_marks, keep_of};
use crate::model::live::Live;
use crate::protocol::message::Occupant;

/// An object that carries a Bundle's tracking, and that the Bundle does not declare or is being deleted with.
pub struct Leftover<'a> {
    pub key: &'a ObjectKey,
    pub live: &'a Live,
    pub bundle: &'a BundleId,
    pub options: &'a Options,
    pub occasion: Occasion,
    /// How its last declaration protected it. The object does not show that if that was never applied.
    pub declared_keep: Option<Keep>,
    /// The other Bundles that declare it.
    pub claimants: &'a [BundleId],
    /// The other Bundles that cannot be read, and that [`Unreadable::may_declare`] it.
    pub unreadable: &'a [BundleId],
    /// The Bundles whose ServiceAccount has turned out not to be allowed to write it. They never count.
    pub denied: &'a [BundleId],
    /// For a Namespace or CRD, something of another Bundle's that is in it.
    pub occupant: Option<&'a Occupant>,
}

/// Why an object is left over.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Occasion {
    /// It has left the declaration.
    Dropped,
    /// It had left the declaration, and now the Bundle is being deleted.
    DroppedBeforeDeletion,
    /// The Bundle is being deleted, and declared it to the end.
    BundleDeleted,
    /// The Bundle is being deleted, and is to leave its objects.
    BundleOrphaning,
}

impl Occasion {
    /// `must_orphan` holds after `--cascade=orphan`, and while trueup itself is being uninstalled.
    pub fn of_deleted_bundle(options: &Options, must_orphan: bool, was_declared: bool) -> Self {
        if must_orphan || options.deletion_policy == DeletionPolicy::Orphan {
            Self::BundleOrphaning
        } else if was_declared {
            Self::BundleDeleted
        } else {
            Self::DroppedBeforeDeletion
        }
    }
}

#[derive(Debug, Clone, PartialEq)]
pub enum Verdict {
    Delete,
    /// It goes to another Bundle that declares it.
    HandOver(BundleId),
    /// It stays, and loses its tracking.
    Orphan(Protection),
    /// It stays with its tracking, so that it is pruned once `prune` is turned on.
    KeepTracked,
    /// It is a Namespace or CRD, and deleting it would delete what this Bundle or another declares.
    Contains(Occupant),
    /// It stays while this Bundle, which may well declare it, cannot be read or is passing it on to a third.
    InDoubt(BundleId),
}

/// What keeps an object from ever being deleted.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Protection {
    /// The Bundle is to leave all of its objects.
    Orphaning,
    /// The Bundle's `prune` is false.
    PruneOff,
    /// With the name of the label or annotation.
    Mark(&'static str),
    /// Deleting an object of its kind loses data.
    Kind,
    /// It has no mark, but its last declaration had.
    LastDeclaration,
    /// It has gained this controller.
    Controller(String),
    /// It is what a hook has left.
    Hook,
}

/// `find_declared` gives an object that the Bundle declares and that passes a test.
///
/// A verdict that names another Bundle as a claimant or as in doubt holds only if that Bundle's ServiceAccount may write
/// the object. If a dry run shows that it may not, the caller adds it to `denied` and asks again.
pub fn verdict(
    leftover: &Leftover,
    find_declared: impl FnOnce(&dyn Fn(&ObjectKey) -> bool) -> Option<ObjectKey>,
) -> Verdict {
    let counts = |other: &&BundleId| !leftover.denied.contains(other);
    let protection = protection(leftover);
    if protection != Some(Protection::Orphaning)
        && let Some(claimant) = leftover.claimants.iter().find(counts)
    {
        return Verdict::HandOver(claimant.clone());
    }
    match protection {
        Some(Protection::PruneOff) if leftover.occasion == Occasion::Dropped => return Verdict::KeepTracked,
        Some(protection) => return Verdict::Orphan(protection),
        None => {}
    }
    if let Some(occupant) = occupant(leftover, find_declared) {
        return Verdict::Contains(occupant);
    }
    match leftover.unreadable.iter().find(counts) {
        Some(other) => Verdict::InDoubt(other.clone()),
        None => Verdict::Delete,
    }
}

pub fn protection(leftover: &Leftover) -> Option<Protection> {
    let Leftover { key, live, bundle, options, occasion, declared_keep, .. } = *leftover;
    match occasion {
        Occasion::BundleOrphaning => return Some(Protection::Orphaning),
        _ if is_lasting_hook(live, occasion) => return Some(Protection::Hook),
        // What a Bundle dropped while it did not prune is not deleted along with it either.
        Occasion::Dropped | Occasion::DroppedBeforeDeletion if !options.prune => return Some(Protection::PruneOff),
        _ => {}
    }
    let protects = |keep: Keep| match keep {
        Keep::OnPrune => occasion != Occasion::BundleDeleted,
        Keep::OnDeletion => occasion != Occasion::Dropped,
        Keep::Always => true,
    };
    if let Some(mark) = keep_marks(&live.object).into_iter().find(|mark| protects(mark.keep)) {
        return Some(Protection::Mark(mark.name));
    }
    // Anyone may protect an object, but only its declaration can lift the protection of its kind.
    let is_lifted =
        live.object["metadata"]["annotations"][PRUNE] == "true" && !live.owners.only_others_wrote_annotation(PRUNE);
    if kinds::traits(key).precious && !is_lifted {
        return Some(Protection::Kind);
    }
    let applied_keep = live.tracking.as_ref().and_then(|tracking| tracking.keep);
    if [declared_keep, applied_keep].into_iter().flatten().any(protects) {
        return Some(Protection::LastDeclaration);
    }
    live.foreign_controller(&bundle.uid).map(Protection::Controller)
}

/// No tool prunes a hook. Helm's also outlive their release, and so does any that runs for the deletion itself.
fn is_lasting_hook(live: &Live, occasion: Occasion) -> bool {
    let Some(run) = live.tracking.as_ref().and_then(|tracking| tracking.hook.as_ref()) else { return false };
    occasion != Occasion::BundleDeleted || run.contains("-delete/") || Dialect::of(&live.object) == Some(Dialect::Helm)
}

/// The part of a declaration's protection that the live object does not show, and that must be remembered elsewhere.
pub fn unshown_keep(key: &ObjectKey, declared: Option<Keep>, live: &Live) -> Option<Keep> {
    declared?;
    let shown = Keep::combined([keep_of(key, &live.object), live.tracking.as_ref().and_then(|tracking| tracking.keep)]);
    if Keep::combined([shown, declared]) == shown { None } else { declared }
}

/// What the pods of a workload may need: what they name now, and what its tracking says that earlier ones named.
pub fn needs(key: &ObjectKey, live: &Live) -> Vec<ObjectKey> {
    let mut references = pods::references(&live.object);
    references.extend(live.tracking.iter().flat_map(|tracking| &tracking.used).flatten().cloned());
    let named = references.iter().filter_map(|reference| reference.split_once('/'));
    named.map(|(kind, name)| Gvk::new("v1", kind).key(&key.namespace, name)).collect()
}

fn occupant(
    leftover: &Leftover,
    find_declared: impl FnOnce(&dyn Fn(&ObjectKey) -> bool) -> Option<ObjectKey>,
) -> Option<Occupant> {
    let container = Container::of(leftover.key, &leftover.live.object)?;
    let is_inside = |inner: &ObjectKey| container.contains(inner);
    let own = |object| Occupant { bundle: leftover.bundle.clone(), object };
    if let Some(declared) = find_declared(&is_inside) {
        return Some(own(declared));
    }
    let bundle = key_of(leftover.bundle);
    if leftover.occasion == Occasion::Dropped && is_inside(&bundle) {
        return Some(own(bundle));
    }
    leftover.occupant.cloned()
}

fn key_of(bundle: &BundleId) -> ObjectKey {
    Gvk::new(API_VERSION, KIND).key(&bundle.namespace, &bundle.name)
}

/// An object whose deletion deletes others.
#[derive(Debug, Clone, PartialEq)]
pub enum Container {
    Namespace(String),
    Crd(GroupKind),
}

impl Container {
    pub fn of(key: &ObjectKey, object: &serde_json::Value) -> Option<Self> {
        if !kinds::traits(key).container {
            return None;
        }
        if key.kind != kinds::CRD_KIND {
            return Some(Self::Namespace(key.name.clone()));
        }
        let spec = &object["spec"];
        Some(Self::Crd(GroupKind { group: text(&spec["group"]).into(), kind: text(&spec["names"]["kind"]).into() }))
    }

    pub fn contains(&self, inner: &ObjectKey) -> bool {
        match self {
            Self::Namespace(name) => inner.namespace == *name,
            Self::Crd(kind) => inner.group == kind.group && inner.kind == kind.kind,
        }
    }

    /// What of another Bundle's is in it: an object that this declares, or the Bundle itself.
    pub fn occupant<'a>(
        &self,
        bundle: &BundleId,
        mut declared: impl Iterator<Item = &'a ObjectKey>,
    ) -> Option<Occupant> {
        let itself = key_of(bundle);
        let object = declared.find(|key| self.contains(key)).cloned().or(self.contains(&itself).then_some(itself))?;
        Some(Occupant { bundle: bundle.clone(), object })
    }
}

/// A Bundle of whose declaration some or all cannot be read.
#[derive(PartialEq)]
pub enum Unreadable {
    /// A request for its revision has failed.
    Outage,
    /// Its revision is lost or malformed. The kinds and objects are those that its status names.
    Flawed { namespace: String, kinds: Vec<GroupKind>, objects: BTreeSet<ObjectKey> },
}

impl Unreadable {
    pub fn flawed(namespace: &str, status: &BundleStatus) -> Self {
        let listed = status.objects.iter().map(|listed| &listed.object);
        let objects = listed.chain(status.records.iter().map(|record| &record.object)).map(ObjectKey::from).collect();
        Self::Flawed { namespace: namespace.into(), kinds: status.kinds.clone(), objects }
    }

    /// Whether it may well declare an object that a Bundle in `holder_namespace` has, or something in that object.
    ///
    /// An outage ends by itself, so meanwhile the Bundle may declare anything. A flaw may last, and then holds up only
    /// the Bundle's neighbours and what its status names, so that one broken Bundle cannot stop all pruning for good.
    pub fn may_declare(&self, key: &ObjectKey, container: Option<&Container>, holder_namespace: &str) -> bool {
        let Self::Flawed { namespace, kinds, objects } = self else { return true };
        if *namespace == key.namespace || namespace == holder_namespace || objects.contains(key) {
            return true;
        }
        let Some(container) = container else { return false };
        let uses_kind = matches!(container, Container::Crd(kind) if kinds.contains(kind));
        uses_kind || objects.iter().any(|object| container.contains(object))
    }
}
