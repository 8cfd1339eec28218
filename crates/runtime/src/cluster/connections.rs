//! The connections to the API server, and how one that has gone silent is noticed.
//!
//! Reads and watches use HTTP/2, whose pings tell a dead connection from a quiet one without a request. Writes use
//! HTTP/1.1, which is faster but has no pings, so their connections are replaced whenever a watch loses its own.

use std::sync::Arc;
use std::time::Duration;

use anyhow::ensure;
use hyper_rustls::{FixedServerNameResolver, HttpsConnector, HttpsConnectorBuilder};
use hyper_timeout::TimeoutConnector;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::{Builder, Client};
use hyper_util::rt::{TokioExecutor, TokioTimer};
use kube::client::{Body, ConfigExt};
use tokio::sync::watch;
use tokio::time::error::Elapsed;
use tokio::time::{Instant, sleep_until};
use tower::{BoxError, ServiceBuilder};

use super::request::{Verb, impersonate};

const CONNECT: Duration = Duration::from_secs(5);
/// How long a connection may be quiet before it is pinged, and how long the answer may then take.
const PING: Duration = Duration::from_secs(5);

type Connector = TimeoutConnector<HttpsConnector<HttpConnector>>;

/// The pool of connections for writes.
#[derive(Clone)]
pub struct Writes {
    connector: Arc<Connector>,
    pool: watch::Sender<Client<Connector, Body>>,
}

impl Writes {
    /// Makes new connections for later writes, and ends those under way that are unanswered for as long as a ping may be.
    pub fn reconnect(&self) {
        self.pool.send_replace(self.new_pool());
    }

    /// The answer to a write, unless it is given up first.
    pub async fn await_answer<T>(&self, exchange: impl Future<Output = Result<T, Elapsed>>) -> Option<T> {
        let mut pool = self.pool.subscribe();
        let overdue = Instant::now() + PING;
        let replaced_and_overdue = async {
            let _ = pool.changed().await;
            sleep_until(overdue).await;
        };
        let answer = tokio::select! {
            biased;
            answer = exchange => answer.ok(),
            () = replaced_and_overdue => return None,
        };
        // The idle connections may be silent too. But the cause may be one slow webhook, so no other write is ended.
        if answer.is_none() {
            self.pool.send_if_modified(|pool| {
                *pool = self.new_pool();
                false
            });
        }
        answer
    }

    fn new_pool(&self) -> Client<Connector, Body> {
        builder().build(Connector::clone(&self.connector))
    }
}

/// A client that never retries, since the callers own every retry.
pub fn client(config: &kube::Config) -> anyhow::Result<(kube::Client, Writes)> {
    ensure!(config.proxy_url.is_none(), "a proxy is not supported; unset proxy-url and HTTPS_PROXY");
    let (plain, pinged) = connectors(config)?;
    let writes = Writes { pool: watch::Sender::new(builder().build(plain.clone())), connector: Arc::new(plain) };
    let reads = builder().build(pinged.clone());
    // The server allows a connection only so many streams, and a watch never ends, so each has a connection to itself.
    // To hyper, a connection that no pool holds is idle.
    let watches = builder().pool_max_idle_per_host(0).http2_keep_alive_while_idle(true).build(pinged);
    let pool = writes.pool.subscribe();
    let send = move |request: http::Request<Body>| match request.extensions().get() {
        Some(Verb::Watch) => watches.request(request),
        Some(Verb::Get | Verb::List) => reads.request(request),
        _ => pool.borrow().request(request),
    };
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .map_request(impersonate)
        .map_err(BoxError::from)
        .service_fn(send);
    Ok((kube::Client::new(service, &config.default_namespace), writes))
}

fn builder() -> Builder {
    let mut builder = Client::builder(TokioExecutor::new());
    builder.timer(TokioTimer::new()).pool_timer(TokioTimer::new());
    builder.http2_keep_alive_interval(PING).http2_keep_alive_timeout(PING);
    builder
}

/// One connector for HTTP/1.1, and one that prefers HTTP/2.
fn connectors(config: &kube::Config) -> anyhow::Result<(Connector, Connector)> {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    // Where the network drops the packets of a single connection, only the kernel can tell.
    tcp.set_keepalive(Some(PING));
    tcp.set_keepalive_interval(Some(PING));
    #[cfg(target_os = "linux")]
    tcp.set_tcp_user_timeout(Some(3 * PING));

    let tls = config.rustls_client_config()?;
    let connector = |http2: bool| {
        let mut https = HttpsConnectorBuilder::new().with_tls_config(tls.clone()).https_or_http();
        if let Some(name) = &config.tls_server_name {
            https = https.with_server_name_resolver(FixedServerNameResolver::new(name.clone().try_into()?));
        }
        let https = https.enable_http1();
        let tcp = tcp.clone();
        let mut connector = TimeoutConnector::new(if http2 {
            https.enable_http2().wrap_connector(tcp)
        } else {
            https.wrap_connector(tcp)
        });
        connector.set_connect_timeout(Some(CONNECT));
        anyhow::Ok(connector)
    };
    Ok((connector(false)?, connector(true)?))
}

#[cfg(test)]
mod tests {
    use std::future::pending;
    use std::pin::pin;
    use std::task::Poll;

    use futures::poll;
    use tokio::sync::oneshot;
    use tokio::time::timeout;

    use super::*;

    #[tokio::test]
    async fn a_write_outlasts_the_timeout_of_another_and_the_loss_of_a_watch() {
        crate::tls::provider();
        let (_, writes) = client(&kube::Config::new("http://127.0.0.1:1".parse().unwrap())).unwrap();
        let (answer, answered) = oneshot::channel();
        let mut write = pin!(writes.await_answer(async { Ok(answered.await) }));
        let pool = writes.pool.subscribe();
        assert!(poll!(&mut write).is_pending());

        assert_eq!(writes.await_answer(timeout(Duration::ZERO, pending::<()>())).await, None);
        assert!(!pool.has_changed().unwrap());
        writes.reconnect();
        assert!(poll!(&mut write).is_pending());

        answer.send("written").unwrap();
        assert_eq!(poll!(write), Poll::Ready(Some(Ok("written"))));
    }
}
