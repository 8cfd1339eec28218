//! Serves the fetcher over HTTP.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Context;
use axum::extract::{DefaultBodyLimit, Request, State};
use axum::http::header::AUTHORIZATION;
use axum::http::{HeaderMap, StatusCode};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::serve::ListenerExt;
use axum::{Json, Router};
use subtle::ConstantTimeEq;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;
use tracing::{Instrument, info_span};
use trueup_core::source::chart::cluster::MOST_VIEW_BYTES;
use trueup_core::source::renderer_api::{self, Outcome, PollReply, PollRequest, RenderRequest, Rendering};
use trueup_runtime::metrics::{self, PLAIN};
use trueup_runtime::telemetry::TraceContext;

use crate::{Renderer, ServerSettings, confinement};

const MOST_REQUEST_BYTES: usize = MOST_VIEW_BYTES + (40 << 20);

pub struct Server {
    listener: TcpListener,
    token: Option<String>,
}

impl Server {
    pub async fn bind(ServerSettings { renderer_addr, renderer_token }: ServerSettings) -> anyhow::Result<Self> {
        let listener = trueup_runtime::listen(renderer_addr).await;
        let listener = listener
            .with_context(|| format!("cannot listen on {renderer_addr}; choose another with TRUEUP_RENDERER_ADDR"))?;
        Ok(Self { listener, token: renderer_token.map(|it| it.trim().to_owned()).filter(|it| !it.is_empty()) })
    }

    pub fn url(&self) -> anyhow::Result<String> {
        Ok(format!("http://{}", self.listener.local_addr()?))
    }

    /// It stops at once: the fetcher asks again for what was under way.
    pub async fn run(self, renderer: Arc<Renderer>, stop: CancellationToken) -> anyhow::Result<()> {
        tracing::info!(url = self.url()?, "serving the fetcher");
        if let Some(lack) = confinement::lack() {
            tracing::warn!("a tool is given only the files that it needs, but is not wholly confined: {lack}");
        }
        let _ends_tools = renderer.stop.drop_guard_ref();
        let routes = Router::new()
            .route(renderer_api::PING, get(async || ()))
            .route(renderer_api::POLL, post(poll))
            .route(renderer_api::RENDER, post(render))
            .layer(DefaultBodyLimit::max(MOST_REQUEST_BYTES))
            .layer(middleware::from_fn_with_state(Arc::new(self.token), authenticate))
            .with_state(renderer.clone());
        let listener = self.listener.tap_io(|stream| {
            let _ = stream.set_nodelay(true);
        });
        let tidy = async {
            loop {
                tokio::time::sleep(Duration::from_secs(30)).await;
                let renderer = renderer.clone();
                tokio::task::spawn_blocking(move || renderer.tidy()).await?;
            }
        };
        tokio::select! {
            ended = axum::serve(listener, routes) => Ok(ended?),
            failed = tidy => failed,
            () = stop.cancelled() => Ok(()),
        }
    }
}

async fn authenticate(State(token): State<Arc<Option<String>>>, request: Request, next: Next) -> Response {
    let given = request.headers().get(AUTHORIZATION).map_or(&[][..], |value| value.as_bytes());
    match &*token {
        Some(token) if !bool::from(given.ct_eq(format!("Bearer {token}").as_bytes())) => {
            StatusCode::UNAUTHORIZED.into_response()
        }
        _ => next.run(request).await,
    }
}

fn trace_of(headers: &HeaderMap) -> TraceContext {
    let header = |name: &str| Some((name.to_owned(), headers.get(name)?.to_str().ok()?.to_owned()));
    TraceContext(TraceContext::HEADERS.into_iter().filter_map(header).collect())
}

async fn poll(
    State(renderer): State<Arc<Renderer>>,
    headers: HeaderMap,
    Json(request): Json<PollRequest>,
) -> Json<PollReply> {
    Json(renderer.poll(request).instrument(trace_of(&headers).child(|| info_span!("fetch"))).await)
}

async fn render(
    State(renderer): State<Arc<Renderer>>,
    headers: HeaderMap,
    Json(request): Json<RenderRequest>,
) -> Result<Json<Rendering>, StatusCode> {
    let started = Instant::now();
    let rendering = renderer.render(request).instrument(trace_of(&headers).child(|| info_span!("render"))).await;
    if renderer.stop.is_cancelled() {
        return Err(StatusCode::SERVICE_UNAVAILABLE);
    }
    let result = match rendering.outcome {
        Outcome::Objects { .. } => "objects",
        Outcome::Unchanged => "unchanged",
        Outcome::Needs(_) => "needs",
        Outcome::Failed { .. } => "failed",
    };
    metrics::RENDERS.with_label_values(&[result]).inc();
    metrics::RENDER_DURATION.with_label_values(PLAIN).observe(started.elapsed().as_secs_f64());
    Ok(Json(rendering))
}
