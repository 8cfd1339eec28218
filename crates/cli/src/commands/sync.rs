//! `trueup sync`.

use std::time::Instant;

use trueup_client::actions;

use crate::exit::Exit;
use crate::flags::{Global, WaitFlags};
use crate::output;

#[derive(clap::Args)]
pub struct Arguments {
    /// The Bundle
    name: String,
    #[command(flatten)]
    wait: WaitFlags,
}

pub async fn run(global: &Global, Arguments { name, wait }: Arguments) -> anyhow::Result<Exit> {
    let started = Instant::now();
    let handle = global.bundle(&name).await?;
    let bundle = actions::refresh(&handle, &handle.get().await?).await?;
    output::published::follow_and_print(global, &handle, bundle, wait, started).await
}
