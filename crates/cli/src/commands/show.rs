//! `trueup show`.

use serde_json::Value;
use trueup_client::preview::changes::masked;
use trueup_client::revisions;

use crate::exit::Exit;
use crate::flags::Global;
use crate::output;

#[derive(clap::Args)]
pub struct Arguments {
    /// The Bundle
    name: String,
    /// The revision [default: the current one]
    #[arg(long, value_name = "NUMBER")]
    revision: Option<u64>,
}

pub async fn run(global: &Global, Arguments { name, revision }: Arguments) -> anyhow::Result<Exit> {
    let handle = global.bundle(&name).await?;
    let documents = revisions::objects_of(&handle, &handle.get().await?, revision).await?;
    let objects = documents.iter().map(|document| document.parse().map(masked)).collect::<Result<Vec<Value>, _>>()?;
    if global.is_json() {
        output::json(&objects);
    } else {
        objects.iter().try_for_each(output::yaml)?;
    }
    Ok(Exit::Success)
}
