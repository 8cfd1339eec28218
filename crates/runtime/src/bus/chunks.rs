//! The headers of chunks, which carry their position and their trace.

use async_nats::HeaderMap;
use bytes::Bytes;
use trueup_proto::chunk;

use crate::telemetry::TraceContext;

/// The bus's limit includes the headers.
const HEADER_ROOM: usize = 2048;
const LONGEST_TRACE_HEADER: usize = 512;

/// A whole message.
#[derive(Debug)]
pub struct Message {
    pub payload: Bytes,
    pub trace: TraceContext,
}

pub(super) type Chunk = (HeaderMap, Bytes);

pub(super) fn split(payload: Bytes, limit: usize, trace: TraceContext) -> impl Iterator<Item = Chunk> {
    chunk::split(payload, limit.saturating_sub(HEADER_ROOM), rand::random()).map(move |(position, part)| {
        let mut headers = HeaderMap::new();
        for (name, value) in &trace.0 {
            if value.len() <= LONGEST_TRACE_HEADER {
                headers.insert(name.as_str(), value.as_str());
            }
        }
        if let Some(position) = position {
            headers.insert(chunk::HEADER, position);
        }
        (headers, part)
    })
}

#[derive(Default)]
pub(super) struct Assembler(chunk::Assembler);

impl Assembler {
    /// Returns the message that a chunk completes.
    pub fn take(&mut self, chunk: &async_nats::Message) -> Option<Message> {
        self.join(chunk.headers.as_ref(), &chunk.payload)
    }

    fn join(&mut self, headers: Option<&HeaderMap>, part: &Bytes) -> Option<Message> {
        let header = |name: &str| headers.and_then(|headers| headers.get(name)).map(|value| value.as_str());
        let payload = self.0.join(header(chunk::HEADER), part)?;
        let trace = TraceContext::HEADERS.iter().filter_map(|name| Some(((*name).into(), header(name)?.into())));
        Some(Message { payload, trace: TraceContext(trace.collect()) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_of_any_size_comes_back_with_its_trace() {
        for text in ["", "four", "three chunks"] {
            let trace = TraceContext([("traceparent".into(), "00-1-2-01".into())].into());
            let mut assembler = Assembler::default();
            let mut chunks = split(text.into(), HEADER_ROOM + 4, trace);
            let message = chunks.find_map(|(headers, part)| assembler.join(Some(&headers), &part)).unwrap();
            assert_eq!((&message.payload[..], message.trace.0["traceparent"].as_str()), (text.as_bytes(), "00-1-2-01"));
        }
    }
}
