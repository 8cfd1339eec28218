//! Keeps secret values out of what a tool has said.

use serde_json::Value;

use crate::kubernetes::kinds::is_secret;
use crate::kubernetes::object::{ObjectKey, items, text};
use crate::model::declaration::flatten;

/// A shorter text would hide ordinary words, and so give itself away.
const SHORTEST: usize = 4;

#[derive(Default)]
pub struct Scrubber(Vec<String>);

impl Scrubber {
    /// Adds a text, line by line. Of `KEY=VALUE` the value counts alone too.
    pub fn add(&mut self, secret: &str) {
        for line in secret.lines().map(str::trim) {
            let value = line.split_once('=').map(|(_, value)| value.trim_matches(['"', '\'', ' ']));
            self.0.extend(std::iter::once(line).chain(value).filter(|it| it.len() >= SHORTEST).map(Into::into));
        }
    }

    /// Adds the values of a Secret, and the literals from which a kustomization generates one.
    pub fn add_document(&mut self, document: Value) {
        for object in flatten(document) {
            if is_secret(&ObjectKey::of(&object)) {
                self.add_values(&object["data"]);
                self.add_values(&object["stringData"]);
            }
            let itself = Some(&object).filter(|object| text(&object["kind"]) == "SecretGenerator");
            for generator in items(&object["secretGenerator"]).iter().chain(itself) {
                self.add_values(&generator["literals"]);
            }
        }
    }

    /// Adds every plain value, at any depth.
    pub fn add_values(&mut self, value: &Value) {
        match value {
            Value::Object(fields) => fields.values().for_each(|field| self.add_values(field)),
            Value::Array(items) => items.iter().for_each(|item| self.add_values(item)),
            Value::String(text) => self.add(text),
            Value::Number(number) => self.add(&number.to_string()),
            Value::Null | Value::Bool(_) => {}
        }
    }

    /// Also leaves out whole documents, which kustomize quotes between backticks, or after `[patch:`.
    pub fn scrub(&self, message: &str) -> String {
        let message = message.split_once("[patch: ").map_or(message.into(), |(start, _)| format!("{start}a patch"));
        let is_document = |index: usize, part: &str| index % 2 == 1 && part.contains('\n');
        let parts =
            message.split('`').enumerate().map(|(index, part)| if is_document(index, part) { "…" } else { part });
        let mut message = parts.collect::<Vec<_>>().join("`");
        let mut secrets: Vec<&String> = self.0.iter().filter(|secret| message.contains(*secret)).collect();
        secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
        for secret in secrets {
            message = message.replace(secret, "(hidden)");
        }
        message.split_whitespace().collect::<Vec<_>>().join(" ")
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn values_of_secrets_and_quoted_documents_are_left_out() {
        let mut scrubber = Scrubber::default();
        scrubber.add_document(
            json!({"apiVersion": "v1", "kind": "Secret", "stringData": {"a": "one-secret\n", "b": 123456}}),
        );
        scrubber.add_document(json!({"secretGenerator": [{"name": "login", "literals": ["key='two-secret'"]}]}));
        scrubber.add_document(json!({"apiVersion": "v1", "kind": "ConfigMap", "data": {"a": "public"}}));
        assert_eq!(
            scrubber.scrub("login: one-secret, 123456, two-secret, public `a` in `x: 1\ny: 2` of [patch: \"z: 3\"]"),
            "login: (hidden), (hidden), (hidden), public `a` in `…` of a patch"
        );
    }
}
