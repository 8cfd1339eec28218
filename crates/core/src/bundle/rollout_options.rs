//! `spec.rollout`: the guards through which a new revision passes.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use jiff::SignedDuration;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// How a new revision is brought into force.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct RolloutOptions {
    /// Whether a later revision is tried by dry run before it writes anything. The default is true only with a source.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub preflight: Option<bool>,
    /// With Manual, each later revision waits for `trueup approve`. The default is Automatic.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "Approval::json_schema", default)]
    pub approval: Option<Approval>,
    /// A revision that would delete more than this number, or this share, waits for approval. With a source, "50%" is the default.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "PruneLimit::json_schema", default)]
    pub prune_limit: Option<PruneLimit>,
    /// A rollout that is not healthy after this long, such as 90s or 1h30m, has failed. The default is 10m.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "Timeout::json_schema", default)]
    pub timeout: Option<Timeout>,
    /// With Rollback, a rollout that fails restores the last revision that was Ready. The default is Stay.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "OnFailure::json_schema", default)]
    pub on_failure: Option<OnFailure>,
}

impl RolloutOptions {
    pub fn has_preflight(&self) -> bool {
        self.preflight == Some(true)
    }

    pub fn is_manual(&self) -> bool {
        self.approval == Some(Approval::Manual)
    }

    pub fn rolls_back(&self) -> bool {
        self.on_failure == Some(OnFailure::Rollback)
    }

    pub fn timeout(&self) -> Timeout {
        self.timeout.unwrap_or(Timeout(Duration::from_mins(10)))
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub enum Approval {
    Automatic,
    Manual,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub enum OnFailure {
    Stay,
    Rollback,
}

/// How many objects one revision may delete without approval.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "Value", into = "Value")]
#[non_exhaustive]
pub enum PruneLimit {
    Count(u32),
    Percent(u8),
}

impl PruneLimit {
    /// A share never holds back so few, or a small Bundle could drop nothing without approval.
    const FEW: usize = 5;

    /// Whether deleting so many of a Bundle's objects is too much.
    pub fn is_exceeded(self, deleted: usize, objects: usize) -> bool {
        match self {
            Self::Count(most) => deleted > most as usize,
            Self::Percent(share) => deleted > Self::FEW && deleted * 100 > objects * usize::from(share),
        }
    }
}

const LIMIT_FORM: &str = "give a number of objects such as 10, or a share up to 100% such as 50%";

impl FromStr for PruneLimit {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let limit = match text.strip_suffix('%') {
            Some(share) => share.parse().ok().filter(|share| *share <= 100).map(Self::Percent),
            None => text.parse().ok().filter(|count| i32::try_from(*count).is_ok()).map(Self::Count),
        };
        limit.ok_or_else(|| LIMIT_FORM.into())
    }
}

impl TryFrom<Value> for PruneLimit {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        let text = value.as_str().map_or_else(|| value.to_string(), Into::into);
        text.parse().map_err(|why| format!("rollout.pruneLimit is not valid: {why}"))
    }
}

impl From<PruneLimit> for Value {
    fn from(limit: PruneLimit) -> Self {
        match limit {
            PruneLimit::Count(count) => count.into(),
            PruneLimit::Percent(_) => limit.to_string().into(),
        }
    }
}

impl fmt::Display for PruneLimit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Count(count) => write!(f, "{count}"),
            Self::Percent(share) => write!(f, "{share}%"),
        }
    }
}

impl JsonSchema for PruneLimit {
    fn schema_name() -> Cow<'static, str> {
        "PruneLimit".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        let rule =
            "type(self) == int ? self >= 0 && self <= 2147483647 : self.matches('^([0-9]{1,9}|([0-9]{1,2}|100)%)$')";
        json_schema!({
            "x-kubernetes-int-or-string": true,
            "maxLength": 32,
            "x-kubernetes-validations": [{"rule": rule, "message": LIMIT_FORM}],
        })
    }
}

/// A duration in hours, minutes and seconds, of at least one second.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Timeout(Duration);

const TIMEOUT_FORM: &str = "give a duration of at least a second, with its units, such as 90s, 10m or 1h30m";

impl Timeout {
    pub fn duration(self) -> Duration {
        self.0
    }
}

impl TryFrom<Duration> for Timeout {
    type Error = String;

    fn try_from(duration: Duration) -> Result<Self, String> {
        match duration.as_secs() {
            0 => Err(TIMEOUT_FORM.into()),
            seconds => Ok(Self(Duration::from_secs(seconds))),
        }
    }
}

impl TryFrom<String> for Timeout {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let duration = text.parse::<SignedDuration>().ok().and_then(|signed| Duration::try_from(signed).ok());
        duration.unwrap_or_default().try_into().map_err(|why| format!("timeout or interval is not valid: {why}"))
    }
}

impl From<Timeout> for String {
    fn from(timeout: Timeout) -> Self {
        timeout.to_string()
    }
}

impl fmt::Display for Timeout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let seconds = self.0.as_secs();
        let parts = [(seconds / 3600, 'h'), (seconds / 60 % 60, 'm'), (seconds % 60, 's')];
        parts.into_iter().filter(|(count, _)| *count > 0).try_for_each(|(count, unit)| write!(f, "{count}{unit}"))
    }
}

impl JsonSchema for Timeout {
    fn schema_name() -> Cow<'static, str> {
        "Timeout".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        let form = "^(([0-9]{1,6}h)?([0-9]{1,6}m)?([0-9]{1,6}s)?|[0-9]{1,6}[.][0-9]{1,3}[hms])$";
        let rule = format!("self != '' && self.matches('{form}') && duration(self) >= duration('1s')");
        json_schema!({
            "type": "string",
            "maxLength": 32,
            "x-kubernetes-validations": [{"rule": rule, "message": TIMEOUT_FORM}],
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn limits_and_timeouts_are_read_or_refused_with_their_form() {
        let table = [
            ("pruneLimit", json!(0), Some(json!(0))),
            ("pruneLimit", json!("12"), Some(json!(12))),
            ("pruneLimit", json!("100%"), Some(json!("100%"))),
            ("pruneLimit", json!("101%"), None),
            ("pruneLimit", json!(-1), None),
            ("pruneLimit", json!(0.5), None),
            ("pruneLimit", json!("half"), None),
            ("timeout", json!("90s"), Some(json!("1m30s"))),
            ("timeout", json!("1.5h"), Some(json!("1h30m"))),
            ("timeout", json!("10m0s"), Some(json!("10m"))),
            ("timeout", json!("10"), None),
            ("timeout", json!("0s"), None),
            ("timeout", json!("-5m"), None),
        ];
        for (field, given, expected) in table {
            match RolloutOptions::deserialize(json!({field: given})) {
                Ok(options) => assert_eq!(Some(json!(options)[field].clone()), expected, "{given}"),
                Err(error) => assert!(expected.is_none() && error.to_string().contains(field), "{given}: {error}"),
            }
        }
    }

    #[test]
    fn a_share_never_holds_back_five_objects() {
        let half = PruneLimit::Percent(50);
        let two = PruneLimit::Count(2);
        let table =
            [(half, 5, 5, false), (half, 6, 11, true), (half, 6, 12, false), (two, 2, 3, false), (two, 3, 900, true)];
        for (limit, deleted, objects, expected) in table {
            assert_eq!(limit.is_exceeded(deleted, objects), expected, "{limit}: {deleted} of {objects}");
        }
    }
}
