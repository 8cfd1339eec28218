//! Reads a case. A key that is misspelt, misplaced or without effect is an error.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};

use crate::yaml;

pub struct Case {
    pub(super) steps: Vec<Step>,
}

pub(super) enum Step {
    Given(Vec<Value>),
    Declare(Declare),
    Kubectl(Kubectl),
    Live(Live),
    Reports(Reports),
    Quiet,
    Sleep(Duration),
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Declare {
    #[serde(rename = "declare")]
    pub objects: Vec<Value>,
    /// The API server refuses a misspelt key here.
    #[serde(default)]
    pub options: Map<String, Value>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Kubectl {
    #[serde(rename = "kubectl")]
    pub arguments: String,
    pub stdin: Option<Value>,
    pub times: Option<NonZeroU32>,
}

pub(super) struct Live {
    /// The kind, as kubectl names it.
    pub kind: String,
    pub name: String,
    pub expected: Expected,
}

pub(super) enum Expected {
    Exists,
    Absent,
    /// The object exists, and this holds for the field at the pointer.
    Field(String, ExpectedField),
}

pub(super) enum ExpectedField {
    Exists,
    Absent,
    Is(Value),
    Unchanged,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Reports {
    #[serde(rename = "reports")]
    pub reasons: BTreeMap<String, String>,
    #[serde(default)]
    pub mentions: Vec<String>,
    #[serde(default)]
    pub hides: Vec<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct CaseKeys {
    title: String,
    steps: Vec<Value>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct GivenKeys {
    given: Vec<Value>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct LiveKeys {
    live: String,
    at: Option<String>,
    #[serde(default, deserialize_with = "even_if_null")]
    is: Option<Value>,
    absent: Option<bool>,
    unchanged: Option<bool>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct QuietKeys {
    quiet: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct SleepKeys {
    sleep: f64,
}

fn even_if_null<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Value>, D::Error> {
    Value::deserialize(deserializer).map(Some)
}

impl Case {
    pub fn read(text: &str, namespace: &str) -> Result<Self> {
        let documents = yaml(&text.replace("$NS", namespace))?;
        let [document] = &documents[..] else { bail!("a case is one document, not {}", documents.len()) };
        let keys = CaseKeys::deserialize(document)?;
        ensure!(!keys.title.is_empty() && !keys.steps.is_empty(), "a case needs a title and steps");
        let mut steps = Vec::new();
        for (index, step) in keys.steps.iter().enumerate() {
            steps.push(Step::read(step).with_context(|| format!("step {}", index + 1))?);
        }
        Ok(Self { steps })
    }

    /// Whether it changes something after a `quiet` step, so that a restart there alters what the rest of it tests.
    pub fn acts_after_quiet(&self) -> bool {
        let mut later = self.steps.iter().skip_while(|step| !matches!(step, Step::Quiet));
        later.any(|step| matches!(step, Step::Given(_) | Step::Declare(_) | Step::Kubectl(_)))
    }
}

impl Step {
    fn read(step: &Value) -> Result<Self> {
        let has = |key: &str| step.get(key).is_some();
        if has("given") {
            Ok(Self::Given(GivenKeys::deserialize(step)?.given))
        } else if has("declare") {
            Ok(Self::Declare(Declare::deserialize(step)?))
        } else if has("kubectl") {
            Ok(Self::Kubectl(Kubectl::deserialize(step)?))
        } else if has("live") {
            Ok(Self::Live(Live::read(LiveKeys::deserialize(step)?)?))
        } else if has("reports") {
            let reports = Reports::deserialize(step)?;
            let expectations = reports.reasons.len() + reports.mentions.len() + reports.hides.len();
            ensure!(expectations > 0, "`reports` needs a condition, `mentions` or `hides`");
            Ok(Self::Reports(reports))
        } else if has("quiet") {
            ensure!(QuietKeys::deserialize(step)?.quiet, "`quiet` can only be true");
            Ok(Self::Quiet)
        } else if has("sleep") {
            Ok(Self::Sleep(Duration::try_from_secs_f64(SleepKeys::deserialize(step)?.sleep)?))
        } else {
            bail!("a step needs one of given, declare, kubectl, live, reports, quiet and sleep: {step}")
        }
    }
}

impl Live {
    fn read(keys: LiveKeys) -> Result<Self> {
        let (kind, name) = keys.live.split_once('/').context("`live` takes kind/name")?;
        ensure!(keys.absent != Some(false), "`absent` can only be true");
        ensure!(keys.unchanged != Some(false), "`unchanged` can only be true");
        let wanted = match (keys.is, keys.absent, keys.unchanged) {
            (None, None, None) => ExpectedField::Exists,
            (Some(value), None, None) => ExpectedField::Is(value),
            (None, Some(_), None) => ExpectedField::Absent,
            (None, None, Some(_)) => ExpectedField::Unchanged,
            _ => bail!("give only one of `is`, `absent` and `unchanged`"),
        };
        let expected = match (keys.at, wanted) {
            (Some(pointer), wanted) => {
                ensure!(pointer.starts_with('/'), "`at` takes a pointer, which starts with /");
                Expected::Field(pointer, wanted)
            }
            (None, ExpectedField::Exists) => Expected::Exists,
            (None, ExpectedField::Absent) => Expected::Absent,
            (None, _) => bail!("`is` and `unchanged` need `at`"),
        };
        Ok(Self { kind: kind.into(), name: name.into(), expected })
    }

    pub fn object(&self) -> String {
        format!("{}/{}", self.kind, self.name)
    }
}
