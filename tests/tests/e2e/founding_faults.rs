//! The four faults that trueup was founded on, through each interface that they concern.
//!
//! | | inline, packed | `apply` | `diff` | `compare` | `doctor` | gRPC | library |
//! | --- | --- | --- | --- | --- | --- | --- | --- |
//! | a missing status | x | x | x | x | x | x | x |
//! | pruned content | x | x | x | x | x | x | x |
//! | a lost status | x | x | | | x | x | x |
//! | a removed entry | x | x | x | x | | x | x |
//!
//! `diff` and `compare` do not judge health, and `doctor` compares no objects.

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use trueup_core::crd::{Crd, Rule};
use trueup_core::diff::{self, Settled};
use trueup_core::health::{self, HealthReason};
use trueup_core::kubernetes::object::text;
use trueup_e2e::{GATEWAY, Ran, Space, World, eventually, project, yaml};
use trueup_sandbox::Folder;

use crate::command_line::offline;
use crate::gateway::Client;

/// One namespace with an inline Bundle, and one with a packed one.
struct Interfaces {
    inline: Space,
    packed: Space,
    grpc: Client,
    _world: World,
}

struct Example {
    crd: Value,
    object: Value,
    /// The object, as kubectl names it.
    name: String,
}

impl Interfaces {
    async fn start() -> Result<Self> {
        let mut world = World::start().await?;
        let gateway = world.add_service(GATEWAY, &[])?;
        gateway.ready().await?;
        let port = gateway.gateway_port;
        let (inline, packed) = (world.space("inline").await?, world.space("packed").await?);
        Ok(Self { inline, packed, grpc: Client::new(port, &world.reader_of("inline").await?), _world: world })
    }

    /// Installs the CRD of an example, and declares its object in the inline Bundle.
    async fn declare(&self, folder: &str, file: &str) -> Result<Example> {
        let read = |name: &str| {
            yaml(&std::fs::read_to_string(project(&format!("examples/{folder}/{name}.yaml")))?)?
                .pop()
                .context("it is empty")
        };
        let (crd, object) = (read("crd")?, read(file)?);
        self.inline.kubectl("apply -f -").stdin(crd.to_string()).ok().await?;
        self.inline.kubectl("wait crd --all --for=condition=Established").ok().await?;
        self.inline.declare("app", &json!([object]), &json!({})).await?;
        let name = format!("{}/{}", text(&crd["metadata"]["name"]), text(&object["metadata"]["name"]));
        Ok(Example { crd, object, name })
    }

    /// Runs a command on the packed Bundle.
    async fn run(&self, command: &str, object: &Value, code: i32) -> Result<Ran> {
        self.packed.trueup(&format!("{command} app -f -")).stdin(object.to_string()).exits(code).await
    }

    async fn both_report(&self, condition: &str, reason: &str, words: &str) -> Result<()> {
        for space in [&self.inline, &self.packed] {
            eventually(async || {
                let status = space.reports("app", condition, reason).await?;
                ensure!(status.to_string().contains(words), "{status}");
                Ok(())
            })
            .await?;
        }
        eventually(async || {
            let bundle = self.grpc.call("GetBundle", json!({"namespace": "inline", "name": "app"})).await?.to_string();
            ensure!(bundle.contains(reason) && bundle.contains(words), "{bundle}");
            Ok(())
        })
        .await
    }

    /// The first rule that `doctor`, `CheckCrd` and the library each find, and what `doctor` prints.
    async fn check_crd(&self, Example { crd, object, .. }: &Example, rule: Option<Rule>) -> Result<Ran> {
        let found = self.grpc.call("CheckCrd", json!({"documents": [crd.to_string(), object.to_string()]})).await?;
        assert_eq!(found["findings"][0]["rule"], json!(rule));
        assert_eq!(Crd::from_json(crd)?.check(std::slice::from_ref(object)).first().map(|finding| finding.rule), rule);
        offline("doctor -f -")?.objects(&[crd.clone(), object.clone()]).exits(rule.is_some().into()).await
    }

    async fn grpc_diff(&self, actual: &Value, desired: &Value, applied: &Value) -> Result<Value> {
        let reply = self.grpc.call("Diff", diff_request(actual, desired, applied)).await?;
        let patch: Value = serde_json::from_str(text(&reply["patch"]))?;
        assert_eq!(reply["equal"] == true, patch == json!([]));
        Ok(patch)
    }
}

fn diff_request(actual: &Value, desired: &Value, applied: &Value) -> Value {
    json!({"actual": actual.to_string(), "desired": desired.to_string(), "applied": applied.to_string()})
}

async fn compare(actual: &Value, desired: &Value) -> Result<Value> {
    let folder = Folder::new()?;
    let file = folder.path().join("actual.json");
    std::fs::write(&file, actual.to_string())?;
    offline(&format!("compare -o json {} -", file.display()))?.stdin(desired.to_string()).run().await?.json()
}

#[tokio::test]
async fn a_missing_status_is_an_ordinary_state() -> Result<()> {
    let all = Interfaces::start().await?;
    let example = all.declare("no-status", "pipeline").await?;
    let Example { object, name, .. } = &example;
    all.run("apply", object, 0).await?;
    all.both_report("Healthy", "NoStatusYet", "no status yet").await?;
    all.run("diff", object, 0).await?;
    all.check_crd(&example, None).await?.says(&["0 errors, 0 warnings, 0 hints"])?;
    assert_eq!(health::custom(&all.inline.get(name).await?).reason, HealthReason::NoStatusYet);

    let mut running = object.clone();
    running["status"] = json!({"phase": "Running"});
    assert_eq!(
        compare(object, &running).await?,
        json!([{"op": "add", "path": "/status", "value": {"phase": "Running"}}])
    );
    Ok(())
}

#[tokio::test]
async fn pruned_content_is_named_with_its_fix() -> Result<()> {
    let all = Interfaces::start().await?;
    let example = all.declare("pruned-field", "site").await?;
    let Example { object, name, .. } = &example;
    let words = ["/spec/providerConfig/network", "x-kubernetes-preserve-unknown-fields"];
    all.run("diff", object, 1).await?.says(&words)?;
    all.run("apply --timeout=5s", object, 1).await?.says(&words)?;
    all.both_report("Synced", "FieldsDropped", words[0]).await?;
    all.check_crd(&example, Some(Rule::FieldsDropped)).await?.says(&words)?.says(&["PreserveUnknownFields"])?;
    let stored = all.inline.get(name).await?;
    assert_eq!(compare(&stored["spec"], &object["spec"]).await?[0]["path"], "/providerConfig/network");
    Ok(())
}

#[tokio::test]
async fn a_status_that_is_lost_with_its_subresource_is_never_ready() -> Result<()> {
    let all = Interfaces::start().await?;
    let example = all.declare("lost-status", "quorum").await?;
    let Example { crd, object, name } = &example;
    all.run("apply", object, 0).await?;
    // An operator's first update of the object stores the zero value of its status.
    for space in [&all.inline, &all.packed] {
        space.edit(name, json!({"status": {"readyMembers": 0}})).await?;
        space.has(name, "/status/readyMembers", 0).await?;
        space.confirmed("app").await?;
    }
    let words = "no status subresource";
    all.both_report("Healthy", "NoStatusYet", words).await?;
    all.run("apply --wait=ready --timeout=2s", object, 1).await?.says(&[words])?;
    all.check_crd(&example, Some(Rule::NoStatusSubresource))
        .await?
        .says(&[words, "+kubebuilder:subresource:status"])?;
    let health = health::custom_with_crd(&all.inline.get(name).await?, &Crd::from_json(crd)?.versions[0]);
    ensure!(health.reason == HealthReason::NoStatusYet && health.message.contains(words), "{health:?}");
    Ok(())
}

#[tokio::test]
async fn an_entry_that_i_removed_goes_and_one_that_they_added_stays() -> Result<()> {
    const ENV: &str = "/template/spec/containers/0/env";
    let with = |name: &str, variables: &[&str]| {
        let env: Value = variables.iter().map(|name| json!({"name": name, "value": "1"})).collect();
        let template = json!({"spec": {"containers": [{"name": "app", "image": "app:1", "env": env}]}});
        json!({"apiVersion": "v1", "kind": "PodTemplate", "metadata": {"name": name}, "template": template})
    };
    let (before, after) = (with("app", &["A", "B"]), with("app", &["A"]));
    let all = Interfaces::start().await?;
    let apply = async |space: &Space, manager: &str, object: &Value, flags: &str| {
        let command =
            format!("apply --server-side --field-manager={manager} --show-managed-fields -o json {flags} -f -");
        space.kubectl(&command).stdin(object.to_string()).ok().await?.json()
    };
    let inject = async |space: &Space, name: &str| {
        let mut theirs = with(name, &["THEIRS"]);
        theirs["template"]["spec"]["containers"][0] = json!({"name": "app", "env": theirs.pointer(ENV)});
        apply(space, "injector", &theirs, "").await
    };

    all.inline.declare("app", &json!([before]), &json!({})).await?;
    all.run("apply", &before, 0).await?;
    for space in [&all.inline, &all.packed] {
        space.reports("app", "Synced", "InSync").await?;
        inject(space, "app").await?;
    }
    let shown = all.run("diff", &after, 1).await?.says(&["name=B"])?;
    ensure!(!shown.stdout.contains("THEIRS"), "{shown:?}");
    all.inline.declare("app", &json!([after]), &json!({})).await?;
    all.run("apply", &after, 0).await?;
    for space in [&all.inline, &all.packed] {
        space.has("podtemplate/app", ENV, with("", &["A", "THEIRS"]).pointer(ENV).cloned()).await?;
    }
    let removal = json!([{"op": "remove", "path": format!("{ENV}/1")}]);
    assert_eq!(compare(&before, &after).await?, removal);

    let without_owners = |object: &Value| {
        let mut object = object.clone();
        object["metadata"]["managedFields"] = Value::Null;
        object
    };
    for manager in ["trueup", "kubectl", "operator"] {
        let desired = with(manager, &["A"]);
        apply(&all.inline, manager, &with(manager, &["A", "B"]), "").await?;
        let older = apply(&all.inline, manager, &desired, "--dry-run=server").await?;
        let actual = inject(&all.inline, manager).await?;
        let reply = apply(&all.inline, manager, &desired, "--dry-run=server").await?;
        for (actual, reply) in [(&actual, &reply), (&actual, &older), (&without_owners(&actual), &reply)] {
            assert_eq!(all.grpc_diff(actual, &desired, reply).await?, removal, "{manager}");
            assert_eq!(json!(Settled::from_reply(&desired, reply).repair(actual)), removal, "{manager}");
        }
        let unusable = [
            (actual.clone(), without_owners(&reply), "no managedFields of a server-side apply"),
            (without_owners(&actual), older, "no managedFields to say whose"),
            (before.clone(), reply, "not about PodTemplate app"),
        ];
        for (actual, reply, words) in unusable {
            all.grpc.is_refused("Diff", diff_request(&actual, &desired, &reply), &["InvalidArgument", words]).await?;
            ensure!(diff::against_reply(&actual, &desired, &reply).is_err());
        }
    }
    Ok(())
}
