//! What the other fields of a custom object's status say: states, flags, errors and counts.

use serde_json::Value;

use super::by_conditions;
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
            if vocabulary::OUTCOME_FIELDS.has(name) {
                states.push(State {
                    path: Path::of(["status", name]),
                    holder: status,
                    word: text(value),
                    scope: Scope::Part,
                });
            }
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
    for (path, holder) in by_conditions::parts(status) {
        for (name, word) in fields(holder).filter(|(name, _)| vocabulary::STATE_FIELDS.has(name)) {
            // An object is no healthier than its parts.
            let scope = if name == "health" { Scope::Whole } else { Scope::Part };
            states.push(State { path: path.child(name), holder, word: text(word), scope });
        }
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

/// A remark, such as `message`, that tells of a failure.
pub(super) fn complaint(status: &Value) -> Option<Verdict> {
    let name =
        vocabulary::MESSAGE_FIELDS.iter().find(|name| vocabulary::of_state(text(&status[name])) == Some(Tone::Bad))?;
    Some(Verdict::progressing(format!("/status/{name}"), line(&format!("its {name} is: {}", text(&status[name])), 500)))
}

/// Compares the ready and the updated replicas with those that are wanted.
pub(super) fn counts(object: &Value, crd: Option<&Version>) -> Option<Verdict> {
    let status = &object["status"];
    let wanted = vocabulary::WANTED_COUNTS.iter().find_map(|pointer| object.pointer(pointer)?.as_i64())?;
    let count = |name: &'static str| Some((name, status[name].as_i64()?));
    let updated = vocabulary::UPDATED_COUNTS.iter().filter_map(count).filter(|_| !updates_partly(&object["spec"], 0));
    if let Some((name, updated)) = updated.min_by_key(|(_, updated)| *updated).filter(|(_, updated)| *updated < wanted)
    {
        return Some(Verdict::progressing(format!("/status/{name}"), format!("its {name} is {updated} of {wanted}")));
    }
    if let Some((name, unready)) = vocabulary::UNREADY_COUNTS.iter().filter_map(count).find(|(_, unready)| *unready > 0)
    {
        return Some(Verdict::progressing(format!("/status/{name}"), format!("its {name} is {unready}")));
    }
    let reported = vocabulary::READY_COUNTS.iter().filter_map(count);
    // Go leaves out a count of zero. That the controller keeps one shows in the schema, or in its other counts.
    let left_out = || {
        let is_kept = |name: &&str| match crd.filter(|crd| crd.schema.has_status_field("replicas")) {
            Some(crd) => crd.schema.has_status_field(name),
            None => status["updatedReplicas"].is_i64(),
        };
        Some((vocabulary::READY_COUNTS.iter().find(is_kept).filter(|_| status["replicas"].is_i64())?, 0))
    };
    let (name, ready) = reported.min_by_key(|(_, ready)| *ready).or_else(left_out)?;
    let field = format!("/status/{name}");
    Some(if ready < wanted {
        Verdict::progressing(field, format!("its {name} is {ready} of {wanted}"))
    } else {
        Verdict::healthy(field)
    })
}

fn updates_partly(spec: &Value, depth: usize) -> bool {
    const DEEPEST: usize = 2;
    fields(spec).any(|(name, value)| {
        (vocabulary::PARTIAL_UPDATE.has(name) && !is_blank(value) && value != "0%")
            || vocabulary::PARTIAL_UPDATE.has(text(value))
            || (depth < DEEPEST && updates_partly(value, depth + 1))
    })
}
