//! Sends requests to the API server, and repeats those that it is safe and useful to repeat.

use std::sync::Arc;
use std::time::Duration;

use anyhow::anyhow;
use bytes::{Bytes, BytesMut};
use http::header::{RETRY_AFTER, WARNING};
use http::{HeaderMap, Response};
use http_body_util::BodyExt;
use kube::client::Body;
use serde_json::Value;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use trueup_core::kubernetes::object::map_at;
use trueup_core::kubernetes::warning;

use super::config::{self, Settings};
use super::discovery::Listings;
use super::error::Error;
use super::item::Item;
use super::measure::Measure;
use super::request::{Request, Url};
use super::session::{Session, Sessions};
use crate::describe;

/// For a reply to start, and for each further piece of it. It is longer than the 30 s that the server gives a webhook.
pub(super) const TIMEOUT: Duration = Duration::from_secs(40);
/// How often a request is repeated whose connection has ended under it, as after a GOAWAY.
const MOST_BREAKS: u32 = 3;
/// How long a request may spend waiting for a server that throttles it.
const THROTTLING_PATIENCE: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub struct Cluster {
    pub(super) sessions: Arc<Sessions>,
    /// Why the server has refused the credentials, until it takes them again.
    pub(super) refusal: watch::Sender<Option<String>>,
    pub(super) listings: Arc<Listings>,
    pub(super) server: Arc<str>,
    namespace: Arc<str>,
    user_agent: &'static str,
    throttling_patience: Duration,
}

pub struct Reply {
    pub body: Bytes,
    /// What the server warns of, such as a deprecated API or a broken Pod Security level.
    pub warnings: Vec<String>,
}

/// Why one try has got no reply.
pub(super) enum NoReply {
    /// The connection was there, and has ended.
    Broken(Error),
    Other(Error),
}

impl From<Error> for NoReply {
    fn from(error: Error) -> Self {
        Self::Other(error)
    }
}

impl Cluster {
    /// Reads the configuration. It makes no request.
    pub async fn new(settings: &Settings, user_agent: &'static str) -> anyhow::Result<Self> {
        let loaded = config::load(settings).await?;
        let server = loaded.config.cluster_url.to_string().trim_end_matches('/').into();
        let namespace = loaded.config.default_namespace.as_str().into();
        let sessions = Sessions::open(loaded).await.map_err(|error| anyhow!("cannot use the kubeconfig: {error}"))?;
        Ok(Self {
            sessions: Arc::new(sessions),
            refusal: watch::Sender::default(),
            listings: Arc::default(),
            server,
            namespace,
            user_agent,
            throttling_patience: THROTTLING_PATIENCE,
        })
    }

    /// The same credentials and connections, for a service. That has back-offs of its own, and learns of a 429 at once.
    pub fn for_service(&self, user_agent: &'static str) -> Self {
        Self { user_agent, throttling_patience: Duration::ZERO, ..self.clone() }
    }

    /// The namespace of the kubeconfig's context.
    pub fn default_namespace(&self) -> &str {
        &self.namespace
    }

    pub async fn send(&self, request: Request) -> Result<Bytes, Error> {
        Ok(self.exchange(request).await?.body)
    }

    pub async fn exchange(&self, request: Request) -> Result<Reply, Error> {
        self.persist(&request, |session| self.try_exchange(session, request.clone())).await
    }

    pub async fn json(&self, request: Request) -> Result<Value, Error> {
        serde_json::from_slice(&self.send(request).await?).map_err(|error| self.unreadable(&error))
    }

    /// The reply to a read, unless it is larger than `most_bytes`.
    pub async fn read_within(&self, request: Request, most_bytes: usize) -> Result<Option<Bytes>, Error> {
        let mut body = self.open(request).await?;
        let mut whole = BytesMut::new();
        while whole.len() <= most_bytes {
            match self.next_piece(&mut body, TIMEOUT).await {
                Ok(Some(piece)) => whole.extend_from_slice(&piece),
                Ok(None) => return Ok(Some(whole.freeze())),
                Err(NoReply::Broken(error) | NoReply::Other(error)) => return Err(error),
            }
        }
        Ok(None)
    }

    /// The object at `url`, if there is one.
    pub async fn find(&self, url: Url) -> Result<Option<Value>, Error> {
        match self.json(Request::get(url)).await {
            Err(error) if error.code() == Some(404) => Ok(None),
            found => found.map(Some),
        }
    }

    /// The metadata of the object at `url`, if there is one.
    pub async fn find_metadata(&self, url: Url) -> Result<Option<Item>, Error> {
        match self.send(Request::get(url).metadata_only()).await {
            Err(error) if error.code() == Some(404) => Ok(None),
            reply => Item::new(reply?).map(Some).map_err(|error| self.unreadable(&error)),
        }
    }

    /// Sends a read, and returns the body of a successful reply as it starts to arrive.
    pub(super) async fn open(&self, request: Request) -> Result<Body, Error> {
        Ok(self.persist(&request, |session| self.try_open(session, request.clone())).await?.into_body())
    }

    /// The next piece of a body, unless that has ended.
    pub(super) async fn next_piece(&self, body: &mut Body, patience: Duration) -> Result<Option<Bytes>, NoReply> {
        match timeout(patience, body.frame()).await.map_err(|_| self.silent())? {
            Some(Ok(frame)) => Ok(Some(frame.into_data().unwrap_or_default())),
            Some(Err(error)) => Err(NoReply::Broken(self.unreachable(describe(&error)))),
            None => Ok(None),
        }
    }

    pub(super) fn reconnect(&self) {
        self.sessions.current().connections.reconnect();
    }

    /// A request that is answered with 401 or 429 has had no effect, so even a write can be sent again.
    async fn persist<T, F>(&self, request: &Request, attempt: impl Fn(Arc<Session>) -> F) -> Result<T, Error>
    where
        F: Future<Output = Result<T, NoReply>>,
    {
        let mut breaks = 0;
        let mut throttled_for = Duration::ZERO;
        let mut has_renewed = false;
        loop {
            let session = self.sessions.current();
            let error = match attempt(session.clone()).await {
                Ok(reply) => return Ok(reply),
                Err(NoReply::Broken(_)) if request.changes_nothing() && breaks < MOST_BREAKS => {
                    breaks += 1;
                    continue;
                }
                Err(NoReply::Broken(error) | NoReply::Other(error)) => error,
            };
            if let Some(delay) = error.retry_after()
                && throttled_for + delay <= self.throttling_patience
            {
                throttled_for += delay;
                sleep(delay).await;
                continue;
            }
            if error.code() != Some(401) {
                return Err(error);
            }
            let renewal_failure = if has_renewed { None } else { self.sessions.renew(&session).await.err() };
            if has_renewed || renewal_failure.is_some() {
                let error = match error {
                    Error::Unauthorized { .. } => error,
                    _ => Error::Unauthorized { renewal_failure },
                };
                self.refusal.send_replace(Some(error.to_string()));
                return Err(error);
            }
            has_renewed = true;
        }
    }

    async fn try_exchange(&self, session: Arc<Session>, request: Request) -> Result<Reply, NoReply> {
        let is_read = request.verb().is_read();
        let exchange = async {
            let (head, body) = self.try_open(session.clone(), request).await?.into_parts();
            let headers = head.headers.get_all(WARNING).iter();
            let warnings = headers.flat_map(|header| warning::texts(&String::from_utf8_lossy(header.as_bytes())));
            Ok(Reply { warnings: warnings.collect(), body: self.collect(body).await? })
        };
        if is_read {
            return exchange.await;
        }
        let answer = session.connections.writes.await_answer(timeout(TIMEOUT, exchange)).await;
        answer.unwrap_or_else(|| Err(self.silent().into()))
    }

    async fn try_open(&self, session: Arc<Session>, request: Request) -> Result<Response<Body>, NoReply> {
        let verb = request.verb();
        let request = request.into_http(verb, self.user_agent).map_err(|error| self.unreachable(error))?;
        let mut measure = Measure::start(verb, &request, &self.server);
        let reply = timeout(TIMEOUT, session.client.send(request)).await.map_err(|_| self.silent())?;
        let reply = reply.map_err(|error| self.no_reply(&error))?;
        let code = reply.status().as_u16();
        measure.code = code;
        if code != 401 && self.refusal.borrow().is_some() {
            self.refusal.send_replace(None);
        }
        if reply.status().is_success() {
            return Ok(reply);
        }
        let (head, body) = reply.into_parts();
        Err(Error::Status { code, status: status_of(&head.headers, &self.collect(body).await?) }.into())
    }

    async fn collect(&self, mut body: Body) -> Result<Bytes, NoReply> {
        let mut whole = BytesMut::new();
        while let Some(piece) = self.next_piece(&mut body, TIMEOUT).await? {
            whole.extend_from_slice(&piece);
        }
        Ok(whole.freeze())
    }

    fn no_reply(&self, error: &(dyn std::error::Error + 'static)) -> NoReply {
        let causes = || std::iter::successors(Some(error), |error| error.source());
        if causes().any(|cause| cause.is::<kube::client::AuthError>()) {
            // kube reads no `idp-certificate-authority`, and uses no proxy for the issuer.
            let why = format!(
                "the kubeconfig's auth-provider has failed ({}); if its issuer has a private CA, name that in \
                 SSL_CERT_FILE, or have kubectl renew the token",
                describe(error)
            );
            return NoReply::Other(Error::Unauthorized { renewal_failure: Some(why) });
        }
        match causes().find_map(|cause| cause.downcast_ref::<hyper_util::client::legacy::Error>()) {
            Some(failure) if !failure.is_connect() => NoReply::Broken(self.unreachable(describe(error))),
            _ => NoReply::Other(self.unreachable(describe(error))),
        }
    }

    fn silent(&self) -> Error {
        self.unreachable("it does not answer")
    }

    fn unreadable(&self, error: &serde_json::Error) -> Error {
        self.unreachable(format!("its reply cannot be read ({error})"))
    }

    pub(super) fn unreachable(&self, why: impl ToString) -> Error {
        let server = match &self.sessions.current().proxy {
            Some(proxy) => format!("{} through the proxy {proxy}", self.server),
            None => self.server.to_string(),
        };
        Error::Unreachable { server, why: why.to_string() }
    }
}

/// Priority and Fairness answers in plain text, with the delay only in a header.
fn status_of(headers: &HeaderMap, body: &[u8]) -> Value {
    let mut status = serde_json::from_slice(body).unwrap_or_default();
    if let Some(seconds) = headers.get(RETRY_AFTER).and_then(|delay| delay.to_str().ok()?.parse::<u64>().ok()) {
        map_at(&mut status, &["details"]).insert("retryAfterSeconds".into(), seconds.into());
    }
    status
}
