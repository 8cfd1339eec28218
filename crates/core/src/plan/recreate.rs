//! Decides whether an object that cannot be changed in place is deleted and created anew.
//!
//! The differ and `trueup diff` both ask here, after a change was refused and a dry run has tried to create the object.

use super::reason::{NotRecreated, Reason};
use crate::bundle::PRUNE;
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

#[derive(Debug, Clone, PartialEq)]
pub enum Verdict {
    Recreate,
    Refuse(Reason),
}

/// What follows when the declaration is valid, and the server has refused the change to it.
pub fn verdict(declaration: &Declaration, live: &Live, change: &ApiError) -> Verdict {
    let message = change.message.clone();
    if change.causes.iter().all(|cause| cause.field.is_empty() || cause.field == "patch") {
        return Verdict::Refuse(Reason::ChangeRefused(message));
    }
    if !declaration.recreate {
        return Verdict::Refuse(Reason::Immutable(message, NotRecreated::NotAsked));
    }
    let is_protected_by_hand =
        !is_deletable(&declaration.key, &live.object) && live.owners.only_others_wrote_annotation(PRUNE);
    if !declaration.deletable || is_protected_by_hand {
        return Verdict::Refuse(Reason::Immutable(message, NotRecreated::Protected));
    }
    Verdict::Recreate
}
