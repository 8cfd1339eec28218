//! Serves `POST /hook`, which means "poll now". Its body is signed by some senders, and is never parsed.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
use axum::Router;
use axum::body::Body;
use axum::extract::{Query, State};
use axum::http::{HeaderMap, StatusCode};
use axum::routing::post;
use futures::StreamExt;
use ring::hmac;
use subtle::ConstantTimeEq;
use tokio::net::TcpListener;
use tokio::sync::mpsc;
use tracing::info_span;
use trueup_core::source::source_url::SourceUrl;
use trueup_runtime::telemetry::TraceContext;

use crate::Settings;

/// GitHub sends no more.
const MOST_BODY_BYTES: usize = 25 << 20;
const BODY_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Hook {
    listener: TcpListener,
    token: Option<String>,
}

pub(crate) struct Push {
    /// Absent for all.
    pub repository: Option<String>,
    pub trace: TraceContext,
}

struct Shared {
    token: Option<String>,
    pushes: mpsc::Sender<Push>,
}

#[derive(serde::Deserialize)]
struct Parameters {
    url: Option<String>,
}

type Refusal = (StatusCode, &'static str);

impl Hook {
    /// Nothing if the settings ask for no hook.
    pub async fn bind(settings: &Settings) -> anyhow::Result<Option<Self>> {
        let Some(address) = settings.hook_addr else { return Ok(None) };
        let token = settings.hook_token.as_ref().map(|token| token.trim().to_owned()).filter(|token| !token.is_empty());
        ensure!(
            token.is_some() || address.ip().is_loopback(),
            "the hook on {address} would let anybody have every source fetched; set TRUEUP_HOOK_TOKEN"
        );
        let listener = trueup_runtime::listen(address).await;
        let listener =
            listener.with_context(|| format!("cannot listen on {address}; choose another with TRUEUP_HOOK_ADDR"))?;
        Ok(Some(Self { listener, token }))
    }

    pub fn address(&self) -> std::io::Result<std::net::SocketAddr> {
        self.listener.local_addr()
    }

    pub(crate) async fn serve(self, pushes: mpsc::Sender<Push>) -> anyhow::Result<()> {
        tracing::info!(url = format!("http://{}/hook", self.address()?), "serving the hook");
        let routes =
            Router::new().route("/hook", post(hook)).with_state(Arc::new(Shared { token: self.token, pushes }));
        Ok(axum::serve(self.listener, routes).await?)
    }
}

async fn hook(
    State(shared): State<Arc<Shared>>,
    Query(Parameters { url }): Query<Parameters>,
    headers: HeaderMap,
    body: Body,
) -> Result<Refusal, Refusal> {
    let signature = tokio::time::timeout(BODY_TIMEOUT, signature_of(body, shared.token.as_deref())).await;
    let signature = signature.map_err(|_| (StatusCode::REQUEST_TIMEOUT, "the body takes too long\n"))??;
    if shared.token.as_ref().is_some_and(|token| !is_authentic(&headers, token, &signature)) {
        return Err((
            StatusCode::UNAUTHORIZED,
            "give TRUEUP_HOOK_TOKEN as a bearer token, or as the webhook's secret\n",
        ));
    }
    let repository = url.map(|url| SourceUrl::parse(&url).map(|url| url.repository())).transpose();
    let repository =
        repository.map_err(|_| (StatusCode::BAD_REQUEST, "url is not that of a repository or a registry\n"))?;
    let trace = info_span!("hook").in_scope(TraceContext::current);
    shared.pushes.try_send(Push { repository, trace }).map_err(|_| (StatusCode::TOO_MANY_REQUESTS, "try again\n"))?;
    Ok((StatusCode::ACCEPTED, "polling\n"))
}

/// The HMAC of the body, of which nothing is kept.
async fn signature_of(body: Body, token: Option<&str>) -> Result<String, Refusal> {
    let mut signer = hmac::Context::with_key(&hmac::Key::new(hmac::HMAC_SHA256, token.unwrap_or_default().as_bytes()));
    let mut chunks = body.into_data_stream();
    let mut size = 0;
    while let Some(chunk) = chunks.next().await {
        let chunk = chunk.map_err(|_| (StatusCode::BAD_REQUEST, "the body is cut short\n"))?;
        size += chunk.len();
        if size > MOST_BODY_BYTES {
            return Err((StatusCode::PAYLOAD_TOO_LARGE, "the body is over 25 MiB\n"));
        }
        signer.update(&chunk);
    }
    Ok(hex::encode(signer.sign()))
}

fn is_authentic(headers: &HeaderMap, token: &str, signature: &str) -> bool {
    let proofs = [
        ("authorization", format!("Bearer {token}")),
        ("x-gitlab-token", token.into()),
        ("x-hub-signature-256", format!("sha256={signature}")),
        ("x-gitea-signature", signature.into()),
    ];
    proofs
        .iter()
        .any(|(name, proof)| headers.get(*name).is_some_and(|given| given.as_bytes().ct_eq(proof.as_bytes()).into()))
}
