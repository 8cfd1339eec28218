//! Reads the conventional parts of a status, whatever shape they turn out to have.

use serde_json::Value;

use super::verdict::Verdict;
use crate::bundle::HealthReason;
use crate::kubernetes::object::{items, text};
use crate::text::line;

pub(crate) fn is_empty(status: &Value) -> bool {
    match status {
        Value::Null => true,
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.is_empty(),
        _ => false,
    }
}

pub(super) fn progressing(message: impl Into<String>) -> Verdict {
    (HealthReason::Progressing, message.into())
}

/// Whether the `observedGeneration` in `holder`, a number or one spelt as text, is behind the object's generation.
pub(super) fn is_stale(holder: &Value, object: &Value) -> bool {
    let observed = &holder["observedGeneration"];
    let observed = observed.as_i64().or_else(|| observed.as_str()?.parse().ok());
    observed.zip(object["metadata"]["generation"].as_i64()).is_some_and(|(observed, current)| observed < current)
}

pub(super) fn stale() -> Verdict {
    progressing("its controller has not seen the latest spec yet")
}

#[derive(Clone, Copy)]
pub(super) struct Condition<'a>(pub &'a Value);

impl<'a> Condition<'a> {
    pub fn all(object: &'a Value) -> impl Iterator<Item = Self> {
        items(&object["status"]["conditions"]).iter().map(Self)
    }

    pub fn find(object: &'a Value, name: &str) -> Option<Self> {
        Self::all(object).find(|condition| condition.0["type"] == name)
    }

    pub fn find_true(object: &'a Value, name: &str) -> Option<Self> {
        Self::find(object, name).filter(|condition| condition.is_true())
    }

    pub fn is_true(self) -> bool {
        self.0["status"] == true || text(&self.0["status"]).eq_ignore_ascii_case("true")
    }

    pub fn is_false(self) -> bool {
        self.0["status"] == false || text(&self.0["status"]).eq_ignore_ascii_case("false")
    }

    pub fn reason(self) -> &'a str {
        text(&self.0["reason"])
    }

    pub fn describe(self) -> String {
        let state = if self.is_true() {
            "True"
        } else if self.is_false() {
            "False"
        } else {
            "Unknown"
        };
        let mut description = format!("{} is {state}", text(&self.0["type"]));
        if !self.reason().is_empty() {
            description += &format!(" ({})", self.reason());
        }
        if let Some(message) = self.0["message"].as_str().filter(|message| !message.is_empty()) {
            description += &format!(": {message}");
        }
        line(&description, 500)
    }

    pub fn verdict(self, reason: HealthReason) -> Verdict {
        (reason, self.describe())
    }
}
