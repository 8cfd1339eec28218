//! Cuts messages to the size that the bus takes, and joins them again.

use async_nats::HeaderMap;
use bytes::{Bytes, BytesMut};

use super::Message;
use crate::telemetry::TraceContext;

/// `ID INDEX COUNT`. A message that fits into one chunk has no such header.
const HEADER: &str = "Trueup-Chunk";
/// The bus's limit includes the headers.
const HEADER_ROOM: usize = 2048;
const LARGEST_MESSAGE: usize = 1 << 30;

pub(super) type Chunk = (HeaderMap, Bytes);

pub(super) fn split(payload: Bytes, limit: usize, trace: TraceContext) -> impl Iterator<Item = Chunk> {
    let size = limit.saturating_sub(HEADER_ROOM).max(1);
    let (id, count) = (rand::random::<u64>(), payload.len().div_ceil(size).max(1));
    (0..count).map(move |index| {
        let mut headers = HeaderMap::new();
        trace
            .0
            .iter()
            .filter(|(_, value)| value.len() <= 512)
            .for_each(|(name, value)| headers.insert(name.as_str(), value.as_str()));
        if count > 1 {
            headers.insert(HEADER, format!("{id} {index} {count}"));
        }
        (headers, payload.slice(index * size..payload.len().min((index + 1) * size)))
    })
}

#[derive(Default)]
pub(super) struct Assembler {
    /// The id of the message that is being joined, and the index that comes next.
    expected: Option<(u64, u64)>,
    payload: BytesMut,
}

impl Assembler {
    /// Returns the message that a chunk completes.
    pub fn take(&mut self, chunk: &async_nats::Message) -> Option<Message> {
        self.join(chunk.headers.as_ref(), &chunk.payload)
    }

    fn join(&mut self, headers: Option<&HeaderMap>, part: &Bytes) -> Option<Message> {
        let header = |name: &str| headers.and_then(|headers| headers.get(name)).map(|value| value.as_str());
        let trace = || {
            TraceContext(
                TraceContext::HEADERS.iter().filter_map(|name| Some(((*name).into(), header(name)?.into()))).collect(),
            )
        };
        let Some(position) = header(HEADER) else { return Some(Message { payload: part.clone(), trace: trace() }) };
        let numbers: Vec<u64> = position.split(' ').map_while(|number| number.parse().ok()).collect();
        let &[id, index, count] = numbers.as_slice() else { return None };
        let follows = self.expected.take() == Some((id, index)) && self.payload.len() < LARGEST_MESSAGE;
        if !follows {
            self.payload = BytesMut::new();
        }
        if index >= count || (!follows && index > 0) {
            return None;
        }
        self.payload.extend_from_slice(part);
        if index + 1 < count {
            self.expected = Some((id, index + 1));
            return None;
        }
        Some(Message { payload: std::mem::take(&mut self.payload).freeze(), trace: trace() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chunks(text: &'static str) -> Vec<Chunk> {
        let trace = TraceContext([("traceparent".into(), "00-1-2-01".into())].into());
        split(Bytes::from_static(text.as_bytes()), HEADER_ROOM + 4, trace).collect()
    }

    fn joined<'a>(chunks: impl IntoIterator<Item = &'a Chunk>) -> Vec<Message> {
        let mut assembler = Assembler::default();
        chunks.into_iter().filter_map(|(headers, part)| assembler.join(Some(headers), part)).collect()
    }

    #[test]
    fn a_message_of_any_size_comes_back_with_its_trace() {
        for text in ["", "four", "fives", "three chunks"] {
            let [message] = &joined(&chunks(text))[..] else { panic!("{text:?} is not one message") };
            assert_eq!((&message.payload[..], message.trace.0["traceparent"].as_str()), (text.as_bytes(), "00-1-2-01"));
        }
    }

    #[test]
    fn a_message_that_lacks_a_chunk_or_is_mixed_with_another_is_lost_whole() {
        let (one, two) = (chunks("three chunks"), chunks("THREE CHUNKS"));
        assert!(joined([&one[0], &one[2]]).is_empty());
        assert!(joined([&one[0], &two[1], &one[2]]).is_empty());
        assert_eq!(joined([&one[0], &two[0], &two[1], &two[2]])[0].payload, "THREE CHUNKS");
    }
}
