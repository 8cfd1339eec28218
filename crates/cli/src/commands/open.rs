//! `trueup open`.

use std::process::{Command, Stdio};

use anyhow::{anyhow, ensure};
use serde_json::json;
use trueup_client::inspect::may_watch;
use trueup_core::bundle::{GROUP, PLURAL};
use trueup_gateway::{Server, Settings};
use trueup_runtime::cluster::{Request, Url, explain_bundle_error};
use trueup_sandbox::Folder;

use crate::exit::Exit;
use crate::flags::Global;
use crate::output;

#[derive(clap::Args)]
pub struct Arguments {
    /// The Bundle to show first
    name: Option<String>,
    /// The port on 127.0.0.1 [default: a free one]
    #[arg(long, default_value_t = 0, hide_default_value = true)]
    port: u16,
    /// Only print the link
    #[arg(long)]
    no_browser: bool,
}

pub async fn run(global: &Global, Arguments { name, port, no_browser }: Arguments) -> anyhow::Result<Exit> {
    let cluster = global.connect().await?;
    let of_all = may_watch(&cluster, GROUP, PLURAL, "").await?;
    let own = global.namespace(&cluster);
    let namespace = if of_all { "" } else { &own };
    let listed = cluster.send(Request::get(Url::bundles(namespace)).with("limit", "1").metadata_list()).await;
    listed.map_err(|error| anyhow!(explain_bundle_error(&error)))?;
    ensure!(
        may_watch(&cluster, GROUP, PLURAL, namespace).await?,
        "you may not watch {PLURAL}.{GROUP} in the namespace {own}; ask for a role with that RBAC permission"
    );
    let mut view = String::new();
    if let Some(name) = name {
        let id = global.bundle(&name).await?.get().await?.id();
        view = format!("&view=/{}/{}", id.namespace, id.name);
    }
    let server =
        Server::bind(Settings { gateway_addr: Some(([127, 0, 0, 1], port).into()), ..Settings::default() }).await?;
    let secret = trueup_sandbox::random_secret();
    let stop = trueup_runtime::stop_signal()?;
    let link = format!("{}/#token={secret}{view}", server.url());
    output::result(global, &json!({"url": link}), &link);
    output::note("Whoever has this link acts as you, until Ctrl-C.");
    let folder = Folder::new()?;
    if !no_browser && let Err(error) = show(&link, &folder) {
        output::note(format_args!("No browser has been started ({error}); open the link yourself."));
    }
    trueup_gateway::run_for_user(cluster, namespace, server, secret, stop).await.map(|()| Exit::Success)
}

/// Other users of this machine can read a program's arguments, so the browser gets the link from a private file.
fn show(link: &str, folder: &Folder) -> anyhow::Result<()> {
    std::fs::set_permissions(folder.path(), std::os::unix::fs::PermissionsExt::from_mode(0o700))?;
    let page = folder.write(
        "open.html",
        format!("<meta http-equiv=\"refresh\" content=\"0;url={}\">", link.replace('&', "&amp;")),
    )?;
    let by_default = if cfg!(target_os = "macos") { "open" } else { "xdg-open" };
    let browser = std::env::var_os("BROWSER").filter(|browser| !browser.is_empty()).unwrap_or(by_default.into());
    let mut child =
        Command::new(browser).arg(page).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
    std::thread::spawn(move || child.wait());
    Ok(())
}
