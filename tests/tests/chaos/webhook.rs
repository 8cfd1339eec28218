//! An admission webhook on loopback, through which all of trueup's writes to objects pass.

use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use axum::http::{StatusCode, header};
use base64::Engine;
use serde_json::{Value, json};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::ring;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::{TlsAcceptor, server::TlsStream};
use tokio_util::task::AbortOnDropHandle;
use trueup_core::kubernetes::object::Document;
use trueup_e2e::churn::{NAMESPACE, insist};
use trueup_runtime::cluster::{Cluster, Request, Url};

#[derive(Clone, Copy, Default)]
pub struct Mood {
    pub delay: Duration,
    pub fails: bool,
}

pub struct Webhook {
    /// With the number of calls that have met it.
    mood: watch::Sender<(Mood, usize)>,
    _server: AbortOnDropHandle<()>,
}

impl Webhook {
    /// It borrows the API server's certificate from `certs`, since that is valid for 127.0.0.1.
    pub async fn start(cluster: &Cluster, certs: &Path) -> Result<Self> {
        let pem = std::fs::read(certs.join("apiserver.crt"))?;
        #[allow(deprecated, reason = "the workspace keeps to one provider, and that is ring")]
        let provider = ring::default_provider();
        let tls = ServerConfig::builder_with_provider(provider.into())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(
                CertificateDer::pem_slice_iter(&pem).collect::<Result<_, _>>()?,
                PrivateKeyDer::from_pem_slice(&std::fs::read(certs.join("apiserver.key"))?)?,
            )?;
        let listener = TcpListener::bind(("127.0.0.1", trueup_sandbox::free_port()?)).await?;
        let url = format!("https://{}/", listener.local_addr()?);

        let mood = watch::Sender::<(Mood, usize)>::default();
        let calls = mood.clone();
        let review = move |body: String| async move {
            let mut met = Mood::default();
            calls.send_modify(|(mood, calls)| (met, *calls) = (*mood, *calls + 1));
            tokio::time::sleep(met.delay).await;
            let uid = serde_json::from_str::<Value>(&body).unwrap_or_default()["request"]["uid"].take();
            let response = json!({"uid": uid, "allowed": true});
            let review = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response});
            let status = if met.fails { StatusCode::INTERNAL_SERVER_ERROR } else { StatusCode::OK };
            (status, [(header::CONTENT_TYPE, "application/json")], review.to_string())
        };
        let serving = axum::serve(Tls(listener, Arc::new(tls).into()), axum::Router::new().fallback(review));
        let server = AbortOnDropHandle::new(tokio::spawn(async { drop(serving.await) }));

        let is_trueup = format!("request.userInfo.username == 'system:serviceaccount:{NAMESPACE}:trueup'");
        let configuration = json!({"metadata": {"name": "chaos"}, "webhooks": [{
            "name": "chaos.example.com",
            "clientConfig": {"url": url, "caBundle": base64::engine::general_purpose::STANDARD.encode(pem)},
            "rules": [{"operations": ["*"], "apiGroups": ["*"], "apiVersions": ["*"], "resources": ["*"]}],
            "matchConditions": [{"name": "trueup", "expression": is_trueup}],
            "sideEffects": "None",
            "admissionReviewVersions": ["v1"],
        }]});
        let collection = Url::new("admissionregistration.k8s.io/v1", "validatingwebhookconfigurations", "");
        insist(cluster, Request::create(collection, Document::new(&configuration))).await?;
        Ok(Self { mood, _server: server })
    }

    /// Has `mood` for `length`, or for up to `patience` longer until a call has met it. Says whether one has.
    pub async fn misbehave(&self, mood: Mood, length: Duration, patience: Duration) -> bool {
        self.mood.send_replace((mood, 0));
        tokio::time::sleep(length).await;
        let _ = tokio::time::timeout(patience, self.mood.subscribe().wait_for(|(_, calls)| *calls > 0)).await;
        self.mood.send_replace(Default::default()).1 > 0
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
