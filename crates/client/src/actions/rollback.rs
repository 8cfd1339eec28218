//! Declares an earlier revision again.

use anyhow::{Context, anyhow, bail};
use jiff::Timestamp;
use trueup_core::bundle::rollout_status::Ending;
use trueup_core::bundle::{PINNED, Revision};
use trueup_core::model::spec_patch;

use crate::publish::Published;
use crate::{Bundle, Handle, origin, revisions};

/// Publishes the revision `number` as a new one. Without a number, it is the last that is not known to have failed.
///
/// A Bundle that has a source is pinned.
pub async fn roll_back(handle: &Handle, number: Option<u64>) -> anyhow::Result<Published> {
    roll_back_if(handle, number, |_| Ok(())).await
}

/// `check` gets the Bundle as it is just before the write.
pub(super) async fn roll_back_if(
    handle: &Handle,
    number: Option<u64>,
    check: impl Fn(&Bundle) -> anyhow::Result<()>,
) -> anyhow::Result<Published> {
    let seen = handle.get().await?;
    let number = number.map_or_else(|| last_good(&seen), Ok)?;
    let objects = revisions::read(handle, revisions::find(&seen, number)?).await?;
    let objects = objects.map_err(|why| anyhow!("revision {number} cannot be restored: {why}"))?;
    let old_objects = revisions::read_current(handle, &seen).await?.ok();

    let origin = origin::of_user(handle, "rollback").await;
    // The revision is looked up again at the write, so its Secrets cannot have been deleted meanwhile.
    let restore = |bundle: Option<&Bundle>| {
        let bundle = bundle.context("the Bundle was deleted meanwhile")?;
        check(bundle)?;
        revisions::find(bundle, number)?;
        let spec = spec_patch::restoring(&bundle.stored_spec()?, &bundle.status, number, Timestamp::now());
        let mut change = origin::noted(&origin, spec.context("the Bundle's revisions cannot be read")?, Some(bundle))?;
        if let Some(source) = &bundle.spec.source {
            change.annotations[PINNED] = source.fingerprint().into();
        }
        Ok(change)
    };
    let written = handle.write(restore).await?;
    Ok(Published::new_revision(handle, written, old_objects, &objects, Vec::new()).await)
}

pub(super) fn last_good(bundle: &Bundle) -> anyhow::Result<u64> {
    let earlier = &revisions::history(bundle)?.earlier;
    let is_bad = |kept: &Revision| revisions::ending(bundle, kept.revision).is_some_and(Ending::is_bad);
    match earlier.iter().find(|kept| !is_bad(kept)) {
        Some(good) => Ok(good.revision),
        None if earlier.is_empty() => bail!("{} has no earlier revision to roll back to", bundle.id()),
        None => bail!(
            "each earlier revision of {} has failed or was held back; `trueup history {}` lists them, and --to-revision restores one all the same",
            bundle.id(),
            bundle.metadata.name
        ),
    }
}
