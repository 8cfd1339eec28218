//! Translates the HelmReleases of Flux.

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::Translation;
use super::fields::Fields;
use super::flux::input;
use super::flux_sources::Sources;
use crate::kubernetes::object::{as_map, is_zero, text};

const LONGEST_RELEASE_NAME: usize = 53;

pub fn translate(spec: &mut Fields, sources: &Sources, translation: &mut Translation) -> Option<Value> {
    let namespace = sources.namespace;
    let mut source = match spec.has("chartRef") {
        true => sources.take(spec, "chartRef", namespace)?,
        false => sources.chart(spec, "chart.spec.", namespace)?,
    };
    let target = spec.text("targetNamespace");
    let by_default = target.iter().chain([&translation.original.name]).cloned().collect::<Vec<_>>().join("-");
    let release = spec.text("releaseName").unwrap_or_else(|| shortened(by_default));
    translation.release = Some((spec.text("storageNamespace").unwrap_or(namespace.into()), release.clone()));
    (source["targetNamespace"], source["createNamespace"]) =
        (json!(target), json!(spec.flag("install.createNamespace")));

    let values_from = |spec: &mut Fields, entry: &Value| {
        if !is_zero(&entry["targetPath"]) {
            spec.blocks("valuesFrom[].targetPath", "give that object an entry with the value at its place in YAML");
        }
        let mut translated = input(spec, "valuesFrom", entry);
        translated["key"] = entry["valuesKey"].clone();
        translated
    };
    let skips_crds = spec.flag("install.skipCRDs").or((spec.take("install.crds") == "Skip").then_some(true));
    let skips_schema = spec.flag("install.disableSchemaValidation").or(spec.flag("upgrade.disableSchemaValidation"));
    as_map(&mut source["helm"]).append(as_map(&mut json!({
        "releaseName": release,
        "values": spec.take("values"),
        "valuesFrom": spec.list("valuesFrom").iter().map(|entry| values_from(spec, entry)).collect::<Value>(),
        "skipCrds": skips_crds,
        "skipSchemaValidation": skips_schema,
    })));
    if spec.take("upgrade.crds") != "CreateReplace" && skips_crds.is_none() {
        spec.differs(
            "upgrade.crds",
            "Flux leaves the CRDs in crds/ as they are, and trueup upgrades them, unless helm.skipCrds is set",
        );
    }
    let mut patches = Vec::new();
    for renderer in spec.list("postRenderers") {
        let mut renderer = Fields::new("spec.postRenderers[].", &renderer);
        patches.extend(renderer.patches("kustomize.patches"));
        renderer.refuse(&["kustomize.images"], "set the image in the values, or with a patch");
        spec.notes.extend(renderer.into_notes());
    }
    source["patches"] = patches.into();

    let hooks = ["install.disableHooks", "upgrade.disableHooks", "rollback.disableHooks", "uninstall.disableHooks"];
    spec.refuse(&hooks, "trueup runs a chart's hooks; turn them off in its values, or delete them with a patch");
    spec.lose(&["test"], "the hooks of `helm test` never run");
    spec.lose(&["upgrade.force", "rollback.force"], "an object is made anew only if it has trueup.dev/recreate");
    spec.lose(&["install.remediation"], "a first rollout that fails stays as it is, and is repaired");
    spec.skip(&[
        "interval",
        "maxHistory",
        "persistentClient",
        "chart.metadata",
        "install.serverSideApply",
        "upgrade.serverSideApply",
    ]);
    spec.allow("uninstall.deletionPropagation", &["background"]);
    Some(json!({"source": source, "ignore": drift(spec), "rollout": {"onFailure": remediation(spec)}}))
}

/// As Flux shortens a name that it has put together.
fn shortened(name: String) -> String {
    match name.get(..LONGEST_RELEASE_NAME - 13).filter(|_| name.len() > LONGEST_RELEASE_NAME) {
        Some(start) => format!("{start}-{}", &hex::encode(Sha256::digest(&name))[..12]),
        None => name,
    }
}

fn remediation(spec: &mut Fields) -> Option<&'static str> {
    let retries = !is_zero(&spec.take("upgrade.remediation.retries"));
    let rolls_back = spec.take("upgrade.remediation.remediateLastFailure").as_bool().unwrap_or(retries);
    spec.allow("upgrade.remediation.strategy", &["rollback"]);
    if retries {
        spec.differs("upgrade.remediation.retries", "what has been rolled back is tried again only once it changes");
    }
    rolls_back.then_some("Rollback")
}

fn drift(spec: &mut Fields) -> Vec<Value> {
    if spec.take("driftDetection.mode") != "enabled" {
        spec.differs(
            "driftDetection.mode",
            "Flux leaves drift, and trueup repairs it; `ignore` the fields that may differ",
        );
    }
    let is_plain = |name: &Value| !text(name).contains(['*', '|', '(', '[', '+', '?']);
    let mut rules = Vec::new();
    for rule in spec.list("driftDetection.ignore") {
        let target = &rule["target"];
        let has_selector = !is_zero(&target["labelSelector"]) || !is_zero(&target["annotationSelector"]);
        let is_whole = rule["paths"].as_array().is_none_or(|paths| paths.iter().any(|path| text(path).len() < 2));
        if is_zero(&target["kind"])
            || !is_plain(&target["kind"])
            || !is_plain(&target["name"])
            || has_selector
            || is_whole
        {
            spec.blocks("driftDetection.ignore", "a rule of `ignore` needs fields and one kind, and may have one name");
        } else {
            rules.push(json!({"kind": target["kind"], "name": target["name"], "paths": rule["paths"]}));
        }
    }
    rules
}
