//! A set of credentials with its connections, and its renewal.

use std::sync::{Arc, PoisonError, RwLock};
use std::time::Duration;

use anyhow::{Context, ensure};
use jiff::Timestamp;
use kube::client::ConfigExt;
use tokio::sync::Mutex;
use tokio::time::Instant;
use tower::{BoxError, ServiceBuilder};
use tower_http::decompression::DecompressionLayer;

use super::config::{self, Loaded};
use super::connections::Connections;
use super::credentials::Credentials;
use super::proxy::Proxy;
use super::request::impersonate;

/// The least time from the end of one renewal to the start of the next, so that a refused user causes no storm of them.
const RENEWAL_PAUSE: Duration = Duration::from_secs(1);

pub(super) struct Session {
    /// It never retries.
    pub client: kube::Client,
    pub connections: Connections,
    /// The URL of the proxy, for messages.
    pub proxy: Option<String>,
    pub expires: Option<Timestamp>,
}

impl Session {
    async fn open(config: &kube::Config, earlier: Option<&Connections>) -> anyhow::Result<Self> {
        let proxy = Proxy::of(config, |name| std::env::var(name).ok())?;
        let Credentials { user, certificate, expires } = Credentials::obtain(&config.auth_info).await?;
        let mut config = config.clone();
        config.auth_info = user;
        let connections = match earlier {
            Some(earlier) if earlier.certificate == certificate => earlier.clone(),
            _ => Connections::new(&config, proxy.as_ref(), certificate)?,
        };
        Self::over(connections, &config, proxy.map(|proxy| proxy.url()), expires)
    }

    fn over(
        connections: Connections,
        config: &kube::Config,
        proxy: Option<String>,
        expires: Option<Timestamp>,
    ) -> anyhow::Result<Self> {
        let sender = Arc::new(connections.clone());
        let service = ServiceBuilder::new()
            .layer(config.base_uri_layer())
            .layer(DecompressionLayer::new().gzip(!config.disable_compression))
            .option_layer(config.auth_layer()?)
            .layer(config.extra_headers_layer()?)
            .map_request(impersonate)
            .map_err(BoxError::from)
            .service_fn(move |request| sender.send(request));
        let client = kube::Client::new(service, &config.default_namespace);
        Ok(Self { client, connections, proxy, expires })
    }
}

/// A way to the server that shows no credentials.
pub(super) struct Anonymous {
    config: kube::Config,
    connections: Connections,
    proxy: Option<String>,
}

/// The session in use, and the means to get the next.
pub(super) struct Sessions {
    /// Absent for a caller's token, which must never be replaced by what the kubeconfig holds.
    first: Option<Loaded>,
    current: RwLock<Arc<Session>>,
    /// It is locked while the next renewal is under way.
    last_renewal: Mutex<Option<Renewal>>,
}

struct Renewal {
    ended: Instant,
    result: Result<(), String>,
}

impl Sessions {
    pub async fn open(first: Loaded) -> anyhow::Result<Self> {
        let current = RwLock::new(Arc::new(Session::open(&first.config, None).await?));
        Ok(Self { first: Some(first), current, last_renewal: Mutex::default() })
    }

    pub fn anonymous(&self) -> anyhow::Result<Anonymous> {
        let mut config = self.first.as_ref().context("there is no kubeconfig")?.config.clone();
        config.auth_info = Default::default();
        let proxy = Proxy::of(&config, |name| std::env::var(name).ok())?;
        let connections = Connections::new(&config, proxy.as_ref(), None)?;
        Ok(Anonymous { config, connections, proxy: proxy.map(|proxy| proxy.url()) })
    }

    pub fn of_token(Anonymous { config, connections, proxy }: &Anonymous, token: &str) -> anyhow::Result<Self> {
        let mut config = config.clone();
        config.auth_info.token = Some(token.into());
        let current = RwLock::new(Arc::new(Session::over(connections.clone(), &config, proxy.clone(), None)?));
        Ok(Self { first: None, current, last_renewal: Mutex::default() })
    }

    pub fn current(&self) -> Arc<Session> {
        self.current.read().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// Replaces a session that has expired or been refused, unless that has just been done or tried.
    pub async fn renew(&self, stale: &Arc<Session>) -> Result<(), String> {
        let mut last_renewal = self.last_renewal.lock().await;
        if !Arc::ptr_eq(stale, &self.current()) {
            return Ok(());
        }
        if let Some(last) = last_renewal.as_ref().filter(|last| last.ended.elapsed() < RENEWAL_PAUSE) {
            return last.result.clone();
        }
        let result = self.replace(stale).await.map_err(|error| error.to_string());
        *last_renewal = Some(Renewal { ended: Instant::now(), result: result.clone() });
        result
    }

    async fn replace(&self, stale: &Session) -> anyhow::Result<()> {
        let first = self.first.as_ref().context("sign in with another token")?;
        // Logging in again rewrites the kubeconfig. One that was a pipe cannot be read twice, and its plugin still runs.
        let Loaded { config, .. } = config::load(&first.settings).await.unwrap_or_else(|_| first.clone());
        ensure!(
            config.cluster_url == first.config.cluster_url,
            "the kubeconfig's context now names another server; start trueup again to use that"
        );
        let session = Session::open(&config, Some(&stale.connections)).await?;
        *self.current.write().unwrap_or_else(PoisonError::into_inner) = Arc::new(session);
        Ok(())
    }
}
