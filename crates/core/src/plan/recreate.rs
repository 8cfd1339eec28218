//! Decides whether an object that cannot be changed in place is deleted and created anew.
//!
//! The differ and `trueup diff` both ask here, after a change was refused and a dry run has tried to create the object.

use crate::bundle::{PRUNE, RECREATE, SyncReason};
use crate::diff::Path;
use crate::kubernetes::api_error::{ApiError, Category, Cause};
use crate::model::declaration::{Declaration, is_deletable};
use crate::model::live::Live;
use crate::plan::apply::Plan;

/// Whether that create was refused only because of the existing object: its name, or its addresses and ports.
pub fn is_valid(create: &ApiError, plan: &Plan, live: &Live) -> bool {
    let is_own = |cause: &Cause| {
        // The server blames `clusterIPs` for a declared `clusterIP`.
        let singular = cause.field.split('[').next().unwrap_or_default().trim_end_matches('s');
        let mut paths = [cause.field.as_str(), singular].into_iter().map(Path::from_server);
        let is_held = paths.find_map(|path| Some(path.get(&plan.declared)? == path.get(&live.object)?));
        cause.detail.contains("already allocated") && is_held == Some(true)
    };
    match create.category {
        Category::Exists => true,
        Category::Invalid => !create.causes.is_empty() && create.causes.iter().all(is_own),
        _ => false,
    }
}

/// Allows the recreation of an object whose declaration is valid, or gives the reason and the way out.
pub fn allow(declaration: &Declaration, live: &Live, change: &ApiError) -> Result<(), (SyncReason, String)> {
    let why = &change.message;
    if change.causes.iter().all(|cause| cause.field.is_empty() || cause.field == "patch") {
        return Err((SyncReason::Invalid, format!("the server refuses the change: {why}; correct the declaration")));
    }
    let is_protected_by_hand =
        !is_deletable(&declaration.key, &live.object) && live.owners.only_others_wrote_annotation(PRUNE);
    let way_out = match (declaration.recreate, declaration.deletable && !is_protected_by_hand) {
        (true, true) => return Ok(()),
        (true, false) => format!("it is protected from deletion, so annotate it with {PRUNE}: \"true\" as well"),
        (false, _) => {
            format!("undo the change, or annotate it with {RECREATE}: \"true\" to have it deleted and created anew")
        }
    };
    Err((SyncReason::Immutable, format!("it cannot be changed in place ({why}); {way_out}")))
}
