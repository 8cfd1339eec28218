//! What the other fields of a custom object's status say: states, flags, errors and counts.

use serde_json::Value;

use super::condition::Condition;
use super::status::{is_blank, truth};
use super::verdict::Verdict;
use super::vocabulary::{self, Tone, Words, split};
use crate::bundle::HealthReason::{self, Degraded, Progressing};
use crate::crd::Version;
use crate::diff::Path;
use crate::kubernetes::object::text;
use crate::text::line;

/// A field that holds a word such as `Running`.
pub(super) struct State<'a> {
    path: Path,
    /// The map that it is in.
    holder: &'a Value,
    pub word: &'a str,
    pub scope: Scope,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Scope {
    /// It is about the whole object, as `phase` and `health.status` are.
    Whole,
    /// It may be about a part, as `backupStatus` is.
    Part,
}

fn fields(map: &Value) -> impl Iterator<Item = (&String, &Value)> {
    map.as_object().into_iter().flatten()
}

pub(super) fn states(object: &Value) -> Vec<State<'_>> {
    let status = &object["status"];
    let kind = split(text(&object["kind"]));
    let mut states = Vec::new();
    for (name, value) in fields(status) {
        let mut words = split(name);
        let names_state = words.pop_if(|last| vocabulary::STATE_FIELDS.has(last)).is_some();
        if !names_state && name != "sync" {
            continue;
        }
        let is_whole = words.iter().all(|word| vocabulary::WHOLE.has(word) || kind.contains(word));
        let scope = if is_whole { Scope::Whole } else { Scope::Part };
        let path = Path::of(["status", name]);
        let inner = fields(value).filter(|(name, _)| vocabulary::STATE_FIELDS.has(name));
        states.extend(inner.map(|(name, word)| State {
            path: path.child(name),
            holder: value,
            word: text(word),
            scope,
        }));
        states.push(State { path, holder: status, word: text(value), scope });
    }
    states.retain(|state| !state.word.is_empty());
    states
}

impl State<'_> {
    pub fn field(&self) -> String {
        self.path.pointer()
    }

    /// There is none for a word that is not in the vocabulary.
    pub fn verdict(&self, object: &Value) -> Option<Verdict> {
        // A controller that echoes the state which the spec asks for has got there, whatever that is called.
        let is_asked_for = |(name, wanted): (&String, &Value)| {
            let words = split(name);
            let names_goal = matches!(&words[..], [first, last] if ["desired", "target"].contains(&first.as_str())
                && vocabulary::STATE_FIELDS.has(last));
            names_goal && text(wanted).eq_ignore_ascii_case(self.word)
        };
        let tone =
            if fields(&object["spec"]).any(is_asked_for) { Tone::Good } else { vocabulary::of_state(self.word)? };
        Some(match tone {
            Tone::Good => Verdict::healthy(self.field()),
            Tone::Busy | Tone::Paused => self.unhealthy(Progressing, object),
            Tone::Bad => self.unhealthy(Degraded, object),
        })
    }

    /// Whether it is one of a fixed set of states, even if trueup does not know it, and not a remark.
    pub fn is_enumerated(&self) -> bool {
        self.scope == Scope::Whole && (self.field() == "/status/phase" || !self.word.contains(char::is_whitespace))
    }

    pub fn unhealthy(&self, reason: HealthReason, object: &Value) -> Verdict {
        let remark = vocabulary::MESSAGE_FIELDS.iter().map(|name| text(&self.holder[name])).find(|why| !why.is_empty());
        let why = remark.map(String::from).or_else(|| Condition::first_false(object).map(Condition::describe));
        let why = why.map(|why| format!(": {why}")).unwrap_or_default();
        let message = format!("its {} is {}{why}", self.path.steps()[1..].join("."), self.word);
        Verdict::new(reason, self.field(), line(&message, 500))
    }
}

/// Fields such as `ready: true`.
pub(super) fn flags(status: &Value) -> impl Iterator<Item = Verdict> {
    vocabulary::FLAG_FIELDS.iter().filter_map(|name| {
        let field = format!("/status/{name}");
        Some(match truth(&status[name])? {
            true => Verdict::healthy(field),
            false => Verdict::progressing(field, format!("its {name} is false")),
        })
    })
}

/// The first of the named fields that holds an error.
pub(super) fn error(status: &Value, names: Words, reason: HealthReason) -> Option<Verdict> {
    let name = names.iter().find(|name| !is_blank(&status[name]) && !status[name].is_number())?;
    let error = &status[name];
    let said = [error, &error["message"], &error[0], &error[0]["message"]].into_iter().find_map(Value::as_str);
    let message = format!("its {name} is set{}", said.map(|said| format!(": {said}")).unwrap_or_default());
    Some(Verdict::new(reason, format!("/status/{name}"), line(&message, 500)))
}

/// Compares the ready replicas with those that are wanted.
pub(super) fn counts(object: &Value, crd: Option<&Version>) -> Option<Verdict> {
    let status = &object["status"];
    let wanted = vocabulary::WANTED_COUNTS.iter().find_map(|pointer| object.pointer(pointer)?.as_i64())?;
    let reported = vocabulary::READY_COUNTS.iter().filter_map(|name| Some((name, status[name].as_i64()?)));
    // Go leaves out a count of zero. That the controller keeps one shows in the schema, and in its other counts.
    let left_out = || {
        let counts_replicas = status["replicas"].is_i64() || status["unavailableReplicas"].is_i64();
        let is_in_schema = |name: &&str| crd.is_some_and(|crd| crd.schema.has_status_field(name));
        Some((vocabulary::READY_COUNTS.iter().find(is_in_schema).filter(|_| counts_replicas)?, 0))
    };
    let (name, ready) = reported.min_by_key(|(_, ready)| *ready).or_else(left_out)?;
    let field = format!("/status/{name}");
    Some(if ready < wanted {
        Verdict::progressing(field, format!("its {name} is {ready} of {wanted}"))
    } else {
        Verdict::healthy(field)
    })
}
