//! `trueup suspend` and `trueup resume`.

use std::time::Duration;

use trueup_client::actions;
use trueup_client::wait::Waited;

use crate::exit::Exit;
use crate::flags::{Global, duration};
use crate::output::option_change::{print, wait_and_print};
use crate::output::progress;

#[derive(clap::Args)]
pub struct Arguments {
    /// The Bundle
    name: String,
    /// How long to wait until it is in force
    #[arg(long, default_value = "30s", value_parser = duration, value_name = "DURATION")]
    timeout: Duration,
}

pub async fn suspend(global: &Global, Arguments { name, timeout }: Arguments) -> anyhow::Result<Exit> {
    let handle = global.bundle(&name).await?;
    let written = actions::suspend(&handle).await?;
    let done = format!("{handle} is suspended: none of its objects is written until `trueup resume`.");
    wait_and_print(global, &handle, written, timeout, done).await
}

pub async fn resume(global: &Global, Arguments { name, timeout }: Arguments) -> anyhow::Result<Exit> {
    let handle = global.bundle(&name).await?;
    let written = actions::resume(&handle).await?;
    let done = format!("{handle} is resumed.");
    if written.followed().is_none_or(|followed| followed.state().has_content) {
        return wait_and_print(global, &handle, written, timeout, done).await;
    }
    match progress::wait_for_source(&handle, written, timeout).await? {
        Waited { bundle, failure: None } => wait_and_print(global, &handle, bundle, timeout, done).await,
        failed => Ok(print(global, failed, done)),
    }
}
