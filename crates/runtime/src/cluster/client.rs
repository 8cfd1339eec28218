//! Sends requests to the API server.

use std::time::Duration;

use anyhow::anyhow;
use bytes::Bytes;
use http_body_util::BodyExt;
use kube::client::Body;
use serde_json::Value;

use super::config::{self, Settings};
use super::connections::{self, Writes};
use super::error::Error;
use super::item::Item;
use super::measure::Measure;
use super::request::{Request, Url, Verb};
use crate::{Readiness, describe};

const NEED: &str = "the cluster";
/// Longer than the 30 s that the server gives an admission webhook.
pub(super) const TIMEOUT: Duration = Duration::from_secs(40);

#[derive(Clone)]
pub struct Cluster {
    client: kube::Client,
    pub(super) writes: Writes,
    pub(super) server: String,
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
        let verb = request.verb();
        let exchange = tokio::time::timeout(TIMEOUT, async { self.collect(self.open(verb, request).await?).await });
        let answer = if verb.is_read() { exchange.await.ok() } else { self.writes.await_answer(exchange).await };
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

    /// The metadata of the object at `url`, if there is one.
    pub async fn find_metadata(&self, url: Url) -> Result<Option<Item>, Error> {
        match self.send(Request::get(url).metadata_only()).await {
            Err(error) if error.code() == Some(404) => Ok(None),
            reply => Item::new(reply?).map(Some).map_err(|error| self.unreadable(&error)),
        }
    }

    /// Sends a request, and returns the body of a successful reply as it starts to arrive.
    pub(super) async fn open(&self, verb: Verb, request: Request) -> Result<Body, Error> {
        let request = request.into_http(verb, self.user_agent).map_err(|error| self.unreachable(error))?;
        let mut measure = Measure::start(verb, &request, &self.server);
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

    pub(super) fn unreachable(&self, why: impl ToString) -> Error {
        Error::Unreachable { server: self.server.clone(), why: why.to_string() }
    }
}
