//! The connections to the API server, and how one that has gone silent is noticed.
//!
//! Reads and watches use HTTP/2, whose pings tell a dead connection from a quiet one without a request. Writes use
//! HTTP/1.1, which is faster but has no pings, so their connections are replaced whenever a watch loses its own. So is
//! that of reads, since its ping would begin only with the next read, and double the time to recover.

use std::sync::Arc;
use std::time::Duration;

use hyper_rustls::{FixedServerNameResolver, HttpsConnector, HttpsConnectorBuilder};
use hyper_timeout::TimeoutConnector;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::{Builder, Client, ResponseFuture};
use hyper_util::rt::{TokioExecutor, TokioTimer};
use kube::client::{Body, ConfigExt};
use tokio::sync::watch;
use tokio::time::error::Elapsed;
use tokio::time::{Instant, sleep_until};

use super::credentials::ClientCertificate;
use super::proxy::{self, Dialer, Proxy};
use super::redial::{Redialing, redialing};
use super::request::Verb;

const CONNECT: Duration = Duration::from_secs(5);
/// How long a connection may be quiet before it is pinged.
const QUIET: Duration = Duration::from_secs(1);
/// How long the answer to a ping may take. Only a quiet connection is pinged, so no data holds that answer up.
const PING: Duration = Duration::from_secs(3);
const TCP_KEEPALIVE: Duration = Duration::from_secs(5);

type Connector = TimeoutConnector<Redialing<HttpsConnector<Dialer>>>;

/// All connections that present one client certificate, or none.
#[derive(Clone)]
pub(super) struct Connections {
    pub certificate: Option<ClientCertificate>,
    pub writes: Writes,
    pinged: Arc<Connector>,
    reads: watch::Sender<Client<Connector, Body>>,
    watches: Client<Connector, Body>,
}

impl Connections {
    pub fn new(
        config: &kube::Config,
        proxy: Option<&Proxy>,
        certificate: Option<ClientCertificate>,
    ) -> anyhow::Result<Self> {
        let (plain, pinged) = connectors(config, proxy, certificate.as_ref())?;
        Ok(Self {
            certificate,
            writes: Writes { pool: watch::Sender::new(builder().build(plain.clone())), connector: Arc::new(plain) },
            pinged: Arc::new(pinged.clone()),
            reads: watch::Sender::new(builder().build(pinged.clone())),
            // The server allows a connection only so many streams, and a watch never ends, so each has a connection to
            // itself. To hyper, a connection that no pool holds is idle.
            watches: builder().pool_max_idle_per_host(0).http2_keep_alive_while_idle(true).build(pinged),
        })
    }

    /// Makes new connections for later reads and writes.
    pub fn reconnect(&self) {
        self.reads.send_replace(builder().build(Connector::clone(&self.pinged)));
        self.writes.reconnect();
    }

    pub fn send(&self, request: http::Request<Body>) -> ResponseFuture {
        match request.extensions().get() {
            Some(Verb::Watch) => self.watches.request(request),
            Some(Verb::Get | Verb::List) => self.reads.borrow().request(request),
            _ => self.writes.pool.borrow().request(request),
        }
    }
}

/// The pool of connections for writes.
#[derive(Clone)]
pub struct Writes {
    connector: Arc<Connector>,
    pool: watch::Sender<Client<Connector, Body>>,
}

impl Writes {
    /// Makes new connections for later writes, and ends those under way that are unanswered for as long as a ping may be.
    fn reconnect(&self) {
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

fn builder() -> Builder {
    let mut builder = Client::builder(TokioExecutor::new());
    builder.timer(TokioTimer::new()).pool_timer(TokioTimer::new());
    builder.http2_keep_alive_interval(QUIET).http2_keep_alive_timeout(PING);
    builder
}

/// One connector for HTTP/1.1, and one that prefers HTTP/2.
fn connectors(
    config: &kube::Config,
    proxy: Option<&Proxy>,
    certificate: Option<&ClientCertificate>,
) -> anyhow::Result<(Connector, Connector)> {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    // Where the network drops the packets of a single connection, only the kernel can tell.
    tcp.set_keepalive(Some(TCP_KEEPALIVE));
    tcp.set_keepalive_interval(Some(TCP_KEEPALIVE));
    #[cfg(target_os = "linux")]
    tcp.set_tcp_user_timeout(Some(3 * TCP_KEEPALIVE));

    // As in kubectl, a proxy's certificate is checked against the cluster's CA.
    let dialer = match proxy {
        Some(proxy) => proxy.dialer(tcp, config.rustls_client_config()?)?,
        None => proxy::direct(tcp),
    };
    let mut tls = config.rustls_client_config()?;
    if let Some(certificate) = certificate {
        tls.client_auth_cert_resolver = certificate.resolver()?;
    }
    let connector = |http2: bool| {
        let mut https = HttpsConnectorBuilder::new().with_tls_config(tls.clone()).https_or_http();
        if let Some(name) = &config.tls_server_name {
            https = https.with_server_name_resolver(FixedServerNameResolver::new(name.clone().try_into()?));
        }
        let https = https.enable_http1();
        let mut connector = TimeoutConnector::new(redialing(if http2 {
            https.enable_http2().wrap_connector(dialer.clone())
        } else {
            https.wrap_connector(dialer.clone())
        }));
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
        let config = kube::Config::new("http://127.0.0.1:1".parse().unwrap());
        let writes = Connections::new(&config, None, None).unwrap().writes;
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
