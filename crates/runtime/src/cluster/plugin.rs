//! Runs a kubeconfig's credential plugin.
//!
//! kube would run it once for each thing that it asks, keep a certificate past its end, and wait for ever.

use std::io::{ErrorKind, IsTerminal};
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use jiff::Timestamp;
use kube::config::{ExecConfig, ExecInteractiveMode};
use serde::Deserialize;
use serde_json::json;
use trueup_core::text::line;

/// For a plugin that has no terminal. It may still have opened a browser, in which somebody is logging in.
const TIMEOUT: Duration = Duration::from_secs(120);

/// The status of an ExecCredential.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Issued {
    pub token: Option<String>,
    pub client_certificate_data: Option<String>,
    pub client_key_data: Option<String>,
    pub expiration_timestamp: Option<Timestamp>,
}

pub(super) async fn run(plugin: &ExecConfig) -> anyhow::Result<Issued> {
    let program = plugin.command.as_deref().context("the kubeconfig's credential plugin has no command; correct it")?;
    let name = line(program, 300);
    let is_interactive = plugin.interactive_mode != Some(ExecInteractiveMode::Never) && std::io::stdin().is_terminal();
    ensure!(
        is_interactive || plugin.interactive_mode != Some(ExecInteractiveMode::Always),
        "the credential plugin {name} needs a terminal; set its interactiveMode to IfAvailable"
    );
    let mut spec = json!({"interactive": is_interactive});
    if let Some(cluster) = &plugin.cluster {
        spec["cluster"] = json!(cluster);
    }
    let info = json!({"apiVersion": plugin.api_version, "kind": "ExecCredential", "spec": spec});

    let mut command = tokio::process::Command::new(program);
    command.args(plugin.args.iter().flatten()).env("KUBERNETES_EXEC_INFO", info.to_string()).kill_on_drop(true);
    command.envs(plugin.env.iter().flatten().filter_map(|variable| variable.get("name").zip(variable.get("value"))));
    command.stdin(if is_interactive { Stdio::inherit() } else { Stdio::null() }).stdout(Stdio::piped());
    let child = command.spawn().map_err(|error| match (error.kind(), &plugin.install_hint) {
        (ErrorKind::NotFound, Some(hint)) => {
            anyhow!("the credential plugin {name} is not installed: {}", line(hint, 600))
        }
        (ErrorKind::NotFound, None) => {
            anyhow!("the credential plugin {name} is not installed; install it, or put it on PATH")
        }
        _ => anyhow!("cannot start the credential plugin {name}: {error}"),
    })?;
    let patience = if is_interactive { Duration::MAX } else { TIMEOUT };
    let output = tokio::time::timeout(patience, child.wait_with_output()).await;
    let output = output.map_err(|_| anyhow!("the credential plugin {name} has not answered in {TIMEOUT:?}"))??;
    ensure!(output.status.success(), "the credential plugin {name} has failed ({}); log in again", output.status);
    // The parser's message could quote a credential.
    read(&output.stdout).with_context(|| format!("the credential plugin {name} has printed no valid ExecCredential"))
}

fn read(printed: &[u8]) -> Option<Issued> {
    let mut issued = None;
    let reading = trueup_core::manifest::Reader::default().read(printed, |_, credential| {
        issued = Issued::deserialize(&credential["status"]).ok();
        Ok(())
    });
    reading.ok().and(issued).filter(|issued| issued.token.is_some() || issued.client_certificate_data.is_some())
}
