//! The calls that work on the caller's own documents.

use serde_json::{Value, json};
use trueup_core::crd::{self, Finding};
use trueup_core::diff;
use trueup_core::manifest::Reader;
use trueup_core::model::declaration::flatten;

use crate::v1;

const MOST_ALIAS_BYTES: usize = 16 << 20;
/// Each can become an operation of a patch.
const MOST_VALUES: usize = 200_000;
/// Each CRD is checked against each object.
const MOST_DOCUMENTS: usize = 1000;

fn count_values(value: &Value) -> usize {
    1 + match value {
        Value::Array(items) => items.iter().map(count_values).sum(),
        Value::Object(fields) => fields.values().map(count_values).sum(),
        _ => 0,
    }
}

/// Reads the fields of one request, within one limit for them all.
struct Fields {
    reader: Reader,
    values: usize,
}

impl Fields {
    fn new() -> Self {
        Self { reader: Reader::with_alias_limit(MOST_ALIAS_BYTES), values: 0 }
    }

    fn read(&mut self, field: &str, text: &str) -> Result<Vec<Value>, String> {
        let mut documents = Vec::new();
        let read = self.reader.read(text.as_bytes(), |_, document| {
            self.values += count_values(documents.push_mut(document));
            if self.values > MOST_VALUES {
                Err(format!("there are over {MOST_VALUES} values; send less at once"))
            } else {
                Ok(())
            }
        });
        read.map(|()| documents).map_err(|error| format!("{field}, {error}"))
    }
}

pub fn diff(v1::DiffRequest { actual, desired, applied }: v1::DiffRequest) -> Result<v1::DiffResponse, String> {
    let mut fields = Fields::new();
    let mut one = |field, text: &str| match <[Value; 1]>::try_from(fields.read(field, text)?) {
        Ok([document]) => Ok(document),
        Err(documents) => Err(format!("{field} holds {} documents; send exactly one", documents.len())),
    };
    let actual = one("actual", &actual)?;
    let desired = one("desired", &desired)?;
    let patch = match applied.trim() {
        "" => diff::patch(&actual, &desired),
        _ => diff::against_reply(&actual, &desired, &one("applied", &applied)?)
            .map_err(|why| format!("`applied` cannot be used: {why}"))?,
    };
    Ok(v1::DiffResponse { equal: patch.is_empty(), patch: json!(patch).to_string() })
}

pub fn check_crd(request: v1::CheckCrdRequest) -> Result<v1::CheckCrdResponse, String> {
    let mut fields = Fields::new();
    let mut documents = Vec::new();
    for (index, text) in request.documents.iter().enumerate() {
        documents.extend(fields.read(&format!("documents[{index}]"), text)?.into_iter().flat_map(flatten));
        if documents.len() > MOST_DOCUMENTS {
            return Err(format!("there are over {MOST_DOCUMENTS} documents; split them over several calls"));
        }
    }
    let examination = crd::examine(&documents, None)?;
    if examination.crds == 0 {
        return Err("the documents hold no CustomResourceDefinition; add those to check".into());
    }
    let findings = examination.findings.into_iter().map(finding).collect();
    Ok(v1::CheckCrdResponse { findings, unchecked: examination.unchecked })
}

fn finding(
    Finding { id, severity, rule, crd, version, field, message, lost, patch, marker, .. }: Finding,
) -> v1::Finding {
    let severity = format!("{severity:?}").to_lowercase();
    let rule = format!("{rule:?}");
    v1::Finding { id, severity, rule, crd, version, field, message, lost, patch: json!(patch).to_string(), marker }
}
