//! Declares an earlier revision again.

use anyhow::{Context, anyhow};
use jiff::Timestamp;
use trueup_core::bundle::Revision;

use crate::publish::Published;
use crate::{Bundle, Handle, patch, revisions};

/// Publishes the revision `number` as a new one. Without a number, it is the one before the current revision.
pub async fn roll_back(handle: &Handle, number: Option<u64>) -> anyhow::Result<Published> {
    let seen = handle.get().await?;
    let previous = revisions::history(&seen)?.earlier.first().map(|previous| previous.revision);
    let number = number.or(previous).with_context(|| format!("{handle} has no earlier revision to roll back to"))?;
    let objects = revisions::read(handle, find_revision(&seen, number)?).await?;
    let objects = objects.map_err(|why| anyhow!("revision {number} cannot be restored: {why}"))?;
    let old_objects = revisions::read_current(handle, &seen).await?.ok();

    let created_at = Timestamp::now().round(jiff::Unit::Second)?;
    // The revision is looked up again at the write, so its Secrets cannot have been deleted meanwhile.
    let restore = |bundle: Option<&Bundle>| {
        let bundle = bundle.context("the Bundle was deleted meanwhile")?;
        let restored = find_revision(bundle, number)?.clone();
        patch::next_revision(Some(bundle), Revision { created_at, restores: Some(number), ..restored })
    };
    let written = handle.write(restore).await?;
    Ok(Published::new_revision(handle, written, old_objects, &objects, Vec::new()).await)
}

fn find_revision(bundle: &Bundle, number: u64) -> anyhow::Result<&Revision> {
    revisions::history(bundle)?.revisions().find(|kept| kept.revision == number).with_context(|| {
        let name = &bundle.metadata.name;
        format!("{} has no revision {number}; `trueup history {name}` lists those that are kept", bundle.id())
    })
}
