//! Ends a Bundle's back-offs, and has the services confirm its status.

use anyhow::{Context, anyhow};
use jiff::Timestamp;
use serde_json::json;
use trueup_core::bundle::{CONFIRMING, REFRESH};
use trueup_runtime::cluster::{Item, Request, explain_bundle_error};

use crate::bundle::UNREADABLE;
use crate::{Bundle, Handle, MANAGER};

/// Sets the annotation `trueup.dev/refresh` to a value that it has never had.
pub async fn refresh(handle: &Handle, bundle: &Bundle) -> anyhow::Result<Bundle> {
    annotate(handle, bundle, "").await
}

/// The same, but it runs no failed hook again.
pub(crate) async fn confirm(handle: &Handle, bundle: &Bundle) -> anyhow::Result<Bundle> {
    annotate(handle, bundle, CONFIRMING).await
}

pub(crate) fn new_refresh(prefix: &str) -> String {
    format!("{prefix}{:.0}-{:08x}", Timestamp::now(), rand::random::<u32>())
}

async fn annotate(handle: &Handle, bundle: &Bundle, prefix: &str) -> anyhow::Result<Bundle> {
    let value = new_refresh(prefix);
    let patch = json!({"metadata": {"uid": bundle.metadata.uid, "annotations": {REFRESH: value}}});
    let written = handle.cluster.send(Request::merge_patch(handle.url(), &patch).manager(MANAGER)).await;
    let written = written.map_err(|error| anyhow!(explain_bundle_error(&error)));
    let json = written.with_context(|| format!("cannot ask for the status of {handle} to be confirmed"))?;
    Bundle::read(&Item::new(json).context(UNREADABLE)?)
}
