//! Builds the conditions of a Bundle, and the entry that each object has in its status.

use jiff::Timestamp;

use super::index::StatusIndex;
use super::report::Report;
use crate::bundle::*;
use crate::diff::Path;
use crate::health::Reported;
use crate::kubernetes::object::ObjectKey;
use crate::plan::reason::{InvalidRule, Reason, UnlistedKind};
use crate::reconcile::bundle_state::BundleState;
use crate::rollout::account::Account;
use crate::text::{counted, line};

const MOST_PATHS: usize = 10;

pub fn conditions(
    bundle: &BundleState,
    index: &StatusIndex,
    rollout: Account,
    stored: &BundleStatus,
    now: Timestamp,
) -> Vec<Condition> {
    let condition = |name: &str, holds: bool, reason: String, message: &str| {
        let status = if holds { "True" } else { "False" };
        let unchanged = stored.condition(name).filter(|old| old.status == status);
        Condition {
            name: name.into(),
            status: status.into(),
            reason,
            message: line(message, 2000),
            observed_generation: bundle.generation(),
            last_transition_time: unchanged
                .map_or(Timestamp::from_second(now.as_second()).unwrap_or(now), |old| old.last_transition_time),
        }
    };
    let (sync, sync_message) = synced(bundle, index, &rollout);
    let (health, health_message) = healthy(bundle, index);
    let is_synced = sync == SyncReason::InSync;
    let is_healthy = health == HealthReason::Healthy;
    let ready = match (is_synced, is_healthy) {
        (true, _) if bundle.rollout().current().is_some_and(|current| current.undoes.is_some()) => {
            condition(READY, false, rollout.reason.to_string(), &rollout.message)
        }
        (true, true) => condition(READY, true, READY.into(), "every object is in sync and healthy"),
        (true, false) => condition(READY, false, health.to_string(), &health_message),
        (false, _) => {
            let message = match (is_health_worse(sync, health, index), health.is_problem()) {
                (true, _) => format!("{health_message}. Also, {sync_message}"),
                (false, true) => format!("{sync_message}. Also, {health_message}"),
                (false, false) => sync_message.clone(),
            };
            condition(READY, false, sync.to_string(), &message)
        }
    };
    let mut conditions = vec![
        ready,
        condition(SYNCED, is_synced, sync.to_string(), &sync_message),
        condition(HEALTHY, is_healthy, health.to_string(), &health_message),
        condition(ROLLED_OUT, rollout.reason == RolloutReason::Complete, rollout.reason.to_string(), &rollout.message),
    ];
    if let Some(source) = bundle.source() {
        let is_current = source.reason == SourceReason::Current;
        conditions.push(condition(SOURCE_READY, is_current, source.reason.to_string(), &source.message));
    }
    // Conditions of other types are another writer's.
    let own = [READY, SYNCED, HEALTHY, ROLLED_OUT, SOURCE_READY];
    let others = stored.conditions.iter().filter(|other| !own.contains(&other.name.as_str()));
    conditions.extend(others.cloned());
    conditions
}

/// Whether the least healthy object matters more than why the Bundle is not in sync.
fn is_health_worse(sync: SyncReason, health: HealthReason, index: &StatusIndex) -> bool {
    let least_healthy = index.least_healthy().and_then(|(_, key)| index.report(key));
    let is_awaited = sync == SyncReason::Waiting && least_healthy.is_some_and(|report| report.inquiry.is_some());
    is_awaited || (health.is_problem() && (!sync.is_problem() || sync == SyncReason::Drifted))
}

/// The worst of the Bundle's own reasons and its objects'.
fn synced(bundle: &BundleState, index: &StatusIndex, rollout: &Account) -> (SyncReason, String) {
    let worded = |reason: Reason| (reason.sync(), reason.to_string());
    let mut problems = Vec::new();
    if bundle.options().suspend {
        problems.push(worded(Reason::Suspended));
    }
    problems.extend(bundle.awaited_source().map(worded));
    if !bundle.is_deleting()
        && !bundle.is_unfetched()
        && let Some(flaw) = bundle.flaws().first()
    {
        problems.push(worded(Reason::Flawed(flaw.clone())));
    }
    for compiled in bundle.health_rules() {
        if let Err(error) = &compiled.rule {
            let rule = InvalidRule { kind: compiled.kind.clone(), error: error.clone() };
            problems.push(worded(Reason::HealthRuleInvalid(Box::new(rule))));
        }
    }
    if let Err(error) = bundle.reporter() {
        problems.push(worded(Reason::ReportInvalid(error.clone())));
    }
    if !bundle.is_deleting() {
        problems.extend(bundle.dependencies().problem().map(worded));
    }
    // The rollout says better than an object what that waits for.
    if let Some((key, report)) = index.least_synced()
        && report.reason.sync() != SyncReason::InSync
        && (report.reason != Reason::AwaitingRollout || rollout.sync.is_none())
    {
        let sync = report.reason.sync();
        let more = match index.sums().by_sync[sync as usize] - 1 {
            0 => String::new(),
            more => format!(" (and {more} more)"),
        };
        problems.push((sync, format!("{key}{more}: {}", sync_message(report, index))));
    }
    problems.extend(rollout.sync.map(|sync| (sync, rollout.message.clone())));
    if let Some((kind, failure)) = bundle.unlisted_kinds().next() {
        let unlisted = UnlistedKind { kind: kind.kind.clone(), failure: failure.map(Into::into) };
        problems.push(worded(Reason::KindNotListed(Box::new(unlisted))));
    }
    let worst = problems.into_iter().min_by_key(|(reason, _)| *reason);
    worst.unwrap_or_else(|| {
        let mut message = format!("{} in sync", counted(index.sums().counts.objects, "object"));
        if let Some(key) = index.first_retained()
            && let Some(report) = index.report(key)
        {
            message += &format!(". {key}: {}", sync_message(report, index));
        }
        (SyncReason::InSync, message)
    })
}

fn healthy(bundle: &BundleState, index: &StatusIndex) -> (HealthReason, String) {
    let Some((reason, key)) = index.least_healthy() else {
        if bundle.is_unfetched() {
            return (HealthReason::Progressing, "it is not known until the source has been fetched".into());
        }
        if !bundle.flaws().is_empty() {
            return (HealthReason::Progressing, "it is not known until all of the declaration can be read".into());
        }
        return (HealthReason::Healthy, format!("{} healthy", counted(index.sums().counts.objects, "object")));
    };
    let health = index.report(key).and_then(|report| report.health.as_ref());
    (
        reason,
        format!(
            "{key}: {}",
            health.map_or("its health is not known until it has been applied", |health| &health.message)
        ),
    )
}

fn sync_message(report: &Report, index: &StatusIndex) -> String {
    match report.gate.as_ref().and_then(|gate| gate.blocker(index)) {
        Some(blocker) if report.reason.sync() == SyncReason::InSync => {
            format!("{}; it waits for {blocker}", report.reason)
        }
        Some(blocker) => format!("{}; next is {blocker}", report.reason),
        None => report.reason.to_string(),
    }
}

pub fn object_status(key: &ObjectKey, report: &Report, index: &StatusIndex) -> ObjectStatus {
    let paths = |paths: &[Path]| paths.iter().take(MOST_PATHS).map(|path| line(&path.to_string(), 200)).collect();
    let health = report.health.as_ref();
    let Reported { values, problem } = report.reported.as_deref().cloned().unwrap_or_default();
    let mut message = sync_message(report, index);
    for (label, more) in [("Health", health.map(|health| &health.message)), ("Report", problem.as_ref())] {
        match more.filter(|more| !more.is_empty()) {
            Some(more) if message.is_empty() => message.clone_from(more),
            Some(more) => message += &format!(". {label}: {more}"),
            None => {}
        }
    }
    ObjectStatus {
        object: key.into(),
        sync: report.reason.sync(),
        health: health.map(|health| health.reason),
        health_field: health.and_then(|health| health.field.clone()),
        phase: health.and_then(|health| health.phase.clone()),
        message: line(&message, 2000),
        drifted: paths(&report.drifted),
        yielded: paths(&report.yielded),
        added: paths(&report.added),
        values,
        unknown: Default::default(),
    }
}
