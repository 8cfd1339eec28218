//! Logs, traces, and the trace context that travels with messages.

use std::collections::HashMap;
use std::io::IsTerminal;
use std::time::Duration;

use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::TracerProvider;
use opentelemetry_otlp::{ExporterBuildError, SpanExporter};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::propagation::TraceContextPropagator;
use opentelemetry_sdk::trace::SdkTracerProvider;
use tracing::Span;
use tracing_opentelemetry::OpenTelemetrySpanExt;
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::prelude::*;
use tracing_subscriber::{EnvFilter, fmt};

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
    let filter = EnvFilter::builder()
        .parse_lossy(format!("kube_client=off,async_nats=off,{}", variable("RUST_LOG").as_deref().unwrap_or(level)));
    let log = fmt::layer().with_writer(std::io::stderr).with_target(false).log_internal_errors(false);
    let log = match format {
        LogFormat::Text => log.with_ansi(std::io::stderr().is_terminal() && variable("NO_COLOR").is_none()).boxed(),
        LogFormat::Json => log.json().flatten_event(true).with_span_list(false).boxed(),
    };

    let service = variable("OTEL_SERVICE_NAME").unwrap_or(name.into());
    let mut provider =
        SdkTracerProvider::builder().with_resource(Resource::builder().with_service_name(service).build());
    let mut failure = None;
    match exporter() {
        Some(Ok(exporter)) => provider = provider.with_batch_exporter(exporter),
        Some(Err(error)) => failure = Some(error),
        None => {}
    }
    let provider = provider.build();
    let traces =
        tracing_opentelemetry::layer().with_tracer(provider.tracer("trueup")).with_location(false).with_threads(false);
    let traces =
        traces.with_tracked_inactivity(false).with_filter(Targets::new().with_target("trueup", LevelFilter::INFO));
    let _ = tracing_subscriber::registry().with(log.with_filter(filter)).with(traces).try_init();
    if let Some(error) = failure {
        tracing::warn!("no traces are sent: {error}; check the OTEL_EXPORTER_OTLP_* variables");
    }
    Telemetry(provider)
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

fn exporter() -> Option<Result<SpanExporter, ExporterBuildError>> {
    let setting = |name| {
        variable(&format!("OTEL_EXPORTER_OTLP_TRACES_{name}"))
            .or_else(|| variable(&format!("OTEL_EXPORTER_OTLP_{name}")))
    };
    let disabled = variable("OTEL_SDK_DISABLED").is_some_and(|value| value.eq_ignore_ascii_case("true"));
    if disabled || variable("OTEL_TRACES_EXPORTER").as_deref() == Some("none") {
        return None;
    }
    let endpoint = setting("ENDPOINT")?;
    let is_grpc =
        setting("PROTOCOL").map_or(endpoint.trim_end_matches('/').ends_with(":4317"), |protocol| protocol == "grpc");
    Some(if is_grpc {
        SpanExporter::builder().with_tonic().build()
    } else {
        SpanExporter::builder().with_http().build()
    })
}

/// A trace context in the W3C format, as headers.
#[derive(Debug, Clone, Default)]
pub struct TraceContext(pub HashMap<String, String>);

impl TraceContext {
    pub const HEADERS: [&str; 2] = ["traceparent", "tracestate"];

    pub fn current() -> Self {
        let mut headers = HashMap::new();
        TraceContextPropagator::new().inject_context(&Span::current().context(), &mut headers);
        headers.retain(|_, value| !value.is_empty());
        Self(headers)
    }

    /// Makes `span`, which must not have been entered yet, a child of this context.
    pub fn parent_of(&self, span: Span) -> Span {
        let _ = span.set_parent(TraceContextPropagator::new().extract(&self.0));
        span
    }
}
