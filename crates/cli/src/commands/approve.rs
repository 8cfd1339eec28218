//! `trueup approve`.

use std::time::Instant;

use trueup_client::actions;
use trueup_client::publish::Published;

use crate::exit::Exit;
use crate::flags::{Global, WaitFlags};
use crate::output;

#[derive(clap::Args)]
pub struct Arguments {
    /// The Bundle
    name: String,
    /// Fail unless it is this revision that waits
    #[arg(long, value_name = "NUMBER")]
    revision: Option<u64>,
    #[command(flatten)]
    wait: WaitFlags,
}

pub async fn run(global: &Global, Arguments { name, revision, wait }: Arguments) -> anyhow::Result<Exit> {
    let started = Instant::now();
    let handle = global.bundle(&name).await?;
    let bundle = actions::approve(&handle, revision, wait.timeout).await?;
    if bundle.metadata.is_deleting {
        output::result(
            global,
            &bundle.summary(),
            format_args!("{handle} is being deleted, without its remaining hooks."),
        );
        return Ok(Exit::Success);
    }
    let published = Published { is_new_revision: true, ..Published::unchanged(bundle) };
    output::published::wait_and_print(global, &handle, published, wait, started).await
}
