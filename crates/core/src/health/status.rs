//! Whether a status says anything, and whether that is about the latest spec.

use serde_json::Value;

use super::verdict::Verdict;
use crate::kubernetes::object::is_zero;

/// Whether it holds only empty containers, nulls and zeros, as a Go struct does that nobody has filled in.
pub(super) fn is_blank(status: &Value) -> bool {
    match status {
        Value::Array(items) => items.iter().all(is_blank),
        Value::Object(fields) => fields.values().all(is_blank),
        scalar => is_zero(scalar),
    }
}

/// Whether the `observedGeneration` in `holder`, a number or one spelt as text, is behind the object's generation.
pub(super) fn is_stale(holder: &Value, object: &Value) -> bool {
    let observed = &holder["observedGeneration"];
    let observed = observed.as_i64().or_else(|| observed.as_str()?.parse().ok());
    observed.zip(object["metadata"]["generation"].as_i64()).is_some_and(|(observed, current)| observed < current)
}

/// `holder` is the path of what has the `observedGeneration`.
pub(super) fn stale(holder: &str) -> Verdict {
    Verdict::progressing(format!("{holder}/observedGeneration"), "its controller has not seen the latest spec yet")
}

/// A boolean, or one spelt as text.
pub(super) fn truth(value: &Value) -> Option<bool> {
    value.as_bool().or_else(|| value.as_str()?.to_ascii_lowercase().parse().ok())
}
