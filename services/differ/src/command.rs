//! Sends one command to the appliers, as part of the trace that it follows from.

use tracing::{Instrument, Span, info_span};
use trueup_core::kubernetes::api_error::{ApiError, Category};
use trueup_core::protocol::message::{Action, Command, Lane, Outcome};
use trueup_core::reconcile::{CommandTarget, Dispatch};
use trueup_proto::{Wire, subject};
use trueup_runtime::bus::Bus;
use trueup_runtime::telemetry::{self, TraceContext};

pub async fn send(bus: &Bus, dispatch: Dispatch) -> Outcome {
    let span = span_of(&dispatch);
    let outcome = request(bus, dispatch.lane, dispatch.command).instrument(span.clone()).await;
    if let Err(refusal) = &outcome {
        span.record("otel.status_code", "error").record("error.type", format!("{:?}", refusal.category));
    }
    let provisional = dispatch.origin.filter(|origin| origin.is_provisional);
    if let Some(trace_id) = provisional.and_then(|origin| origin.trace_id.clone()) {
        telemetry::keep(&trace_id);
        let _ = bus.publish(subject::TRACED, trace_id.into()).await;
    }
    outcome
}

pub async fn request(bus: &Bus, lane: Lane, command: Command) -> Outcome {
    let unanswered = |why: String| Err(ApiError::new(Category::Unavailable, format!("no applier has answered: {why}")));
    match bus.request(subject::command(lane), command.encode()).await {
        Ok(reply) => Outcome::decode(reply).unwrap_or_else(|error| unanswered(error.to_string())),
        Err(error) => unanswered(error.to_string()),
    }
}

fn span_of(Dispatch { ticket, command, origin, blame, .. }: &Dispatch) -> Span {
    let Some(origin) = origin else { return Span::none() };
    let name = match &command.action {
        Action::Object { dry_run: true, .. } => "check",
        Action::Object { .. } if blame.is_some() => "repair",
        Action::Object { .. } => "write",
        _ => "report",
    };
    let object = if let CommandTarget::Object(key) = ticket { Some(key) } else { None };
    TraceContext(origin.trace.clone()).child(|| {
        info_span!(
            "command",
            otel.name = name,
            otel.kind = "client",
            otel.status_code = tracing::field::Empty,
            "error.type" = tracing::field::Empty,
            messaging.system = "nats",
            trueup.bundle = %command.bundle,
            trueup.object = object.map(ToString::to_string),
            trueup.paths = blame.as_ref().map(|blame| blame.paths.join(" ")),
            trueup.manager = blame.as_ref().map(|blame| &blame.manager),
            k8s.namespace.name = object.map(|key| &key.namespace).filter(|namespace| !namespace.is_empty()),
        )
    })
}
