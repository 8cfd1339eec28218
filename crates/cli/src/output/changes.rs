//! Shows the difference between two documents field by field.

use serde_json::Value;
use trueup_client::preview::changes::HIDDEN;
use trueup_core::diff::{self, Change};
use trueup_core::text::counted;

use super::text::{Line, bad, dim, good, notable, plain};

/// What is shown of a value that is folded, and of a text of several lines.
const LONGEST_VALUE: usize = 160;
const MOST_TEXT_LINES: usize = 12;
/// What is shown before the first character in which two long values differ.
const LEAD: usize = 30;

#[derive(Clone, Copy, PartialEq)]
pub enum Values {
    Folded,
    Whole,
}

pub fn lines(Change { path, actual, desired }: &Change, indent: &str, values: Values) -> Vec<Line> {
    let start = |style, sign| plain(indent).styled(style, format_args!("{sign} {path}"));
    let text = |value: &Value| if value == HIDDEN { HIDDEN.into() } else { value.to_string() };
    let line = match (actual, desired) {
        (Some(Value::String(actual)), Some(Value::String(desired)))
            if actual.contains('\n') || desired.contains('\n') =>
        {
            return [vec![start(notable(), '~')], changed_lines(actual, desired, indent, values)].concat();
        }
        (Some(actual), Some(desired)) => {
            let actual = text(actual);
            let desired = text(desired);
            let common = actual.chars().zip(desired.chars()).take_while(|(one, other)| one == other).count();
            let [actual, desired] = [actual, desired].map(|value| fold(&value, common.saturating_sub(LEAD), values));
            start(notable(), '~').plain(": ").styled(bad(), actual).plain(" -> ").styled(good(), desired)
        }
        (None, Some(desired)) => start(good(), '+').plain(": ").styled(good(), fold(&text(desired), 0, values)),
        (Some(actual), None) => start(bad(), '-').plain(": ").styled(bad(), fold(&text(actual), 0, values)),
        (None, None) => start(notable(), '~').styled(dim(), " moves"),
    };
    vec![line]
}

/// A long value is shown from the character `from` on.
fn fold(value: &str, from: usize, values: Values) -> String {
    let length = value.chars().count();
    if values == Values::Whole || length <= LONGEST_VALUE {
        return value.into();
    }
    let shown: String = value.chars().skip(from).take(LONGEST_VALUE).collect();
    let dots = |is_cut| if is_cut { "..." } else { "" };
    format!("{}{shown}{} ({length} characters, folded)", dots(from > 0), dots(from + LONGEST_VALUE < length))
}

/// A text of several lines, such as a file in a ConfigMap, is compared line by line.
fn changed_lines(actual: &str, desired: &str, indent: &str, values: Values) -> Vec<Line> {
    let split = |text: &str| text.split('\n').collect::<Value>();
    let mut lines = Vec::new();
    for change in diff::changes(&split(actual), &split(desired)) {
        for (style, sign, line) in [(bad(), '-', change.actual), (good(), '+', change.desired)] {
            if let Some(Value::String(line)) = line {
                lines.push(plain(indent).styled(style, format_args!("    {sign} {}", fold(&line, 0, values))));
            }
        }
    }
    if values == Values::Folded && lines.len() > MOST_TEXT_LINES + 1 {
        let more = counted(lines.split_off(MOST_TEXT_LINES).len(), "more line");
        lines.push(plain(indent).styled(dim(), format_args!("    and {more}, folded")));
    }
    lines
}
