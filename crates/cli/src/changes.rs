//! Shows the difference between two documents field by field.

use serde_json::Value;
use trueup_client::preview::changes::HIDDEN;
use trueup_core::diff::{self, Change};
use trueup_core::text::line;

use crate::output::{Line, bad, dim, good, notable, plain};

const LONGEST_VALUE: usize = 400;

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
