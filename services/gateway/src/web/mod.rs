//! The web page and the JSON that it reads. That JSON is for the page alone, and may change with it.

mod calls;
mod error;
mod list;
mod stream;

use std::sync::Arc;

use axum::Router;
use axum::extract::{DefaultBodyLimit, Request};
use axum::http::{HeaderValue, StatusCode, header};
use axum::middleware::{Next, from_fn, from_fn_with_state, map_response};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};

pub use self::error::HttpError;
use crate::Gateway;
use crate::auth::{Auth, authenticate};

macro_rules! files {
    ($($name:literal)*) => { [$(($name, include_str!(concat!("../../web/", $name)))),*] };
}

const FILES: &[(&str, &str)] = &files![
    "index.html" "icon.svg" "style.css" "views.css" "actions.js" "api.js" "app.js" "bundle.js" "bundles.js" "changes.js"
    "connection.js" "dom.js" "fields.js" "frame.js" "history.js" "listing.js" "loader.js" "object.js" "parts.js" "rollout.js"
    "route.js" "timeline.js" "tree.js"
];

/// The page holds a token, so nothing but its own files may run in it, and no text may become markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'";

/// A call carries its token in a header, which no other site can make a browser send. There is no cookie.
pub fn routes(gateway: &Arc<Gateway>) -> Router {
    let of_bundle = Router::new()
        .route("/", get(calls::detail))
        .route("/object", get(calls::object))
        .route("/log", get(calls::log))
        .route("/revisions", get(calls::revisions))
        .route("/changes", get(calls::changes))
        .route("/plan", post(calls::plan))
        .route("/action", post(calls::take));
    let mut routes = Router::new()
        .route("/api/session", get(calls::session))
        .route("/api/bundles", get(list::list))
        .nest("/api/bundles/{namespace}/{name}", of_bundle)
        .route("/api/stream", get(stream::follow))
        .route_layer(DefaultBodyLimit::max(16 << 10))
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

/// Refuses a request for any other host than that of `url` on loopback, as from a site whose name now leads here.
pub fn only_at(routes: Router, url: &str) -> Router {
    let port = url.rsplit(':').next().unwrap_or_default();
    let hosts = Arc::new(["127.0.0.1", "localhost"].map(|host| format!("{host}:{port}")));
    routes.layer(from_fn(move |request: Request, next: Next| {
        let is_own = request.headers().get(header::HOST).is_some_and(|host| hosts.iter().any(|own| host == own));
        async move {
            if is_own {
                next.run(request).await
            } else {
                (StatusCode::FORBIDDEN, "use the link that `trueup open` has printed\n").into_response()
            }
        }
    }))
}

async fn add_security_headers(mut response: Response) -> Response {
    let headers = [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_FRAME_OPTIONS, "DENY"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "no-referrer"),
        (header::CACHE_CONTROL, "no-store"),
    ];
    response.headers_mut().extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}
