//! Sends one command to the appliers, as part of the trace that it follows from.

use tracing::{Instrument, Span, info_span};
use trueup_core::kubernetes::api_error::ApiError;
use trueup_core::protocol::message::{Action, Command, Lane, Reply};
use trueup_core::reconcile::CommandTarget;
use trueup_core::scheduler::{InFlight, Outgoing};
use trueup_proto::{Wire, subject};
use trueup_runtime::bus::Bus;
use trueup_runtime::telemetry::{self, TraceContext};

pub async fn send(bus: Bus, outgoing: Outgoing) -> (InFlight, Reply) {
    let span = span_for(&outgoing);
    let Outgoing { command, in_flight, .. } = outgoing;
    let reply = request(&bus, in_flight.lane, command).instrument(span.clone()).await;
    if let Err(error) = &reply.outcome {
        span.record("otel.status_code", "error").record("error.type", format!("{:?}", error.category));
    }
    // A command has followed from the watch event, so the spans that were held back are worth sending.
    if let Some(origin) = &in_flight.origin
        && origin.is_provisional
        && let Some(trace_id) = &origin.trace_id
    {
        telemetry::keep(trace_id);
        let _ = bus.publish(subject::TRACED, trace_id.clone().into()).await;
    }
    (in_flight, reply)
}

pub async fn request(bus: &Bus, lane: Lane, command: Command) -> Reply {
    let unanswered = |why: String| Reply::from(Err(ApiError::no_applier(&why)));
    match bus.request(subject::command(lane), command.encode()).await {
        Ok(reply) => Reply::decode(reply).unwrap_or_else(|error| unanswered(error.to_string())),
        Err(error) => unanswered(error.to_string()),
    }
}

fn span_for(outgoing: &Outgoing) -> Span {
    let Outgoing { command, blame, in_flight } = outgoing;
    let Some(origin) = &in_flight.origin else { return Span::none() };
    let name = match &command.action {
        Action::Object { dry_run: true, .. } | Action::Read { .. } => "check",
        Action::Object { .. } if blame.is_some() => "repair",
        Action::Object { .. } => "write",
        _ => "report",
    };
    let object = match &in_flight.target {
        CommandTarget::Object(key) | CommandTarget::Trial(key, _) => Some(key),
        _ => None,
    };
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
