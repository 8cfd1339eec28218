//! `trueup rollback`.

use std::time::Instant;

use trueup_client::actions;

use crate::exit::Exit;
use crate::flags::{Global, WaitFlags};
use crate::output;

#[derive(clap::Args)]
pub struct Arguments {
    /// The Bundle
    name: String,
    /// The revision to restore [default: the last earlier one that is not known to have failed]
    #[arg(long, alias = "to", value_name = "NUMBER")]
    to_revision: Option<u64>,
    #[command(flatten)]
    wait: WaitFlags,
}

pub async fn run(global: &Global, Arguments { name, to_revision, wait }: Arguments) -> anyhow::Result<Exit> {
    let started = Instant::now();
    let handle = global.bundle(&name).await?;
    let published = actions::roll_back(&handle, to_revision).await?;
    output::published::wait_and_print(global, &handle, published, wait, started).await
}
