//! A page that stays open and idle while things fail behind it. It is reached over TLS, through nginx.

use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::json;
use trueup_e2e::browser::Browser;
use trueup_e2e::https::pair_of;
use trueup_e2e::{GATEWAY, World, config_maps, eventually};
use trueup_sandbox::{Server, free_port, tool};

use crate::gateway::Client;

const LIVE: &str = "body:not(.stale) #connection[data-state=live]";

/// Its buffering is as it is by default.
async fn nginx(world: &World, gateway: u16) -> Result<(Server, u16)> {
    let (port, pair, folder) = (free_port()?, pair_of(&world.control_plane), world.folder.path());
    let places =
        ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map(|it| format!("{it}_temp_path {it};")).concat();
    let config = format!(
        "daemon off; master_process off; pid nginx.pid; events {{}}
        http {{ access_log off; {places} server {{
            listen 127.0.0.1:{port} ssl; ssl_certificate {}; ssl_certificate_key {};
            location /trueup/ {{ proxy_pass http://127.0.0.1:{gateway}/; }}
        }} }}",
        pair.certificate.display(),
        pair.key.display()
    );
    let mut command = Command::new(tool("nginx")?);
    command.args(["-e", "stderr", "-p"]).arg(folder).arg("-c").arg(world.folder.write("nginx.conf", config)?);
    let server = Server::start(command, folder.join("nginx.log"))?;
    eventually(async || tokio::net::TcpStream::connect(("127.0.0.1", port)).await.with_context(|| server.log()))
        .await?;
    Ok((server, port))
}

#[tokio::test]
async fn an_idle_page_says_what_is_not_known_and_recovers_by_itself() -> Result<()> {
    let mut world = World::start().await?;
    let gateway = world.add_service(GATEWAY, &[])?.gateway_port;
    let shop = world.space("shop").await?;
    shop.trueup("apply app -f -").objects(&config_maps(150)).ok().await?;
    let (token, (_nginx, port)) = (world.reader_of("shop").await?, nginx(&world, gateway).await?);
    let browser = Browser::start().await?;
    let page = format!("https://127.0.0.1:{port}/trueup/");
    browser.open(&format!("{page}#token={token}")).await?;
    browser.shows("[data-bundle='shop/app']", &["Ready"]).await?;
    browser.shows(LIVE, &["Live"]).await?;

    let mut stream = Client::new(gateway, &token).follow(&world)?;
    eventually(async || stream.log().contains("Synced").then_some(()).with_context(|| stream.log())).await?;
    shop.kubectl("delete rolebinding reader").ok().await?;
    browser.shows(".stale #doubts", &["may not list bundles.trueup.dev in the namespace shop", "since"]).await?;
    browser.shows("#view", &["No Bundles that you may see"]).await?;
    eventually(async || stream.exit_status().context("a stream outlasts its permission")).await?;
    ensure!(stream.log().contains("PermissionDenied"), "{}", stream.log());
    shop.kubectl("create rolebinding reader --role=reader --serviceaccount=shop:reader").ok().await?;
    browser.shows("[data-bundle='shop/app']", &["Ready"]).await?;
    browser.shows(LIVE, &[]).await?;

    world.services[2].stop().await?;
    browser.shows(".stale #doubts", &["No applier runs", "since"]).await?;
    world.services[1].stop().await?;
    browser.go("/shop/app").await?;
    browser.shows("#view", &["No differ answered"]).await?;
    browser.shows("#connection[data-state=unattended]", &["Out of date"]).await?;
    browser.shows(".stale #doubts", &["No differ answers"]).await?;
    world.services[1].server.restart()?;
    world.services[2].server.restart()?;
    browser.shows("#range", &["100 of 150"]).await?;
    browser.shows(LIVE, &[]).await?;

    browser.resize(390, 800).await?;
    browser.evaluate("scrollTo(0, 2500)").await?;
    world.services[3].stop().await?;
    browser.has_in_view(".stale #doubts li").await?;
    browser.screenshots("phone-stale").await?;
    browser.click("#to-timeline").await?;
    browser.has_in_view("#timeline-title").await?;
    world.services[3].server.restart()?;
    browser.shows(LIVE, &[]).await?;

    world.control_plane.api_server.kill();
    browser.shows(".stale #doubts", &["cluster", "since"]).await?;
    browser.open(&format!("{page}#token=wrong")).await?;
    browser.shows("#sign-in-form #sign-in-error", &["cluster"]).await?;
    let shown = browser.evaluate("document.body.innerText").await?;
    ensure!(!["Loading", "`", "Sign out", "out of date"].iter().any(|it| shown.to_string().contains(it)), "{shown}");
    browser.screenshots("sign-in").await?;
    ensure!(browser.evaluate("document.querySelectorAll('#doubts li').length").await? == json!(0));
    browser.close().await
}
