//! Reads conditions, whatever shape they turn out to have.

use std::collections::BTreeMap;

use serde_json::Value;

use super::status::truth;
use super::verdict::Verdict;
use crate::bundle::HealthReason;
use crate::kubernetes::object::{items, text};
use crate::text::line;

#[derive(Clone, Copy)]
pub(super) struct Condition<'a> {
    pub value: &'a Value,
    /// The path of what holds the list of conditions.
    holder: &'a str,
}

impl<'a> Condition<'a> {
    /// The conditions of the object itself.
    pub fn all(object: &'a Value) -> Vec<Self> {
        Self::all_in(&object["status"], "/status")
    }

    /// Some controllers keep a history, so of each type only the latest counts.
    pub fn all_in(holder: &'a Value, path: &'a str) -> Vec<Self> {
        let mut all: Vec<Self> = Vec::new();
        let mut places = BTreeMap::new();
        for value in items(&holder["conditions"]) {
            let condition = Self { value, holder: path };
            let place = *places.entry(condition.name()).or_insert(all.len());
            match all.get_mut(place) {
                None => all.push(condition),
                Some(known) if known.since() <= condition.since() => *known = condition,
                Some(_) => {}
            }
        }
        all
    }

    pub fn find(object: &'a Value, name: &str) -> Option<Self> {
        Self::all(object).into_iter().find(|condition| condition.is_named(name))
    }

    pub fn find_true(object: &'a Value, name: &str) -> Option<Self> {
        Self::find(object, name).filter(|condition| condition.is_true())
    }

    pub fn find_false(object: &'a Value, name: &str) -> Option<Self> {
        Self::find(object, name).filter(|condition| condition.is_false())
    }

    pub fn first_false(object: &'a Value) -> Option<Self> {
        Self::all(object).into_iter().find(|condition| condition.is_false())
    }

    pub fn name(self) -> &'a str {
        text(&self.value["type"])
    }

    pub fn is_named(self, name: &str) -> bool {
        self.name().eq_ignore_ascii_case(name)
    }

    pub fn is_true(self) -> bool {
        truth(&self.value["status"]) == Some(true)
    }

    pub fn is_false(self) -> bool {
        truth(&self.value["status"]) == Some(false)
    }

    pub fn reason(self) -> &'a str {
        text(&self.value["reason"])
    }

    pub fn since(self) -> &'a str {
        text(&self.value["lastTransitionTime"])
    }

    pub fn path(self) -> String {
        format!("{}/conditions/type={}", self.holder, self.name().replace('~', "~0").replace('/', "~1"))
    }

    pub fn describe(self) -> String {
        let state = match truth(&self.value["status"]) {
            Some(true) => "True",
            Some(false) => "False",
            None => "Unknown",
        };
        let mut description = format!("{} is {state}", self.name());
        if self.holder != "/status" {
            description += &format!(" in {}", self.holder);
        }
        if !self.reason().is_empty() {
            description += &format!(" ({})", self.reason());
        }
        if let Some(message) = self.value["message"].as_str().filter(|message| !message.is_empty()) {
            description += &format!(": {message}");
        }
        line(&description, 500)
    }

    pub fn verdict(self, reason: HealthReason) -> Verdict {
        let message = if reason == HealthReason::Healthy { String::new() } else { self.describe() };
        Verdict::new(reason, self.path(), message)
    }
}
