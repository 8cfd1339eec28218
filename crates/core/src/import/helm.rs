//! Reads the Secrets in which Helm records its releases.

use std::collections::BTreeMap;
use std::io::Read;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use flate2::read::GzDecoder;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Note, Translation};
use crate::bundle::Chart;
use crate::kubernetes::object::{ObjectKey, text};
use crate::manifest::Reader;
use crate::model::declaration::flatten;

pub const RECORD_TYPE: &str = "helm.sh/release.v1";
const MOST_BYTES: u64 = 128 << 20;

/// What a Bundle needs of a release, and what is never printed: it holds the values of Secrets.
#[derive(Clone)]
pub enum Payload {
    /// Its manifest and its hooks, as YAML.
    Manifests(String),
    /// The name of the Secret that is to hold its values, and those as JSON.
    Values(String, String),
}

impl std::fmt::Debug for Payload {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Payload")
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Record {
    info: Value,
    chart: RecordedChart,
    config: Value,
    manifest: String,
    hooks: Option<Vec<Value>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct RecordedChart {
    metadata: Value,
}

fn read(secret: &Value) -> Option<Record> {
    let packed = STANDARD.decode(STANDARD.decode(text(&secret["data"]["release"])).ok()?).ok()?;
    let mut json = Vec::new();
    GzDecoder::new(packed.as_slice()).take(MOST_BYTES).read_to_end(&mut json).ok()?;
    serde_json::from_slice(&json).ok()
}

/// The last record of each release among `objects`. Without `chart`, a Bundle gets the objects as they are.
pub fn translate(objects: &[Value], chart: Option<&Chart>) -> Vec<Translation> {
    let mut records: Vec<&Value> = objects.iter().filter(|object| object["type"] == RECORD_TYPE).collect();
    records.sort_by_key(|secret| text(&secret["metadata"]["labels"]["version"]).parse::<u64>().ok());
    let name = |secret: &Value| {
        (text(&secret["metadata"]["namespace"]).to_owned(), text(&secret["metadata"]["labels"]["name"]).to_owned())
    };
    let last: BTreeMap<_, _> = records.into_iter().map(|secret| (name(secret), secret)).collect();
    let present = last.into_iter().filter(|(_, secret)| secret["metadata"]["labels"]["status"] != "uninstalled");
    present.map(|((namespace, name), secret)| release(namespace, name, secret, chart)).collect()
}

fn release(namespace: String, name: String, secret: &Value, chart: Option<&Chart>) -> Translation {
    let original =
        ObjectKey { group: "helm.sh".into(), kind: "Release".into(), namespace: namespace.clone(), name: name.clone() };
    let mut translation =
        Translation { original, name: name.clone(), release: Some((namespace, name)), ..Translation::default() };
    let blocked = |translation: Translation, why: &str| Translation { notes: vec![Note::blocks(why)], ..translation };
    let Some(record) = read(secret) else { return blocked(translation, "Helm's record of it cannot be read") };
    if record.info["status"] != "deployed" {
        return blocked(translation, "its last revision is not deployed; finish it, or run `helm rollback`");
    }
    let mut is_of_flux = false;
    // A manifest that cannot be read is reported when it is declared.
    let _ = Reader::default().read(record.manifest.as_bytes(), |_, document| {
        for object in flatten(document) {
            is_of_flux |= object["metadata"]["labels"]["helm.toolkit.fluxcd.io/name"].is_string();
            let mut key = ObjectKey::of(&object);
            if key.namespace.is_empty() {
                key.namespace.clone_from(&translation.original.namespace);
            }
            translation.inventory.push(key);
        }
        Ok(())
    });
    if is_of_flux {
        return blocked(translation, "a HelmRelease manages it; use `trueup import flux`");
    }
    let chart_name = text(&record.chart.metadata["name"]);
    let version = text(&record.chart.metadata["version"]);
    let Some(chart) = chart else {
        translation.notes.push(Note::differs(format!(
            "Helm does not record where the chart {chart_name} {version} is from, so --apply declares the objects as they \
             are now; to follow the chart with the release's values, give --chart"
        )));
        let hooks = record.hooks.iter().flatten().map(|hook| text(&hook["manifest"]));
        let manifests: Vec<&str> = std::iter::once(record.manifest.as_str()).chain(hooks).collect();
        let line_ended = |part: &&str| format!("---\n{part}{}", if part.ends_with('\n') { "" } else { "\n" });
        translation.payload = Some(Payload::Manifests(manifests.iter().map(line_ended).collect()));
        return translation.with_spec(json!({}));
    };
    let mut source =
        json!({"chart": Chart { version: chart.version.clone().or(Some(version.into())), ..chart.clone() }});
    if record.config.as_object().is_some_and(|values| !values.is_empty()) {
        let secret = format!("{}-values", translation.name);
        translation
            .notes
            .push(Note::differs(format!("its values may hold passwords, so --apply puts them in the Secret {secret}")));
        source["helm"] = json!({"valuesFrom": [{"secret": secret}]});
        translation.payload = Some(Payload::Values(secret, format!("{:#}\n", record.config)));
    }
    translation.with_spec(json!({"source": source}))
}
