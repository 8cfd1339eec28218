//! What a Bundle that is in sync expects of services that have just started.

use std::cell::RefCell;

use anyhow::{Result, ensure};

use crate::{Audit, Call, Space};

/// Expects that the restarted services find a Bundle in sync, and write to none of its objects.
///
/// `since_restart` is the position in `audit` at which no service was running.
pub async fn expect_no_write(space: &Space, bundle: &str, audit: &RefCell<Audit>, since_restart: usize) -> Result<()> {
    space.confirmed(bundle).await?;
    space.quiet(bundle).await?;
    let mut audit = audit.borrow_mut();
    let calls = audit.calls()?[since_restart..].iter();
    let writes: Vec<&Call> = calls.filter(|call| call.concerns(&space.namespace) && call.is_object_write()).collect();
    ensure!(writes.is_empty(), "a restart has written to objects that were in sync: {writes:#?}");
    Ok(())
}
