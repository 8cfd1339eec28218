//! The settings of an object, from which each is taken as it is dealt with.

use serde_json::{Value, json};

use super::Note;
use crate::bundle::Timeout;
use crate::kubernetes::object::{is_zero, items, text};

pub struct Fields {
    /// What a note puts before a path.
    prefix: String,
    rest: Value,
    pub notes: Vec<Note>,
}

impl Fields {
    pub fn new(prefix: impl Into<String>, value: &Value) -> Self {
        Self { prefix: prefix.into(), rest: value.clone(), notes: Vec::new() }
    }

    /// `path` has dots between its names. An empty text counts as absent.
    pub fn take(&mut self, path: &str) -> Value {
        let taken = self.rest.pointer_mut(&format!("/{}", path.replace('.', "/"))).map(Value::take);
        taken.filter(|value| value != "").unwrap_or_default()
    }

    pub fn has(&self, path: &str) -> bool {
        self.rest.get(path).is_some_and(|value| !value.is_null())
    }

    pub fn text(&mut self, path: &str) -> Option<String> {
        match self.take(path) {
            Value::Null => None,
            Value::String(text) => Some(text),
            other => Some(other.to_string()),
        }
    }

    pub fn list(&mut self, path: &str) -> Vec<Value> {
        items(&self.take(path)).to_vec()
    }

    /// `true`, or nothing.
    pub fn flag(&mut self, path: &str) -> Option<bool> {
        (self.take(path) == true).then_some(true)
    }

    pub fn duration(&mut self, path: &str) -> Option<Timeout> {
        let read = Timeout::try_from(self.text(path)?).ok();
        if read.is_none() {
            self.differs(path, "it is no duration of a second or more");
        }
        read
    }

    /// Takes settings that trueup has no need of.
    pub fn skip(&mut self, paths: &[&str]) {
        for path in paths {
            self.take(path);
        }
    }

    /// Takes a setting if it has one of these values.
    pub fn allow(&mut self, path: &str, values: &[&str]) {
        if self.rest.pointer(&format!("/{}", path.replace('.', "/"))).is_some_and(|value| values.contains(&text(value)))
        {
            self.take(path);
        }
    }

    pub fn differs(&mut self, path: &str, why: &str) {
        self.notes.push(Note::differs(format!("{}{path} is not carried over: {why}", self.prefix)));
    }

    pub fn blocks(&mut self, path: &str, why: &str) {
        self.notes.push(Note::blocks(format!("{}{path} cannot be carried over: {why}", self.prefix)));
    }

    /// Takes settings, and names each that is set.
    pub fn lose(&mut self, paths: &[&str], why: &str) {
        for path in paths {
            if !is_zero(&self.take(path)) {
                self.differs(path, why);
            }
        }
    }

    /// The same for settings without which the Bundle must not enforce. It says whether there was one.
    pub fn refuse(&mut self, paths: &[&str], why: &str) -> bool {
        let set: Vec<_> = paths.iter().filter(|path| !is_zero(&self.take(path))).collect();
        set.iter().for_each(|path| self.blocks(path, why));
        !set.is_empty()
    }

    /// Patches as a kustomization has them.
    pub fn patches(&mut self, path: &str) -> Vec<Value> {
        let patches = self.list(path);
        if patches.iter().any(|patch| !patch["patch"].is_string() || !is_zero(&patch["options"])) {
            self.blocks(path, "a patch must be inline, and have no options; put it in a kustomization.yaml");
        }
        patches.iter().map(|patch| json!({"patch": patch["patch"], "target": patch["target"]})).collect()
    }

    /// With a note for each setting that is left. No value is repeated.
    pub fn into_notes(mut self) -> Vec<Note> {
        let mut pending = vec![(String::new(), self.rest.take())];
        while let Some((path, value)) = pending.pop() {
            match value {
                Value::Object(fields) => {
                    pending.extend(fields.into_iter().rev().map(|(name, field)| (format!("{path}.{name}"), field)));
                }
                value if is_zero(&value) => {}
                _ => self.differs(path.trim_start_matches('.'), "trueup has no such setting"),
            }
        }
        self.notes
    }
}
