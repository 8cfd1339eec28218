//! Waits until the fetcher has answered for a Bundle's source.

use std::ops::ControlFlow::{self, Break, Continue};
use std::time::Duration;

use tokio::time::Instant;
use trueup_core::bundle::SourceReason;

use super::{Failure, Obstacle, Waited, follow};
use crate::{Bundle, Handle};

/// Waits until the Bundle has what its source gave after `written`. Only a server that is down is waited out.
pub async fn wait_for_source(
    handle: &Handle,
    written: Bundle,
    timeout: Duration,
    on_status: impl FnMut(&Bundle, Option<&Obstacle>),
) -> anyhow::Result<Waited> {
    follow(handle, written, Instant::now(), timeout, judge, on_status).await
}

fn judge(bundle: &Bundle) -> ControlFlow<Option<Failure>, Obstacle> {
    let Some(state) = bundle.followed().map(|followed| followed.state()) else { return Break(None) };
    match state.reason {
        _ if state.refreshed.as_deref() != bundle.refresh() => {
            let why = "the fetcher has not answered yet; check that it is running, or start it with `trueup run`";
            Continue(Obstacle::Source(SourceReason::Fetching, why.into()))
        }
        SourceReason::Current => Break(None),
        SourceReason::Pinned if state.has_content => Break(None),
        SourceReason::Fetching | SourceReason::Unreachable => Continue(Obstacle::Source(state.reason, state.message)),
        reason => Break(Some(Failure::Source(reason, state.message))),
    }
}
