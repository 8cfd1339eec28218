//! Finds the line of a field, in a file that has been read before.

use std::collections::HashMap;

use granit_parser::{Event, Parser};

use super::limits::MAX_DEPTH;
use crate::diff::Path;

/// The line of each field of each document of a file.
#[derive(Debug, Default)]
pub struct Lines(Vec<Node>);

#[derive(Debug, Default)]
struct Node {
    line: usize,
    children: HashMap<String, Node>,
}

/// A map or list whose end has not come yet.
enum Open {
    List(Node),
    /// With the key whose value comes next, and its line.
    Map(Node, Option<(String, usize)>),
}

impl Lines {
    /// What cannot be parsed has no lines but the first of its document.
    pub fn of(bytes: &[u8]) -> Self {
        let text = super::decode(bytes).unwrap_or_default();
        let mut documents = Vec::new();
        let mut open: Vec<Open> = Vec::new();
        let options = granit_parser::options! { emit_comments: false };
        for (event, span) in Parser::new_from_str_with_options(&text, options).map_while(Result::ok) {
            let new = Node { line: span.start.line(), children: HashMap::new() };
            let (mut node, name) = match event {
                _ if open.len() > MAX_DEPTH => break,
                Event::MappingStart(..) => {
                    open.push(Open::Map(new, None));
                    continue;
                }
                Event::SequenceStart(..) => {
                    open.push(Open::List(new));
                    continue;
                }
                Event::MappingEnd | Event::SequenceEnd => match open.pop() {
                    Some(Open::List(node) | Open::Map(node, _)) => (node, String::new()),
                    None => break,
                },
                Event::Scalar(text, ..) => (new, text.into_owned()),
                Event::Alias(..) => (new, String::new()),
                _ => continue,
            };
            match open.last_mut() {
                None => documents.push(node),
                Some(Open::List(list)) => {
                    list.children.insert(list.children.len().to_string(), node);
                }
                Some(Open::Map(map, key)) => match key.take() {
                    None => *key = Some((name, node.line)),
                    Some((key, line)) => {
                        node.line = line;
                        map.children.insert(key, node);
                    }
                },
            }
        }
        Self(documents)
    }

    /// The line of a field of the document that starts at `first_line`, or of as much of its path as is there.
    pub fn find(&self, first_line: usize, path: &Path) -> usize {
        let Some(mut node) = self.0.iter().find(|document| document.line == first_line) else { return first_line };
        for step in path.steps() {
            let Some(child) = node.children.get(step) else { break };
            node = child;
        }
        node.line
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_field_has_the_line_of_its_key_and_a_missing_one_that_of_its_holder() {
        let lines = Lines::of(b"a: 1\r\n---\r\n# note\r\na:\r\n  - x\r\n  - b:\r\n      c: 1\r\n");
        for (first_line, path, line) in
            [(1, "/a", 1), (4, "/a/1/b/c", 7), (4, "/a/1/b/d", 6), (4, "/a/0", 5), (9, "/a", 9)]
        {
            assert_eq!(lines.find(first_line, &Path::parse(path)), line, "{path}");
        }
    }
}
