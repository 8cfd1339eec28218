//! Listens, with or without TLS, for HTTP/1.1 and HTTP/2.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::Context;
use axum::{Extension, Router};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::server::conn::auto::Builder;
use hyper_util::service::TowerToHyperService;
use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;

const DEFAULT_PORT: u16 = 7783;
const MOST_CONNECTIONS: usize = 900;
/// How long a client may take for the TLS handshake, to send its headers, or to show a token.
const CLIENT_TIMEOUT: Duration = Duration::from_secs(10);
/// How often the certificate is read again, since it may have been renewed.
const RELOAD: Duration = Duration::from_secs(10);

#[derive(Debug, Clone, Default, clap::Args)]
#[group(id = "gateway")]
pub struct Settings {
    /// Where to serve the gRPC API and the web page [default: 127.0.0.1:7783, or a free port if that is taken]
    #[arg(long, env = "TRUEUP_GATEWAY_ADDR", value_name = "HOST:PORT")]
    pub gateway_addr: Option<SocketAddr>,
    /// Serve them over TLS, with the certificate chain in this PEM file
    #[arg(long, env = "TRUEUP_TLS_CERT", value_name = "FILE", requires = "tls_key")]
    pub tls_cert: Option<PathBuf>,
    /// The PEM file with that certificate's key
    #[arg(long, env = "TRUEUP_TLS_KEY", value_name = "FILE", requires = "tls_cert")]
    pub tls_key: Option<PathBuf>,
    /// Where the web page links to for a trace, such as http://127.0.0.1:16686/trace/{traceId}
    #[arg(long, env = "TRUEUP_TRACE_URL", value_name = "URL", value_parser = trace_url)]
    pub trace_url: Option<String>,
}

fn trace_url(url: &str) -> Result<String, &'static str> {
    let is_valid =
        url.is_empty() || (url.starts_with("http://") || url.starts_with("https://")) && url.contains("{traceId}");
    if is_valid { Ok(url.into()) } else { Err("give an http or https URL with {traceId} in it") }
}

/// The gateway's port, bound and not yet served.
pub struct Server {
    pub(crate) settings: Settings,
    listener: TcpListener,
    tls: Option<TlsAcceptor>,
    url: String,
}

impl Server {
    pub async fn bind(settings: Settings) -> anyhow::Result<Self> {
        let tls = settings.tls().transpose()?;
        let address = settings.gateway_addr.unwrap_or((Ipv4Addr::LOCALHOST, DEFAULT_PORT).into());
        let listener = match trueup_runtime::listen(address).await {
            Err(_) if settings.gateway_addr.is_none() => TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await,
            bound => bound,
        };
        let listener = listener
            .with_context(|| format!("cannot listen on {address}; choose another address with TRUEUP_GATEWAY_ADDR"))?;
        let url = format!("{}://{}", if tls.is_some() { "https" } else { "http" }, listener.local_addr()?);
        tracing::info!(url, "serving the web page and the gRPC API");
        Ok(Self { settings, listener, tls, url })
    }

    pub fn url(&self) -> &str {
        &self.url
    }

    /// A renewal that is half written is picked up the next time.
    fn reload_certificate(&mut self) {
        if let Some(Ok(tls)) = self.settings.tls() {
            self.tls = Some(tls);
        }
    }

    /// After `stop`, calls that are under way get a moment to end.
    pub(crate) async fn serve(mut self, routes: Router, stop: &CancellationToken) {
        let mut connections = JoinSet::new();
        let mut reloads = tokio::time::interval(RELOAD);
        loop {
            tokio::select! {
                () = stop.cancelled() => break,
                Some(_) = connections.join_next() => {}
                _ = reloads.tick(), if self.tls.is_some() => self.reload_certificate(),
                accepted = self.listener.accept(), if connections.len() < MOST_CONNECTIONS => match accepted {
                    Ok((stream, _)) => {
                        connections.spawn(accept(stream, self.tls.clone(), routes.clone(), stop.clone()));
                    }
                    Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
                },
            }
        }
        let _ = timeout(Duration::from_secs(1), connections.join_all()).await;
    }
}

impl Settings {
    fn tls(&self) -> Option<anyhow::Result<TlsAcceptor>> {
        Some(acceptor(self.tls_cert.as_deref()?, self.tls_key.as_deref()?))
    }
}

fn acceptor(certificate: &Path, key: &Path) -> anyhow::Result<TlsAcceptor> {
    let chain = CertificateDer::pem_file_iter(certificate).and_then(Iterator::collect);
    let chain = chain
        .with_context(|| format!("cannot read {}; TRUEUP_TLS_CERT must name a PEM file", certificate.display()))?;
    let key = PrivateKeyDer::from_pem_file(key).with_context(|| {
        format!("cannot read {}; TRUEUP_TLS_KEY must name a PEM file with a private key", key.display())
    })?;
    let config =
        ServerConfig::builder_with_provider(trueup_runtime::tls::provider()).with_safe_default_protocol_versions()?;
    let config = config.with_no_client_auth().with_single_cert(chain, key);
    let mut config = config.context("TRUEUP_TLS_CERT and TRUEUP_TLS_KEY must be a certificate and its key")?;
    config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
    Ok(TlsAcceptor::from(Arc::new(config)))
}

async fn accept(stream: TcpStream, tls: Option<TlsAcceptor>, routes: Router, stop: CancellationToken) {
    let _ = stream.set_nodelay(true);
    match tls {
        Some(tls) => {
            if let Ok(Ok(stream)) = timeout(CLIENT_TIMEOUT, tls.accept(stream)).await {
                serve_connection(stream, routes, stop).await;
            }
        }
        None => serve_connection(stream, routes, stop).await,
    }
}

async fn serve_connection(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    routes: Router,
    stop: CancellationToken,
) {
    let mut http = Builder::new(TokioExecutor::new());
    http.http1().timer(TokioTimer::new()).header_read_timeout(CLIENT_TIMEOUT).max_buf_size(64 << 10);
    http.http2()
        .timer(TokioTimer::new())
        .keep_alive_interval(6 * CLIENT_TIMEOUT)
        .max_concurrent_streams(64)
        .max_header_list_size(64 << 10);
    let authenticated = Authenticated::default();
    let service = TowerToHyperService::new(routes.layer(Extension(authenticated.clone())));
    let mut connection = std::pin::pin!(http.serve_connection(TokioIo::new(stream), service));
    let stays_unauthenticated = async {
        tokio::time::sleep(CLIENT_TIMEOUT).await;
        if authenticated.0.load(Ordering::Relaxed) {
            std::future::pending::<()>().await;
        }
    };
    tokio::select! {
        _ = connection.as_mut() => return,
        () = stop.cancelled() => {}
        () = stays_unauthenticated => {}
    }
    connection.as_mut().graceful_shutdown();
    let _ = timeout(CLIENT_TIMEOUT, connection).await;
}

/// Whether a connection has carried a valid token. Any other is soon closed, so that unauthenticated clients cannot
/// use up all connections.
#[derive(Clone, Default)]
pub(crate) struct Authenticated(Arc<AtomicBool>);

impl Authenticated {
    pub fn set(&self) {
        self.0.store(true, Ordering::Relaxed);
    }
}
