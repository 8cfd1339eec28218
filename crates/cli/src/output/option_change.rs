//! Waits for a change to a Bundle's options to take effect, and says whether it has.

use std::time::Duration;

use serde_json::json;
use trueup_client::wait::{Goal, Waited};
use trueup_client::{Bundle, Handle};

use super::progress;
use super::text::result;
use crate::exit::Exit;
use crate::flags::Global;

/// `done` is printed once the services have seen the change.
pub async fn wait_and_print(
    global: &Global,
    handle: &Handle,
    written: Bundle,
    timeout: Duration,
    done: String,
) -> anyhow::Result<Exit> {
    Ok(print(global, progress::wait(handle, written, Goal::Observed, timeout).await?, done))
}

pub fn print(global: &Global, Waited { bundle, failure }: Waited, done: String) -> Exit {
    let mut summary = bundle.summary();
    summary["failure"] = json!(failure.as_ref().map(ToString::to_string));
    let text = match &failure {
        Some(failure) => format!("The change is stored, but not yet in force: {failure}"),
        None => done,
    };
    result(global, &summary, text);
    Exit::success_if(failure.is_none())
}
