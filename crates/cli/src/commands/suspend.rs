//! `trueup suspend` and `trueup resume`.

use std::time::Duration;

use serde_json::json;
use trueup_client::{Bundle, Handle};

use crate::arguments::{Global, duration};
use crate::wait::{Goal, Waited, wait};
use crate::{Ending, output};

#[derive(clap::Args)]
pub struct Arguments {
    /// The Bundle
    name: String,
    /// How long to wait until it is in force
    #[arg(long, default_value = "30s", value_parser = duration, value_name = "DURATION")]
    timeout: Duration,
}

pub async fn run(global: &Global, Arguments { name, timeout }: Arguments, suspend: bool) -> anyhow::Result<Ending> {
    let handle = global.bundle(&name).await?;
    let written = handle.update(|_| Ok(json!({"suspend": suspend}))).await?;
    let state = if suspend { "suspended: none of its objects is written until `trueup resume`" } else { "resumed" };
    confirm(global, &handle, written, timeout, format!("{handle} is {state}.")).await
}

/// Waits until a change to the options is in force, and then says `done`.
pub async fn confirm(
    global: &Global,
    handle: &Handle,
    written: Bundle,
    timeout: Duration,
    done: String,
) -> anyhow::Result<Ending> {
    let Waited { bundle, failure } = wait(handle, written, Goal::Observed, timeout).await?;
    let mut summary = bundle.summary();
    summary["failure"] = json!(failure);
    output::result(
        global,
        &summary,
        failure.as_ref().map_or(done, |why| format!("The change is stored, but not yet in force: {why}")),
    );
    Ok(Ending::fine_if(failure.is_none()))
}
