//! Hooks beside the real Helm, and moving a release in.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use trueup_core::kubernetes::object::text;
use trueup_e2e::jobs::{CRASH, job, while_they_finish};
use trueup_e2e::{Run, Space, World, config_map};
use trueup_sandbox::tool;

fn helm(world: &World, space: &Space, arguments: &str) -> Result<Run> {
    let arguments = format!("-n {} {arguments}", space.namespace);
    let mut run = Run::new(tool("helm")?, &world.control_plane.kubeconfig, &arguments);
    for variable in ["HELM_CACHE_HOME", "HELM_CONFIG_HOME", "HELM_DATA_HOME"] {
        run = run.env(variable, world.folder.path().join("helm"));
    }
    Ok(run)
}

fn chart(world: &World, templates: &str) -> Result<PathBuf> {
    let folder = world.folder.path().join("chart");
    std::fs::create_dir_all(folder.join("templates"))?;
    std::fs::write(folder.join("Chart.yaml"), "apiVersion: v2\nname: demo\nversion: 1.0.0\n")?;
    std::fs::write(folder.join("templates/all.yaml"), templates)?;
    Ok(folder)
}

/// Every phase, weights that are negative, equal and missing, and every delete policy.
fn hooked_templates() -> String {
    let pre = "pre-install,pre-upgrade,pre-rollback,pre-delete";
    let post = "post-install,post-upgrade,post-rollback,post-delete";
    let marks = |phases: &str, weight: &str, policy: &str| {
        let all = [("helm.sh/hook", phases), ("helm.sh/hook-weight", weight), ("helm.sh/hook-delete-policy", policy)];
        all.into_iter().filter(|(_, value)| !value.is_empty()).collect::<Value>()
    };
    let plain = |kind: &str, name: &str, marks: Value| json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": name, "annotations": marks}});
    let objects = [
        config_map("object-changed", json!({"value": "{{ .Values.value }}"})),
        plain("ConfigMap", "zebra", marks(pre, "-10", "hook-succeeded")),
        plain("Secret", "twin", marks(pre, "", "")),
        plain("ServiceAccount", "twin", marks(pre, "", "before-hook-creation,hook-succeeded")),
        job("apple", "task:1", marks(pre, "0", "before-hook-creation")),
        job("migrate", "{{ .Values.image }}", marks(pre, "5", "hook-succeeded,hook-failed")),
        plain("ConfigMap", "stays", marks(pre, "10", "hook-failed")),
        job("check", "task:1", marks(post, "1", "")),
        job("announce", "task:1", marks(post, "2", "hook-succeeded")),
        plain("ConfigMap", "note", marks(post, "-1", "hook-succeeded")),
        job("only-install", "task:1", marks("post-install", "3", "")),
        job("only-upgrade", "task:1", marks("pre-upgrade", "-3", "")),
        job("only-rollback", "task:1", marks("post-rollback", "", "")),
        job("smoke", "task:1", marks("test", "", "")),
    ];
    let dropped = config_map("object-dropped", json!({}));
    let documents: String =
        objects.iter().map(|object| format!("---\n{}\n", object.to_string().replace("\":", "\": "))).collect();
    documents.replace("---\n{", "---\n# a flow mapping\n{")
        + &format!("{{{{ if eq .Values.value \"one\" }}}}\n---\n# kept apart\n{dropped}\n{{{{ end }}}}\n")
}

/// The hooks that were created and deleted in a namespace, with `objects` for each run of writes to the others.
fn order_in(world: &World, namespace: &str) -> Result<Vec<String>> {
    let mut order = Vec::new();
    for line in std::fs::read_to_string(&world.control_plane.audit_log)?.lines() {
        let Ok(event) = serde_json::from_str::<Value>(line) else { continue };
        let (target, code) = (&event["objectRef"], &event["responseStatus"]["code"]);
        let name = text(&target["name"]);
        let is_tool =
            ["Helm", "helm", "trueup-applier"].iter().any(|agent| text(&event["userAgent"]).starts_with(agent));
        let is_write = ["create", "patch", "delete"].contains(&text(&event["verb"])) && code.as_u64() < Some(300);
        let is_declared = ["jobs", "configmaps", "secrets", "serviceaccounts"].contains(&text(&target["resource"]));
        if !is_tool || !is_write || !is_declared || target["namespace"] != namespace || name.starts_with("sh.helm") {
            continue;
        }
        if text(&event["requestURI"]).contains("dryRun") {
            continue;
        }
        if name.starts_with("object-") {
            order.push("objects".to_owned());
        } else if code == 201 || event["verb"] == "delete" {
            order.push(format!(
                "{} {}/{name}",
                if code == 201 { "create" } else { "delete" },
                text(&target["resource"])
            ));
        }
    }
    order.dedup_by(|one, other| one == "objects" && other == "objects");
    Ok(order)
}

#[tokio::test]
async fn hooks_are_created_and_deleted_in_the_order_of_the_real_helm() -> Result<()> {
    let world = World::start().await?;
    let (theirs, ours) = (world.space("theirs").await?, world.space("ours").await?);
    let chart = chart(&world, &hooked_templates())?;
    let release = |value: &str, image: &str| format!("demo {} --set value={value},image={image}", chart.display());
    let (first, second, broken) = (release("one", "task:1"), release("two", "task:2"), release("three", CRASH));

    let by_helm = async {
        helm(&world, &theirs, &format!("install {first}"))?.ok().await?;
        helm(&world, &theirs, &format!("upgrade {second}"))?.ok().await?;
        helm(&world, &theirs, &format!("upgrade {broken}"))?.exits(1).await?;
        helm(&world, &theirs, "rollback demo 1")?.ok().await?;
        helm(&world, &theirs, "uninstall demo")?.ok().await
    };
    let by_trueup = async {
        for (release, code) in [(&first, 0), (&second, 0), (&broken, 1)] {
            let rendered = helm(&world, &ours, &format!("template {release}"))?.ok().await?.stdout;
            ours.trueup("apply demo -f -").stdin(rendered).exits(code).await?;
        }
        ours.lacks("configmap/zebra").await?;
        ours.trueup("rollback demo --to-revision 1").ok().await?;
        ours.trueup("delete demo").ok().await
    };
    tokio::try_join!(
        while_they_finish(&world.cluster, "theirs", by_helm),
        while_they_finish(&world.cluster, "ours", by_trueup)
    )?;

    let expected = order_in(&world, "theirs")?;
    ensure!(expected.len() > 80, "Helm's requests are not recognised: {expected:?}");
    assert_eq!(order_in(&world, "ours")?.join("\n"), expected.join("\n"));
    Ok(())
}

const RELEASE: &str = r#"
{{- $live := lookup "v1" "Secret" .Release.Namespace "db" }}
apiVersion: v1
kind: Secret
metadata: {name: db}
data:
  password: {{ if $live }}{{ $live.data.password }}{{ else }}{{ randAlphaNum 12 | b64enc }}{{ end }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec: {containers: [{name: app, image: "web:{{ .Values.tag }}"}]}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: seed
  annotations: {helm.sh/hook: post-install, helm.sh/hook-delete-policy: hook-succeeded}
spec: {template: {spec: {restartPolicy: Never, containers: [{name: run, image: "task:1"}]}}}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: migrate
  annotations: {helm.sh/hook: "pre-install,pre-upgrade"}
spec: {template: {spec: {restartPolicy: Never, containers: [{name: run, image: "task:1"}]}}}
"#;

async fn installed(world: &World) -> Result<(Space, String)> {
    let space = world.space("shop").await?;
    let release = format!("shop {}", chart(world, RELEASE)?.display());
    let install = helm(world, &space, &format!("install {release} --set tag=1"))?.ok();
    while_they_finish(&world.cluster, "shop", install).await?;
    Ok((space, release))
}

#[tokio::test]
async fn a_release_moves_in_by_the_guide_with_no_secret_changed_no_hook_run_and_no_pod_touched() -> Result<()> {
    let world = World::start().await?;
    let (space, release) = installed(&world).await?;
    let password = space.field("secret/db", "/data/password").await?.context("there is no password")?;
    let template = space.field("deployment/web", "/spec/template").await?;
    let mut audit = world.audit()?;

    let offline = helm(&world, &space, &format!("template {release} --set tag=1"))?.ok().await?.stdout;
    for command in ["diff", "apply"] {
        let stopped = space.trueup(&format!("{command} shop -f -")).stdin(offline.clone()).exits(2).await?;
        stopped
            .says(&["Secret shop/db (password)", "--dry-run=server", "--overwrite-secrets"])?
            .hides(&[text(&password)])?;
    }
    space.lacks("bundles.trueup.dev/shop").await?;

    let manifest = helm(&world, &space, "get manifest shop")?.ok().await?.stdout;
    let hooks = helm(&world, &space, "get hooks shop")?.ok().await?.stdout;
    space.trueup("diff shop -f -").stdin(manifest.clone() + &hooks).ok().await?.says(&["no differences"])?;
    space.trueup("apply shop -f -").stdin(manifest + &hooks).ok().await?.says(&["2 adopted, 0 changed"])?;
    space.kubectl("delete secret -l owner=helm,name=shop").ok().await?;
    space.quiet("shop").await?;
    assert_eq!(space.field("deployment/web", "/spec/template").await?, template);
    let is_to_job = |call: &&trueup_e2e::Call| call.is_write() && call.target.resource == "jobs";
    assert_eq!(audit.calls()?.iter().filter(is_to_job).count(), 0);

    let upgrade = format!("template {release} --set tag=2 --dry-run=server --take-ownership --is-upgrade");
    let rendered = helm(&world, &space, &upgrade)?.ok().await?.stdout;
    let apply = space.trueup("apply shop -f -").stdin(rendered).ok();
    while_they_finish(&world.cluster, "shop", apply)
        .await?
        .says(&["pre-upgrade hook Job shop/migrate has succeeded"])?
        .hides(&["seed"])?;
    space.has("secret/db", "/data/password", password).await
}

#[tokio::test]
async fn a_takeover_that_changes_something_says_what_and_runs_only_the_upgrade_hooks() -> Result<()> {
    let world = World::start().await?;
    let (space, release) = installed(&world).await?;
    let rendered = helm(&world, &space, &format!("template {release} --set tag=1"))?.ok().await?.stdout;
    let diff = space.trueup("diff shop -f - --overwrite-secrets").stdin(rendered.clone()).exits(1).await?;
    diff.says(&["Job shop/migrate (runs as a pre-upgrade hook)"])?.hides(&["seed"])?;
    let apply = space.trueup("apply shop -f - --overwrite-secrets").stdin(rendered).ok();
    while_they_finish(&world.cluster, "shop", apply).await?.says(&[
        "2 adopted, 1 changed",
        "Secret shop/db was changed as it was adopted, at /data/password",
        "pre-upgrade hook Job shop/migrate has succeeded",
    ])?;
    space.lacks("job/seed").await
}
