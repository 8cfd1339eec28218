//! Any JSON, and small edits to it.

use libfuzzer_sys::arbitrary::Unstructured;
use serde_json::{Value, json};

/// The words that trueup looks for, and few enough of them that they repeat.
const WORDS: &str = r#"|a|b|name|spec|status|metadata|annotations|replicas|containers|ports|port|protocol|TCP|UDP|*|0|1|a/b|~0|
name=a|=a|port=53,protocol=UDP|.|f:a|f:spec|k:{}|k:{"name":"a"}|k:{"port":53}|k:1|v:"a"|v:{}|trueup|kubectl|helm|Apply|scale|
conditions|type|Ready|True|False|phase|Failed|observedGeneration|generation|deletionTimestamp|finalizers|ownerReferences|
caBundle|serviceAccount|serviceAccountName|imagePullSecrets|data|stringData|items|List|ttlSecondsAfterFinished|completionTime|
trueup.dev/wave|trueup.dev/prune|trueup.dev/recreate|true|false|9223372036854775807|9999-12-30T22:00:00Z|é"#;

/// Choices that are read from the fuzzer's input. Once that is used up, each is the first.
pub struct Dice<'a>(Unstructured<'a>);

impl<'a> Dice<'a> {
    pub fn new(input: &'a [u8]) -> Self {
        Self(Unstructured::new(input))
    }

    pub fn is_spent(&self) -> bool {
        self.0.is_empty()
    }

    pub fn below(&mut self, bound: usize) -> usize {
        self.0.choose_index(bound).unwrap_or_default()
    }

    pub fn flip(&mut self) -> bool {
        self.below(2) == 1
    }

    pub fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())].clone()
    }

    pub fn bytes(&mut self, most: usize) -> &'a [u8] {
        let length = self.below(most + 1).min(self.0.len());
        self.0.bytes(length).unwrap_or_default()
    }

    pub fn word(&mut self) -> String {
        static SPLIT: std::sync::LazyLock<Vec<&str>> =
            std::sync::LazyLock::new(|| WORDS.split('|').map(str::trim).collect());
        match SPLIT.get(self.below(SPLIT.len() + 4)) {
            Some(word) => (*word).into(),
            None => String::from_utf8_lossy(self.bytes(24)).into(),
        }
    }

    /// A value that is nested at most `depth` deep.
    pub fn value(&mut self, depth: usize) -> Value {
        match self.below(if depth == 0 { 5 } else { 8 }) {
            0 => Value::Null,
            1 => self.flip().into(),
            2 => self.pick(&[0, 1, 2, 53, -1, i64::MIN, i64::MAX]).into(),
            3 => self.pick(&[json!(0.5), json!(u64::MAX), json!({}), json!([])]),
            4 => self.word().into(),
            5 => (0..self.below(6)).map(|_| self.value(depth - 1)).collect(),
            6 => (0..self.below(6)).map(|_| json!({"name": self.word(), "a": self.value(depth - 1)})).collect(),
            _ => (0..self.below(5)).map(|_| (self.word(), self.value(depth - 1))).collect(),
        }
    }

    /// `value` after a few edits.
    pub fn edited(&mut self, mut value: Value) -> Value {
        for _ in 0..self.below(5) {
            self.edit(&mut value);
        }
        value
    }

    fn edit(&mut self, value: &mut Value) {
        match (self.below(16), value) {
            (0, Value::Object(fields)) => drop(fields.insert(self.word(), self.value(2))),
            (0, Value::Array(items)) => items.insert(self.below(items.len() + 1), self.value(2)),
            (choice @ 2.., Value::Object(fields)) if !fields.is_empty() => {
                let name = fields.keys().nth(self.below(fields.len())).unwrap().clone();
                if choice == 2 { drop(fields.remove(&name)) } else { self.edit(&mut fields[&name]) }
            }
            (choice @ 2.., Value::Array(items)) if !items.is_empty() => {
                let index = self.below(items.len());
                match choice {
                    2 => drop(items.remove(index)),
                    3 => items.push(items[index].clone()),
                    4 => items.swap(0, index),
                    _ => self.edit(&mut items[index]),
                }
            }
            (_, value) => *value = self.value(2),
        }
    }
}

/// `document` after an RFC 6902 patch, which must apply.
pub fn applied(document: &Value, patch: Value) -> Value {
    let (mut document, patch) = (document.clone(), serde_json::from_value::<json_patch::Patch>(patch).unwrap());
    json_patch::patch(&mut document, &patch).unwrap_or_else(|error| panic!("{error}: {patch} on {document}"));
    document
}
