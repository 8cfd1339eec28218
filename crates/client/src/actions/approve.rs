//! Lets a rollout go on that waits for approval.

use std::time::Duration;

use anyhow::{Context, bail, ensure};
use serde_json::json;
use trueup_core::bundle::rollout_status::{Rollout, Step, Trigger};
use trueup_core::bundle::{APPROVED, ROLLED_OUT};

use crate::handle::Change;
use crate::wait::{self, Goal};
use crate::{Bundle, Handle};

/// Approves the rollout that waits. With `revision`, it fails if that is of another one.
///
/// It first waits for up to `timeout` until the services have checked what is declared.
pub async fn approve(handle: &Handle, revision: Option<u64>, timeout: Duration) -> anyhow::Result<Bundle> {
    approve_if(handle, timeout, |bundle| check_revision(bundle, revision)).await
}

/// `check` gets the Bundle as it is at first, and just before the write.
pub(super) async fn approve_if(
    handle: &Handle,
    timeout: Duration,
    check: impl Fn(&Bundle) -> anyhow::Result<()>,
) -> anyhow::Result<Bundle> {
    let mut seen = handle.get().await?;
    check(&seen)?;
    if !seen.is_checked() {
        let waited = wait::wait(handle, seen, Goal::Checked, timeout, |_, _| {}).await?;
        if let Some(failure) = waited.failure {
            bail!("nothing was approved: {failure}");
        }
        seen = waited.bundle;
    }
    let id = awaiting(&seen)?.id.clone();
    let approval = |bundle: Option<&Bundle>| {
        let bundle = bundle.context("the Bundle was deleted meanwhile")?;
        check(bundle)?;
        let is_same = bundle.is_observed() && bundle.rollout().is_some_and(|rollout| rollout.id == id);
        ensure!(is_same, "{handle} has changed meanwhile, so nothing was approved; look at it again");
        Ok(Change { spec: json!({}), annotations: json!({APPROVED: id}) })
    };
    Ok(handle.write(approval).await?.after)
}

fn check_revision(bundle: &Bundle, wanted: Option<u64>) -> anyhow::Result<()> {
    let Some(wanted) = wanted else { return Ok(()) };
    let declared = crate::revisions::history(bundle)?.current.revision;
    ensure!(
        declared == wanted,
        "{} declares revision {declared}, and not {wanted}, so nothing was approved; `trueup diff {}` shows what that changes",
        bundle.id(),
        bundle.metadata.name
    );
    Ok(())
}

/// A deletion can be approved too, which gives up its hooks.
pub(super) fn awaiting(bundle: &Bundle) -> anyhow::Result<&Rollout> {
    let is_declared = |rollout: &Rollout| rollout.last_generation == bundle.metadata.generation;
    let waits = |rollout: &&Rollout| match rollout.trigger {
        Trigger::Deletion => rollout.step != Step::Done,
        _ => rollout.step == Step::Approve && is_declared(rollout),
    };
    bundle.rollout().filter(waits).with_context(|| {
        let state = bundle.status.condition(ROLLED_OUT).map(|condition| format!(": {}", condition.message));
        format!("nothing of {} waits for approval{}", bundle.id(), state.unwrap_or_default())
    })
}
