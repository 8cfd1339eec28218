//! Holds back the spans of events until it is known that something follows from them.
//!
//! Most events are a controller's status update or the echo of trueup's own write, and only the differ can tell. A span
//! with the field `provisional = true` is sent only if [`keep`] is called for its trace, before or after it ends.

use std::collections::VecDeque;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use opentelemetry::{Context, TraceId};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::trace::{BatchSpanProcessor, Span, SpanData, SpanProcessor};

const REMEMBERED: usize = 2048;

static WAITING: Mutex<Option<Waiting>> = Mutex::new(None);

struct Waiting {
    /// It has a bounded queue, and never blocks.
    batches: BatchSpanProcessor,
    held: VecDeque<SpanData>,
    kept: VecDeque<TraceId>,
}

fn waiting() -> MutexGuard<'static, Option<Waiting>> {
    WAITING.lock().unwrap_or_else(PoisonError::into_inner)
}

fn remember<T>(queue: &mut VecDeque<T>, item: T) {
    if queue.len() >= REMEMBERED {
        queue.pop_front();
    }
    queue.push_back(item);
}

/// Sends the provisional spans of a trace: those that are held back, and those that end later.
pub fn keep(trace_id: &str) {
    let Ok(id) = TraceId::from_hex(trace_id) else { return };
    let Some(waiting) = &mut *waiting() else { return };
    if waiting.kept.contains(&id) {
        return;
    }
    remember(&mut waiting.kept, id);
    while let Some(index) = waiting.held.iter().rposition(|span| span.span_context.trace_id() == id) {
        if let Some(span) = waiting.held.remove(index) {
            waiting.batches.on_end(span);
        }
    }
}

pub(super) fn install(batches: BatchSpanProcessor) -> impl SpanProcessor {
    *waiting() = Some(Waiting { batches, held: VecDeque::new(), kept: VecDeque::new() });
    Processor
}

#[derive(Debug)]
struct Processor;

impl SpanProcessor for Processor {
    fn on_start(&self, _: &mut Span, _: &Context) {}

    fn on_end(&self, mut span: SpanData) {
        let Some(waiting) = &mut *waiting() else { return };
        let mark = span.attributes.iter().position(|attribute| attribute.key.as_str() == "provisional");
        let is_provisional = match mark {
            Some(index) => span.attributes.swap_remove(index).value == true.into(),
            None => false,
        };
        if is_provisional && !waiting.kept.contains(&span.span_context.trace_id()) {
            remember(&mut waiting.held, span);
        } else {
            waiting.batches.on_end(span);
        }
    }

    fn force_flush(&self) -> OTelSdkResult {
        waiting().as_ref().map_or(Ok(()), |waiting| waiting.batches.force_flush())
    }

    fn shutdown_with_timeout(&self, timeout: Duration) -> OTelSdkResult {
        let last = waiting().take();
        last.map_or(Ok(()), |waiting| waiting.batches.shutdown_with_timeout(timeout))
    }

    fn set_resource(&mut self, resource: &Resource) {
        if let Some(waiting) = &mut *waiting() {
            waiting.batches.set_resource(resource);
        }
    }
}
