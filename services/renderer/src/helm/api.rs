//! Stands in for the API server during one run of helm. It answers from a view of the cluster, and notes what is asked.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};

use axum::Router;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::serve::ListenerExt;
use serde_json::json;
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;
use trueup_core::kubernetes::object::Document;
use trueup_core::source::Problem;
use trueup_core::source::chart::cluster::{Answer, ClusterView, Lookup, MOST_LOOKUPS};
use trueup_core::source::chart::discovery::Discovery;
use trueup_runtime::cluster::AGGREGATED_DISCOVERY;

const JSON: &str = "application/json";

/// What helm is told of an object that the ServiceAccount may not get.
#[derive(Clone, Copy, PartialEq)]
pub enum Refusals {
    Passed,
    /// For when the templates are known to ask for none.
    AsAbsent,
}

#[derive(Default)]
pub struct Asked {
    pub has_discovered: bool,
    /// With how often.
    pub lookups: BTreeMap<Lookup, usize>,
}

pub struct StandIn {
    port: u16,
    /// The start of every path. Other processes of this host can reach the port, and the view may hold Secrets.
    secret: String,
    shared: Arc<Shared>,
    _task: AbortOnDropHandle<std::io::Result<()>>,
}

struct Shared {
    view: ClusterView,
    discovery: Discovery,
    refusals: Refusals,
    asked: Mutex<Asked>,
}

impl StandIn {
    pub async fn start(view: &ClusterView, discovery: &Discovery, refusals: Refusals) -> Result<Self, Problem> {
        let failed = |error| Problem::unreachable(format!("the renderer cannot listen on loopback for helm: {error}"));
        let listener = TcpListener::bind("127.0.0.1:0").await.map_err(failed)?;
        let port = listener.local_addr().map_err(failed)?.port();
        let secret = trueup_sandbox::random_secret();
        let shared =
            Arc::new(Shared { view: view.clone(), discovery: discovery.clone(), refusals, asked: Mutex::default() });
        let routes = Router::new().route(&format!("/{secret}/{{*path}}"), get(answer)).with_state(shared.clone());
        let listener = listener.tap_io(|stream| {
            let _ = stream.set_nodelay(true);
        });
        let task = tokio::spawn(axum::serve(listener, routes).into_future());
        Ok(Self { port, secret, shared, _task: AbortOnDropHandle::new(task) })
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    pub fn origin(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    pub fn kubeconfig(&self) -> Document {
        Document::new(&json!({
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "view", "cluster": {"server": format!("{}/{}", self.origin(), self.secret)}}],
            "contexts": [{"name": "view", "context": {"cluster": "view"}}],
            "current-context": "view",
        }))
    }

    pub fn asked(&self) -> Asked {
        std::mem::take(&mut self.shared.asked.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

async fn answer(State(shared): State<Arc<Shared>>, Path(path): Path<String>) -> Response {
    let path = format!("/{path}");
    let found = |content_type: &'static str, body: String| ([(CONTENT_TYPE, content_type)], body).into_response();
    let mut asked = shared.asked.lock().unwrap_or_else(PoisonError::into_inner);
    asked.has_discovered |= path == "/apis";
    if path == "/version" {
        return found(JSON, shared.view.version.get().into());
    }
    if let Some((document, is_aggregated)) = shared.discovery.answer(&path) {
        return found(if is_aggregated { AGGREGATED_DISCOVERY } else { JSON }, document.to_string());
    }
    let Some(lookup) = Lookup::at(&path) else { return refusal(StatusCode::NOT_FOUND, "NotFound", "not found") };
    let known = shared.view.answers.get(&lookup);
    if asked.lookups.len() <= MOST_LOOKUPS {
        *asked.lookups.entry(lookup).or_default() += 1;
    }
    match known {
        Some(Answer::Found(object)) => found(JSON, object.get().into()),
        Some(Answer::Forbidden(why)) if shared.refusals == Refusals::Passed => {
            refusal(StatusCode::FORBIDDEN, "Forbidden", why)
        }
        _ => refusal(StatusCode::NOT_FOUND, "NotFound", "not found"),
    }
}

fn refusal(code: StatusCode, reason: &str, message: &str) -> Response {
    let status = json!({
        "apiVersion": "v1", "kind": "Status", "status": "Failure", "code": code.as_u16(), "reason": reason, "message": message,
    });
    (code, axum::Json(status)).into_response()
}
