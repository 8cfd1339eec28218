//! `trueup history`.

use serde_json::json;
use trueup_client::Bundle;
use trueup_client::origin::Origin;
use trueup_client::revisions::{ending, history};
use trueup_core::bundle::rollout_status::Ending;
use trueup_core::bundle::{ROLLED_OUT, Revision};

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
            json!({
                "revision": kept.revision,
                "createdAt": kept.created_at,
                "objects": kept.objects,
                "restores": kept.restores,
                "current": is_current(kept),
                "outcome": outcome(&bundle, kept),
                "origin": origin(&bundle, kept),
            })
        };
        output::json(&revisions.iter().map(entry).collect::<Vec<_>>());
        return Ok(Exit::Success);
    }
    let row = |kept: &Revision| {
        let restores = kept.restores.map(|number| format!("(restores {number})")).unwrap_or_default();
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

/// The services note no origin. Of rollbacks that have none, theirs are those that follow a failure.
fn origin(bundle: &Bundle, revision: &Revision) -> Option<Origin> {
    let before = revision.revision.checked_sub(1).and_then(|before| ending(bundle, before));
    let is_automatic = revision.restores.is_some() && before == Some(Ending::Failed);
    let automatic = || Origin { from: "automatic rollback".into(), by: String::new() };
    Origin::of(bundle, revision).or_else(|| is_automatic.then(automatic))
}
