//! Keeps secret values out of what a tool has said.

use std::sync::LazyLock;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use regex::Regex;
use serde_json::Value;

use super::select::MOST_ALIAS_BYTES;
use crate::kubernetes::kinds::is_secret;
use crate::kubernetes::object::{ObjectKey, items, text};
use crate::manifest::Reader;
use crate::model::declaration::flatten;

/// A shorter text would hide ordinary words, and so give itself away. It is hidden only between quotes.
const SHORTEST: usize = 4;
/// Go's YAML reader quotes so much of a longer value.
const QUOTED_START: usize = 7;

/// How Helm's check of a schema gives a number, or the length of a text.
static MEASURE: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"got -?[0-9]\S*, want").expect("the pattern is valid"));

/// What Go's YAML reader says before it quotes a piece of a value.
static PIECE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?s)\b(unknown anchor|yaml: anchor|invalid map key:|cannot decode) .*").expect("the pattern is valid")
});

#[derive(Default)]
pub struct Scrubber(Vec<String>);

impl Scrubber {
    /// Adds a text, line by line and in base64. Of `KEY=VALUE` the value counts alone too.
    pub fn add(&mut self, secret: &str) {
        self.0.extend((secret.len() >= SHORTEST).then(|| STANDARD.encode(secret)));
        for line in secret.lines().map(str::trim) {
            let value = line.split_once('=').map(|(_, value)| value.trim_matches(['"', '\'', ' ']));
            std::iter::once(line).chain(value).for_each(|text| self.add_spellings(text));
        }
    }

    fn add_spellings(&mut self, text: &str) {
        match text.len() {
            0 => {}
            1..SHORTEST => self.0.extend(['\'', '"', '`'].map(|quote| format!("{quote}{text}{quote}"))),
            _ => {
                let escaped = text.replace('\\', "\\\\");
                let in_json = escaped.replace('"', "\\\"");
                let in_html = in_json.replace('<', "\\u003c").replace('>', "\\u003e").replace('&', "\\u0026");
                let spellings = [escaped.replace('\'', "\\'"), in_json, in_html];
                self.0.extend(spellings.into_iter().filter(|spelling| spelling != text).chain([text.into()]));
                self.0.extend(text.get(..QUOTED_START).map(|start| format!("`{start}...`")));
            }
        }
    }

    /// Adds the values of a Secret, and the literals from which a kustomization generates one.
    pub fn add_document(&mut self, document: Value) {
        for object in flatten(document) {
            if is_secret(&ObjectKey::of(&object)) {
                self.add_secrets(&object);
            }
            let itself = Some(&object).filter(|object| text(&object["kind"]) == "SecretGenerator");
            for generator in items(&object["secretGenerator"]).iter().chain(itself) {
                self.add_values(&generator["literals"]);
            }
        }
    }

    /// Adds the values of a Secret, or of a list of them.
    pub fn add_secrets(&mut self, secrets: &Value) {
        for secret in items(&secrets["items"]).iter().chain([secrets]) {
            self.add_values(&secret["data"]);
            self.add_values(&secret["stringData"]);
            let encoded = secret["data"].as_object().into_iter().flatten();
            for plain in encoded.filter_map(|(_, value)| STANDARD.decode(text(value)).ok()) {
                self.add(&String::from_utf8_lossy(&plain));
            }
        }
    }

    /// Adds the values of a YAML file, but for those that are in a `public` text anyway, as a kind or a name is.
    pub fn add_file(&mut self, bytes: &[u8], public: &str) {
        let read = Reader::with_alias_limit(MOST_ALIAS_BYTES).read(bytes, |_, document| {
            each_value(&document, &mut |value| {
                if value.len() < SHORTEST || !public.contains(value) {
                    self.add(value);
                }
            });
            self.add_document(document);
            Ok(())
        });
        if read.is_err() {
            String::from_utf8_lossy(bytes)
                .split([':', '\n'])
                .for_each(|part| self.add(part.trim_matches(['"', '\'', ' '])));
        }
    }

    /// Adds every plain value, at any depth.
    pub fn add_values(&mut self, value: &Value) {
        each_value(value, &mut |value| self.add(value));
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
        if !self.0.is_empty() {
            message = MEASURE.replace_all(&message, "got (hidden), want").into_owned();
            message = PIECE.replace(&message, "$1 (hidden); a value may need `quote` in the template").into_owned();
        }
        message.split_whitespace().collect::<Vec<_>>().join(" ")
    }
}

fn each_value(value: &Value, visit: &mut dyn FnMut(&str)) {
    match value {
        Value::Object(fields) => fields.values().for_each(|field| each_value(field, visit)),
        Value::Array(items) => items.iter().for_each(|item| each_value(item, visit)),
        Value::String(text) => visit(text),
        Value::Number(number) => visit(&number.to_string()),
        Value::Null | Value::Bool(_) => {}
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

    #[test]
    fn a_value_is_hidden_as_helm_and_go_spell_it() {
        let mut scrubber = Scrubber::default();
        scrubber.add_values(&json!({"password": "it's-a-\"secret\"&", "pin": "a1", "account": 1234567}));
        let table = [
            (r#"'it\'s-a-"secret"&' does not match"#, "'(hidden)' does not match"),
            (r#"{"a":"it's-a-\"secret\"\u0026"}"#, r#"{"a":"(hidden)"}"#),
            ("aXQncy1hLSJzZWNyZXQiJg==", "(hidden)"),
            ("cannot unmarshal !!str `it's-a-...` into a map", "cannot unmarshal !!str (hidden) into a map"),
            ("'a1' is no v1alpha1", "(hidden) is no v1alpha1"),
            ("unknown anchor 'secret' referenced", "unknown anchor (hidden); a value may need `quote` in the template"),
            ("maximum: got 1,234,567, want 9", "maximum: got (hidden), want 9"),
        ];
        for (said, expected) in table {
            assert_eq!(scrubber.scrub(said), expected);
        }
    }
}
