//! Sums up the objects for their rollout.

use std::fmt::Display;

use super::View;
use crate::bundle::SyncReason;
use crate::reconcile::bundle_state::BundleState;
use crate::reconcile::object::ObjectState;
use crate::reconcile::status::gate::Gate;
use crate::reconcile::status::index::StatusIndex;
use crate::reconcile::status::report::{Report, Role};
use crate::rollout::facts::{Objects, Problem, Survey};

pub fn are_objects_known(bundle: &BundleState, index: &StatusIndex) -> bool {
    index.sums().checking == 0 && !bundle.is_listing()
}

/// It takes no walk over the objects.
pub fn objects<'a>(bundle: &BundleState, index: &'a StatusIndex) -> Objects<'a> {
    let sums = index.sums();
    let with_health = |key| Some((key, &index.report(key)?.health.as_ref()?.message as &dyn Display));
    let out_of_sync = index.least_synced().filter(|(_, report)| report.reason.sync() != SyncReason::InSync);
    let unhealthy = index.least_healthy().and_then(|(_, key)| with_health(key));
    let laggard: Option<Problem> = match out_of_sync {
        Some((key, report)) if report.gate.is_none() || unhealthy.is_none() => Some((key, &report.reason)),
        _ => unhealthy,
    };
    let first_generation = bundle.rollout().current().map_or(i64::MAX, |rollout| rollout.first_generation);
    let are_all_listed = bundle.unlisted_kinds().next().is_none();
    Objects {
        are_known: are_objects_known(bundle, index),
        are_applied: index.first_unapplied().is_none(),
        are_healthy: index.least_healthy().is_none(),
        are_in_sync: are_all_listed
            && sums.by_sync[SyncReason::InSync as usize] + sums.held == sums.by_sync.iter().sum::<usize>(),
        are_gone: Gate::LeftoversKnown.is_open(bundle, index) && index.has_only_own_permissions_left(),
        lowest_unready_wave: index.lowest_unready_wave(),
        degraded: index.degraded_since(first_generation).and_then(with_health),
        laggard,
    }
}

/// Whether a leftover is deleted once the rollout lets it be.
pub fn awaits_pruning(report: &Report) -> bool {
    matches!((report.role, &report.gate), (Role::PendingDelete(_), Some(Gate::Rollout(_))))
}

pub fn survey(bundle: &BundleState, View { objects, index, .. }: View) -> Survey {
    let is_complete = bundle.unlisted_kinds().next().is_none() && !bundle.has_failing_kind();
    let mut survey = Survey { is_complete, ..Survey::default() };
    let needs_share = bundle.options().rollout.prune_limit.is_some();
    for (key, state) in objects {
        let Some(report) = index.report(key).filter(|report| report.role != Role::Hook) else { continue };
        if let Some(declaration) = state.declaration()
            && report.is_declared()
        {
            survey.has_existing |= !key.namespace.is_empty() && state.is_present();
            if declaration.is_hook {
                survey.ordinary.push((&**key).into());
            }
        }
        survey.deleted += usize::from(awaits_pruning(report));
        survey.tracked += usize::from(needs_share && is_tracked(state, bundle));
    }
    survey
}

fn is_tracked(state: &ObjectState, bundle: &BundleState) -> bool {
    state.live().is_some_and(|live| live.tracked_by(&bundle.id().uid).is_some_and(|tracking| tracking.hook.is_none()))
}
