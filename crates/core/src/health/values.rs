//! The values of objects that a Bundle's `report` asks for.

use std::collections::BTreeMap;

use serde_json::{Map, Value};

use super::expression::{Expression, Failure, evaluate_all, to_json};
use crate::bundle::ReportRule;
use crate::kubernetes::kinds;
use crate::kubernetes::object::{Document, ObjectKey};
use crate::text::line;

/// For one object, from all rules together.
const MOST_VALUES: usize = 16;
/// The bytes of one object's values, as JSON. A status lists 100 objects.
const MOST_BYTES: usize = 4096;
const LONGEST_NAME: usize = 63;

/// The compiled rules of a Bundle's `report`.
#[derive(Default)]
pub struct Reporter(Vec<(ReportRule, Vec<Expression>)>);

/// What is reported of one object.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Reported {
    pub values: Map<String, Value>,
    /// Why a value is left out, unless that is for a missing field.
    pub problem: Option<String>,
}

impl Reporter {
    /// The error says what is wrong with which rule.
    pub fn compile(rules: &[ReportRule]) -> Result<Self, String> {
        let compiled = rules.iter().map(|rule| {
            let expressions =
                compile(rule).map_err(|why| format!("in the `report` for {}, {why}", line(&rule.kind, 253)))?;
            Ok((rule.clone(), expressions))
        });
        compiled.collect::<Result<_, _>>().map(Self)
    }

    /// There is nothing for an object that no rule names. Of two values with one name, the later rule's counts.
    pub fn read(&self, key: &ObjectKey, object: &Value) -> Option<Reported> {
        let names_it = |rule: &ReportRule| {
            kinds::is_named(&rule.kind, &key.group, &key.kind)
                && rule.name.as_ref().is_none_or(|name| *name == key.name)
        };
        let rules = self.0.iter().filter(|(rule, _)| names_it(rule));
        let wanted: BTreeMap<&String, &Expression> =
            rules.flat_map(|(rule, expressions)| rule.values.keys().zip(expressions)).collect();
        if wanted.is_empty() || kinds::is_secret(key) {
            return None;
        }
        let expressions: Vec<&Expression> = wanted.values().copied().take(MOST_VALUES).collect();
        let mut reported = Reported::default();
        let mut room = MOST_BYTES;
        let mut results = evaluate_all(&expressions, object, to_json).into_iter();
        for name in wanted.into_keys() {
            let why = match results.next() {
                None => format!("is beyond the {MOST_VALUES} that one object may have"),
                Some(Err(Failure::MissingField(_)) | Ok(Some(Value::Null))) => continue,
                Some(Err(failure)) => failure.to_string(),
                Some(Ok(None)) => "has no form in JSON".into(),
                Some(Ok(Some(value))) => match room.checked_sub(name.len() + Document::new(&value).0.len()) {
                    None => format!("does not fit into the {MOST_BYTES} bytes that one object's values may have"),
                    Some(left) => {
                        room = left;
                        reported.values.insert(name.clone(), value);
                        continue;
                    }
                },
            };
            reported
                .problem
                .get_or_insert_with(|| format!("the value {} is left out, since it {why}", line(name, LONGEST_NAME)));
        }
        Some(reported)
    }
}

fn compile(rule: &ReportRule) -> Result<Vec<Expression>, String> {
    if kinds::is_named(&rule.kind, "", "Secret") {
        return Err("the values of a Secret would be shown to all who may read the Bundle; remove the entry".into());
    }
    if rule.values.len() > MOST_VALUES || rule.values.keys().any(|name| name.len() > LONGEST_NAME) {
        return Err(format!(
            "there may be {MOST_VALUES} values, with names of up to {LONGEST_NAME} bytes; ask for less"
        ));
    }
    let compile = |(name, source): (&String, &String)| {
        Expression::compile(source).map_err(|why| format!("`{}` {why}; correct it", line(name, LONGEST_NAME)))
    };
    rule.values.iter().map(compile).collect()
}
