//! `trueup history` and `trueup rollback`.

use anyhow::{Context, anyhow};
use jiff::Timestamp;
use serde_json::json;
use tokio::time::Instant;
use trueup_client::{Bundle, packed_spec};
use trueup_core::bundle::{Packed, Revision};
use trueup_core::model::revision;

use super::release::Release;
use crate::Ending;
use crate::arguments::Global;
use crate::output::{self, good, plain, styled};
use crate::wait::Waiting;

#[derive(clap::Args)]
pub struct Arguments {
    /// The Bundle
    name: String,
    /// The revision to restore [default: the one before the current one]
    #[arg(long, alias = "to", value_name = "NUMBER")]
    to_revision: Option<u64>,
    #[command(flatten)]
    waiting: Waiting,
}

fn history(bundle: &Bundle) -> anyhow::Result<&Packed> {
    bundle.spec.packed.as_ref().with_context(|| {
        format!("the Bundle {} lists its objects inline; only `trueup apply` keeps revisions", bundle.id())
    })
}

pub async fn show(global: &Global, name: &str) -> anyhow::Result<Ending> {
    let bundle = global.bundle(name).await?.get().await?;
    let packed = history(&bundle)?;
    let mut revisions: Vec<&Revision> = packed.revisions().collect();
    revisions.reverse();
    let is_current = |revision: &Revision| revision.revision == packed.current.revision;
    if global.is_json() {
        let entry = |kept: &&Revision| json!({"revision": kept.revision, "createdAt": kept.created_at, "objects": kept.objects, "restores": kept.restores, "current": is_current(kept)});
        output::json(&revisions.iter().map(entry).collect::<Vec<_>>());
        return Ok(Ending::Fine);
    }
    let row = |kept: &Revision| {
        let restores = kept.restores.map(|number| format!("(restores {number})")).unwrap_or_default();
        let note = if is_current(kept) { styled(good(), "current ") } else { plain("") }.plain(restores);
        vec![plain(kept.revision), plain(kept.created_at), plain(kept.objects), note]
    };
    output::table(&["REVISION", "DECLARED", "OBJECTS", "NOTE"], revisions.into_iter().map(row).collect());
    Ok(Ending::Fine)
}

pub async fn roll_back(global: &Global, Arguments { name, to_revision, waiting }: Arguments) -> anyhow::Result<Ending> {
    let (started, handle) = (Instant::now(), global.bundle(&name).await?);
    let seen = handle.get().await?;
    let kept = |packed: &Packed, number: u64| {
        let found = packed.revisions().find(|kept| kept.revision == number).cloned();
        found.with_context(|| {
            format!("{handle} has no revision {number}; `trueup history {name}` lists those that are kept")
        })
    };
    let previous = history(&seen)?.earlier.first().map(|previous| previous.revision);
    let number =
        to_revision.or(previous).with_context(|| format!("{handle} has no earlier revision to roll back to"))?;
    let objects = handle
        .read(&kept(history(&seen)?, number)?)
        .await?
        .map_err(|why| anyhow!("revision {number} cannot be restored: {why}"))?;
    let earlier = handle.content(&seen).await?.ok();

    let created_at = Timestamp::now().round(jiff::Unit::Second)?;
    // The revision is looked up again at the write, so its Secrets cannot have been pushed out meanwhile.
    let restore = async |bundle: Option<&Bundle>| {
        let packed = history(bundle.context("the Bundle was deleted meanwhile")?)?;
        Ok(packed_spec(&revision::advance(
            Some(packed),
            Revision { created_at, restores: Some(number), ..kept(packed, number)? },
        )))
    };
    let (before, written) = handle.write(restore).await?;
    Release { before, written, earlier, objects }.conclude(global, &handle, waiting, started).await
}
