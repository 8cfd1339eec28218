//! One Bundle that follows Git, from its first commit to its detachment.

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use trueup_e2e::sources::{Following, bundle, call_hook, map, source};
use trueup_e2e::{config_map, eventually, yaml};

#[tokio::test]
async fn a_bundle_follows_pushes_outlasts_bad_ones_and_is_pinned_by_a_rollback() -> Result<()> {
    let mut following = Following::start().await?;
    let (space, repository) = (following.world.space("shop").await?, following.git.repository("deploy")?);
    let apply = format!("apply app --git {} --path app --interval 1h", repository.url);
    space.trueup(&apply).exits(1).await?.says(&["NotFound", "no commit"])?;
    space.is_not_ready("app", "does not have the content of its source").await?;

    repository.write("app/a.yaml", map("a", "one"))?;
    repository.write("app/b.yaml", map("b", "one"))?;
    let first = repository.push("First \u{1b}[2J")?;
    space.trueup(&apply).ok().await?.says(&["revision 1", &first[..12], "2 created"])?;
    repository.write("app/a.yaml", map("a", "two"))?;
    let second = following.push(&repository, "Second").await?;
    space.is_at("app", &second).await?;
    space.has("configmap/a", "/data/value", "two").await?;
    space.trueup("status app").ok().await?.says(&[&second, "by Developer: Second", "Current", "path app"])?;
    space.trueup("history app").ok().await?.says(&[&first[..12], "Developer: First"])?.hides(&["\u{1b}"])?;
    eventually(async || space.trueup("events app").ok().await?.says(&[&second[..12]])).await?;

    // A comment makes no revision, and a commit elsewhere no request.
    repository.write("app/a.yaml", map("a", "two") + "# a comment\n")?;
    let commented = following.push(&repository, "Comment").await?;
    space.is_at("app", &commented).await?;
    space.has("bundle/app", "/spec/packed/revision", 2).await?;
    space.comes_to_rest().await?;
    let (mut audit, polls) = (following.world.audit()?, r#"trueup_source_polls_total{result="ok"}"#);
    let before = following.fetcher().metric(polls).await?;
    repository.write("other/c.yaml", map("c", "one"))?;
    following.push(&repository, "Elsewhere").await?;
    eventually(async || (following.fetcher().metric(polls).await? > before).then_some(()).context("there is no poll"))
        .await?;
    audit.expect_none(|call| call.concerns("shop")).await?;

    let uid = space.uid("configmap/b").await?;
    repository.write("app/b.yaml", "a: 1\nb: [\n")?;
    following.push(&repository, "Broken").await?;
    space.source_says("app", "RenderFailed", "app/b.yaml:").await?;
    space.trueup("sync app").exits(1).await?.says(&["RenderFailed"])?;
    space.edit("configmap/a", json!({"data": {"value": "drifted"}})).await?;
    space.has("configmap/a", "/data/value", "two").await?;
    repository.remove("app")?;
    following.push(&repository, "Gone").await?;
    space.source_says("app", "NotFound", "no app").await?;
    repository.write("app/README.md", "Nothing")?;
    following.push(&repository, "Empty").await?;
    space.source_says("app", "Empty", "allowEmpty").await?;
    repository.git(&["--git-dir", &repository.bare.to_string_lossy(), "update-ref", "-d", "refs/heads/main"])?;
    call_hook(following.fetcher().hook_port).await?;
    space.source_says("app", "NotFound", "default branch").await?;
    space.is_at("app", &commented).await?;
    ensure!(space.uid("configmap/b").await? == uid, "a bad commit has deleted an object");
    eventually(async || space.trueup("events app").ok().await?.says(&["RenderFailed", "app/b.yaml"])).await?;

    repository.git(&["reset", "--hard", &first])?;
    repository.write("app/a.yaml", map("a", "three"))?;
    let forced = following.push(&repository, "Forced").await?;
    space.is_at("app", &forced).await?;

    space.trueup("rollback app").ok().await?.says(&["pinned", &second[..12]])?;
    repository.write("app/a.yaml", map("a", "four"))?;
    let fourth = following.push(&repository, "Fourth").await?;
    space.trueup("sync app").ok().await?.says(&["pinned"])?;
    space.source_says("app", "Pinned", "trueup resume").await?;
    space.is_at("app", &second).await?;
    space.trueup("resume app").ok().await?;
    space.is_at("app", &fourth).await?;

    space.quiet("app").await?;
    let renders = r#"trueup_renders_total{result="unchanged"}"#;
    following.world.restart_writes_nothing(|call| call.concerns("shop")).await?;
    eventually(async || {
        (following.renderer().metric(renders).await? == 1.0).then_some(()).context("it is not rendered once")
    })
    .await?;

    space.trueup(&format!("apply app --git {} --path nowhere", repository.url)).exits(1).await?;
    space.is_not_ready("app", "NotFound").await?;
    let replaced = bundle("app", json!({"source": source(&repository.url, "app")})).to_string();
    space.kubectl("replace -f -").stdin(replaced).exits(1).await?.says(&["would drop the Bundle's revisions"])?;
    let objects = [config_map("a", json!({"value": "by hand"}))];
    for command in ["apply", "diff"] {
        space.trueup(&format!("{command} app -f -")).objects(&objects).exits(2).await?.says(&["--detach"])?;
    }
    space.trueup("apply app -f - --detach --wait=ready").objects(&objects).ok().await?.says(&["1 pruned"])?;
    ensure!(!space.status("app").await?.to_string().contains("SourceReady"));
    Ok(())
}

const APP: &str = r#"
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: ${REPLICAS}
  paused: ${PAUSED:=true}
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      containers:
        - name: web
          image: example.com/web:${TAG}
          env: [{name: COUNT, value: "${REPLICAS}"}, {name: SHELL, value: "$${HOME} ${UNSET}"}]
          readinessProbe: {tcpSocket: {port: "${PORT:=8080}"}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: web}
"#;

#[tokio::test]
async fn variables_patches_and_a_namespace_apply_alike_in_the_services_and_the_command_line() -> Result<()> {
    let following = Following::start().await?;
    let (space, repository) = (following.world.space("shop").await?, following.git.repository("deploy")?);
    let target = following.world.existing_space("target");
    repository.write("app/web.yaml", APP)?;
    repository.write("app/draft/x.yaml", "not: [yaml")?;
    repository.push("First")?;
    let mut from = source(&repository.url, "./app/");
    let patch = "- {op: add, path: /metadata/labels, value: {patched: 'yes'}}";
    let more = json!({
        "exclude": ["draft/"], "targetNamespace": "target", "createNamespace": true,
        "variables": {"TAG": "1.10"}, "variablesFrom": [{"configMap": "settings"}],
        "patches": [{"target": {"kind": "Deployment"}, "patch": patch}],
    });
    json_patch::merge(&mut from, &more);
    space.follow("app", json!({"source": from})).await?;
    space.source_says("app", "RenderFailed", "ConfigMap settings does not exist").await?;
    space.kubectl("create configmap settings --from-literal=REPLICAS=3 --from-literal=TAG=loses").ok().await?;
    let status = space.reports("app", "Synced", "InSync").await?;
    ensure!(status["warnings"].to_string().contains("UNSET"), "{status}");
    let container = "/spec/template/spec/containers/0";
    let wanted = [
        ("/spec/replicas".to_owned(), json!(3)),
        ("/spec/paused".into(), json!(true)),
        ("/metadata/labels/patched".into(), json!("yes")),
        (format!("{container}/image"), json!("example.com/web:1.10")),
        (format!("{container}/env/0/value"), json!("3")),
        (format!("{container}/env/1/value"), json!("${HOME} ${UNSET}")),
        (format!("{container}/readinessProbe/tcpSocket/port"), json!(8080)),
    ];
    for (pointer, value) in wanted {
        target.has("deployment/web", &pointer, value).await?;
    }
    space.edit("configmap/settings", json!({"data": {"REPLICAS": "4"}})).await?;
    target.has("deployment/web", "/spec/replicas", 4).await?;
    space.reports("app", "Synced", "InSync").await?;

    let file = bundle("app", json!({"source": from})).to_string();
    let rendered = yaml(&space.trueup("render -f -").stdin(file).ok().await?.stdout)?;
    ensure!(rendered == yaml(&space.trueup("show app").ok().await?.stdout)?, "{rendered:#?}");
    let namespaces: Vec<&Value> = rendered.iter().map(|object| &object["metadata"]["namespace"]).collect();
    ensure!(json!(namespaces) == json!([null, null, "target"]), "{rendered:#?}");

    let diff = format!("diff app --checkout {}", repository.checkout.display());
    space.trueup(&format!("{diff}/app")).exits(2).await?.says(&["the root of the repository"])?;
    repository.write(".gitignore", "local.yaml")?;
    repository.write("app/local.yaml", map("local", "ignored"))?;
    space.trueup(&diff).ok().await?;
    repository.write("app/new.yaml", map("uncommitted", "new"))?;
    space.trueup(&diff).exits(1).await?.says(&["ConfigMap target/uncommitted"])?.hides(&["local"])?;

    let spec = json!({"source": {"git": {"url": repository.url}, "oci": {"url": "oci://127.0.0.1/app"}}});
    ensure!(space.follow("refused", spec).await.is_err_and(|error| error.to_string().contains("exactly one of git")));
    Ok(())
}

#[tokio::test]
async fn a_source_gets_the_guards_of_a_rollout_and_an_automatic_rollback_lasts_until_other_content() -> Result<()> {
    let following = Following::start().await?;
    let (space, repository) = (following.world.space("shop").await?, following.git.repository("deploy")?);
    let maps =
        |count: usize| (0..count).map(|number| map(&format!("m{number}"), "v")).collect::<Vec<_>>().join("---\n");
    let secret =
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "db"}, "stringData": {"key": "helm's"}});
    space.kubectl("apply --server-side --field-manager=helm -f -").objects(std::slice::from_ref(&secret)).ok().await?;
    repository.write("app/secret.json", secret.to_string().replace("helm's", "new"))?;
    repository.write("app/maps.yaml", maps(10))?;
    let rollout = json!({"onFailure": "Rollback"});
    let child = bundle("app", json!({"source": source(&repository.url, "app"), "rollout": rollout}));
    repository.write("cluster/app.json", child.to_string())?;
    let first = repository.push("First")?;
    space.follow("cluster", json!({"source": source(&repository.url, "cluster")})).await?;
    space.is_not_ready("app", "values that Helm wrote: Secret shop/db (key)").await?;
    space.trueup("approve app").ok().await?;
    space.is_at("cluster", &first).await?;

    repository.write("app/maps.yaml", maps(1))?;
    following.push(&repository, "Mass deletion").await?;
    space.is_not_ready("app", "would delete 9 of 11 objects").await?;
    repository.write("app/maps.yaml", maps(11) + "---\n" + &map("Not_A_Name", "v"))?;
    following.push(&repository, "Refused").await?;
    space.reports("app", "RolledOut", "Refused").await?;
    ensure!(space.find("configmap/m10").await?.is_none() && space.find("configmap/m9").await?.is_some());

    let stuck = json!({"source": source(&repository.url, "app"), "rollout": rollout, "health": [
        {"kind": "ConfigMap", "healthy": "self.data.value == 'v'", "degraded": "self.data.value == 'bad'"},
    ]});
    repository.write("cluster/app.json", bundle("app", stuck).to_string())?;
    repository.write("app/maps.yaml", maps(9))?;
    let good = following.push(&repository, "Good").await?;
    space.is_at("cluster", &good).await?;
    space.is_at("app", &good).await?;
    repository.write("app/bad.yaml", map("bad", "bad"))?;
    following.push(&repository, "Bad").await?;
    space.reports("app", "RolledOut", "RolledBack").await?;
    space.source_says("app", "Current", "is rolled back").await?;
    let revision = space.field("bundle/app", "/spec/packed/revision").await?;
    repository.write("app/bad.yaml", map("bad", "bad") + "# the same\n")?;
    repository.push("Still bad")?;
    space.trueup("sync app --wait=ready").exits(1).await?.says(&["RolledBack"])?;
    space.lacks("configmap/bad").await?;
    space.quiet("cluster").await?;
    ensure!(space.field("bundle/app", "/spec/packed/revision").await? == revision);
    repository.remove("app/bad.yaml")?;
    space.is_at("app", &following.push(&repository, "Revert").await?).await?;

    // The parent's own change of the child leaves the child's revisions and finalizer alone.
    repository.write("cluster/app.json", child.to_string())?;
    space.is_at("cluster", &following.push(&repository, "Plain").await?).await?;
    space.has("bundle/app", "/metadata/finalizers", json!(["trueup.dev/objects"])).await?;
    space.quiet("cluster").await
}
