//! Waits and errors that are common to the steps of an administrator.

use std::time::Duration;

use anyhow::{anyhow, bail};
use trueup_runtime::cluster::Error;

pub fn explain(error: Error) -> anyhow::Error {
    if error.code() == Some(403) {
        anyhow!("{error}; this needs an administrator's RBAC permissions; choose such a user with --context")
    } else {
        error.into()
    }
}

/// Asks `is_done` for about a minute, and then fails with `timeout_message`.
pub async fn poll(timeout_message: &str, is_done: impl AsyncFn() -> Result<bool, Error>) -> anyhow::Result<()> {
    for _ in 0..600 {
        if is_done().await.map_err(explain)? {
            return Ok(());
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    bail!("timed out: {timeout_message}")
}
