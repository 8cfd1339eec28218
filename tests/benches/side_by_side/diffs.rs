//! The core's diff beside `json_patch::diff`, and how its time grows with the length of a list.

use std::hint::black_box;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::{Map, Value, json};
use trueup_core::diff::patch;
use trueup_core::kubernetes::object::{Document, Gvk, Resource};
use trueup_core::model::bundle_id::BundleId;
use trueup_core::model::declaration::Content;
use trueup_core::model::kind::Kind;
use trueup_core::model::live::Snapshot;
use trueup_core::protocol::message::*;
use trueup_core::reconcile::{Capacity, Effort, Reconciler};
use trueup_e2e::{project, yaml};

use crate::report::{Report, Target, short};

/// The shortest of several runs, in microseconds.
fn time<T>(mut work: impl FnMut() -> T) -> f64 {
    let (started, mut shortest, mut runs) = (Instant::now(), Duration::MAX, 0);
    while runs < 3 || started.elapsed() < Duration::from_millis(200) {
        let run = Instant::now();
        black_box(work());
        (shortest, runs) = (shortest.min(run.elapsed()), runs + 1);
    }
    shortest.as_secs_f64() * 1e6
}

/// The objects of a kind in another project's manifests, or else in a file of this one.
fn samples(kind: &str, theirs: &str, ours: &str) -> Result<(String, Vec<Value>)> {
    let (name, path) = match std::env::var("TRUEUP_REALWORLD") {
        Ok(folder) => (theirs.split('/').next().unwrap_or(theirs), format!("{folder}/{theirs}")),
        Err(_) => (ours, project(ours)),
    };
    let documents = yaml(&std::fs::read_to_string(&path).with_context(|| format!("cannot read {path}"))?)?;
    Ok((name.into(), documents.into_iter().filter(|document| document["kind"] == kind).collect()))
}

fn items(numbers: impl Iterator<Item = usize>, value: &str) -> Value {
    numbers.map(|number| json!({"name": format!("item-{number}"), "value": value})).collect()
}

fn side_by_side(report: &mut Report, what: &str, pairs: &[(Value, Value)]) -> Result<()> {
    let run = |diff: fn(&Value, &Value) -> json_patch::Patch| {
        let mut operations = 0;
        for (actual, desired) in pairs {
            let (mut patched, patch) = (actual.clone(), diff(actual, desired));
            json_patch::patch(&mut patched, &patch)?;
            ensure!(patched == *desired && !patch.is_empty(), "a patch of {what} is wrong");
            operations += patch.len();
        }
        Ok((time(|| pairs.iter().map(|(actual, desired)| diff(actual, desired).len()).sum::<usize>()), operations))
    };
    let ((ours, our_operations), (theirs, their_operations)) = (run(patch)?, run(json_patch::diff)?);
    let detail = format!(
        "{} µs against {} µs; {our_operations} operations against {their_operations}",
        short(ours),
        short(theirs)
    );
    report.add(&format!("Diff of {what}: time to `json_patch::diff`"), ours / theirs, "×", Target::None, detail);
    Ok(())
}

/// All that the differ does to create an object with a keyed list, and to repair it after every item was changed.
fn create_and_repair(length: usize) -> usize {
    let (gvk, now) = (Gvk::new("example.com/v1", "Table"), jiff::Timestamp::UNIX_EPOCH);
    let declared = json!({"apiVersion": "example.com/v1", "kind": "Table", "metadata": {"name": "a"}, "rows": items(0..length, "right")});
    let stored = |body: &Value, version: usize, numbers: std::ops::Range<usize>, manager: &str, value: &str| {
        let row = |number| (format!(r#"k:{{"name":"item-{number}"}}"#), json!({".": {}, "f:name": {}, "f:value": {}}));
        let owner = |manager, numbers: std::ops::Range<usize>| json!({"manager": manager, "operation": "Apply", "fieldsV1": {"f:rows": numbers.map(row).collect::<Map<_, _>>()}});
        let mut object = body.clone();
        (object["rows"], object["metadata"]["uid"]) = (items(numbers.clone(), value), "table".into());
        object["metadata"]["resourceVersion"] = version.to_string().into();
        object["metadata"]["managedFields"] = json!([owner("trueup", 0..length), owner(manager, numbers)]);
        Snapshot { resource_version: version.to_string(), object: Document::new(&object) }
    };
    let observed = |presence| Update::Observed(Observed::new(gvk.key("ns", "a"), presence));
    let mut standing = BundleMeta { finalizers: vec![trueup_core::bundle::FINALIZER.into()], ..BundleMeta::default() };
    standing.status.kinds.push(gvk.group_kind());
    let kind = Kind { resource: Resource { gvk: gvk.clone(), plural: "tables".into(), namespaced: true }, crd: None };
    let mut reconciler = Reconciler::new(BundleId::default());
    let content = Content::read(&[Document::new(&declared)], "ns", None);
    for update in [
        Update::Desired(Desired { content, ..Desired::default() }),
        Update::BundleMeta(standing),
        Update::Kind(gvk.clone(), KindState::Listed(kind)),
        observed(Presence::Absent { as_of: "1".into() }),
    ] {
        reconciler.update(update, None);
    }
    let write = |reconciler: &mut Reconciler| {
        reconciler.poll(now, Capacity { repair: 1, bulk: 1 }, Effort::All).into_iter().find_map(|dispatch| {
            match dispatch.command.action {
                Action::Object { write: Write::Apply(body) | Write::Patch(body), .. } => {
                    Some((dispatch.target, body.parse().ok()?))
                }
                _ => None,
            }
        })
    };
    let (target, body) = write(&mut reconciler).expect("it is created");
    reconciler.finish(&target, Ok(stored(&body, 2, 0..length, "trueup", "right")), now);
    // As many items again are added by hand, and stay.
    reconciler.update(observed(Presence::Present(stored(&body, 3, 0..2 * length, "kubectl", "wrong"))), None);
    let (target, repair) = write(&mut reconciler).expect("it is repaired");
    reconciler.finish(&target, Ok(stored(&body, 4, 0..2 * length, "kubectl", "right")), now);
    assert!(write(&mut reconciler).is_none(), "it does not rest");
    trueup_core::kubernetes::object::items(&repair).len()
}

pub fn measure(report: &mut Report) -> Result<()> {
    let (source, deployments) =
        samples("Deployment", "microservices-demo/kubernetes-manifests.yaml", "examples/drift/shop.yaml")?;
    let with_variable = |desired: Value| {
        let mut actual = desired.clone();
        actual
            .pointer_mut("/spec/template/spec/containers/0/env")?
            .as_array_mut()?
            .insert(0, json!({"name": "DEBUG", "value": "1"}));
        Some((actual, desired))
    };
    let pairs: Vec<_> = deployments.into_iter().filter_map(with_variable).collect();
    side_by_side(report, &format!("{} Deployments of {source}, each with one more variable", pairs.len()), &pairs)?;

    let (source, crds) =
        samples("CustomResourceDefinition", "argo-cd/install.yaml", "deploy/helm/trueup/files/crd.json")?;
    let desired = crds.into_iter().max_by_key(|crd| crd.to_string().len()).context("there is no CRD")?;
    let mut actual = desired.clone();
    actual["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["status"]["type"] = "string".into();
    side_by_side(
        report,
        &format!("a CRD of {source}, {} KiB, with one change", desired.to_string().len() >> 10),
        &[(actual, desired)],
    )?;
    side_by_side(
        report,
        "a list of 10,000 items that loses its second",
        &[(items(0..10_000, ""), items((0..10_000).filter(|n| *n != 1), ""))],
    )?;

    let growth = |lists: fn(usize) -> (Value, Value)| {
        let [small, large] = [10_000, 100_000].map(lists).map(|(actual, desired)| time(|| patch(&actual, &desired)));
        large / small
    };
    let growths = [
        ("reversed", growth(|n| (items(0..n, ""), items((0..n).rev(), "")))),
        ("shuffled", growth(|n| (items(0..n, ""), items((0..n).map(|i| i * 7919 % n), "")))),
        ("all changed", growth(|n| (items(0..n, "a"), items(0..n, "b")))),
        ("few distinct items", growth(|n| ((0..n).map(|i| i % 3).collect(), (0..n).map(|i| i * i % 5).collect()))),
        ("a whole repair, from 1,000", time(|| create_and_repair(10_000)) / time(|| create_and_repair(1000))),
    ];
    let detail = growths.map(|(shape, growth)| format!("{shape} {}×", short(growth))).join(", ");
    let worst = growths.into_iter().map(|(_, growth)| growth).fold(0.0, f64::max);
    report.add("Ten times as long a list: time, where quadratic is 100×", worst, "×", Target::AtMost(50.0), detail);
    Ok(())
}
