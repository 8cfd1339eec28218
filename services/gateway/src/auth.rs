//! Authenticates every call for data before its body is read, and limits how many calls are open.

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
use crate::server::Authenticated;
use crate::web::HttpError;

/// The calls and streams that one user may have open.
const MOST_CALLS: usize = 64;
/// The calls of all users whose documents are being held, and how long one may take.
const MOST_UPLOADS: usize = 16;
const LONGEST_CALL: Duration = Duration::from_secs(30);
const LONGEST_TOKEN: usize = 16 << 10;
const METHODS: [&str; 12] = [
    "ListBundles",
    "GetBundle",
    "StreamEvents",
    "Diff",
    "CheckCrd",
    "GetTree",
    "GetObject",
    "GetLog",
    "ListRevisions",
    "GetChanges",
    "PlanAction",
    "TakeAction",
];

/// One call of a user whom the cluster knows. It counts as open for as long as this is kept.
#[derive(Clone)]
pub struct Caller {
    pub user: User,
    /// A stream has it checked again and again, and what is delegated is sent with it.
    pub token: Arc<str>,
    _open_call: Arc<OpenCall>,
}

/// Counts as one of a user's calls, however often its caller is cloned.
struct OpenCall {
    _user_calls: Arc<()>,
}

#[derive(Clone)]
pub struct Auth {
    gateway: Arc<Gateway>,
    /// By user. The count of strong references is the number of open calls.
    open: Arc<Mutex<HashMap<String, Weak<()>>>>,
    documents: Arc<Semaphore>,
}

impl Auth {
    pub fn new(gateway: &Arc<Gateway>) -> Self {
        Self { gateway: gateway.clone(), open: Arc::default(), documents: Arc::new(Semaphore::new(MOST_UPLOADS)) }
    }

    /// A call that brings documents waits for a permit before they are read.
    async fn with_documents(&self, request: Request, next: Next) -> Response {
        let call = async {
            let _permit = self.documents.acquire().await;
            next.run(request).await
        };
        let timed_out =
            |_| Status::resource_exhausted("the documents were not processed in time; try again").into_http();
        tokio::time::timeout(LONGEST_CALL, call).await.unwrap_or_else(timed_out)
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
        let user_calls = open.get(user.name()).and_then(Weak::upgrade).unwrap_or_default();
        if Arc::strong_count(&user_calls) > MOST_CALLS {
            return Err(Status::resource_exhausted(format!("{} has {MOST_CALLS} calls open; close some", user.name())));
        }
        open.insert(user.name().into(), Arc::downgrade(&user_calls));
        Ok(Caller { user, token: token.trim().into(), _open_call: Arc::new(OpenCall { _user_calls: user_calls }) })
    }
}

/// Puts the [`Caller`] among the request's extensions, or refuses the request.
pub async fn authenticate(State(auth): State<Auth>, mut request: Request, next: Next) -> Response {
    let path = request.uri().path();
    let is_web = path.starts_with("/api/");
    let last_segment = path.rsplit('/').next().unwrap_or_default();
    let method =
        if is_web { "web" } else { METHODS.into_iter().find(|method| *method == last_segment).unwrap_or("other") };
    let response = match auth.caller(request.headers()).await {
        Ok(caller) => {
            request.extensions_mut().insert(caller);
            if let Some(connection) = request.extensions().get::<Authenticated>() {
                connection.set();
            }
            if matches!(method, "Diff" | "CheckCrd") {
                auth.with_documents(request, next).await
            } else {
                next.run(request).await
            }
        }
        Err(status) if is_web => HttpError(status).into_response(),
        Err(status) => status.into_http(),
    };
    let code = response.headers().get("grpc-status").map_or(Code::Ok, |code| Code::from_bytes(code.as_bytes()));
    metrics::GATEWAY_REQUESTS.with_label_values(&[method, &format!("{code:?}")]).inc();
    response
}
