//! What a Bundle that is in sync expects of services that have just started.

use std::cell::RefCell;

use anyhow::{Result, ensure};
use serde_json::Value;
use trueup_core::kubernetes::object::{items, text};

use crate::{Audit, Call, Space, eventually};

/// Expects that the restarted services check each object of a Bundle, and write to none.
///
/// `since_restart` is the position in `audit` at which no service was running.
pub async fn expect_no_write(space: &Space, bundle: &str, audit: &RefCell<Audit>, since_restart: usize) -> Result<()> {
    let calls = || -> Result<Vec<Call>> {
        let mut audit = audit.borrow_mut();
        Ok(audit.calls()?[since_restart..].iter().filter(|call| call.concerns(&space.namespace)).cloned().collect())
    };
    let status = space.status(bundle).await?;
    // A Job that has run and is gone is not sent to the server again.
    let is_job_with_ttl = |object: &Value| {
        items(&status["jobs"]).iter().any(|job| job["kind"] == object["kind"] && job["name"] == object["name"])
    };
    // Only a declared object has a health. One that is merely kept needs no request.
    let is_checked = |object: &&Value| object["health"].is_string() && !is_job_with_ttl(object);
    eventually(async || {
        let calls = calls()?;
        for object in items(&status["objects"]).iter().filter(is_checked) {
            let is_for_it = |call: &Call| {
                call.target.name == text(&object["name"])
                    && call.target.api_group == text(&object["group"])
                    && !call.account.is_empty()
            };
            ensure!(calls.iter().any(is_for_it), "the restarted services have not checked {object}");
        }
        Ok(())
    })
    .await?;
    space.quiet(bundle).await?;
    let writes: Vec<Call> = calls()?.into_iter().filter(Call::is_object_write).collect();
    ensure!(writes.is_empty(), "a restart has written to objects that were in sync: {writes:#?}");
    Ok(())
}
