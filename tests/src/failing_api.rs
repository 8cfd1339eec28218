//! An HTTP proxy on loopback in front of the API server, which can answer some requests with 500, with 429, wrongly or never.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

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
    stalled_prefix: watch::Sender<Option<String>>,
    failures: watch::Sender<usize>,
    throttle: watch::Sender<Option<Throttle>>,
    edit: watch::Sender<Option<Edit>>,
    /// The path and query of each request, and when it came.
    requests: watch::Sender<Vec<(String, Instant)>>,
}

/// The next request that holds a text is to be throttled.
struct Throttle {
    text: String,
    delay: Duration,
}

/// The reply to the next list at a path is to be edited.
struct Edit {
    path: String,
    edit: fn(&mut Value),
}

impl FailingApi {
    pub async fn start(world: &World) -> anyhow::Result<Self> {
        let mut config: Value = serde_json::from_slice(&std::fs::read(&world.control_plane.kubeconfig)?)?;
        let cluster = &mut config["clusters"][0]["cluster"];
        let ca = cluster["certificate-authority"].as_str().context("the kubeconfig names no CA")?;
        let upstream = Arc::new(Upstream {
            client: trueup_sandbox::client_trusting(ca.as_ref())?,
            url: format!("https://127.0.0.1:{}", world.control_plane.api_port),
            failing_prefix: watch::Sender::new(None),
            stalled_prefix: watch::Sender::new(None),
            failures: watch::Sender::new(0),
            throttle: watch::Sender::new(None),
            edit: watch::Sender::new(None),
            requests: watch::Sender::default(),
        });

        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let port = listener.local_addr()?.port();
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

    /// From now on, leaves those unanswered.
    pub fn stall(&self, prefix: &str) {
        self.upstream.stalled_prefix.send_replace(Some(prefix.into()));
    }

    /// Answers the next request whose path or query holds `text` as Priority and Fairness does.
    pub fn throttle_once(&self, text: &str, delay: Duration) {
        self.upstream.throttle.send_replace(Some(Throttle { text: text.into(), delay }));
    }

    pub fn edit_next_list(&self, path: &str, edit: fn(&mut Value)) {
        self.upstream.edit.send_replace(Some(Edit { path: path.into(), edit }));
    }

    /// When the requests came whose path and query are wanted.
    pub fn times_of(&self, is_wanted: impl Fn(&str) -> bool) -> Vec<Instant> {
        self.upstream.requests.borrow().iter().filter(|(uri, _)| is_wanted(uri)).map(|(_, time)| *time).collect()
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
    let uri = request.uri().to_string();
    upstream.requests.send_modify(|requests| requests.push((uri.clone(), Instant::now())));
    if upstream.stalled_prefix.borrow().as_ref().is_some_and(|prefix| uri.starts_with(prefix)) {
        return std::future::pending().await;
    }
    let mut throttled = None;
    upstream.throttle.send_modify(|throttle| throttled = throttle.take_if(|throttle| uri.contains(&throttle.text)));
    if let Some(Throttle { delay, .. }) = throttled {
        let headers = [(header::RETRY_AFTER, delay.as_secs().to_string())];
        return (StatusCode::TOO_MANY_REQUESTS, headers, "Too many requests\n").into_response();
    }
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
    head.headers.remove(header::ACCEPT_ENCODING);
    let path = head.uri.path_and_query().context("the request has no path")?;
    let request = upstream.client.request(head.method, format!("{}{path}", upstream.url)).headers(head.headers);
    let reply = request.body(to_bytes(body, LARGEST_REQUEST).await?).send().await?;
    let status = reply.status();
    let mut edit = None;
    let is_list = !path.as_str().contains("watch=");
    upstream.edit.send_modify(|next| edit = next.take_if(|next| is_list && next.path == path.path()));
    if let Some(Edit { edit, .. }) = edit {
        let mut list = serde_json::from_slice(&reply.bytes().await?)?;
        edit(&mut list);
        return Ok((status, Json(list)).into_response());
    }
    let chunks = futures::stream::try_unfold(reply, |mut reply| async move {
        reqwest::Result::Ok(reply.chunk().await?.map(|chunk| (chunk, reply)))
    });
    Ok((status, [(header::CONTENT_TYPE, "application/json")], Body::from_stream(chunks)).into_response())
}
