//! Logs, traces, and the trace context that travels with messages.

mod context;
mod exporter;
mod provisional;

use std::io::IsTerminal;
use std::time::Duration;

use opentelemetry::KeyValue;
use opentelemetry::trace::TracerProvider;
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::trace::{BatchSpanProcessor, SdkTracerProvider};
use tracing_subscriber::filter::{LevelFilter, filter_fn};
use tracing_subscriber::prelude::*;
use tracing_subscriber::{EnvFilter, fmt};

pub use self::context::TraceContext;
pub use self::exporter::endpoint;
use self::exporter::{exporter, variable};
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
