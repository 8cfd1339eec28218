//! Waits for a published revision to take effect, and says what came of it.

use std::time::Instant;

use serde_json::json;
use trueup_client::publish::{Difference, Published};
use trueup_client::wait::{Goal, Problem, Waited};
use trueup_client::{Bundle, Handle};
use trueup_core::bundle::{Adoption, Changes, SourceReason};
use trueup_core::text::{counted, some_of};

use super::progress;
use super::text::{self, bad, dim, good, notable, note, plain, styled};
use crate::exit::Exit;
use crate::flags::{Global, WaitFlags};

const MOST_LINES: usize = 20;

/// Waits for a Bundle to get what its source gives now, if it has one, and then for that to take effect.
pub async fn follow_and_print(
    global: &Global,
    handle: &Handle,
    written: Bundle,
    mut flags: WaitFlags,
    started: Instant,
) -> anyhow::Result<Exit> {
    let Some(source) = written.source_description() else {
        return wait_and_print(global, handle, Published::unchanged(written), flags, started).await;
    };
    if flags.goal().is_none() {
        text::result(global, &written.summary(), format_args!("{handle} follows {source}."));
        return Ok(Exit::Success);
    }
    let before = written.revision().cloned();
    let waiting_since = Instant::now();
    let Waited { bundle, failure } = progress::wait_for_source(handle, written, flags.timeout).await?;
    if let Some(failure) = failure {
        if global.is_json() {
            let mut summary = bundle.summary();
            summary["failure"] = failure.to_string().into();
            text::json(&summary);
        }
        note(format_args!("error: {handle} does not have the content of its source: {failure}"));
        return Ok(Exit::Failure);
    }
    flags.spend(waiting_since.elapsed());
    wait_and_print(global, handle, Published::by_source(handle, before.as_ref(), bundle).await, flags, started).await
}

/// `started` is when the command began.
pub async fn wait_and_print(
    global: &Global,
    handle: &Handle,
    published: Published,
    flags: WaitFlags,
    started: Instant,
) -> anyhow::Result<Exit> {
    let Published { bundle: written, is_new_revision, was_synced, difference, object_count, warnings } = published;
    text::warn(&warnings);
    let revision = written.revision().map(|current| format!(" revision {}", current.revision)).unwrap_or_default();
    let waited = match flags.goal() {
        Some(goal) => progress::wait(handle, written, goal, flags.timeout).await?,
        None => Waited { bundle: written, failure: None },
    };
    let bundle = &waited.bundle;
    let changes = if bundle.is_observed() && !was_synced { bundle.status.changes.clone() } else { Changes::default() };
    if bundle.is_observed() {
        for warning in bundle.status.object_warnings() {
            note(format_args!("warning: {warning}"));
        }
    }
    let source = bundle.followed().map(|followed| followed.state());
    for warning in source.iter().flat_map(|source| &source.warnings) {
        note(format_args!("warning: {warning}"));
    }
    if source.as_ref().is_some_and(|source| source.reason == SourceReason::Pinned) {
        note(format_args!("{handle} is pinned, and takes no commit until `trueup resume`."));
    }
    if changes.adopted > 0 {
        for Adoption { object, paths, .. } in &bundle.status.adoptions {
            note(format_args!("{object} was changed as it was adopted, at {}", paths.join(", ")));
        }
    }
    for advice in changes.adopted_from.iter().filter_map(|tool| how_to_detach(tool)) {
        note(advice);
    }

    if global.is_json() {
        let mut summary = bundle.summary();
        summary["newRevision"] = json!(is_new_revision);
        summary["declaration"] = json!(difference);
        summary["changes"] = json!(changes);
        summary["failure"] = json!(waited.failure.as_ref().map(ToString::to_string));
        text::json(&summary);
        return Ok(Exit::success_if(waited.failure.is_none()));
    }

    let commit = source.and_then(|source| source.resolved).map(|it| format!(" of {}", it.short())).unwrap_or_default();
    let subject = format!("{handle}{revision}{commit}{}", if is_new_revision { "" } else { " (unchanged)" });
    let Some(goal) = flags.goal() else {
        print_difference(&difference);
        plain(format_args!("{subject} is declared, with {}.", counted(object_count, "object"))).print();
        return Ok(Exit::Success);
    };
    let state = if goal == Goal::Ready { "Ready" } else { "InSync" };
    if let Some(failure) = &waited.failure {
        for Problem { object, reason, message } in waited.other_problems(goal).into_iter().take(MOST_LINES) {
            note(format_args!("{reason}: {object}: {message}"));
        }
        note(format_args!("error: {subject} did not become {state}: {failure}"));
        return Ok(Exit::Failure);
    }
    print_difference(&difference);
    let objects = counted(bundle.status.counts.objects, "object");
    let seconds = started.elapsed().as_secs_f32();
    let held: Vec<_> = bundle.held_objects().map(|listed| &listed.object).collect();
    let except = if held.is_empty() { String::new() } else { format!(", but for the hold on {},", some_of(&held)) };
    plain(format_args!("{subject} is "))
        .styled(good(), state)
        .plain(except)
        .plain(format_args!(" with {objects}: {} ({seconds:.1} s).", describe(&changes)))
        .print();
    Ok(Exit::Success)
}

fn describe(changes: &Changes) -> String {
    let adopted = if changes.adopted > 0 { format!("{} adopted, ", changes.adopted) } else { String::new() };
    format!("{} created, {adopted}{} changed, {} pruned", changes.created, changes.changed, changes.pruned)
}

fn print_difference(difference: &Difference) {
    if *difference == Difference::default() {
        return;
    }
    plain("In the declaration:").print();
    let groups = [
        (good(), '+', &difference.added, ""),
        (notable(), '~', &difference.changed, ""),
        (bad(), '-', &difference.removed, ""),
        (dim(), '=', &difference.kept, " is no longer declared, and is not deleted"),
    ];
    for (style, sign, names, remark) in groups {
        for name in names.iter().take(MOST_LINES) {
            styled(style.clone(), format_args!("{sign} {name}{remark}")).print();
        }
        if names.len() > MOST_LINES {
            styled(dim(), format_args!("{sign} and {} more", names.len() - MOST_LINES)).print();
        }
    }
}

fn how_to_detach(tool: &str) -> Option<&'static str> {
    Some(match tool {
        "Helm" => {
            "Objects were adopted from Helm. Do not run `helm uninstall`, which deletes them. To make Helm forget the release, \
             save its Secrets, which hold the only other copy of its values, and then: \
             kubectl delete secret -n NAMESPACE -l owner=helm,name=RELEASE"
        }
        "Argo CD" => {
            "Objects were adopted from Argo CD. To detach it without deleting them: argocd app delete APP --cascade=false, \
             or remove the Application's finalizers before you delete it."
        }
        "Flux" => {
            "Objects were adopted from Flux. To detach it without deleting them, suspend first: flux suspend kustomization NAME \
             (or helmrelease NAME), and only then delete that resource."
        }
        _ => return None,
    })
}
