//! `trueup install`.

use serde_json::json;
use trueup_client::installation;
use trueup_core::bundle::CRD_NAME;
use trueup_core::model::seal;

use crate::exit::Exit;
use crate::flags::Global;
use crate::output;

pub async fn run(global: &Global) -> anyhow::Result<Exit> {
    let warnings = installation::install(&global.connect().await?).await?;
    output::warn(&warnings);
    output::result(
        global,
        &json!({"crd": CRD_NAME, "namespace": seal::NAMESPACE}),
        "trueup is installed. Next: `trueup grant` for a namespace's ServiceAccount, and `trueup run` for the services.",
    );
    Ok(Exit::Success)
}
