//! Input and options that are not what their author meant, and input that only looks wrong.

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use trueup_e2e::{World, config_map, eventually, project, yaml};

const CIPHERTEXT: &str = "ENC[AES256_GCM,data:AAAA,iv:BB/B,tag:CCCC,type:str]";

pub fn fixture(name: &str) -> String {
    project(&format!("tests/fixtures/mistakes/{name}"))
}

fn secret(password: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "db"}, "stringData": {"password": password}})
}

#[tokio::test]
async fn what_sops_has_encrypted_is_refused_with_the_advice_to_decrypt_it() -> Result<()> {
    let world = World::start().await?;
    let space = world.space("app").await?;
    space.trueup("apply app -f -").objects(&[secret("tea")]).ok().await?;
    let before = space.get("bundle/app").await?["spec"].take();
    let whole = json!({"apiVersion": CIPHERTEXT, "kind": CIPHERTEXT, "metadata": {"name": CIPHERTEXT}});
    let inputs = [
        std::fs::read_to_string(fixture("encrypted-secret/enc.yaml"))?,
        secret(CIPHERTEXT).to_string(),
        config_map("partly", json!({"plain": "a", "token": CIPHERTEXT})).to_string(),
        whole.to_string(),
    ];
    for input in inputs {
        for command in ["apply app -f - --timeout 10s", "diff app -f -", "doctor -f -"] {
            space.trueup(command).stdin(input.clone()).exits(2).await?.says(&["input:1", "sops --decrypt"])?;
        }
    }
    assert_eq!(space.get("bundle/app").await?["spec"], before);
    space.has("secret/db", "/data/password", "dGVh").await
}

#[tokio::test]
async fn an_inline_object_that_is_encrypted_is_invalid_and_neither_written_nor_pruned() -> Result<()> {
    let world = World::start().await?;
    let space = world.space("app").await?;
    space.declare("app", &json!([secret("tea")]), &json!({})).await?;
    space.reports("app", "Synced", "InSync").await?;
    let whole = json!({"apiVersion": CIPHERTEXT, "kind": CIPHERTEXT, "metadata": {"name": CIPHERTEXT}});
    for object in [secret(CIPHERTEXT), whole] {
        space.declare("app", &json!([object]), &json!({})).await?;
        let status = space.reports("app", "Synced", "Invalid").await?;
        ensure!(status["conditions"].to_string().contains("sops --decrypt"), "{status}");
        assert_eq!(space.field("secret/db", "/data/password").await?, Some(json!("dGVh")));
    }
    Ok(())
}

#[tokio::test]
async fn any_number_of_comments_is_read_as_kubectl_reads_it() -> Result<()> {
    let world = World::start().await?;
    let space = world.space("app").await?;
    let comments = "# comment\n".repeat(50_000);
    let data = [
        format!("\n{comments}  a:\n{comments}    b\n{comments}"),
        format!(" {{\n{comments}  a: b,\n{comments}  c:\n{comments}   d\n{comments} }}\n"),
        format!("\n  a: |\n    # text\n{comments}  b: &b\n{comments}    c\n  d:\n{comments}    *b\n"),
        format!("\n  a: b # {}\n", "long ".repeat(100_000)),
        format!("\n  a: {}\n  {}: b\n", "long".repeat(50_000), "k".repeat(253)),
    ];
    let head = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\ndata:";
    let mut inputs = vec![std::fs::read_to_string(fixture("many-comments/configmap.yaml"))?];
    inputs.extend(data.iter().map(|data| format!("{comments}---\n{comments}{head}{data}")));
    for input in inputs {
        let theirs = space.kubectl("create --dry-run=client -o json -f -").stdin(input.clone()).ok().await?.json()?;
        space.trueup("apply app -f -").stdin(input).ok().await?;
        ensure!(space.get("configmap/a").await?["data"] == theirs["data"], "the data differs from kubectl's");
    }
    Ok(())
}

const KINDS: &str = "
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 1
  selector: {matchLabels: {app: web}}
  template: {metadata: {labels: {app: web}}, spec: {containers: [{name: web, image: web}]}}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: web}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: configmaps.my-shop.example.com}
spec:
  group: my-shop.example.com
  scope: Namespaced
  names: {kind: ConfigMap, plural: configmaps, shortNames: [shopmap]}
  versions:
  - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}
---
apiVersion: my-shop.example.com/v1
kind: ConfigMap
metadata: {name: web}
";

#[tokio::test]
async fn a_kind_is_named_as_for_kubectl_in_every_flag() -> Result<()> {
    let world = World::start().await?;
    let space = world.space("app").await?;
    let apply = |flags: &str| space.trueup(&format!("apply app -f - {flags}")).stdin(KINDS);
    let stored = async |option: &str| {
        let entries = space.get("bundle/app").await?["spec"][option].take();
        anyhow::Ok(entries.as_array().into_iter().flatten().map(|entry| entry["kind"].clone()).collect::<Value>())
    };
    let ignore = "--ignore deploy:/spec/replicas --ignore shopmap/web:/a --ignore cm.v1.:/data";
    apply(ignore).ok().await?.hides(&["warning"])?;
    assert_eq!(stored("ignore").await?, json!(["Deployment", "ConfigMap.my-shop.example.com", "ConfigMap."]));
    space.edit("deployment/web", json!({"spec": {"replicas": 5}})).await?;
    space.quiet("app").await?;
    assert_eq!(space.field("deployment/web", "/spec/replicas").await?, Some(json!(5)));

    let health = "--healthy deployments.apps=true --degraded Deployment.v1.apps=false --healthy shopmap.my-shop.example.com=true";
    apply(&format!("{health} --supersedes terraform --wait=ready --timeout 30s")).ok().await?.hides(&["warning"])?;
    assert_eq!(stored("health").await?, json!(["Deployment.apps", "ConfigMap.my-shop.example.com"]));
    space.has("bundle/app", "/spec/supersedes", json!(["terraform"])).await?;
    apply("--supersedes ''").ok().await?;
    space.has("bundle/app", "/spec/supersedes", json!([])).await?;

    space.trueup("hold ConfigMap.v1.my-shop.example.com/web").ok().await?;
    assert_eq!(stored("holds").await?, json!(["ConfigMap.my-shop.example.com"]));
    space.trueup("hold Deployment.batch/web").exits(2).await?.says(&["no kind Deployment.batch"])?;
    space.trueup("status bundle.trueup.dev/app").ok().await?.says(&["Bundle app/app"])?;
    Ok(())
}

#[tokio::test]
async fn what_matches_nothing_is_reported_and_blocks_nothing() -> Result<()> {
    let world = World::start().await?;
    let space = world.space("app").await?;
    let misspelt =
        yaml("{apiVersion: v1, kind: ConfigMap, metadata: {name: a, annotations: {trueup.dev/waves: '1'}}}")?;
    let warnings = ["did you mean ConfigMap?", "of the kind Kiln", "did you mean trueup.dev/wave?"];
    let apply = "apply app -f - --ignore ConfgMap:/data --healthy Kiln=true --wait=ready";
    space.trueup(apply).objects(&misspelt).ok().await?.says(&warnings)?;
    space.trueup("apply app -f -").objects(&misspelt).ok().await?.says(&warnings)?;
    space.trueup("diff app").ok().await?.says(&warnings)?;
    space.trueup("status app").ok().await?.says(&warnings)?;

    space.trueup("apply app -f - --ignore '' --healthy ''").objects(&[config_map("a", json!({}))]).ok().await?;
    assert_eq!(space.status("app").await?["warnings"], Value::Null);

    let options = json!({"ignore": [{"kind": "Secret", "paths": ["/data"]}]});
    space.declare("inline", &json!([]), &options).await?;
    eventually(async || space.trueup("status inline").ok().await?.says(&["of the kind Secret"])).await?;
    space.declare("inline", &json!([{"kind": "Secret"}]), &options).await?;
    assert_eq!(space.reports("inline", "Synced", "Invalid").await?["warnings"], Value::Null);
    Ok(())
}
