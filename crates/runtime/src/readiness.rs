//! What a process is waiting for, which it logs and serves on `/readyz`.

use std::collections::BTreeMap;
use std::net::SocketAddr;

use anyhow::Context;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::routing::get;
use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

const STARTING: &str = "starting";

/// The things that a process needs, each with the reason why it lacks it.
#[derive(Debug, Clone, Default)]
pub struct Readiness {
    /// Tells apart the services that share one process.
    scope: &'static str,
    lacking: watch::Sender<BTreeMap<(&'static str, &'static str), String>>,
}

impl Readiness {
    /// A part of the same readiness, with needs of its own.
    pub fn scoped(&self, scope: &'static str) -> Self {
        Self { scope, lacking: self.lacking.clone() }
    }

    /// Names a need that has not been tried yet.
    pub fn needs(&self, what: &'static str) {
        self.lacking.send_modify(|lacking| {
            lacking.insert((self.scope, what), STARTING.into());
        });
    }

    /// Records why a need is not met. Each reason is logged once.
    pub fn lacks(&self, what: &'static str, why: String) {
        self.lacking.send_if_modified(|lacking| {
            if !lacking.values().any(|known| *known == why) {
                tracing::warn!("waiting: {why}");
            }
            lacking.insert((self.scope, what), why.clone()) != Some(why)
        });
    }

    /// Records that a need is met.
    pub fn has(&self, what: &'static str) {
        self.lacking.send_if_modified(|lacking| {
            let last = lacking.remove(&(self.scope, what));
            if last.as_ref().is_some_and(|why| why != STARTING) {
                tracing::info!("{what}: available again");
            }
            last.is_some()
        });
    }

    pub fn is_ready(&self) -> bool {
        self.lacking.borrow().is_empty()
    }

    /// Returns once the readiness is no longer as given.
    pub async fn changed_from(&self, is_ready: bool) {
        let _ = self.lacking.subscribe().wait_for(|lacking| lacking.is_empty() != is_ready).await;
    }

    /// Returns once nothing is lacking.
    pub async fn ready(&self) {
        self.changed_from(false).await;
    }

    /// Serves `/healthz`, `/readyz` and `/metrics`. A process that is stopping is not ready.
    pub async fn serve(&self, address: SocketAddr, stop: CancellationToken) -> anyhow::Result<JoinHandle<()>> {
        let listener = tokio::net::TcpListener::bind(address).await;
        let listener = listener
            .with_context(|| format!("cannot listen on {address}; choose another address with TRUEUP_ADMIN_ADDR"))?;
        tracing::info!(address = %listener.local_addr()?, "serving /healthz, /readyz and /metrics");
        let lacking = self.lacking.subscribe();
        let readiness = self.clone();
        let metrics = move || async move {
            ([(CONTENT_TYPE, prometheus::TEXT_FORMAT)], crate::metrics::render(readiness.is_ready()))
        };
        let readyz = move || async move {
            let reasons: String = lacking.borrow().iter().map(|((_, what), why)| format!("{what}: {why}\n")).collect();
            match (stop.is_cancelled(), reasons.is_empty()) {
                (true, _) => (StatusCode::SERVICE_UNAVAILABLE, "stopping\n".into()),
                (false, false) => (StatusCode::SERVICE_UNAVAILABLE, reasons),
                (false, true) => (StatusCode::OK, "ok\n".into()),
            }
        };
        let routes = axum::Router::new()
            .route("/healthz", get(async || "ok\n"))
            .route("/readyz", get(readyz))
            .route("/metrics", get(metrics));
        Ok(tokio::spawn(async move {
            let _ = axum::serve(listener, routes).await;
        }))
    }
}
