//! A server runs these operations in spawned tasks. This file stops compiling if one of them is no longer `Send`.

use std::time::Duration;

use trueup_client::actions::{self, HoldTarget};
use trueup_client::publish::{self, OptionChanges};
use trueup_client::wait::{self, Goal};
use trueup_client::{Bundle, Handle};

#[expect(dead_code, reason = "the compiler makes the check")]
fn operations_are_send(handle: Handle, bundle: Bundle) {
    tokio::spawn(async move {
        publish::publish(&handle, Some(&bundle), &[], &OptionChanges::default(), "").await?;
        let target = HoldTarget::find(handle.cluster.clone(), "shop", "deployment", "web", None).await?;
        actions::hold(&target, jiff::Timestamp::MAX).await?;
        actions::suspend(&handle).await?;
        actions::roll_back(&handle, None).await?;
        actions::delete(&handle, None).await?.inventory.remains(&bundle).await;
        trueup_client::strays::find(&handle.cluster, "").await?;
        wait::wait(&handle, bundle, Goal::Deleted, Duration::ZERO, |_, _| {}).await?;
        anyhow::Ok(())
    });
}
