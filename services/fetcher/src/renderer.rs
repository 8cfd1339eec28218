//! Asks the renderer.

use std::time::Duration;

use anyhow::{Context, anyhow};
use reqwest::header::CONTENT_TYPE;
use reqwest::{Client, RequestBuilder, StatusCode, Url};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::time::{Instant, sleep};
use trueup_core::source::Problem;
use trueup_core::source::renderer_api::{self, PollReply, PollRequest, RenderRequest, Rendering};
use trueup_runtime::telemetry::TraceContext;
use trueup_runtime::{Readiness, describe};

use crate::{PROBE_INTERVAL, RendererSettings};

const NEED: &str = "the renderer";
/// A renderer that restarts within this time changes no Bundle's condition.
const PATIENCE: Duration = Duration::from_secs(15);
const PING_TIMEOUT: Duration = Duration::from_secs(5);
/// The renderer bounds each of its steps, so this is only for one that has vanished.
const TIMEOUT: Duration = Duration::from_mins(10);

pub struct Renderer {
    client: Client,
    url: Url,
    token: Option<String>,
    readiness: Readiness,
}

impl Renderer {
    pub fn new(settings: RendererSettings, readiness: &Readiness) -> anyhow::Result<Self> {
        readiness.needs(NEED);
        let url = Url::parse(&settings.renderer_url).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
        let url = url.context("TRUEUP_RENDERER_URL is not a URL; write it like http://127.0.0.1:7784")?;
        trueup_runtime::tls::provider();
        let mut client = Client::builder().no_proxy().connect_timeout(PING_TIMEOUT).pool_max_idle_per_host(8);
        if url.scheme() == "http" {
            client = client.tls_certs_only([]);
        }
        let client = client.tcp_keepalive(PING_TIMEOUT).tcp_keepalive_interval(PROBE_INTERVAL).build()?;
        let token = settings.renderer_token.map(|token| token.trim().into()).filter(|token: &String| !token.is_empty());
        Ok(Self { client, url, token, readiness: readiness.clone() })
    }

    /// Runs for ever. A fetcher that has no renderer is not ready, and hands over.
    pub async fn keep_probing(&self) {
        let mut pause = Duration::from_millis(50);
        loop {
            match self.send(self.client.get(self.at(renderer_api::PING)).timeout(PING_TIMEOUT)).await {
                Ok(_) => {
                    self.readiness.has(NEED);
                    pause = PROBE_INTERVAL;
                }
                Err(error) => self.readiness.lacks(NEED, error.to_string()),
            }
            sleep(pause).await;
            pause = PROBE_INTERVAL.min(2 * pause);
        }
    }

    pub async fn poll(&self, request: &PollRequest) -> PollReply {
        let reply = self.ask::<PollReply>(renderer_api::POLL, request).await;
        reply.unwrap_or_else(|problem| vec![Err(problem); request.references.len()])
    }

    pub async fn render(&self, request: &RenderRequest) -> Rendering {
        self.ask(renderer_api::RENDER, request).await.unwrap_or_else(Rendering::put_off)
    }

    fn at(&self, path: &str) -> Url {
        let mut url = self.url.clone();
        url.set_path(path);
        url
    }

    async fn ask<T: DeserializeOwned>(&self, path: &str, request: &impl Serialize) -> Result<T, Problem> {
        let body = trueup_core::kubernetes::object::Document::new(request).0;
        let mut first_failure = None;
        loop {
            let mut request = self.client.post(self.at(path)).header(CONTENT_TYPE, "application/json").timeout(TIMEOUT);
            for (name, value) in TraceContext::current().0 {
                request = request.header(name, value);
            }
            let reply = tokio::select! {
                biased;
                reply = self.send(request.body(body.clone())) => reply,
                why = self.is_lost() => Err(anyhow!(why)),
            };
            let error = match reply.map(|bytes| serde_json::from_slice(&bytes)) {
                Ok(Ok(reply)) => return Ok(reply),
                Ok(Err(_)) => anyhow!("the renderer's reply cannot be read; give it the fetcher's version"),
                Err(error) => error,
            };
            if first_failure.get_or_insert_with(Instant::now).elapsed() >= PATIENCE {
                return Err(Problem::unreachable(error.to_string()));
            }
            sleep(Duration::from_millis(500)).await;
        }
    }

    /// Returns once the renderer has answered no probe for a while, as when it is frozen.
    async fn is_lost(&self) -> String {
        loop {
            sleep(PROBE_INTERVAL).await;
            if let Some(why) = self.readiness.failure(NEED, PING_TIMEOUT) {
                return why;
            }
        }
    }

    async fn send(&self, mut request: RequestBuilder) -> anyhow::Result<Vec<u8>> {
        if let Some(token) = &self.token {
            request = request.bearer_auth(token);
        }
        let unanswered = |error: reqwest::Error| {
            anyhow!("the renderer does not answer ({}); check that it runs at TRUEUP_RENDERER_URL", describe(&error))
        };
        let response = request.send().await.map_err(unanswered)?;
        match response.status() {
            StatusCode::OK => Ok(response.bytes().await.map_err(unanswered)?.into()),
            StatusCode::UNAUTHORIZED => Err(anyhow!("the renderer wants another TRUEUP_RENDERER_TOKEN")),
            status => Err(anyhow!("the renderer answers {status}; give it the fetcher's version")),
        }
    }
}
