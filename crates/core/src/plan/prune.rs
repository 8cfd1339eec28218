//! Decides whether an object that a Bundle tracks, and no longer declares, may be deleted.
//!
//! This says what becomes of the object. When that happens is up to the reconciler, which waits for holds and gates.
//! Apart from [`super::recreate`], nothing else allows a delete.

use crate::bundle::{API_VERSION, KIND, Options, PRUNE};
use crate::kubernetes::kinds;
use crate::kubernetes::object::{Gvk, ObjectKey, text};
use crate::model::bundle_id::BundleId;
use crate::model::declaration::is_deletable;
use crate::model::live::Live;

/// An object that carries a Bundle's tracking, and that the Bundle does not declare or is being deleted with.
pub struct Leftover<'a> {
    pub key: &'a ObjectKey,
    pub live: &'a Live,
    pub bundle: &'a BundleId,
    pub options: &'a Options,
    pub occasion: Occasion,
    /// Whether its last declaration forbade deleting it. The object does not show that if it was never applied.
    pub was_protected: bool,
    /// The other Bundles that declare it, less those whose ServiceAccount may not write it.
    pub claimants: &'a [BundleId],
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

#[derive(Debug, Clone, PartialEq)]
pub enum Verdict {
    Delete,
    /// It goes to another Bundle that declares it.
    HandOver(BundleId),
    /// It stays, and loses its tracking.
    Orphan(Protection),
    /// It stays with its tracking, so that it is pruned once `prune` is turned on.
    KeepTracked,
    /// It is a Namespace or CRD, and deleting it would delete this declared object.
    Contains(ObjectKey),
}

/// What keeps an object from ever being deleted.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Protection {
    /// The Bundle is to leave all of its objects.
    Orphaning,
    /// The Bundle's `prune` is false.
    PruneOff,
    /// An annotation protects it, or its kind does.
    Marked,
}

/// `find_declared` gives an object that the Bundle declares and that passes a test.
pub fn verdict(
    leftover: &Leftover,
    find_declared: impl FnOnce(&dyn Fn(&ObjectKey) -> bool) -> Option<ObjectKey>,
) -> Verdict {
    let protection = protection(leftover);
    if protection != Some(Protection::Orphaning)
        && let Some(claimant) = leftover.claimants.first()
    {
        return Verdict::HandOver(claimant.clone());
    }
    match protection {
        Some(Protection::PruneOff) if leftover.occasion == Occasion::Dropped => return Verdict::KeepTracked,
        Some(protection) => return Verdict::Orphan(protection),
        None => {}
    }
    if !kinds::traits(leftover.key).container {
        return Verdict::Delete;
    }
    let is_inside = |inner: &ObjectKey| contains(leftover, inner);
    if let Some(declared) = find_declared(&is_inside) {
        return Verdict::Contains(declared);
    }
    let bundle = Gvk::new(API_VERSION, KIND).key(&leftover.bundle.namespace, &leftover.bundle.name);
    if leftover.occasion == Occasion::Dropped && is_inside(&bundle) {
        return Verdict::Contains(bundle);
    }
    Verdict::Delete
}

pub fn protection(leftover: &Leftover) -> Option<Protection> {
    let Leftover { key, live, options, occasion, was_protected, .. } = *leftover;
    match occasion {
        Occasion::BundleOrphaning => return Some(Protection::Orphaning),
        // What a Bundle dropped while it did not prune is not deleted along with it either.
        Occasion::Dropped | Occasion::DroppedBeforeDeletion if !options.prune => return Some(Protection::PruneOff),
        _ => {}
    }
    // Anyone may protect an object, but only its declaration can lift the protection of its kind.
    let is_lifted_by_hand = kinds::traits(key).precious && live.owners.only_others_wrote_annotation(PRUNE);
    if was_protected || !is_deletable(key, &live.object) || is_lifted_by_hand {
        return Some(Protection::Marked);
    }
    None
}

/// Whether deleting a Namespace or CRD would delete `inner` too.
fn contains(container: &Leftover, inner: &ObjectKey) -> bool {
    if container.key.kind != kinds::CRD_KIND {
        return inner.namespace == container.key.name;
    }
    let spec = &container.live.object["spec"];
    inner.group == text(&spec["group"]) && inner.kind == text(&spec["names"]["kind"])
}
