//! The fetcher: follows the sources of Bundles, and stores what they declare as revisions. It runs no tool.
//!
//! `active` gives each Bundle that has a source a `follower`. Followers share the polls of a repository in `remotes`,
//! the Secrets and ConfigMaps in `inputs`, and how far each has come in `boards`. This file decides whether this replica
//! is the active one.

mod active;
mod boards;
mod clock;
mod follower;
mod hook;
mod inputs;
mod remotes;
mod renderer;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;
use tracing::{Instrument, info_span};
use trueup_core::source::allowed::AllowedUrl;
use trueup_proto::subject;
use trueup_runtime::bus::Peers;
use trueup_runtime::cluster::{Cluster, Need, Url};
use trueup_runtime::metrics::{FETCHER_ACTIVE, PLAIN};
use trueup_runtime::{Process, Readiness, WeakMap};

pub use self::hook::Hook;
use self::hook::Push;
use self::renderer::Renderer;

pub const NAME: &str = "trueup-fetcher";

const PROBE_INTERVAL: Duration = Duration::from_secs(2);

#[derive(Debug, Clone, Default, clap::Args)]
#[group(id = "fetcher")]
pub struct Settings {
    /// Where to serve POST /hook, which has sources polled at once. Port 0 picks a free one, which is logged
    #[arg(long, env = "TRUEUP_HOOK_ADDR", value_name = "HOST:PORT")]
    pub hook_addr: Option<SocketAddr>,
    /// The hook's secret, which it needs unless it is on loopback
    #[arg(long, env = "TRUEUP_HOOK_TOKEN", hide_env_values = true, value_name = "TOKEN")]
    pub hook_token: Option<String>,
    /// The URLs that a namespace, or * for each, may follow. Without this there is no limit
    #[arg(long, env = "TRUEUP_ALLOWED_URLS", value_delimiter = ',', value_name = "NAMESPACE=PREFIX")]
    pub allowed_urls: Vec<AllowedUrl>,
}

#[derive(Debug, Clone, clap::Args)]
#[group(id = "fetcher-renderer")]
pub struct RendererSettings {
    /// Where the renderer is
    #[arg(long, env = "TRUEUP_RENDERER_URL", default_value = "http://127.0.0.1:7784", value_name = "URL")]
    pub renderer_url: String,
    /// The token that the renderer wants
    #[arg(long, env = "TRUEUP_RENDERER_TOKEN", hide_env_values = true, value_name = "TOKEN")]
    pub renderer_token: Option<String>,
}

/// What all followers share.
struct Context {
    cluster: Cluster,
    renderer: Arc<Renderer>,
    allowed_urls: Vec<AllowedUrl>,
    remotes: remotes::Remotes,
    inputs: inputs::Inputs,
    boards: boards::Boards,
    turns: WeakMap<String, follower::Turns>,
}

/// Stands by, or is the active fetcher, until the process stops.
pub async fn run(
    process: Process,
    cluster: Cluster,
    settings: Settings,
    renderer: RendererSettings,
    hook: Option<Hook>,
) -> anyhow::Result<()> {
    let renderer = Arc::new(Renderer::new(renderer, &process.readiness)?);
    let context = Arc::new(Context {
        cluster: cluster.for_service(NAME),
        renderer: renderer.clone(),
        allowed_urls: settings.allowed_urls,
        remotes: Default::default(),
        inputs: Default::default(),
        boards: Default::default(),
        turns: WeakMap::default(),
    });
    let (sender, pushes) = mpsc::channel(1024);
    tokio::select! {
        ended = follow_election(&process, context, pushes) => ended,
        Some(ended) = async { Some(hook?.serve(sender).await) } => ended,
        () = renderer.keep_probing() => Ok(()),
    }
}

async fn follow_election(
    process: &Process,
    context: Arc<Context>,
    mut pushes: mpsc::Receiver<Push>,
) -> anyhow::Result<()> {
    let Process { bus, readiness, stop } = process;
    let gauge = FETCHER_ACTIVE.with_label_values(PLAIN);
    readiness.needs(Need::BUNDLES.name);
    let mut peers = Peers::join(bus, "fetcher", readiness).await?;
    let mut passed_on = bus.subscribe(subject::HOOK).await?;
    let mut is_active = None;
    let mut task: Option<AbortOnDropHandle<()>> = None;
    loop {
        tokio::select! {
            () = stop.cancelled() => break,
            Some(ended) = async { Some(task.as_mut()?.await) } => {
                ended?;
                task = None;
            }
            Some(push) = pushes.recv() => if is_active == Some(true) {
                context.remotes.announce(push.repository.as_deref(), &push.trace);
            } else {
                let sent = bus.publish(subject::HOOK, push.repository.unwrap_or_default().into());
                let _ = sent.instrument(push.trace.child(|| info_span!("pass on"))).await;
            },
            Some(message) = passed_on.next() => {
                let repository = String::from_utf8_lossy(&message.payload);
                context.remotes.announce(Some(&*repository).filter(|it| !it.is_empty()), &message.trace);
            }
            view = peers.changed() => {
                let leads = view?.leads();
                if is_active.replace(leads) != Some(leads) {
                    tracing::info!("this fetcher is {}", if leads { "active" } else { "standing by" });
                    let context = context.clone();
                    let readiness = readiness.clone();
                    task = Some(AbortOnDropHandle::new(if leads {
                        tokio::spawn(active::run(context, readiness))
                    } else {
                        tokio::spawn(await_access(context.cluster.clone(), readiness))
                    }));
                    gauge.set(leads.into());
                    peers.set_active(leads);
                }
            }
        }
    }
    drop(task);
    peers.leave().await;
    Ok(())
}

/// A standby is not ready until it has been able to read Bundles.
async fn await_access(cluster: Cluster, readiness: Readiness) {
    loop {
        Need::BUNDLES.probe(&cluster, Url::bundles(""), &readiness).await;
        if readiness.failure(Need::BUNDLES.name, Duration::ZERO).is_none() {
            return;
        }
        tokio::time::sleep(PROBE_INTERVAL).await;
    }
}
