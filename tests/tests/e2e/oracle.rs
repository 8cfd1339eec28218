//! Random revisions and random outside edits, with the API server as the judge of the result.
//!
//! Each object has one map and one keyed list, whose entries come from small pools: `d0` to `d4` are the declaration's
//! to take and drop, and `x0` to `x2` are somebody else's.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use rand::prelude::*;
use serde_json::{Value, json};
use trueup_core::kubernetes::object::{Document, as_map, items, map_at, text};
use trueup_e2e::{Space, World};
use trueup_runtime::cluster::Request;

const SEEDS: u64 = 4;
const ROUNDS: usize = 10;

struct Subject {
    name: &'static str,
    base: Value,
    list: &'static str,
    /// An item of the list from its name, a number that is unique to that name, and a variant.
    item: fn(&str, u64, u64) -> Value,
}

fn subjects() -> [Subject; 3] {
    let pod = json!({"metadata": {"labels": {"app": "a"}}, "spec": {"containers": [{"name": "app", "image": "app:1", "env": []}]}});
    let object = |api_version: &str, kind: &str, spec: Value| json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": "it"}, "spec": spec});
    [
        Subject {
            name: "deployment/it",
            base: object("apps/v1", "Deployment", json!({"selector": {"matchLabels": {"app": "a"}}, "template": pod})),
            list: "/spec/template/spec/containers/0/env",
            item: |name, _, variant| match variant {
                0 => json!({"name": name, "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}),
                variant => json!({"name": name, "value": variant.to_string()}),
            },
        },
        Subject {
            name: "service/it",
            base: object("v1", "Service", json!({"ports": []})),
            list: "/spec/ports",
            item: |name, number, variant| json!({"name": name, "port": 1000 + number, "targetPort": 8000 + variant}),
        },
        Subject {
            name: "looms/it",
            base: object("example.com/v1", "Loom", json!({"threads": []})),
            list: "/spec/threads",
            item: |name, _, variant| json!({"name": name, "tension": 9_007_199_254_740_992 + variant}),
        },
    ]
}

fn loom_crd() -> Value {
    let thread = json!({"name": {"type": "string"}, "tension": {"type": "integer"}, "colour": {"type": "string", "default": "grey"}});
    let threads = json!({
        "type": "array",
        "x-kubernetes-list-type": "map",
        "x-kubernetes-list-map-keys": ["name"],
        "items": {"type": "object", "required": ["name"], "properties": thread},
    });
    let schema =
        json!({"type": "object", "properties": {"spec": {"type": "object", "properties": {"threads": threads}}}});
    let versions = json!([{"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": schema}}]);
    let spec = json!({"group": "example.com", "scope": "Namespaced", "names": {"kind": "Loom", "plural": "looms"}, "versions": versions});
    json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": "looms.example.com"}, "spec": spec})
}

fn names(list: &Value) -> Vec<&str> {
    items(list).iter().map(|item| text(&item["name"])).collect()
}

impl Subject {
    fn revision(&self, random: &mut StdRng) -> Value {
        let mut object = self.base.clone();
        let mut numbers: Vec<u64> = (0..5).collect();
        numbers.shuffle(random);
        numbers.truncate(random.random_range(1..=5));
        let list: Value = numbers
            .iter()
            .map(|number| (self.item)(&format!("d{number}"), *number, random.random_range(0..3)))
            .collect();
        object.pointer_mut(self.list).into_iter().for_each(|place| *place = list.clone());
        for number in 0..5 {
            if random.random() {
                map_at(&mut object, &["metadata", "labels"])
                    .insert(format!("example.com/d{number}"), format!("v{}", random.random_range(0..3)).into());
            }
        }
        object
    }

    /// Changes the live object, and notes what it adds of its own.
    fn meddle(&self, object: &mut Value, foreign: &mut BTreeSet<String>, random: &mut StdRng) -> Option<()> {
        let (number, action) = (random.random_range(0..3), random.random_range(0..7));
        let list = object.pointer_mut(self.list)?.as_array_mut()?;
        let ours = (0..list.len()).filter(|index| text(&list[*index]["name"]).starts_with('d')).choose(random);
        match action {
            0 if list.len() > 1 => drop(list.remove(ours?)),
            1 => list.shuffle(random),
            2 => {
                let name = text(&list[ours?]["name"]).to_owned();
                list[ours?] = (self.item)(&name, name[1..].parse().ok()?, random.random_range(0..5));
            }
            3 if foreign.insert(format!("x{number}")) => {
                list.insert(random.random_range(0..=list.len()), (self.item)(&format!("x{number}"), 50 + number, 1))
            }
            4 if foreign.insert(format!("example.com/x{number}")) => {
                drop(map_at(object, &["metadata", "labels"]).insert(format!("example.com/x{number}"), "x".into()))
            }
            5 => object["metadata"]["labels"].as_object_mut()?.retain(|label, _| label.contains("/x")),
            6 => *object["metadata"]["labels"].get_mut(format!("example.com/d{number}"))? = "scribble".into(),
            _ => {}
        }
        Some(())
    }

    async fn judge(&self, space: &Space, declared: &Value, foreign: &BTreeSet<String>) -> Result<()> {
        let (url, mut live) = (space.url(self.name).await?.context("no such kind")?, space.get(self.name).await?);
        let mut applied =
            space.cluster.json(Request::apply(url, Document::new(declared)).manager("oracle").dry_run()).await?;
        for object in [&mut live, &mut applied] {
            as_map(&mut object["metadata"]).remove("managedFields");
        }
        ensure!(
            applied == live,
            "applying the declaration would change {}",
            json!(trueup_core::diff::patch(&live, &applied))
        );
        let entries = |object: &Value| -> BTreeSet<String> {
            let labels = object["metadata"]["labels"].as_object().into_iter().flat_map(|labels| labels.keys().cloned());
            labels.chain(object.pointer(self.list).map(names).unwrap_or_default().into_iter().map(Into::into)).collect()
        };
        let wanted: BTreeSet<String> = entries(declared).union(foreign).cloned().collect();
        ensure!(entries(&live) == wanted, "it should have {wanted:?}, and has {:?}", entries(&live));
        Ok(())
    }

    async fn play(&self, space: &Space, seed: u64) -> Result<()> {
        let (mut random, mut foreign) = (StdRng::seed_from_u64(seed), BTreeSet::new());
        let mut declared = self.revision(&mut random);
        space.declare("it", &json!([declared]), &json!({})).await?;
        space.reports("it", "Synced", "InSync").await?;
        for round in 0..ROUNDS {
            if random.random_ratio(1, 4) {
                space.declare("it", &json!([declared]), &json!({"suspend": true})).await?;
                space.reports("it", "Synced", "Suspended").await?;
            }
            for _ in 0..random.random_range(0..3) {
                let (dice, manager) = (random.random(), if random.random() { "kubectl-edit" } else { "rival" });
                foreign = trueup_e2e::eventually(async || {
                    let (mut live, mut foreign) = (space.get(self.name).await?, foreign.clone());
                    self.meddle(&mut live, &mut foreign, &mut StdRng::seed_from_u64(dice));
                    let url = space.url(self.name).await?.context("no such kind")?;
                    space.cluster.send(Request::replace(url, Document::new(&live)).manager(manager)).await?;
                    Ok(foreign)
                })
                .await?;
            }
            if random.random_ratio(2, 3) {
                declared = self.revision(&mut random);
            }
            space.declare("it", &json!([declared]), &json!({})).await?;
            space.reports("it", "Synced", "InSync").await?;
            trueup_e2e::eventually(async || self.judge(space, &declared, &foreign).await)
                .await
                .with_context(|| format!("round {round}"))?;
        }
        space.quiet("it").await
    }
}

#[tokio::test]
async fn random_revisions_and_edits_end_as_declared_and_at_rest() -> Result<()> {
    let mut world = World::start().await?;
    world.kubectl("create -f -").stdin(loom_crd().to_string()).ok().await?;
    let first: u64 = std::env::var("SEED").map_or(Ok(0), |seed| seed.parse())?;
    let (subjects, shared) = (subjects(), &world);
    let plays = (first..first + SEEDS)
        .flat_map(|seed| subjects.iter().enumerate().map(move |(index, subject)| (seed, index, subject)))
        .map(async |(seed, index, subject)| {
            subject
                .play(&shared.space(&format!("seed-{seed}-{index}")).await?, seed)
                .await
                .with_context(|| format!("{} with SEED={seed}", subject.name))
        });
    futures::future::try_join_all(plays).await?;
    world.restart_writes_nothing(|_| true).await
}
