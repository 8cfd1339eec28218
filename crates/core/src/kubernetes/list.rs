//! Cuts the JSON of a list into its items as it arrives, so that a page of large objects is never in memory whole.

use bytes::Bytes;

/// Whatever is in an array of the list itself is an item: a list has no other array than `items`.
#[derive(Default)]
pub struct Splitter {
    /// The list so far, without its items.
    envelope: Vec<u8>,
    item: Vec<u8>,
    depth: usize,
    is_in_items: bool,
    token: Token,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Token {
    #[default]
    Structure,
    String,
    Escape,
}

/// The depth inside the list's own braces and the brackets of its items.
const BETWEEN_ITEMS: usize = 2;

impl Splitter {
    /// Takes the next bytes, and returns the items that they complete.
    pub fn push(&mut self, mut bytes: &[u8]) -> Vec<Bytes> {
        let mut items = Vec::new();
        while !bytes.is_empty() {
            let plain = match self.token {
                Token::Structure => bytes.iter().position(|byte| matches!(byte, b'"' | b'{' | b'}' | b'[' | b']')),
                Token::String => memchr::memchr2(b'"', b'\\', bytes),
                Token::Escape => Some(0),
            };
            let (plain, rest) = bytes.split_at(plain.unwrap_or(bytes.len()));
            self.keep(plain);
            let Some((mark, rest)) = rest.split_first() else { break };
            items.extend(self.take_mark(*mark));
            bytes = rest;
        }
        items
    }

    /// The list with an empty `items`. It is valid JSON only if the list was complete.
    pub fn envelope(&self) -> &[u8] {
        &self.envelope
    }

    fn take_mark(&mut self, mark: u8) -> Option<Bytes> {
        match (self.token, mark) {
            (Token::Structure, b'{' | b'[') => {
                if self.depth + 1 == BETWEEN_ITEMS && mark == b'[' {
                    self.envelope.push(mark);
                    self.is_in_items = true;
                }
                self.depth += 1;
            }
            (Token::Structure, b'}' | b']') => return self.close(mark),
            (Token::Structure | Token::Escape, _) => self.token = Token::String,
            (Token::String, b'\\') => self.token = Token::Escape,
            (Token::String, _) => self.token = Token::Structure,
        }
        self.keep(&[mark]);
        None
    }

    fn close(&mut self, mark: u8) -> Option<Bytes> {
        if self.depth == BETWEEN_ITEMS {
            self.is_in_items = false;
        }
        self.keep(&[mark]);
        self.depth = self.depth.saturating_sub(1);
        (self.is_in_items && self.depth == BETWEEN_ITEMS).then(|| std::mem::take(&mut self.item).into())
    }

    fn keep(&mut self, bytes: &[u8]) {
        if !self.is_in_items {
            self.envelope.extend_from_slice(bytes);
        } else if self.depth > BETWEEN_ITEMS {
            self.item.extend_from_slice(bytes);
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn items_and_envelope_are_the_same_wherever_the_bytes_are_cut() {
        let items = json!([{"a": "}]\"\\", "items": [{"b": [[], {}]}]}, {}, {"é": "\\\"[{"}]);
        let list = json!({"apiVersion": "[v1", "items": items, "metadata": {"continue": "{\"", "other": [{}]}});
        let mut envelope = list.clone();
        envelope["items"] = json!([]);
        for text in [list.to_string(), format!("{list:#}\n")] {
            for size in 1..=text.len() {
                let mut splitter = Splitter::default();
                let found = text.as_bytes().chunks(size).flat_map(|chunk| splitter.push(chunk));
                let found: Value = found.map(|item| serde_json::from_slice::<Value>(&item).unwrap()).collect();
                assert_eq!(found, items, "in chunks of {size}");
                assert_eq!(serde_json::from_slice::<Value>(splitter.envelope()).unwrap(), envelope);
            }
        }
    }

    #[test]
    fn a_list_that_is_cut_short_has_no_valid_envelope() {
        let text = br#"{"metadata":{},"items":[{"a":1},{"b":2}]}"#;
        for length in 0..text.len() {
            let mut splitter = Splitter::default();
            splitter.push(&text[..length]);
            assert!(serde_json::from_slice::<Value>(splitter.envelope()).is_err(), "after {length} bytes");
        }
    }
}
