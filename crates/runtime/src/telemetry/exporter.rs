//! Sends spans where the `OTEL_EXPORTER_OTLP_*` variables say.

use std::time::Duration;

use anyhow::{Context, anyhow};
use opentelemetry_otlp::{SpanExporter, WithHttpConfig, WithTonicConfig};
use tonic::transport::{Certificate, ClientTlsConfig, Identity};

pub(super) fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

fn setting(name: &str) -> Option<String> {
    variable(&format!("OTEL_EXPORTER_OTLP_TRACES_{name}")).or_else(|| variable(&format!("OTEL_EXPORTER_OTLP_{name}")))
}

/// The content of the file that a setting names.
fn pem(name: &str) -> anyhow::Result<Option<Vec<u8>>> {
    setting(name).map(|file| std::fs::read(&file).with_context(|| format!("cannot read {file}"))).transpose()
}

fn client_identity() -> anyhow::Result<Option<(Vec<u8>, Vec<u8>)>> {
    Ok(pem("CLIENT_CERTIFICATE")?.zip(pem("CLIENT_KEY")?))
}

/// Where traces are sent, if they are.
pub fn endpoint() -> Option<String> {
    let disabled = variable("OTEL_SDK_DISABLED").is_some_and(|value| value.eq_ignore_ascii_case("true"));
    if disabled || variable("OTEL_TRACES_EXPORTER").as_deref() == Some("none") {
        return None;
    }
    setting("ENDPOINT")
}

pub(super) fn exporter(endpoint: String) -> anyhow::Result<SpanExporter> {
    let is_grpc =
        setting("PROTOCOL").map_or(endpoint.trim_end_matches('/').ends_with(":4317"), |protocol| protocol == "grpc");
    let builder = SpanExporter::builder();
    let is_tls = endpoint.starts_with("https:");
    crate::tls::provider();
    Ok(match (is_grpc, is_tls) {
        (true, true) => builder.with_tonic().with_tls_config(grpc_tls()?).build()?,
        (true, false) => builder.with_tonic().build()?,
        (false, _) => builder.with_http().with_http_client(http_client(is_tls)?).build()?,
    })
}

fn grpc_tls() -> anyhow::Result<ClientTlsConfig> {
    let tls = match pem("CERTIFICATE")? {
        Some(ca) => ClientTlsConfig::new().ca_certificate(Certificate::from_pem(ca)),
        None => ClientTlsConfig::new().with_native_roots(),
    };
    Ok(match client_identity()? {
        Some((certificate, key)) => tls.identity(Identity::from_pem(certificate, key)),
        None => tls,
    })
}

/// The exporter's own client cannot be built on a system with no CA certificates, even for plain HTTP.
fn http_client(is_tls: bool) -> anyhow::Result<reqwest::blocking::Client> {
    let timeout = setting("TIMEOUT").and_then(|timeout| timeout.parse().ok()).unwrap_or(10_000);
    let mut builder = reqwest::blocking::Client::builder().timeout(Duration::from_millis(timeout));
    if !is_tls {
        builder = builder.tls_certs_only([]);
    } else if let Some(ca) = pem("CERTIFICATE")? {
        builder = builder.tls_certs_only(reqwest::Certificate::from_pem_bundle(&ca)?);
    }
    if let Some((certificate, key)) = client_identity()? {
        builder = builder.identity(reqwest::Identity::from_pem(&[certificate, key].join(&b'\n'))?);
    }
    // It has a runtime of its own, which must not be started from within ours.
    Ok(std::thread::spawn(|| builder.build()).join().map_err(|_| anyhow!("its client cannot be built"))??)
}
