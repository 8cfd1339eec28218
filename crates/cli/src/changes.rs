//! Shows the difference between two documents field by field, with the values of Secrets hidden.

use std::hash::{BuildHasher, RandomState};

use serde_json::Value;
use trueup_core::diff::{self, Change};
use trueup_core::model::live::LAST_APPLIED;
use trueup_core::text::line;

use crate::output::{Line, bad, dim, good, notable, plain};

const HIDDEN: &str = "(hidden)";
const LONGEST_VALUE: usize = 400;

pub fn between(mut actual: Value, mut desired: Value) -> Vec<Change> {
    let hasher = RandomState::new();
    let mark = format!("{:x}:", hasher.hash_one(HIDDEN));
    // Each value first becomes a digest of itself, so that equal ones still compare equal.
    let digest = |value: &mut Value| *value = format!("{mark}{:x}", hasher.hash_one(&*value)).into();
    let is_secret = [&actual, &desired].iter().any(|document| document["kind"] == "Secret");
    [&mut actual, &mut desired].into_iter().for_each(|document| for_secret_values(document, is_secret, &digest));
    let mut changes = diff::changes(&actual, &desired);
    changes
        .iter_mut()
        .flat_map(|change| change.actual.iter_mut().chain(&mut change.desired))
        .for_each(|value| hide(value, &mark));
    changes
}

fn for_secret_values(value: &mut Value, is_secret: bool, act: &impl Fn(&mut Value)) {
    if is_secret || value["kind"] == "Secret" {
        for pointer in ["/data", "/stringData", &format!("/metadata/annotations/{}", LAST_APPLIED.replace('/', "~1"))] {
            match value.pointer_mut(pointer) {
                Some(Value::Object(entries)) => entries.values_mut().for_each(act),
                other => other.into_iter().for_each(act),
            }
        }
    } else {
        parts(value).for_each(|inner| for_secret_values(inner, false, act));
    }
}

fn hide(value: &mut Value, mark: &str) {
    if value.as_str().is_some_and(|text| text.starts_with(mark)) {
        *value = HIDDEN.into();
    }
    parts(value).for_each(|inner| hide(inner, mark));
}

fn parts(value: &mut Value) -> Box<dyn Iterator<Item = &mut Value> + '_> {
    match value {
        Value::Object(fields) => Box::new(fields.values_mut()),
        Value::Array(items) => Box::new(items.iter_mut()),
        _ => Box::new(std::iter::empty()),
    }
}

pub fn print(changes: &[Change], indent: &str) {
    let shown = |value: &Value| if value == HIDDEN { HIDDEN.into() } else { line(&value.to_string(), LONGEST_VALUE) };
    for Change { path, actual, desired } in changes {
        let start = |style, sign| plain(indent).styled(style, format_args!("{sign} {path}"));
        match (actual, desired) {
            (Some(Value::String(actual)), Some(Value::String(desired)))
                if actual.contains('\n') || desired.contains('\n') =>
            {
                start(notable(), '~').print();
                changed_lines(actual, desired, indent).iter().for_each(Line::print);
            }
            (Some(actual), Some(desired)) => {
                start(notable(), '~')
                    .plain(": ")
                    .styled(bad(), shown(actual))
                    .plain(" -> ")
                    .styled(good(), shown(desired))
                    .print();
            }
            (None, Some(desired)) => start(good(), '+').plain(": ").styled(good(), shown(desired)).print(),
            (Some(actual), None) => start(bad(), '-').plain(": ").styled(bad(), shown(actual)).print(),
            (None, None) => start(notable(), '~').styled(dim(), " moves").print(),
        }
    }
}

/// A text of several lines, such as a file in a ConfigMap, is compared line by line.
fn changed_lines(actual: &str, desired: &str, indent: &str) -> Vec<Line> {
    let lines = |text: &str| text.split('\n').collect::<Value>();
    let shown = |change: Change| {
        let sides = [(bad(), '-', change.actual), (good(), '+', change.desired)];
        let line = |(style, sign, text): (_, _, Option<Value>)| {
            Some(plain(indent).styled(style, format_args!("    {sign} {}", text?.as_str()?)))
        };
        sides.into_iter().filter_map(line).collect::<Vec<_>>()
    };
    diff::changes(&lines(actual), &lines(desired)).into_iter().flat_map(shown).collect()
}
