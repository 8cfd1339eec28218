//! Logs, traces, and the trace context that travels with messages.

mod context;
mod provisional;

use std::io::IsTerminal;
use std::time::Duration;

use opentelemetry::KeyValue;
use opentelemetry::trace::TracerProvider;
use opentelemetry_otlp::{SpanExporter, WithHttpConfig, WithTonicConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::trace::{BatchSpanProcessor, SdkTracerProvider};
use tonic::transport::ClientTlsConfig;
use tracing_subscriber::filter::{LevelFilter, filter_fn};
use tracing_subscriber::prelude::*;
use tracing_subscriber::{EnvFilter, fmt};

pub use self::context::TraceContext;
pub use self::provisional::keep;

#[derive(Debug, Clone, Copy, Default, clap::ValueEnum)]
pub enum LogFormat {
    #[default]
    Text,
    Json,
}

/// Sends the last spans when it is dropped.
pub struct Telemetry(SdkTracerProvider);

impl Drop for Telemetry {
    fn drop(&mut self) {
        let _ = self.0.shutdown_with_timeout(Duration::from_secs(1));
    }
}

/// Starts logging at `level`, unless `RUST_LOG` says otherwise, and tracing as the `OTEL_*` variables say.
///
/// It must be called inside a Tokio runtime.
pub fn start(name: &'static str, format: LogFormat, level: &str) -> Telemetry {
    // These crates log failures that trueup handles, and reports in its own words.
    let filter = EnvFilter::builder().parse_lossy(format!(
        "kube_client=off,h2=off,async_nats=off,{}",
        variable("RUST_LOG").as_deref().unwrap_or(level)
    ));
    let log = fmt::layer().with_writer(std::io::stderr).with_target(false).log_internal_errors(false);
    let log = match format {
        LogFormat::Text => log.with_ansi(std::io::stderr().is_terminal() && variable("NO_COLOR").is_none()).boxed(),
        LogFormat::Json => log.json().flatten_event(true).with_span_list(false).boxed(),
    };

    let named = std::env::var("OTEL_RESOURCE_ATTRIBUTES").is_ok_and(|pairs| pairs.contains("service.name="));
    let named = named || variable("OTEL_SERVICE_NAME").is_some();
    let resource = Resource::builder().with_attribute(KeyValue::new("service.version", env!("CARGO_PKG_VERSION")));
    let resource = if named { resource } else { resource.with_service_name(name) };
    let mut provider = SdkTracerProvider::builder().with_resource(resource.build());
    let mut failure = None;
    match endpoint().map(exporter) {
        Some(Ok(exporter)) => {
            provider = provider.with_span_processor(provisional::install(BatchSpanProcessor::builder(exporter).build()))
        }
        Some(Err(error)) => failure = Some(error),
        None => {}
    }
    let provider = provider.build();
    let traces =
        tracing_opentelemetry::layer().with_tracer(provider.tracer("trueup")).with_location(false).with_threads(false);
    let traces = traces.with_tracked_inactivity(false).with_target(false);
    // Log lines quote the server, whose messages can hold values, so only spans go into a trace.
    let traces = traces.with_filter(
        filter_fn(|site| site.is_span() && site.target().starts_with("trueup")).with_max_level_hint(LevelFilter::INFO),
    );
    let _ = tracing_subscriber::registry().with(log.with_filter(filter)).with(traces).try_init();
    if let Some(error) = failure {
        tracing::warn!("no traces are sent: {error:#}; check the OTEL_EXPORTER_OTLP_* variables");
    }
    Telemetry(provider)
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

fn setting(name: &str) -> Option<String> {
    variable(&format!("OTEL_EXPORTER_OTLP_TRACES_{name}")).or_else(|| variable(&format!("OTEL_EXPORTER_OTLP_{name}")))
}

/// Where traces are sent, if they are.
pub fn endpoint() -> Option<String> {
    let disabled = variable("OTEL_SDK_DISABLED").is_some_and(|value| value.eq_ignore_ascii_case("true"));
    if disabled || variable("OTEL_TRACES_EXPORTER").as_deref() == Some("none") {
        return None;
    }
    setting("ENDPOINT")
}

fn exporter(endpoint: String) -> anyhow::Result<SpanExporter> {
    let is_grpc =
        setting("PROTOCOL").map_or(endpoint.trim_end_matches('/').ends_with(":4317"), |protocol| protocol == "grpc");
    let builder = SpanExporter::builder();
    let is_tls = endpoint.starts_with("https:");
    crate::tls::provider();
    Ok(match (is_grpc, is_tls) {
        (true, true) => builder.with_tonic().with_tls_config(ClientTlsConfig::new().with_native_roots()).build()?,
        (true, false) => builder.with_tonic().build()?,
        (false, _) => builder.with_http().with_http_client(http_client(is_tls)?).build()?,
    })
}

/// The exporter's own client cannot be built on a system with no CA certificates, even for plain HTTP.
fn http_client(is_tls: bool) -> anyhow::Result<reqwest::blocking::Client> {
    let timeout = setting("TIMEOUT").and_then(|timeout| timeout.parse().ok()).unwrap_or(10_000);
    let builder = reqwest::blocking::Client::builder().timeout(Duration::from_millis(timeout));
    let builder = if is_tls { builder } else { builder.tls_certs_only([]) };
    // It has a runtime of its own, which must not be started from within ours.
    Ok(std::thread::spawn(|| builder.build()).join().map_err(|_| anyhow::anyhow!("its client cannot be built"))??)
}
