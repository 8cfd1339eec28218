//! The other commands, and what each says when something is wrong.

use std::path::Path;

use anyhow::{Result, ensure};
use serde_json::json;
use trueup_e2e::{Run, Service, World, binary, config_map, project};
use trueup_sandbox::{Folder, free_port};

pub fn offline(arguments: &str) -> Result<Run> {
    Ok(Run::new(binary("trueup")?, Path::new("/nonexistent"), arguments))
}

#[tokio::test]
async fn each_missing_piece_is_named_with_its_fix_and_nothing_is_written() -> Result<()> {
    let objects = [config_map("a", json!({}))];
    offline("apply app -f -")?
        .objects(&objects)
        .exits(2)
        .await?
        .says(&["no kubeconfig at /nonexistent", "--kubeconfig"])?;
    let world = World::bare().await?;
    let config = std::fs::read_to_string(&world.control_plane.kubeconfig)?;
    let mut dead: serde_json::Value = serde_json::from_str(&config)?;
    dead["clusters"][0]["cluster"]["server"] = format!("https://127.0.0.1:{}", free_port()?).into();
    let dead = world.folder.write("dead", dead.to_string())?;
    world
        .trueup(&format!("status --kubeconfig {}", dead.display()))
        .exits(2)
        .await?
        .says(&["cannot reach the cluster at https://127.0.0.1"])?;
    world.trueup("status --context elsewhere").exits(2).await?.says(&["elsewhere", "kubectl config get-contexts"])?;
    for command in ["apply app -f -", "status", "status app", "diff app -f -", "run", "history app", "delete app"] {
        world.trueup(command).objects(&objects).exits(2).await?.says(&["run `trueup install`"])?;
    }

    world.trueup("install").ok().await?;
    let key = world.kubectl("get secret -n trueup-system trueup-sealing-key -o json").ok().await?.stdout;
    world.trueup("install -o json").ok().await?.json()?;
    assert_eq!(world.kubectl("get secret -n trueup-system trueup-sealing-key -o json").ok().await?.stdout, key);
    world.trueup("apply app -n nowhere -f -").objects(&objects).exits(2).await?.says(&["trueup grant -n nowhere"])?;
    world
        .trueup("apply app -f - --timeout 1s")
        .objects(&objects)
        .exits(1)
        .await?
        .says(&["Forbidden", "trueup grant -n default"])?;
    world.trueup("apply app -f -").stdin("# nothing\n").exits(2).await?.says(&["no objects", "--allow-empty"])?;
    world.trueup("apply app -f -").stdin("a: [\n").exits(2).await?.says(&["standard input:", "not valid YAML"])?;
    world.trueup("apply App -f -").objects(&objects).exits(2).await?.says(&["lower-case"])?;
    world
        .trueup(&format!("run --nats-url nats://127.0.0.1:{}", free_port()?))
        .exits(2)
        .await?
        .says(&["cannot connect to NATS"])?;

    world.kubectl("create serviceaccount visitor").ok().await?;
    let visitor = world.folder.write("visitor", world.kubeconfig_of("default", "visitor").await?)?;
    for command in ["apply app -f -", "install", "grant"] {
        world
            .trueup(&format!("{command} --kubeconfig {}", visitor.display()))
            .objects(&objects)
            .exits(2)
            .await?
            .says(&["forbidden", "administrator"])?;
    }
    assert_eq!(world.kubectl("get bundles,secrets,configmaps,rolebindings -o name").ok().await?.stdout, "");

    for spec in [
        json!({}),
        json!({"resources": [], "mode": "Sometimes"}),
        json!({"resources": [], "ignore": [{"kind": "A", "paths": ["spec"]}]}),
    ] {
        let bundle =
            json!({"apiVersion": "trueup.dev/v1alpha1", "kind": "Bundle", "metadata": {"name": "typo"}, "spec": spec});
        world.kubectl("create -f -").stdin(bundle.to_string()).exits(1).await?.says(&["is invalid"])?;
    }
    world.trueup("doctor").ok().await?.says(&["1 CRD", "0 errors, 0 warnings, 0 hints"])?;
    world.trueup("grant").ok().await?;
    world
        .trueup("apply app -f - --timeout 1s")
        .objects(&objects)
        .exits(1)
        .await?
        .says(&["timed out", "trueup run"])
        .map(drop)
}

#[tokio::test]
async fn a_bundle_is_operated_from_apply_to_delete_under_trueup_run() -> Result<()> {
    let world = World::bare().await?;
    world.trueup("install").ok().await?;
    let mut run = Service::start(world.trueup("run"), &world.folder)?;
    run.ready().await?;
    let space = world.space("shop").await?;
    let apply = |flags: &str| space.trueup(&format!("apply shop -f {} {flags}", project("examples/drift")));
    apply("").ok().await?;
    apply("--wait=ready --timeout 1s").exits(1).await?.says(&[
        "timed out",
        "Deployment shop/shop",
        "has not written a status",
    ])?;
    apply("--wait=ready --healthy Deployment=true --ignore Service:/spec/ports")
        .ok()
        .await?
        .says(&["(unchanged) is Ready"])?;
    world
        .kubectl("get bundles -A")
        .ok()
        .await?
        .says(&["READY   SYNCED   HEALTHY   OBJECTS   AGE", "True    InSync   Healthy   2"])?;

    space.trueup("hold deploy/shop --for 1h").ok().await?.says(&["Deployment shop/shop is held until"])?;
    space.edit("deployment/shop", json!({"spec": {"replicas": 7}})).await?;
    space.has("bundles.trueup.dev/shop", "/status/objects/kind=Deployment/drifted", json!(["/spec/replicas"])).await?;
    apply("--prune=false --wait=none").ok().await?;
    let options = space.trueup("status shop -o json").ok().await?.json()?["options"].take();
    ensure!(
        options["prune"] == false && options["holds"][0]["name"] == "shop" && options["ignore"][0]["kind"] == "Service",
        "{options}"
    );
    space.trueup("diff shop").exits(1).await?.says(&["/spec/replicas: 7 -> 2", "it is held"])?;
    space.trueup("hold deploy/shop --release").ok().await?;
    space.has("deployment/shop", "/spec/replicas", 2).await?;

    space.trueup("suspend shop").ok().await?;
    space.kubectl("delete service shop").ok().await?;
    world.trueup("status -A").ok().await?.says(&["NAMESPACE", "Suspended"])?;
    world.audit()?.expect_none(|call| call.is_object_write()).await?;
    ensure!(space.find("service/shop").await?.is_none());
    space.trueup("resume shop -o json").ok().await?.json()?;
    space.has("service/shop", "/kind", "Service").await?;
    space.reports("shop", "Ready", "Ready").await?;
    space.trueup("status shop").ok().await?.says(&["REPAIRED", "meddler", "/spec/replicas"])?;

    let broken = json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "door"}, "spec": {"ports": [{"port": 80800}]}});
    space
        .trueup("apply broken -f -")
        .objects(&[broken])
        .exits(1)
        .await?
        .says(&["Invalid: Service shop/door", "spec.ports[0].port"])?;

    let hook = |name: &str, hooks: &str| json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name, "annotations": {"helm.sh/hook": hooks}}});
    space.kubectl("create configmap chart --from-literal=a=b --field-manager=helm").ok().await?;
    let chart = [
        config_map("chart", json!({})),
        hook("probe", "test"),
        hook("tidy", "pre-delete,post-rollback"),
        hook("setup", "pre-install,pre-delete"),
    ];
    space.trueup("apply chart -f -").objects(&chart).ok().await?.says(&[
        "skipped 1 Helm hook for tests",
        "0 created, 1 adopted",
        "helm uninstall",
    ])?;

    let folder = Folder::new()?;
    folder.write(
        "kustomization.yaml",
        "configMapGenerator: [{name: made, literals: [a=b], options: {disableNameSuffixHash: true}}]",
    )?;
    space
        .trueup(&format!("apply built -f {}", folder.path().display()))
        .exits(2)
        .await?
        .says(&["kustomization.yaml:1", "-k"])?;
    space.trueup(&format!("apply built -k {}", folder.path().display())).ok().await?;
    space.has("configmap/made", "/data/a", "b").await?;

    space.trueup("delete shop --orphan").ok().await?.says(&["objects stay"])?;
    assert_eq!(space.field("deployment/shop", "/metadata/annotations").await?, None);
    run.stop().await
}

#[tokio::test]
async fn compare_prints_the_patch_and_hides_secrets_from_people() -> Result<()> {
    let folder = Folder::new()?;
    let compare = |actual: &str, desired: &str, flags: &str| {
        let (actual, desired) = (folder.write("actual", actual)?, folder.write("desired", desired)?);
        offline(&format!("compare {} {} {flags}", actual.display(), desired.display()))
    };
    assert_eq!(
        compare("[0,1,2,3]", "[0,2,3]", "-o json")?.exits(1).await?.json()?,
        json!([{"op": "remove", "path": "/1"}])
    );
    assert_eq!(compare("a: 1.0", r#"{"a": 1}"#, "-o json")?.ok().await?.json()?, json!([]));
    let shown =
        compare("{kind: Secret, data: {a: b25l}}", "{kind: Secret, data: {a: dHdv, b: dHdv}}", "")?.exits(1).await?;
    shown.says(&["~ /data/a: (hidden) -> (hidden)", "+ /data/b: (hidden)"])?.hides(&["b25l", "dHdv"])?;
    compare("{}", r#"{"\u001b[2J": "\u009b"}"#, "")?.exits(1).await?.hides(&["\u{1b}", "\u{9b}"]).map(drop)
}

#[tokio::test]
async fn a_closed_pipe_is_no_error() -> Result<()> {
    for arguments in ["completions bash", "--help", &format!("doctor -f {}", project("examples/no-status"))] {
        let (reader, writer) = std::io::pipe()?;
        drop(reader);
        let output = offline(arguments)?.command.stdout(writer).output()?;
        ensure!(output.status.success() && output.stderr.is_empty(), "{arguments}: {output:?}");
    }
    Ok(())
}
