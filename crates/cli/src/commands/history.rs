//! `trueup history`.

use serde_json::json;
use trueup_client::Bundle;
use trueup_client::origin::Origin;
use trueup_client::revisions::{ending, history};
use trueup_core::bundle::rollout_status::Ending;
use trueup_core::bundle::{ROLLED_OUT, Resolved, Revision};

use crate::exit::Exit;
use crate::flags::Global;
use crate::output::{self, good, plain, reason, styled};

pub async fn run(global: &Global, name: &str) -> anyhow::Result<Exit> {
    let bundle = global.bundle(name).await?.get().await?;
    let packed = history(&bundle)?;
    let mut revisions: Vec<&Revision> = packed.revisions().collect();
    revisions.reverse();
    let is_current = |revision: &Revision| revision.revision == packed.current.revision;
    if global.is_json() {
        let entry = |kept: &&Revision| {
            let mut entry = json!({
                "revision": kept.revision,
                "createdAt": kept.created_at,
                "objects": kept.objects,
                "restores": kept.restores,
                "current": is_current(kept),
                "outcome": outcome(&bundle, kept),
                "origin": origin(&bundle, kept),
            });
            if let Some(resolved) = resolved(&bundle, kept) {
                entry["source"] = json!(resolved);
            }
            entry
        };
        output::json(&revisions.iter().map(entry).collect::<Vec<_>>());
        return Ok(Exit::Success);
    }
    let row = |kept: &Revision| {
        let restores = kept.restores.map(|number| format!("restores {number}"));
        let made_by = origin(&bundle, kept).and_then(|origin| origin.source);
        let also = resolved(&bundle, kept).filter(|resolved| made_by.as_ref() != Some(resolved));
        let notes: Vec<String> = restores.into_iter().chain(also.map(|it| format!("the content of {it}"))).collect();
        let restores = if notes.is_empty() { String::new() } else { format!("({})", notes.join(", ")) };
        let marker = if is_current(kept) { styled(good(), "current ") } else { plain("") };
        vec![
            plain(kept.revision),
            plain(kept.created_at),
            plain(kept.objects),
            reason(outcome(&bundle, kept).as_deref().unwrap_or("-")),
            plain(origin(&bundle, kept).map_or("-".into(), |origin| origin.to_string())),
            marker.plain(restores),
        ]
    };
    let header = ["REVISION", "DECLARED", "OBJECTS", "OUTCOME", "ORIGIN", "NOTE"];
    output::table(&header, revisions.into_iter().map(row).collect());
    Ok(Exit::Success)
}

fn outcome(bundle: &Bundle, revision: &Revision) -> Option<String> {
    if bundle.revision() == Some(revision) && !bundle.metadata.is_deleting {
        return bundle.status.condition(ROLLED_OUT).filter(|_| bundle.is_observed()).map(|it| it.reason.clone());
    }
    ending(bundle, revision.revision).map(|ending| format!("{ending:?}"))
}

/// The commit whose content a revision has.
fn resolved(bundle: &Bundle, revision: &Revision) -> Option<Resolved> {
    let followed = bundle.followed().filter(|_| bundle.revision() == Some(revision));
    followed.and_then(|it| it.resolved().cloned()).or_else(|| bundle.origins().source_of(revision).cloned())
}

/// The applier notes no origin. Of rollbacks that have none, theirs are those that follow a failure.
fn origin(bundle: &Bundle, revision: &Revision) -> Option<Origin> {
    let before = revision.revision.checked_sub(1).and_then(|before| ending(bundle, before));
    let is_automatic = revision.restores.is_some() && before == Some(Ending::Failed);
    let automatic = || Origin { from: "automatic rollback".into(), ..Origin::default() };
    bundle.origins().of(revision).cloned().or_else(|| is_automatic.then(automatic))
}
