//! Builds values from the events of the YAML parser, with anchors and merge keys, in bounded memory.

use std::borrow::Cow;
use std::collections::HashMap;

use base64::Engine;
use granit_parser::{ErrorKind, Event, Parser, ScalarStyle, ScanError, Tag};
use serde_json::{Map, Value};

use super::error::{Each, Error};
use super::limits::{AliasBudget, CONTAINER_VALUES, check_limits};
use super::scalar;

pub(super) fn read(text: &str, aliases: &mut AliasBudget, each: &mut Each) -> Result<(), Error> {
    const MAX_REREAD: usize = 32 << 20;
    let mut text = Cow::Borrowed(text);
    let mut position = Position::default();
    let mut reread = 0;
    // The parser looks ahead, so a second reading may start at a document that has been handed over already.
    let mut last_line = 0;
    let each = &mut |line, document| {
        let is_new = line > last_line;
        last_line = last_line.max(line);
        if is_new { each(line, document) } else { Ok(()) }
    };
    loop {
        let start = position;
        let Some(error) = read_from(&text[start.offset..], &mut position, aliases, each)? else { return Ok(()) };
        // kubectl takes the last item of `[-f, -]` for a string, and YAML 1.2 does not. So that gets quotes, and
        // its document is read again.
        let at = error.marker().byte_offset().map(|offset| start.offset + offset);
        let dash = at.filter(|at| {
            *error.kind() == ErrorKind::PlainScalarStartsWithDashFlowIndicator && text.get(*at..=*at) == Some("-")
        });
        let dash = match dash {
            Some(dash) if reread < MAX_REREAD => dash,
            _ => {
                let line = start.lines + error.marker().line();
                return Err(Error { line, cause: format!("this is not valid YAML: {}", error.info()) });
            }
        };
        reread += dash.saturating_sub(position.offset) + (text.len() - dash) / 64;
        text.to_mut().replace_range(dash..=dash, "'-'");
    }
}

/// The start of the line on which a document starts.
#[derive(Clone, Copy, Default)]
struct Position {
    offset: usize,
    /// The lines before it.
    lines: usize,
}

/// Reads `text`, which starts at `position`, and moves that from document to document. Returns a syntax error.
fn read_from(
    text: &str,
    position: &mut Position,
    aliases: &mut AliasBudget,
    each: &mut Each,
) -> Result<Option<ScanError>, Error> {
    let mut builder = Builder { aliases, open: Vec::new(), anchors: HashMap::new(), values: 0 };
    let start = *position;
    let mut first_line = 1;
    // The parser holds comments back while it looks ahead, and refuses to hold many.
    let options = granit_parser::options! { emit_comments: false };
    for event in Parser::new_from_str_with_options(text, options) {
        let (event, span) = match event {
            Ok(event) => event,
            Err(error) => return Ok(Some(error)),
        };
        let line = start.lines + span.start.line();
        if builder.open.is_empty() {
            first_line = line;
        }
        if matches!(event, Event::DocumentStart(..))
            && let Some(before) = span.start.byte_offset().and_then(|offset| text.get(..offset))
        {
            *position = Position {
                offset: start.offset + before.rfind(['\n', '\r']).map_or(0, |end| end + 1),
                lines: line.saturating_sub(1),
            };
        }
        match builder.take(event).map_err(|cause| Error { line, cause })? {
            None | Some(Value::Null) => {}
            Some(document) => each(first_line, document)?,
        }
    }
    Ok(None)
}

struct Builder<'a> {
    aliases: &'a mut AliasBudget,
    open: Vec<Open>,
    anchors: HashMap<usize, Node>,
    values: usize,
}

/// A value, and what a copy of it costs.
#[derive(Clone)]
struct Node {
    value: Value,
    size: Size,
}

#[derive(Clone, Copy, Default)]
struct Size {
    values: usize,
    bytes: usize,
    depth: usize,
}

/// A map or list whose end has not come yet.
struct Open {
    node: Node,
    anchor: usize,
    key: Option<Key>,
}

enum Key {
    Name(String),
    Merge,
}

impl Builder<'_> {
    /// Returns a document when the event completes one.
    fn take(&mut self, event: Event) -> Result<Option<Value>, String> {
        let (node, anchor) = match event {
            Event::DocumentStart(..) => {
                self.anchors.clear();
                self.values = 0;
                return Ok(None);
            }
            Event::MappingStart(_, anchor, _) => return self.start(Map::new().into(), anchor),
            Event::SequenceStart(_, anchor, _) => return self.start(Value::Array(Vec::new()), anchor),
            Event::MappingEnd | Event::SequenceEnd => match self.open.pop() {
                Some(Open { node, anchor, .. }) => (node, anchor),
                None => return Ok(None),
            },
            Event::Scalar(text, style, anchor, tag) => {
                if text == "<<"
                    && style == ScalarStyle::Plain
                    && let Some(open) = self.open.last_mut()
                    && open.expects_key()
                {
                    open.key = Some(Key::Merge);
                    return Ok(None);
                }
                self.values += 1;
                let size = Size { values: 1, bytes: text.len(), depth: 0 };
                (Node { value: typed(&text, style, tag.as_deref())?, size }, anchor)
            }
            Event::Alias(anchor) => {
                let size = self
                    .anchors
                    .get(&anchor)
                    .ok_or("an alias refers to an anchor that contains it, or to one in another document")?
                    .size;
                self.values += size.values;
                self.charge(size)?;
                (self.anchors[&anchor].clone(), 0)
            }
            _ => return Ok(None),
        };
        check_limits(self.open.len() + node.size.depth, self.values)?;
        if anchor != 0 {
            self.charge(node.size)?;
            self.anchors.insert(anchor, node.clone());
        }
        let Some(parent) = self.open.last_mut() else { return Ok(Some(node.value)) };
        parent.add(node)?;
        Ok(None)
    }

    fn start(&mut self, value: Value, anchor: usize) -> Result<Option<Value>, String> {
        self.values += CONTAINER_VALUES;
        // A map allocates room for a dozen entries at once.
        let size = Size { values: CONTAINER_VALUES, bytes: if value.is_object() { 600 } else { 0 }, depth: 1 };
        self.open.push(Open { node: Node { value, size }, anchor, key: None });
        check_limits(self.open.len(), self.values)?;
        Ok(None)
    }

    /// Accounts for a copy before it is made.
    fn charge(&mut self, size: Size) -> Result<(), String> {
        self.aliases.spend(size.bytes + size.values * size_of::<Value>())
    }
}

impl Open {
    fn expects_key(&self) -> bool {
        self.node.value.is_object() && self.key.is_none()
    }

    fn add(&mut self, Node { value, size }: Node) -> Result<(), String> {
        let total = &mut self.node.size;
        *total = Size {
            values: total.values + size.values,
            bytes: total.bytes + size.bytes,
            depth: total.depth.max(size.depth + 1),
        };
        match (&mut self.node.value, self.key.take()) {
            (Value::Array(items), _) => items.push(value),
            (Value::Object(fields), Some(Key::Name(name))) => {
                fields.insert(name, value);
            }
            // As in kubectl, a merge overrides the keys before it, and the first of several maps wins.
            (Value::Object(fields), Some(Key::Merge)) => {
                let sources = if let Value::Array(sources) = value { sources } else { vec![value] };
                for source in sources.into_iter().rev() {
                    let Value::Object(source) = source else {
                        return Err("`<<` needs a map, or a list of maps".into());
                    };
                    fields.extend(source);
                }
            }
            _ => self.key = Some(Key::Name(scalar::key(value)?)),
        }
        Ok(())
    }
}

fn typed(text: &str, style: ScalarStyle, tag: Option<&Tag>) -> Result<Value, String> {
    let standard = tag.and_then(|tag| tag.suffix_in_namespace("tag:yaml.org,2002:"));
    match (standard.as_deref(), tag) {
        (Some("binary"), _) => {
            let encoded: String = text.split_whitespace().collect();
            let bytes = base64::engine::general_purpose::STANDARD
                .decode(encoded)
                .map_err(|_| "a !!binary value is not base64")?;
            Ok(String::from_utf8_lossy(&bytes).into())
        }
        (Some(kind @ ("int" | "float" | "bool" | "null")), _) => match (kind, scalar::resolve(text)?) {
            ("int" | "float", value @ Value::Number(_))
            | ("bool", value @ Value::Bool(_))
            | ("null", value @ Value::Null) => Ok(value),
            _ => Err(format!("a value does not fit its tag !!{kind}")),
        },
        (_, None) if style == ScalarStyle::Plain => scalar::resolve(text),
        _ => Ok(text.into()),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::manifest::Reader;

    #[test]
    fn any_number_of_comments_may_stand_between_any_two_lines() {
        let lines =
            ["---", "a:", "  b:", "  -", "    c", "  - &d", "    e: [", "      f,", "      g]", "h:", "  *d", "..."];
        let expected = json!([{"a": {"b": ["c", {"e": ["f", "g"]}]}, "h": {"e": ["f", "g"]}}]);
        let comments = "# comment\n".repeat(5000);
        for place in 0..=lines.len() {
            let text = format!("{}\n{comments}{}", lines[..place].join("\n"), lines[place..].join("\n"));
            let mut documents = Vec::new();
            let read = Reader::default().read(text.as_bytes(), |_, value| {
                documents.push(value);
                Ok(())
            });
            assert_eq!((read, &json!(documents)), (Ok(()), &expected), "after line {place}");
        }
    }

    #[test]
    fn a_lone_dash_in_a_flow_list_is_a_string_and_no_document_is_read_twice() {
        let mut documents = Vec::new();
        let read = Reader::default().read(
            "a: crème\n---\nb: [-f, -]\n---\n[-, -]\n---\nc: {d: -}\n---\n]".as_bytes(),
            |line, value| {
                documents.push(json!([line, value]));
                Ok(())
            },
        );
        assert_eq!(
            json!(documents),
            json!([[1, {"a": "crème"}], [3, {"b": ["-f", "-"]}], [5, ["-", "-"]], [7, {"c": {"d": "-"}}]])
        );
        assert_eq!(read.unwrap_err().line, 9);
    }

    #[test]
    fn a_lone_dash_right_after_the_end_of_a_document_does_not_repeat_that_document() {
        let mut documents = Vec::new();
        let read = Reader::default().read(b"a: b\n...\n[-, -]\n...\n[-]", |_, value| {
            documents.push(value);
            Ok(())
        });
        assert_eq!((json!(documents), read), (json!([{"a": "b"}, ["-", "-"], ["-"]]), Ok(())));
    }
}
