//! Replaces `${NAME}` and `${NAME:=default}` within the strings of an object.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::schemas::Step;
use crate::kubernetes::object::annotation;
use crate::model::revision::MAX_BYTES;

/// Flux's mark on an object that holds a script, or a dashboard with variables of its own.
const OPT_OUT: &str = "kustomize.toolkit.fluxcd.io/substitute";

const LONGEST_DEFAULT: usize = 4096;

pub struct Variables {
    values: BTreeMap<String, String>,
    /// The names that were met and have no value.
    pub unknown: BTreeSet<String>,
    added_bytes: usize,
}

#[derive(Debug, PartialEq)]
pub enum Error {
    TooLarge,
    /// Two keys of a map have become the same.
    SameKeys,
}

fn is_name(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

/// What follows a `${`, up to its `}`.
fn reference(text: &str) -> Option<(&str, Option<&str>, usize)> {
    let name_end = text.find(|c| !is_name(c))?;
    let (name, rest) = text.split_at(name_end);
    if name.is_empty() || name.starts_with(|c: char| c.is_ascii_digit()) {
        return None;
    }
    if rest.starts_with('}') {
        return Some((name, None, name_end + 1));
    }
    // A default may hold braces, as JSON does.
    let default = rest.strip_prefix(":=")?;
    let mut depth = 1;
    let closes = |byte: u8| {
        depth += i32::from(byte == b'{') - i32::from(byte == b'}');
        depth == 0
    };
    let end = default.bytes().take(LONGEST_DEFAULT).position(closes)?;
    Some((name, Some(&default[..end]), name_end + 2 + end + 1))
}

impl Variables {
    pub fn new(values: BTreeMap<String, String>) -> Self {
        Self { values, unknown: BTreeSet::new(), added_bytes: 0 }
    }

    /// Returns the places that were just one variable, and now read as a number or a boolean.
    pub fn replace_in(&mut self, object: &mut Value) -> Result<Vec<Vec<Step>>, Error> {
        let mut typable = Vec::new();
        if annotation(object, OPT_OUT) != Some("disabled") && object["metadata"]["labels"][OPT_OUT] != "disabled" {
            self.walk(object, &mut Vec::new(), &mut typable)?;
        }
        Ok(typable)
    }

    fn walk(&mut self, value: &mut Value, path: &mut Vec<Step>, typable: &mut Vec<Vec<Step>>) -> Result<(), Error> {
        match value {
            Value::String(text) if text.contains("${") => {
                let whole = text.strip_prefix("${").and_then(reference);
                let is_one_variable = whole.is_some_and(|(_, _, length)| length + 2 == text.len());
                *text = self.expand(text, 0)?;
                let read = serde_json::from_str::<Value>(text);
                if is_one_variable && read.is_ok_and(|read| read.is_number() || read.is_boolean()) {
                    let size =
                        |step: &Step| size_of::<Step>() + if let Step::Field(name) = step { name.len() } else { 0 };
                    self.add_bytes(path.iter().map(size).sum())?;
                    typable.push(path.clone());
                }
            }
            Value::Array(items) => {
                for (index, item) in items.iter_mut().enumerate() {
                    path.push(Step::Index(index));
                    self.walk(item, path, typable)?;
                    path.pop();
                }
            }
            Value::Object(fields) => {
                for (key, mut field) in std::mem::take(fields) {
                    let key = self.expand(&key, 0)?;
                    path.push(Step::Field(key.clone()));
                    self.walk(&mut field, path, typable)?;
                    path.pop();
                    if fields.insert(key, field).is_some() {
                        return Err(Error::SameKeys);
                    }
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn add_bytes(&mut self, count: usize) -> Result<(), Error> {
        self.added_bytes += count;
        if self.added_bytes > MAX_BYTES { Err(Error::TooLarge) } else { Ok(()) }
    }

    /// A value is never searched for variables, but a default is.
    fn expand(&mut self, mut text: &str, depth: usize) -> Result<String, Error> {
        let mut result = String::new();
        while let Some((before, rest)) = text.split_once("${") {
            result += before;
            text = rest;
            let found = reference(rest).filter(|_| depth < 8);
            let (name, default, length) = match found {
                _ if before.ends_with('$') => {
                    result.push('{');
                    continue;
                }
                Some(found) => found,
                None => {
                    // The search for the end of a default counts too.
                    let has_default = rest.trim_start_matches(is_name).starts_with(":=");
                    self.add_bytes(if has_default { rest.len().min(LONGEST_DEFAULT) } else { 0 })?;
                    result += "${";
                    continue;
                }
            };
            match (self.values.get(name).filter(|value| !value.is_empty() || default.is_none()), default) {
                (Some(value), _) => {
                    result += value;
                    self.add_bytes(value.len())?;
                }
                (None, Some(default)) => result += &self.expand(default, depth + 1)?,
                (None, None) => {
                    self.unknown.insert(name.into());
                    result += &format!("${{{name}}}");
                }
            }
            text = &rest[length..];
        }
        Ok(result + text)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn variables() -> Variables {
        let values = [("A", "1"), ("EMPTY", ""), ("YAML", "x\nkind: \"${A}\"")];
        Variables::new(values.into_iter().map(|(name, value)| (name.into(), value.into())).collect())
    }

    #[test]
    fn strings_are_expanded_once_and_what_is_no_variable_stays() {
        let table = [
            ("${A}-${A}", "1-1"),
            ("${B:=two} ${A:=two} ${EMPTY:=three} [${EMPTY}] [${B:=}]", "two 1 three [] []"),
            ("${B:=${A}} ${B:={\"a\":{}}}", "1 {\"a\":{}}"),
            ("$${A} $A $$ $(A) ${A:-b} ${1} ${} ${A", "${A} $A $$ $(A) ${A:-b} ${1} ${} ${A"),
            ("${YAML}", "x\nkind: \"${A}\""),
            ("é${UNKNOWN}é", "é${UNKNOWN}é"),
        ];
        let mut variables = variables();
        for (text, expected) in table {
            assert_eq!(variables.expand(text, 0).unwrap(), expected);
        }
        assert_eq!(variables.unknown, ["UNKNOWN".to_owned()].into());
    }

    #[test]
    fn only_a_whole_variable_may_change_its_type_and_keys_are_expanded() {
        let mut object = json!({"k${A}": ["${A}", "${A}0", "${B:=true}", "${YAML}"]});
        let typable = variables().replace_in(&mut object).unwrap();
        assert_eq!(typable, [0, 2].map(|index| vec![Step::Field("k1".into()), Step::Index(index)]));
        assert_eq!(variables().replace_in(&mut json!({"${A}": 1, "1": 2})), Err(Error::SameKeys));

        let mut costly = json!({"k".repeat(1 << 20): vec!["${A}"; 1000]});
        assert_eq!(variables().replace_in(&mut costly), Err(Error::TooLarge));

        let marked = json!({"metadata": {"annotations": {OPT_OUT: "disabled"}}, "data": "${A}"});
        let mut object = marked.clone();
        assert_eq!((variables().replace_in(&mut object), object), (Ok(Vec::new()), marked));
    }
}
