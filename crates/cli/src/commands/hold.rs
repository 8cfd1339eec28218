//! `trueup hold`.

use std::time::Duration;

use anyhow::Context;
use jiff::{RoundMode, Timestamp, TimestampRound, Unit};
use trueup_client::actions::{self, HoldTarget};

use crate::exit::Exit;
use crate::flags::{Global, duration};
use crate::output::option_change::wait_and_print;

#[derive(clap::Args)]
pub struct Arguments {
    /// The object, as kubectl names it, in the namespace that -n gives
    #[arg(value_name = "KIND/NAME")]
    object: String,
    /// How long the hold lasts
    #[arg(long = "for", default_value = "30m", value_parser = duration, value_name = "DURATION")]
    length: Duration,
    /// End the hold now
    #[arg(long, conflicts_with = "length")]
    release: bool,
    /// The Bundle, for an object that does not exist [default: the one that the object's tracking names]
    #[arg(long, value_name = "[NAMESPACE/]NAME")]
    bundle: Option<String>,
    /// How long to wait until it is in force
    #[arg(long, default_value = "30s", value_parser = duration, value_name = "DURATION")]
    timeout: Duration,
}

pub async fn run(
    global: &Global,
    Arguments { object, length, release, bundle, timeout }: Arguments,
) -> anyhow::Result<Exit> {
    let (kind, name) = object
        .split_once('/')
        .filter(|(_, name)| !name.is_empty())
        .context("name the object as KIND/NAME, such as deployment/web")?;
    let cluster = global.connect().await?;
    let namespace = global.namespace(&cluster);
    let target = HoldTarget::find(cluster, &namespace, kind, name, bundle.as_deref()).await?;
    let HoldTarget { object, handle, .. } = &target;
    if release {
        let written = actions::end_hold(&target).await?;
        return wait_and_print(global, handle, written, timeout, format!("{object} is no longer held.")).await;
    }
    let until =
        (Timestamp::now() + length).round(TimestampRound::new().smallest(Unit::Second).mode(RoundMode::Ceil))?;
    let written = actions::hold(&target, until).await?;
    let done = format!("{object} is held until {until}. After that, {handle} undoes what is not declared.");
    wait_and_print(global, handle, written, timeout, done).await
}
