//! Serves routes with TLS on loopback.

use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::server::WebPkiClientVerifier;
use tokio_rustls::rustls::{RootCertStore, ServerConfig};
use tokio_rustls::{TlsAcceptor, server::TlsStream};
use tokio_util::task::AbortOnDropHandle;
use trueup_sandbox::ControlPlane;

use crate::certificates::Pair;

pub struct Https {
    pub url: String,
    _task: AbortOnDropHandle<std::io::Result<()>>,
}

/// The API server's own certificate, which is valid for 127.0.0.1 and comes with its authority.
pub fn pair_of(control_plane: &ControlPlane) -> Pair {
    let file = control_plane.kubeconfig.with_file_name("certs").join("apiserver");
    Pair { certificate: file.with_extension("crt"), key: file.with_extension("key") }
}

impl Https {
    /// With `client_ca`, a caller needs a certificate from that authority.
    pub async fn start(pair: &Pair, client_ca: Option<&Path>, routes: axum::Router) -> Result<Self> {
        let provider = trueup_runtime::tls::provider();
        let clients = match client_ca {
            Some(ca) => {
                let mut roots = RootCertStore::empty();
                roots.add(CertificateDer::from_pem_file(ca)?)?;
                WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone()).build()?
            }
            None => WebPkiClientVerifier::no_client_auth(),
        };
        let tls = ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
        let mut tls = tls.with_client_cert_verifier(clients).with_single_cert(
            CertificateDer::pem_file_iter(&pair.certificate)?.collect::<Result<_, _>>()?,
            PrivateKeyDer::from_pem_file(&pair.key)?,
        )?;
        tls.alpn_protocols = vec![b"http/1.1".into(), b"h2".into()];
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let url = format!("https://{}", listener.local_addr()?);
        let serving = axum::serve(Tls(listener, Arc::new(tls).into()), routes);
        Ok(Self { url, _task: AbortOnDropHandle::new(tokio::spawn(serving.into_future())) })
    }
}

struct Tls(TcpListener, TlsAcceptor);

impl axum::serve::Listener for Tls {
    type Io = TlsStream<TcpStream>;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Self::Io, Self::Addr) {
        loop {
            let (stream, address) = axum::serve::Listener::accept(&mut self.0).await;
            if let Ok(stream) = self.1.accept(stream).await {
                return (stream, address);
            }
        }
    }

    fn local_addr(&self) -> std::io::Result<Self::Addr> {
        self.0.local_addr()
    }
}
