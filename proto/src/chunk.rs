//! Cuts a message into chunks, and joins them again.

use bytes::{Bytes, BytesMut};

/// The header that holds a chunk's position, as `ID INDEX COUNT`. A message that fits into one chunk has none.
pub const HEADER: &str = "Trueup-Chunk";
pub const LARGEST_MESSAGE: usize = 1 << 30;

/// Parts of at most `size` bytes, each with its position. `id` must tell this message from others on its subject.
pub fn split(payload: Bytes, size: usize, id: u64) -> impl Iterator<Item = (Option<String>, Bytes)> {
    let size = size.max(1);
    let count = payload.len().div_ceil(size).max(1);
    (0..count).map(move |index| {
        let position = (count > 1).then(|| format!("{id} {index} {count}"));
        (position, payload.slice(index * size..payload.len().min((index + 1) * size)))
    })
}

/// Joins one message at a time. One that lacks a chunk, is mixed with another or is too large is lost whole.
pub struct Assembler {
    largest: usize,
    /// The position that comes next.
    expected: Option<[u64; 3]>,
    payload: BytesMut,
}

impl Default for Assembler {
    fn default() -> Self {
        Self::new(LARGEST_MESSAGE)
    }
}

impl Assembler {
    /// It never holds more than `largest` bytes.
    pub fn new(largest: usize) -> Self {
        Self { largest, expected: None, payload: BytesMut::new() }
    }

    /// Returns the message that a chunk completes.
    pub fn join(&mut self, position: Option<&str>, part: &Bytes) -> Option<Bytes> {
        let Some(position) = position else { return Some(part.clone()) };
        let expected = self.expected.take();
        let held = std::mem::take(&mut self.payload);
        let numbers: Vec<u64> = position.splitn(4, ' ').map_while(|number| number.parse().ok()).collect();
        let &[id, index, count] = numbers.as_slice() else { return None };
        let mut payload = match index {
            // Every part but the last is as large as the first, so most excess shows before anything is held.
            0 if count.checked_sub(1)?.saturating_mul(part.len().max(1) as u64) < self.largest as u64 => {
                BytesMut::new()
            }
            _ if expected == Some([id, index, count]) => held,
            _ => return None,
        };
        if payload.len() + part.len() > self.largest {
            return None;
        }
        payload.extend_from_slice(part);
        if index + 1 == count {
            return Some(payload.freeze());
        }
        self.expected = Some([id, index + 1, count]);
        self.payload = payload;
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    type Chunk = (Option<String>, Bytes);

    fn chunks(text: &'static str, id: u64) -> Vec<Chunk> {
        split(text.into(), 4, id).collect()
    }

    fn joined<'a>(chunks: impl IntoIterator<Item = &'a Chunk>) -> Vec<Bytes> {
        let mut assembler = Assembler::new(12);
        chunks.into_iter().filter_map(|(position, part)| assembler.join(position.as_deref(), part)).collect()
    }

    #[test]
    fn a_message_of_any_size_comes_back() {
        for text in ["", "four", "fives", "three chunks"] {
            assert_eq!(joined(&chunks(text, 1)), [text]);
        }
    }

    #[test]
    fn a_message_that_lacks_a_chunk_or_is_mixed_with_another_is_lost_whole() {
        let one = chunks("three chunks", 1);
        let two = chunks("THREE CHUNKS", 2);
        assert!(joined([&one[0], &one[2]]).is_empty());
        assert!(joined([&one[0], &two[1], &one[2]]).is_empty());
        assert!(joined([&one[0], &chunks("shorter", 1)[1]]).is_empty());
        assert_eq!(joined([&one[0], &two[0], &two[1], &two[2]]), ["THREE CHUNKS"]);
    }

    #[test]
    fn a_message_that_is_too_large_is_lost_and_not_held() {
        let mut assembler = Assembler::new(10);
        for (text, most_held) in [("eleven long", 8), ("four chunks long", 0)] {
            for (position, part) in chunks(text, 1) {
                assert_eq!(assembler.join(position.as_deref(), &part), None);
                assert!(assembler.payload.len() <= most_held);
            }
            assert!(assembler.payload.is_empty());
        }
    }
}
