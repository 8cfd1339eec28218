//! An HTTP proxy on loopback in front of the API server, which can answer some requests with 500.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Context;
use axum::body::{Body, to_bytes};
use axum::extract::{Request, State};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::{Json, Router};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

use crate::World;

const LARGEST_REQUEST: usize = 8 << 20;

pub struct FailingApi {
    /// The administrator's, by way of the proxy.
    pub kubeconfig: PathBuf,
    upstream: Arc<Upstream>,
    _task: AbortOnDropHandle<std::io::Result<()>>,
}

struct Upstream {
    client: reqwest::Client,
    url: String,
    failing_prefix: watch::Sender<Option<String>>,
    failures: watch::Sender<usize>,
}

impl FailingApi {
    pub async fn start(world: &World) -> anyhow::Result<Self> {
        let mut config: Value = serde_json::from_slice(&std::fs::read(&world.control_plane.kubeconfig)?)?;
        let cluster = &mut config["clusters"][0]["cluster"];
        let ca = std::fs::read(cluster["certificate-authority"].as_str().context("the kubeconfig names no CA")?)?;
        trueup_runtime::tls::provider();
        let client = reqwest::Client::builder().no_proxy().tls_certs_only(reqwest::Certificate::from_pem_bundle(&ca)?);
        let upstream = Arc::new(Upstream {
            client: client.build()?,
            url: format!("https://127.0.0.1:{}", world.control_plane.api_port),
            failing_prefix: watch::Sender::new(None),
            failures: watch::Sender::new(0),
        });

        let port = trueup_sandbox::free_port()?;
        let listener = TcpListener::bind(("127.0.0.1", port)).await?;
        cluster["server"] = format!("http://127.0.0.1:{port}").into();
        let kubeconfig = world.folder.write(&format!("{port}.kubeconfig"), config.to_string())?;
        let router = Router::new().fallback(answer).with_state(upstream.clone());
        let task = tokio::spawn(async move { axum::serve(listener, router).await });
        Ok(Self { kubeconfig, upstream, _task: AbortOnDropHandle::new(task) })
    }

    /// From now on, fails the requests whose path starts like this.
    pub fn fail(&self, prefix: &str) {
        self.upstream.failing_prefix.send_replace(Some(prefix.into()));
    }

    pub fn recover(&self) {
        self.upstream.failing_prefix.send_replace(None);
    }

    /// How many requests it has failed.
    pub fn failures(&self) -> usize {
        *self.upstream.failures.borrow()
    }
}

async fn answer(State(upstream): State<Arc<Upstream>>, request: Request) -> Response {
    let fails =
        upstream.failing_prefix.borrow().as_ref().is_some_and(|prefix| request.uri().path().starts_with(prefix));
    if fails {
        upstream.failures.send_modify(|failures| *failures += 1);
        let status = json!({"kind": "Status", "code": 500, "reason": "InternalError", "message": "storage is down"});
        return (StatusCode::INTERNAL_SERVER_ERROR, Json(status)).into_response();
    }
    forward(&upstream, request).await.unwrap_or_else(|_| StatusCode::BAD_GATEWAY.into_response())
}

async fn forward(upstream: &Upstream, request: Request) -> anyhow::Result<Response> {
    let (mut head, body) = request.into_parts();
    head.headers.remove(header::HOST);
    let path = head.uri.path_and_query().context("the request has no path")?;
    let request = upstream.client.request(head.method, format!("{}{path}", upstream.url)).headers(head.headers);
    let reply = request.body(to_bytes(body, LARGEST_REQUEST).await?).send().await?;
    let status = reply.status();
    let chunks = futures::stream::try_unfold(reply, |mut reply| async move {
        reqwest::Result::Ok(reply.chunk().await?.map(|chunk| (chunk, reply)))
    });
    Ok((status, [(header::CONTENT_TYPE, "application/json")], Body::from_stream(chunks)).into_response())
}
