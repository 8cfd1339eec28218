//! The metrics and the span of one request.

use std::time::Instant;

use http::Request;
use tracing::{Span, field, info_span};

use super::request::Verb;
use crate::metrics;

/// Counts the request when it is dropped, so that one that was given up counts too.
pub(super) struct Measure {
    verb: &'static str,
    started: Instant,
    span: Span,
    pub code: u16,
}

impl Measure {
    pub fn start<B>(verb: Verb, request: &Request<B>, server: &str) -> Self {
        // A request that is part of no trace does not start one.
        let span = if Span::current().is_none() { Span::none() } else { span_of(request, server) };
        Self { verb: verb.name(), started: Instant::now(), span, code: 0 }
    }
}

fn span_of<B>(request: &Request<B>, server: &str) -> Span {
    let method = request.method().as_str();
    let address = server.parse::<http::Uri>().unwrap_or_default();
    info_span!(
        "request",
        otel.name = method,
        otel.kind = "client",
        otel.status_code = field::Empty,
        http.request.method = method,
        http.response.status_code = field::Empty,
        server.address = address.host(),
        server.port = i64::from(address.port_u16().unwrap_or(443)),
        url.full = format!("{server}{}", request.uri()),
        "error.type" = field::Empty,
    )
}

impl Drop for Measure {
    fn drop(&mut self) {
        let code = self.code.to_string();
        metrics::API_REQUESTS.with_label_values(&[self.verb, &code]).inc();
        metrics::API_DURATION.with_label_values(&[self.verb]).observe(self.started.elapsed().as_secs_f64());
        if self.code > 0 {
            self.span.record("http.response.status_code", i64::from(self.code));
        }
        if !(200..400).contains(&self.code) {
            self.span.record("otel.status_code", "error");
            self.span.record("error.type", if self.code > 0 { &code } else { "no_reply" });
        }
    }
}
