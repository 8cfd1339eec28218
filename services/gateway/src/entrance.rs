//! What every call for data passes first, before its body is read.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::time::Duration;

use axum::extract::{Request, State};
use axum::http::HeaderMap;
use axum::http::header::AUTHORIZATION;
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use tokio::sync::Semaphore;
use tonic::{Code, Status};
use trueup_runtime::metrics;

use crate::Gateway;
use crate::access::User;
use crate::server::Known;
use crate::web::Failure;

/// The calls and streams that one user may have open.
const MOST_CALLS: usize = 64;
/// The calls of all users whose documents are being held, and how long one may take.
const MOST_UPLOADS: usize = 16;
const LONGEST_CALL: Duration = Duration::from_secs(30);
const LONGEST_TOKEN: usize = 16 << 10;
const METHODS: [&str; 5] = ["ListBundles", "GetBundle", "StreamEvents", "Diff", "CheckCrd"];

/// One call of a user whom the cluster knows. It counts as open for as long as this is kept.
#[derive(Clone)]
pub struct Caller {
    pub user: User,
    /// A stream has it checked again before it sends anything.
    pub token: Arc<str>,
    _place: Arc<Place>,
}

/// Counts as one of a user's calls, however often its caller is cloned.
struct Place {
    _calls: Arc<()>,
}

#[derive(Clone)]
pub struct Entrance {
    gateway: Arc<Gateway>,
    open: Arc<Mutex<HashMap<String, Weak<()>>>>,
    documents: Arc<Semaphore>,
}

impl Entrance {
    pub fn new(gateway: &Arc<Gateway>) -> Self {
        Self { gateway: gateway.clone(), open: Arc::default(), documents: Arc::new(Semaphore::new(MOST_UPLOADS)) }
    }

    /// A call that brings documents waits for a place before they are read.
    async fn with_documents(&self, request: Request, next: Next) -> Response {
        let call = async {
            let _place = self.documents.acquire().await;
            next.run(request).await
        };
        let overdue =
            |_| Status::resource_exhausted("the documents were not dealt with in time; try again").into_http();
        tokio::time::timeout(LONGEST_CALL, call).await.unwrap_or_else(overdue)
    }

    async fn caller(&self, headers: &HeaderMap) -> Result<Caller, Status> {
        let parts = headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok()?.trim().split_once(' '));
        let token =
            parts.filter(|(scheme, token)| scheme.eq_ignore_ascii_case("bearer") && token.len() <= LONGEST_TOKEN);
        let (_, token) = token.ok_or_else(|| {
            Status::unauthenticated(
                "send a Kubernetes token as `authorization: Bearer TOKEN`; `kubectl create token` makes one",
            )
        })?;
        let user = self.gateway.access.identify(token.trim()).await?;
        let mut open = self.open.lock().unwrap_or_else(PoisonError::into_inner);
        open.retain(|_, calls| calls.strong_count() > 0);
        let place = open.get(user.name()).and_then(Weak::upgrade).unwrap_or_default();
        if Arc::strong_count(&place) > MOST_CALLS {
            return Err(Status::resource_exhausted(format!("{} has {MOST_CALLS} calls open; close some", user.name())));
        }
        open.insert(user.name().into(), Arc::downgrade(&place));
        Ok(Caller { user, token: token.trim().into(), _place: Arc::new(Place { _calls: place }) })
    }
}

/// Puts the [`Caller`] among the request's extensions, or refuses the request.
pub async fn admit(State(entrance): State<Entrance>, mut request: Request, next: Next) -> Response {
    let path = request.uri().path();
    let is_web = path.starts_with("/api/");
    let method = METHODS.into_iter().find(|method| !is_web && path.rsplit('/').next() == Some(method));
    let response = match entrance.caller(request.headers()).await {
        Ok(caller) => {
            request.extensions_mut().insert(caller);
            request.extensions().get::<Known>().inspect(|known| known.set());
            if matches!(method, Some("Diff" | "CheckCrd")) {
                entrance.with_documents(request, next).await
            } else {
                next.run(request).await
            }
        }
        Err(status) if is_web => Failure(status).into_response(),
        Err(status) => status.into_http(),
    };
    let code = response.headers().get("grpc-status").map_or(Code::Ok, |code| Code::from_bytes(code.as_bytes()));
    let method = method.unwrap_or(if is_web { "web" } else { "other" });
    metrics::GATEWAY_REQUESTS.with_label_values(&[method, &format!("{code:?}")]).inc();
    response
}
