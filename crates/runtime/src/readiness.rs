//! What a process is waiting for, which it logs and serves on `/readyz`.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use anyhow::Context;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::routing::get;
use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

/// Why a need is not met.
#[derive(Debug, Clone)]
enum Lack {
    Starting,
    Failing { why: String, since: Instant },
}

impl Lack {
    fn why(&self) -> &str {
        match self {
            Self::Starting => "starting",
            Self::Failing { why, .. } => why,
        }
    }
}

/// What is lacking, by scope and need.
type Lacking = BTreeMap<(&'static str, &'static str), Lack>;

/// Call this under the lock that changes `lacking`, so that an older value never overwrites a newer one.
fn set_gauge(lacking: &Lacking, what: &str) {
    let is_failing = lacking.iter().any(|((_, need), lack)| *need == what && matches!(lack, Lack::Failing { .. }));
    crate::metrics::LACKING.with_label_values(&[what]).set(is_failing.into());
}

/// The things that a process needs, each with the reason why it lacks it.
#[derive(Debug, Clone, Default)]
pub struct Readiness {
    /// Tells apart the services that share one process.
    scope: &'static str,
    lacking: watch::Sender<Lacking>,
}

impl Readiness {
    /// A part of the same readiness, with needs of its own.
    pub fn scoped(&self, scope: &'static str) -> Self {
        Self { scope, lacking: self.lacking.clone() }
    }

    /// Names a need that has not been tried yet.
    pub fn needs(&self, what: &'static str) {
        self.lacking.send_modify(|lacking| {
            lacking.insert((self.scope, what), Lack::Starting);
            set_gauge(lacking, what);
        });
    }

    /// Records why a need is not met. Each reason is logged once.
    pub fn lacks(&self, what: &'static str, why: String) {
        self.lacking.send_if_modified(|lacking| {
            if !lacking.values().any(|known| known.why() == why) {
                tracing::warn!("waiting: {why}");
            }
            let since = match lacking.get(&(self.scope, what)) {
                Some(Lack::Failing { since, .. }) => *since,
                _ => Instant::now(),
            };
            let last = lacking.insert((self.scope, what), Lack::Failing { why, since });
            set_gauge(lacking, what);
            last.is_none()
        });
    }

    /// Records that a need is met.
    pub fn has(&self, what: &'static str) {
        self.lacking.send_if_modified(|lacking| {
            let last = lacking.remove(&(self.scope, what));
            if matches!(last, Some(Lack::Failing { .. })) {
                tracing::info!("{what}: available again");
            }
            set_gauge(lacking, what);
            last.is_some()
        });
    }

    /// Why a need is failing, if it has been for at least `time`.
    pub fn failure(&self, what: &'static str, time: Duration) -> Option<String> {
        match self.lacking.borrow().get(&(self.scope, what))? {
            Lack::Failing { why, since } if since.elapsed() >= time => Some(why.clone()),
            _ => None,
        }
    }

    /// Whether any need of this service has been failing for at least `time`.
    pub fn is_failing(&self, time: Duration) -> bool {
        let has_lasted = |lack: &Lack| matches!(lack, Lack::Failing { since, .. } if since.elapsed() >= time);
        self.lacking.borrow().iter().any(|((scope, _), lack)| *scope == self.scope && has_lasted(lack))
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
        let listener = crate::listen(address).await;
        let listener = listener
            .with_context(|| format!("cannot listen on {address}; choose another address with TRUEUP_ADMIN_ADDR"))?;
        tracing::info!(address = %listener.local_addr()?, "serving /healthz, /readyz and /metrics");
        let lacking = self.lacking.subscribe();
        let readiness = self.clone();
        let metrics = move || async move {
            let text = crate::metrics::render(readiness.is_ready());
            ([(CONTENT_TYPE, prometheus::TEXT_FORMAT)], text)
        };
        let readyz = move || async move {
            let reasons: String =
                lacking.borrow().iter().map(|((_, what), lack)| format!("{what}: {}\n", lack.why())).collect();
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
