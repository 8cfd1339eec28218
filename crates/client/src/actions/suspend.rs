//! Stops and restarts the writes to all objects of a Bundle.

use anyhow::Context;
use serde_json::json;
use trueup_core::bundle::PINNED;

use crate::handle::Change;
use crate::{Bundle, Handle};

pub async fn suspend(handle: &Handle) -> anyhow::Result<Bundle> {
    handle.update(|_| Ok(json!({"suspend": true}))).await
}

/// It also has a pinned Bundle follow its source again.
pub async fn resume(handle: &Handle) -> anyhow::Result<Bundle> {
    let change = |bundle: Option<&Bundle>| {
        bundle.with_context(|| handle.not_found())?;
        Ok(Change { spec: json!({"suspend": false}), annotations: json!({PINNED: null}) })
    };
    Ok(handle.write(change).await?.after)
}
