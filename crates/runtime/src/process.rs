//! The life of a service: configuration, probes and a clean stop.

use std::net::SocketAddr;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Context;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use crate::Readiness;
use crate::bus::{self, Bus};
use crate::cluster::{self, Cluster};
use crate::telemetry::{self, LogFormat};

/// How long a service may take to finish its work after it is told to stop.
const GRACE: Duration = Duration::from_secs(8);

/// The flags of a service that is on the bus.
#[derive(Debug, Clone, clap::Args)]
pub struct Settings {
    #[command(flatten)]
    pub bus: bus::Settings,
    #[command(flatten)]
    pub admin: AdminSettings,
}

/// The flags that every service takes.
#[derive(Debug, Clone, clap::Args)]
pub struct AdminSettings {
    /// Where to serve /healthz, /readyz and /metrics. Port 0 picks a free one, which is logged
    #[arg(long, env = "TRUEUP_ADMIN_ADDR", default_value = "127.0.0.1:0", value_name = "HOST:PORT")]
    pub admin_addr: SocketAddr,
    /// The form of the log on standard error. RUST_LOG sets its level
    #[arg(long, env = "TRUEUP_LOG_FORMAT", value_enum, default_value_t)]
    pub log_format: LogFormat,
}

/// What a running service is given.
#[derive(Clone)]
pub struct Process {
    pub bus: Bus,
    pub readiness: Readiness,
    /// Cancelled when the service is to finish what it has started and return.
    pub stop: CancellationToken,
}

impl Process {
    /// Connects in the background, so this returns while the bus is still down.
    pub async fn new(
        name: &str,
        bus: &bus::Settings,
        readiness: Readiness,
        stop: CancellationToken,
    ) -> anyhow::Result<Self> {
        Ok(Self { bus: Bus::connect(name, bus, &readiness).await?, readiness, stop })
    }

    /// Runs `service` once there is a kubeconfig that can be used, and keeps its credentials meanwhile.
    pub async fn with_cluster(
        self,
        settings: &cluster::Settings,
        user_agent: &'static str,
        service: impl AsyncFnOnce(Self, Cluster) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        let readiness = self.readiness.clone();
        let configured = Cluster::await_config(settings, user_agent, &readiness);
        let Some(cluster) = self.stop.run_until_cancelled(configured).await else { return Ok(()) };
        tokio::select! {
            ended = service(self, cluster.clone()) => ended,
            () = cluster.keep_credentials(&readiness) => Ok(()),
        }
    }
}

/// Runs `service` as the program `name`, until SIGTERM or SIGINT.
pub fn serve(
    name: &'static str,
    settings: &Settings,
    service: impl AsyncFnOnce(Process) -> anyhow::Result<()>,
) -> ExitCode {
    serve_without_bus(name, &settings.admin, async |readiness, stop| {
        service(Process::new(name, &settings.bus, readiness, stop).await?).await
    })
}

/// The same for a service that is not on the bus. It is given its readiness, and the token that tells it to stop.
pub fn serve_without_bus(
    name: &'static str,
    settings: &AdminSettings,
    service: impl AsyncFnOnce(Readiness, CancellationToken) -> anyhow::Result<()>,
) -> ExitCode {
    let run = || -> anyhow::Result<()> {
        let runtime = tokio::runtime::Runtime::new()?;
        let _entered = runtime.enter();
        let _telemetry = telemetry::start(name, settings.log_format, "info");
        runtime.block_on(async {
            let stop = stop_signal()?;
            let readiness = Readiness::default();
            let _admin = AbortOnDropHandle::new(readiness.serve(settings.admin_addr, stop.clone()).await?);
            with_grace(&stop, service(readiness, stop.clone())).await
        })
    };
    match run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("{name}: {error:#}");
            ExitCode::from(2)
        }
    }
}

/// Runs a service to its end, or for a few seconds past `stop`.
pub async fn with_grace(
    stop: &CancellationToken,
    service: impl Future<Output = anyhow::Result<()>>,
) -> anyhow::Result<()> {
    let overdue = async {
        stop.cancelled().await;
        tokio::time::sleep(GRACE).await;
    };
    tokio::select! {
        result = service => result?,
        () = overdue => tracing::warn!("stopping with work unfinished; whoever takes over will redo it"),
    }
    tracing::info!("stopped");
    Ok(())
}

/// A token that is cancelled by SIGTERM, SIGINT or SIGHUP.
pub fn stop_signal() -> anyhow::Result<CancellationToken> {
    let stop = CancellationToken::new();
    for kind in [SignalKind::terminate(), SignalKind::interrupt(), SignalKind::hangup()] {
        let mut signals = signal(kind).context("cannot listen for signals")?;
        let stop = stop.clone();
        tokio::spawn(async move {
            signals.recv().await;
            stop.cancel();
        });
    }
    Ok(stop)
}

/// The innermost cause of an error, which is the one that says something.
pub fn describe(error: &(dyn std::error::Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error).to_string()
}
