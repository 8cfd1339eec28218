//! Shows the difference between two documents field by field.

use serde_json::Value;
use trueup_client::preview::changes::HIDDEN;
use trueup_core::diff::{self, Change};
use trueup_core::text::line;

use super::text::{bad, dim, good, notable, plain};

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
                print_changed_lines(actual, desired, indent);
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
fn print_changed_lines(actual: &str, desired: &str, indent: &str) {
    let lines = |text: &str| text.split('\n').collect::<Value>();
    for change in diff::changes(&lines(actual), &lines(desired)) {
        if let Some(Value::String(removed)) = change.actual {
            plain(indent).styled(bad(), format_args!("    - {removed}")).print();
        }
        if let Some(Value::String(added)) = change.desired {
            plain(indent).styled(good(), format_args!("    + {added}")).print();
        }
    }
}
