//! A thin client of the Kubernetes API that deals in bytes, so that no object is parsed more than it must be.

mod config;
mod connections;
mod discovery;
mod item;
mod measure;
mod mirror;
mod request;
mod revisions;
mod sealing;
mod watch;

use std::time::Duration;

use anyhow::anyhow;
use bytes::Bytes;
use http_body_util::BodyExt;
use kube::client::Body;
use serde_json::Value;
use trueup_core::kubernetes::api_error::{ApiError, Category};
use trueup_core::text::line;

pub use config::Settings;
pub use item::{Item, Metadata};
pub use mirror::{Mirrored, Need};
pub use request::{Request, Url};
pub use sealing::follow_sealing_key;
pub use watch::{Event, Watch};

use self::connections::Writes;
use crate::{Readiness, describe};

const NEED: &str = "the cluster";
/// Longer than the 30 s that the server gives an admission webhook.
const TIMEOUT: Duration = Duration::from_secs(40);

#[derive(Debug, Clone, thiserror::Error)]
pub enum Error {
    #[error("{}", match .status["message"].as_str() {
        Some(message) if *.code != 401 => line(message, 1000),
        _ if *.code == 401 => "the cluster does not accept these credentials; log in again, or correct the kubeconfig".into(),
        _ => format!("the API server answered {code}"),
    })]
    Status { code: u16, status: Value },
    #[error("cannot reach the cluster at {server}: {why}; check that it is running, with `kubectl cluster-info`")]
    Unreachable { server: String, why: String },
}

impl Error {
    pub fn code(&self) -> Option<u16> {
        if let Self::Status { code, .. } = self { Some(*code) } else { None }
    }

    pub fn refusal(&self, confidential: bool) -> ApiError {
        match self {
            Self::Status { code, status } => ApiError::from_status(*code, status, confidential),
            Self::Unreachable { why, .. } => {
                ApiError::new(Category::Unavailable, format!("the API server cannot be reached: {why}"))
            }
        }
    }
}

/// Says why the collection of Bundles cannot be read, and what to do about it.
pub fn explain_bundle_error(error: &Error) -> String {
    match error.code() {
        Some(404) => "trueup is not installed in this cluster; run `trueup install`".into(),
        Some(403) => format!("{error}; ask an administrator for that right, or use another account with --context"),
        _ => error.to_string(),
    }
}

#[derive(Clone)]
pub struct Cluster {
    client: kube::Client,
    writes: Writes,
    server: String,
    user_agent: &'static str,
}

impl Cluster {
    /// Reads the configuration. It makes no request.
    pub async fn new(settings: &Settings, user_agent: &'static str) -> anyhow::Result<Self> {
        let config = config::load(settings).await?;
        let server = config.cluster_url.to_string().trim_end_matches('/').to_owned();
        let (client, writes) = connections::client(&config)
            .map_err(|error| anyhow!("cannot use the kubeconfig: {}", describe(error.as_ref())))?;
        Ok(Self { client, writes, server, user_agent })
    }

    /// Waits until there is a configuration that can be used.
    pub async fn await_config(settings: &Settings, user_agent: &'static str, readiness: &Readiness) -> Self {
        loop {
            match Self::new(settings, user_agent).await {
                Ok(cluster) => {
                    readiness.has(NEED);
                    return cluster;
                }
                Err(error) => readiness.lacks(NEED, format!("{error:#}")),
            }
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    }

    /// The namespace of the kubeconfig's context.
    pub fn default_namespace(&self) -> &str {
        self.client.default_namespace()
    }

    pub async fn send(&self, request: Request) -> Result<Bytes, Error> {
        let is_read = request.method() == http::Method::GET;
        let exchange = tokio::time::timeout(TIMEOUT, async { self.collect(self.open(request).await?).await });
        let answer = if is_read { exchange.await.ok() } else { self.writes.attend(exchange).await };
        answer.unwrap_or_else(|| Err(self.unreachable("it does not answer")))
    }

    pub async fn json(&self, request: Request) -> Result<Value, Error> {
        serde_json::from_slice(&self.send(request).await?).map_err(|error| self.unreadable(&error))
    }

    /// The object at `url`, if there is one.
    pub async fn find(&self, url: Url) -> Result<Option<Value>, Error> {
        match self.json(Request::get(url)).await {
            Err(error) if error.code() == Some(404) => Ok(None),
            found => found.map(Some),
        }
    }

    /// The same with only its metadata.
    pub async fn find_metadata(&self, url: Url) -> Result<Option<Item>, Error> {
        match self.send(Request::get(url).metadata_only()).await {
            Err(error) if error.code() == Some(404) => Ok(None),
            reply => Item::new(reply?).map(Some).map_err(|error| self.unreadable(&error)),
        }
    }

    /// Sends a request, and returns the body of a successful reply as it starts to arrive.
    async fn open(&self, request: Request) -> Result<Body, Error> {
        let verb = request.verb();
        let request = request.into_http(self.user_agent).map_err(|error| self.unreachable(error))?;
        let mut measure = measure::Measure::start(verb, &request, &self.server);
        let reply = self.client.send(request).await.map_err(|error| self.unreachable(describe(&error)))?;
        let code = reply.status();
        measure.code = code.as_u16();
        if code.is_success() {
            return Ok(reply.into_body());
        }
        let status = serde_json::from_slice(&self.collect(reply.into_body()).await?).unwrap_or_default();
        Err(Error::Status { code: code.as_u16(), status })
    }

    async fn collect(&self, body: Body) -> Result<Bytes, Error> {
        Ok(body.collect().await.map_err(|error| self.unreachable(describe(&error)))?.to_bytes())
    }

    fn unreadable(&self, error: &serde_json::Error) -> Error {
        self.unreachable(format!("its reply cannot be read ({error})"))
    }

    fn unreachable(&self, why: impl ToString) -> Error {
        Error::Unreachable { server: self.server.clone(), why: why.to_string() }
    }
}
