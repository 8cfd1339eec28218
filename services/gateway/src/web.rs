//! The web page and the JSON that it reads. That JSON is for the page alone, and may change with it.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::extract::{Path, Query, State};
use axum::http::{HeaderValue, header};
use axum::middleware::{from_fn_with_state, map_response};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Extension, Json, Router};
use futures::{StreamExt, stream};
use jiff::Timestamp;
use serde_json::{Value, json};
use tonic::Status;
use trueup_core::events::Record;
use trueup_core::protocol::query::{Selection, Start};

use crate::Gateway;
use crate::access::Scope;
use crate::auth::{Auth, Caller, authenticate};
use crate::bundles::{self, Detail, page_size};
use crate::directory;
use crate::events::Follower;
use crate::http_error::HttpError;

macro_rules! files {
    ($($name:literal),*) => { [$(($name, include_str!(concat!("../web/", $name)))),*] };
}

const FILES: &[(&str, &str)] = &files![
    "index.html",
    "api.js",
    "app.js",
    "bundle.js",
    "bundles.js",
    "dom.js",
    "icon.svg",
    "listing.js",
    "parts.js",
    "style.css",
    "timeline.js"
];

/// The page holds a token, so nothing but its own files may run in it, and no text may become markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'";

const TIMELINE: usize = 200;
const BETWEEN_CHANGES: Duration = Duration::from_millis(500);
const KEEP_ALIVE: Duration = Duration::from_secs(15);

pub fn routes(gateway: &Arc<Gateway>) -> Router {
    let mut routes = Router::new()
        .route("/api/bundles", get(list))
        .route("/api/bundles/{namespace}/{name}", get(detail))
        .route("/api/stream", get(follow))
        .route_layer(from_fn_with_state(Auth::new(gateway), authenticate));
    for (name, content) in FILES {
        let media = match name.rsplit('.').next() {
            Some("html") => "text/html; charset=utf-8",
            Some("css") => "text/css; charset=utf-8",
            Some("svg") => "image/svg+xml",
            _ => "text/javascript; charset=utf-8",
        };
        let path = format!("/{}", name.trim_end_matches("index.html"));
        routes = routes.route(&path, get(move || async move { ([(header::CONTENT_TYPE, media)], *content) }));
    }
    routes.layer(map_response(add_security_headers)).with_state(gateway.clone())
}

async fn add_security_headers(mut response: Response) -> Response {
    let headers = [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "no-referrer"),
        (header::CACHE_CONTROL, "no-store"),
    ];
    response.headers_mut().extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}

#[derive(Default, serde::Deserialize)]
#[serde(default)]
struct Paging {
    filter: String,
    offset: usize,
    limit: usize,
}

async fn list(
    State(gateway): State<Arc<Gateway>>,
    Extension(caller): Extension<Caller>,
    Query(paging): Query<Paging>,
) -> Result<Json<Value>, HttpError> {
    use directory::State::*;
    let mut found = gateway.bundles(&caller.user, String::new()).await?;
    let count = |state| found.iter().filter(|bundle| bundle.state == state).count();
    let counts = json!({"problem": count(Problem), "progressing": count(Progressing), "ready": count(Ready)});
    bundles::filter(&mut found, &paging.filter);
    found.sort_by_key(|bundle| bundle.state);
    let page: Vec<_> = found.iter().skip(paging.offset).take(page_size(paging.limit)).collect();
    Ok(Json(json!({"total": found.len(), "counts": counts, "bundles": page})))
}

async fn detail(
    State(gateway): State<Arc<Gateway>>,
    Extension(caller): Extension<Caller>,
    Path(scope): Path<Scope>,
    Query(Paging { filter, offset, limit }): Query<Paging>,
) -> Result<Json<Value>, HttpError> {
    let selection = Selection { filter, start: Start::Rank(offset), limit: page_size(limit) };
    let Detail { bundle, page, complete } = gateway.bundle(&caller.user, scope, selection).await?;
    Ok(Json(json!({"bundle": bundle, "total": page.total, "complete": complete, "objects": page.objects})))
}

/// One line of JSON for each event or change, until the first failure.
async fn follow(
    State(gateway): State<Arc<Gateway>>,
    Extension(caller): Extension<Caller>,
    Query(scope): Query<Scope>,
) -> Result<Response, HttpError> {
    let lines = |records: Vec<Arc<Record>>| {
        records.iter().map(|record| format!("{}\n", json!({"event": record}))).collect::<String>()
    };
    let hello = json!({"hello": {"user": caller.user.name(), "version": env!("CARGO_PKG_VERSION"), "traceUrl": gateway.trace_url}});
    let changes = gateway.directory.changes.subscribe();
    let mut attendance = gateway.attendance.subscribe();
    attendance.mark_changed();
    let attendance = stream::unfold(attendance, |mut attendance| async move {
        attendance.changed().await.ok()?;
        let line = format!("{}\n", json!({"attendance": *attendance.borrow_and_update()}));
        Some((Ok(line), attendance))
    });
    let (follower, history) = Follower::start(gateway, caller, scope, Timestamp::MIN, TIMELINE).await?;
    let changes = stream::try_unfold(
        (follower.subscription.clone(), changes, Duration::ZERO),
        |(subscription, mut changes, pause)| async move {
            tokio::time::sleep(pause).await;
            let line = match tokio::time::timeout(KEEP_ALIVE, subscription.changed(&mut changes)).await {
                Ok(changed) => changed.map(|()| "{\"changed\":true}\n")?,
                Err(_) => "{}\n",
            };
            Ok::<_, Status>(Some((line.to_owned(), (subscription, changes, BETWEEN_CHANGES))))
        },
    );
    let events =
        stream::try_unfold(
            follower,
            move |mut follower| async move { Ok(Some((lines(follower.next().await?), follower))) },
        );
    let updates = stream::select(attendance, stream::select(events, changes));
    let live = stream::unfold(Some(updates.boxed()), |updates| async move {
        let mut updates = updates?;
        Some(match updates.next().await? {
            Ok(lines) => (lines, Some(updates)),
            Err(status) => (format!("{}\n", HttpError(status).body()), None),
        })
    });
    let start = format!("{hello}\n{}{{\"live\":true}}\n", lines(history));
    let body = Body::from_stream(stream::iter([start]).chain(live).map(Ok::<_, Infallible>));
    // A proxy that buffers would hold the lines back.
    Ok(([("content-type", "application/x-ndjson"), ("x-accel-buffering", "no")], body).into_response())
}
