//! `trueup run`.

use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;
use trueup_fetcher::{Hook, RendererSettings};
use trueup_gateway::Server;
use trueup_renderer::{Renderer, ServerSettings};
use trueup_runtime::cluster::{Cluster, Request, Url, explain_bundle_error};
use trueup_runtime::telemetry::{self, LogFormat};
use trueup_runtime::{Process, Readiness, Settings, bus, stop_signal};
use trueup_sandbox::Nats;

use crate::exit::Exit;
use crate::flags::Global;

const BUS_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    settings: Settings,
    #[command(flatten)]
    watcher: trueup_watcher::Settings,
    #[command(flatten)]
    gateway: trueup_gateway::Settings,
    #[command(flatten)]
    fetcher: trueup_fetcher::Settings,
    #[command(flatten)]
    renderer: trueup_renderer::Settings,
}

/// The settings of each service, and the ports that are open for it.
pub struct Services {
    pub watcher: trueup_watcher::Settings,
    pub gateway: Server,
    pub fetcher: trueup_fetcher::Settings,
    pub hook: Option<Hook>,
    pub renderer: trueup_renderer::Settings,
}

pub async fn run(global: &Global, arguments: Arguments) -> anyhow::Result<Exit> {
    let Arguments { mut settings, watcher, gateway, fetcher, renderer } = arguments;
    let first_bundle = Request::get(Url::bundles("")).with("limit", "1").metadata_list();
    let cluster = global.connect().await?;
    cluster.send(first_bundle).await.map_err(|error| anyhow!(explain_bundle_error(&error)))?;
    let _telemetry =
        telemetry::start("trueup", if global.is_json() { LogFormat::Json } else { settings.admin.log_format }, "info");
    let stop = stop_signal()?;
    let readiness = Readiness::default();
    let all = Services {
        watcher,
        gateway: Server::bind(gateway).await?,
        hook: Hook::bind(&fetcher).await?,
        fetcher,
        renderer,
    };
    let mut nats = None;
    if settings.bus.nats_url.as_ref().is_none_or(String::is_empty) {
        let private =
            nats.insert(Nats::start().await.context("without --nats-url, trueup starts a NATS server of its own")?);
        settings.bus = bus::Settings { nats_url: Some(private.url.clone()), ..Default::default() };
    }
    readiness.needs("the services");
    let _admin = AbortOnDropHandle::new(readiness.serve(settings.admin.admin_addr, stop.clone()).await?);
    let supervise = async {
        let mut checks = tokio::time::interval(Duration::from_secs(1));
        loop {
            checks.tick().await;
            if !stop.is_cancelled()
                && let Some(nats) = &mut nats
                && nats.server.exit_status().is_some()
            {
                tracing::warn!("the private NATS server has ended, and is being started again");
                nats.server.restart()?;
            }
        }
    };
    tokio::select! {
        ended = services(&cluster, &settings.bus, all, &readiness, &stop) => ended.map(|()| Exit::Success),
        failed = supervise => failed,
    }
}

/// Runs all services until `stop`.
pub async fn services(
    cluster: &Cluster,
    bus: &bus::Settings,
    all: Services,
    readiness: &Readiness,
    stop: &CancellationToken,
) -> anyhow::Result<()> {
    let process = |name| Process::new(name, bus, readiness.scoped(name), stop.clone());
    let (watcher, differ, applier) =
        tokio::try_join!(process(trueup_watcher::NAME), process(trueup_differ::NAME), process(trueup_applier::NAME))?;
    let (gateway, fetcher) = tokio::try_join!(process(trueup_gateway::NAME), process(trueup_fetcher::NAME))?;
    let url = all.gateway.url().to_owned();
    let private = ServerSettings::private();
    let renderer = trueup_renderer::Server::bind(private.clone()).await?;
    let to_renderer = RendererSettings { renderer_url: renderer.url()?, renderer_token: private.renderer_token };
    let connection = differ.bus.clone();
    let announce = async {
        let _ = stop.run_until_cancelled(tokio::time::timeout(BUS_TIMEOUT, connection.connected())).await;
        ensure!(
            connection.is_connected() || stop.is_cancelled(),
            "cannot connect to NATS; start `nats-server`, or leave out --nats-url and TRUEUP_NATS_URL to get a private one"
        );
        readiness.has("the services");
        if stop.run_until_cancelled(readiness.ready()).await.is_some() {
            tracing::info!("ready, with the web page at {url}; Ctrl-C stops trueup and leaves all objects as they are");
        }
        Ok(())
    };
    let services = async {
        tokio::try_join!(
            trueup_watcher::run(watcher, cluster.clone(), all.watcher),
            trueup_differ::run(differ),
            trueup_applier::run(applier, cluster.clone()),
            trueup_gateway::run(gateway, cluster.clone(), all.gateway),
            trueup_fetcher::run(fetcher, cluster.clone(), all.fetcher, to_renderer, all.hook),
            renderer.run(Renderer::new(all.renderer)?, stop.clone()),
            announce
        )?;
        Ok(())
    };
    tokio::select! {
        ended = trueup_runtime::with_grace(stop, services) => ended,
        () = cluster.keep_credentials(readiness) => Ok(()),
    }
}
