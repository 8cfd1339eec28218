//! Words the conditions of a Bundle, and the entry that each object has in its status.

use jiff::Timestamp;

use super::context::Context;
use super::decide::SUSPENDED;
use super::ledger::{Ledger, Report};
use crate::bundle::*;
use crate::diff::Path;
use crate::kubernetes::object::ObjectKey;
use crate::text::{counted, line};

const MOST_PATHS: usize = 10;

pub(super) fn conditions(context: &Context, ledger: &Ledger, stored: &BundleStatus, now: Timestamp) -> Vec<Condition> {
    let condition = |name: &str, holds: bool, reason: String, message: &str| {
        let status = if holds { "True" } else { "False" };
        let unchanged = stored.condition(name).filter(|old| old.status == status);
        Condition {
            name: name.into(),
            status: status.into(),
            reason,
            message: line(message, 2000),
            observed_generation: context.desired.generation,
            last_transition_time: unchanged
                .map_or(Timestamp::from_second(now.as_second()).unwrap_or(now), |old| old.last_transition_time),
        }
    };
    let ((sync, sync_message), (health, health_message)) = (synced(context, ledger), healthy(context, ledger));
    let (is_synced, is_healthy) = (sync == SyncReason::InSync, health == HealthReason::Healthy);
    let ready = match (is_synced, is_healthy) {
        (true, true) => condition(READY, true, READY.into(), "every object is in sync and healthy"),
        (true, false) => condition(READY, false, health.to_string(), &health_message),
        (false, _) => condition(READY, false, sync.to_string(), &sync_message),
    };
    vec![
        ready,
        condition(SYNCED, is_synced, sync.to_string(), &sync_message),
        condition(HEALTHY, is_healthy, health.to_string(), &health_message),
    ]
}

fn synced(context: &Context, ledger: &Ledger) -> (SyncReason, String) {
    let suspended = context.options().suspend.then(|| (SyncReason::Suspended, SUSPENDED.into()));
    let flaw = context
        .desired
        .content
        .flaws
        .first()
        .filter(|_| !context.desired.deleting)
        .map(|flaw| (SyncReason::Invalid, flaw.clone()));
    let rule = context.rules.iter().find_map(|(kind, rule)| {
        Some((SyncReason::Invalid, format!("in the health rule for {kind}, {}; correct it", rule.as_ref().err()?)))
    });
    let object = ledger.ranked().next().filter(|(_, report)| report.sync != SyncReason::InSync).map(|(key, report)| {
        let more = match ledger.by_sync[report.sync as usize] - 1 {
            0 => String::new(),
            more => format!(" (and {more} more)"),
        };
        (report.sync, format!("{key}{more}: {}", sync_message(report, ledger)))
    });
    let unsurveyed = context.unsurveyed().next().map(|(kind, failure)| {
        let why = failure.map(|failure| format!(", and listing them is being retried: {failure}")).unwrap_or_default();
        (SyncReason::Progressing, format!("there may be objects of the kind {} to prune{why}", kind.kind))
    });
    let in_sync = (SyncReason::InSync, format!("{} in sync", counted(ledger.counts.objects, "object")));
    [suspended, flaw, rule, object, unsurveyed]
        .into_iter()
        .flatten()
        .min_by_key(|(reason, _)| *reason)
        .unwrap_or(in_sync)
}

fn healthy(context: &Context, ledger: &Ledger) -> (HealthReason, String) {
    let Some((reason, key)) = ledger.least_healthy() else {
        if !context.desired.content.flaws.is_empty() {
            return (HealthReason::Progressing, "it is not known until all of the declaration can be read".into());
        }
        return (HealthReason::Healthy, format!("{} healthy", counted(ledger.counts.objects, "object")));
    };
    let health = ledger.report(key).and_then(|report| report.health.as_ref());
    (
        reason,
        format!(
            "{key}: {}",
            health.map_or("its health is not known until it has been applied", |health| &health.message)
        ),
    )
}

fn sync_message(report: &Report, ledger: &Ledger) -> String {
    match report.gate.and_then(|gate| ledger.blocker(gate)) {
        Some(blocker) => format!("{}; next is {blocker}", report.message),
        None => report.message.clone(),
    }
}

pub(super) fn object_status(key: &ObjectKey, report: &Report, ledger: &Ledger) -> ObjectStatus {
    let paths = |paths: &[Path]| paths.iter().take(MOST_PATHS).map(|path| line(&path.to_string(), 200)).collect();
    let health = report.health.as_ref();
    let messages = [sync_message(report, ledger), health.map(|health| health.message.clone()).unwrap_or_default()];
    ObjectStatus {
        object: key.into(),
        sync: report.sync,
        health: health.map(|health| health.reason),
        phase: health.and_then(|health| health.phase.clone()),
        message: line(
            &messages.into_iter().filter(|message| !message.is_empty()).collect::<Vec<_>>().join(". Health: "),
            2000,
        ),
        drifted: paths(&report.drifted),
        yielded: paths(&report.yielded),
        added: paths(&report.added),
        unknown: Default::default(),
    }
}
