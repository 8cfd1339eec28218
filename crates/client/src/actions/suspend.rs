//! Stops and restarts the writes to all objects of a Bundle.

use serde_json::json;

use crate::{Bundle, Handle};

pub async fn suspend(handle: &Handle) -> anyhow::Result<Bundle> {
    handle.update(|_| Ok(json!({"suspend": true}))).await
}

pub async fn resume(handle: &Handle) -> anyhow::Result<Bundle> {
    handle.update(|_| Ok(json!({"suspend": false}))).await
}
