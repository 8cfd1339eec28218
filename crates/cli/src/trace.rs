//! Makes a command the start of a trace, which the services continue.

use tracing::{Instrument, field, info_span};
use trueup_runtime::telemetry::{self, LogFormat, TraceContext};

use crate::exit::Exit;

/// Without a collector there is no span, and the watcher starts the trace. `TRACEPARENT` joins that of a CI job.
pub async fn traced(name: &str, command: impl Future<Output = anyhow::Result<Exit>>) -> anyhow::Result<Exit> {
    if telemetry::endpoint().is_none() {
        return command.await;
    }
    let telemetry = telemetry::start("trueup", LogFormat::Text, "warn");
    let span = info_span!(
        "command",
        otel.name = format!("trueup {name}"),
        otel.status_code = field::Empty,
        trueup.bundle = field::Empty
    );
    let span = TraceContext::from_traceparent(&std::env::var("TRACEPARENT").unwrap_or_default()).parent_of(span);
    let exit = command.instrument(span.clone()).await;
    if !matches!(exit, Ok(Exit::Success)) {
        span.record("otel.status_code", "error");
    }
    if let Some(id) = span.in_scope(TraceContext::current).trace_id() {
        crate::output::note(format_args!("trace {id}"));
    }
    // The span must end before the telemetry is flushed.
    drop(span);
    drop(telemetry);
    exit
}
