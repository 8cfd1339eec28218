//! The trace context that travels with messages.

use std::collections::HashMap;

use opentelemetry::Context;
use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::TraceContextExt;
use opentelemetry_sdk::propagation::TraceContextPropagator;
use tracing::Span;
use tracing_opentelemetry::OpenTelemetrySpanExt;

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

    pub fn from_traceparent(traceparent: &str) -> Self {
        Self([(Self::HEADERS[0].into(), traceparent.into())].into())
    }

    pub fn traceparent(&self) -> Option<&str> {
        self.0.get(Self::HEADERS[0]).map(String::as_str)
    }

    /// The id of the trace, if it is sampled.
    pub fn trace_id(&self) -> Option<String> {
        let context = self.extract();
        context.span().span_context().is_sampled().then(|| context.span().span_context().trace_id().to_string())
    }

    /// Makes `span`, which must not have been entered yet, a child of this context. With none it starts a trace.
    pub fn parent_of(&self, span: Span) -> Span {
        let _ = span.set_parent(self.extract());
        span
    }

    /// A child of this context, or no span if there is no context.
    pub fn child(&self, span: impl FnOnce() -> Span) -> Span {
        if self.0.is_empty() { Span::none() } else { self.parent_of(span()) }
    }

    fn extract(&self) -> Context {
        TraceContextPropagator::new().extract_with_context(&Context::new(), &self.0)
    }
}
