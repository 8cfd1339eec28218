//! Other projects' manifests, unedited, from the folder that `TRUEUP_REALWORLD` names.
//!
//! `docs/internals/development.md` says what that folder must hold.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use trueup_core::health::{self, HealthReason};
use trueup_core::kubernetes::object::{items, text};
use trueup_e2e::browser::Browser;
use trueup_e2e::{GATEWAY, Run, Space, World, binary, eventually, yaml};

fn path(below: &str) -> Result<String> {
    Ok(format!(
        "{}/{below}",
        std::env::var("TRUEUP_REALWORLD").context("set TRUEUP_REALWORLD to the folder of the manifests")?
    ))
}

#[tokio::test]
async fn each_project_goes_in_as_one_bundle_and_then_rests() -> Result<()> {
    let mut world = World::start().await?;
    let projects = [
        ("microservices-demo", "shop", 35),
        ("argo-cd", "argocd", 59),
        ("ingress-nginx", "default", 19),
        ("metallb", "default", 26),
        ("kube-prometheus", "default", 131),
    ];
    for (project, namespace, objects) in projects {
        let space = world.space(namespace).await?;
        let applied = space.trueup(&format!("apply {project} -f {} -o json", path(project)?)).ok().await?.json()?;
        assert_eq!(applied["status"]["counts"]["synced"], objects, "{project}");
        space.trueup(&format!("diff {project} -f {}", path(project)?)).ok().await?;
    }
    let shop = world.existing_space("shop");
    let env = "/spec/template/spec/containers/0/env";
    let declared = shop.field("deployment/frontend", env).await?;
    shop.kubectl("set env deployment/frontend CART_SERVICE_ADDR-").ok().await?;
    shop.has("deployment/frontend", env, declared).await?;
    shop.kubectl("delete service cartservice").ok().await?;
    shop.has("service/cartservice", "/kind", "Service").await?;
    shop.has("bundles.trueup.dev/microservices-demo", "/status/repairs/count", 2).await?;

    eventually(async || world.audit()?.expect_none(|_| true).await).await?;
    let mut audit = world.audit()?;
    for _ in 0..6 {
        audit.expect_none(|_| true).await?;
    }
    world.restart_writes_nothing(|_| true).await?;
    for project in ["kube-prometheus", "metallb"] {
        world.trueup(&format!("doctor -f {}", path(project)?)).ok().await?;
    }
    each_view_fits(&mut world).await
}

async fn each_view_fits(world: &mut World) -> Result<()> {
    let port = world.add_service(GATEWAY, &[])?.gateway_port;
    let shop = world.existing_space("shop");
    let manifests = shop.trueup("show microservices-demo").ok().await?.stdout;
    shop.trueup("apply microservices-demo -f -").stdin(manifests.replace("\"8080\"", "\"8081\"")).ok().await?;
    shop.trueup("hold deployment/frontend --for 1h").ok().await?;
    shop.kubectl("set env deployment/frontend PORT=9090 DEBUG=1").ok().await?;
    let browser = Browser::signed_in(port, &world.control_plane.token).await?;
    let frontend = "/shop/microservices-demo/object?group=apps&kind=Deployment&namespace=shop&name=frontend";
    let views = [
        ("list", "/", "[data-bundle]"),
        ("overview", "/default/kube-prometheus", "[data-node]"),
        ("history", "/shop/microservices-demo/history", "[data-effect]"),
        ("object", frontend, "#fields .marked"),
    ];
    for (width, height) in [(1360, 1000), (390, 1000)] {
        browser.resize(width, height).await?;
        for (name, route, selector) in views {
            browser.go(route).await?;
            browser.shows(selector, &[]).await?;
            browser.screenshots(&format!("real-{name}-{width}")).await?;
            browser.fits().await?;
        }
    }
    browser.close().await
}

/// The percentages of the unhealthy samples that are called Healthy, and of the healthy ones that are not.
fn misjudged(samples: &[&Value]) -> (f64, f64) {
    let share = |labels: &[&str], is_wrong: fn(HealthReason) -> bool| {
        let labelled: Vec<_> = samples.iter().filter(|sample| labels.contains(&text(&sample["expected"]))).collect();
        let wrong = labelled.iter().filter(|sample| is_wrong(health::custom(&sample["object"]).reason)).count();
        println!("{wrong} of {} {labels:?} are misjudged", labelled.len());
        100.0 * wrong as f64 / labelled.len() as f64
    };
    (
        share(&["Progressing", "Degraded"], |reason| reason == HealthReason::Healthy),
        share(&["Healthy"], |reason| reason != HealthReason::Healthy),
    )
}

/// The studied half is every other API group, in alphabetical order and from the first.
#[test]
fn the_health_of_other_projects_objects_is_mostly_as_they_label_it() -> Result<()> {
    let lines = std::fs::read_to_string(path("health/samples.jsonl")?)?;
    let samples: Vec<Value> = lines.lines().map(serde_json::from_str).collect::<Result<_, _>>()?;
    let group = |sample: &Value| text(&sample["object"]["apiVersion"]).split('/').next().unwrap_or_default().to_owned();
    let groups: BTreeSet<String> = samples.iter().map(group).collect();
    let studied: BTreeSet<&String> = groups.iter().step_by(2).collect();
    let (seen, unseen): (Vec<&Value>, Vec<&Value>) =
        samples.iter().partition(|sample| studied.contains(&group(sample)));
    let all = samples.iter().collect();
    for (name, samples, limits) in
        [("studied", seen, (15.0, 8.0)), ("other", unseen, (25.0, 10.0)), ("all", all, (15.0, 8.0))]
    {
        let (called_healthy, called_unhealthy) = misjudged(&samples);
        println!("{name}: {called_healthy:.1}% and {called_unhealthy:.1}%");
        ensure!(called_healthy <= limits.0 && called_unhealthy <= limits.1, "the {name} groups are over {limits:?}");
    }
    Ok(())
}

#[tokio::test]
async fn doctor_finds_no_error_in_sound_crds() -> Result<()> {
    let sound = [
        "argo-cd",
        "kube-prometheus",
        "metallb",
        "numaflow/crds-full",
        "numaflow/crds-minimal",
        "numaflow/rollout-crds",
        "zookeeper/crd-fixed.yaml",
    ];
    for project in sound {
        let doctor =
            Run::new(binary("trueup")?, "/nonexistent".as_ref(), &format!("doctor -o json -f {}", path(project)?));
        let found = doctor.run().await?.json()?;
        let has_error = items(&found["findings"]).iter().any(|finding| finding["severity"] == "error");
        ensure!(found["crds"].as_u64() > Some(0) && !has_error, "{project}: {found}");
    }
    Ok(())
}

async fn define(space: &Space, crds: &str) -> Result<()> {
    space.kubectl(&format!("apply --server-side -f {}", path(crds)?)).ok().await.map(drop)
}

#[tokio::test]
async fn three_reported_faults_are_named_and_cured() -> Result<()> {
    let world = World::start().await?;
    let space = world.space("faults").await?;

    define(&space, "numaflow/crds-full").await?;
    let rollout = yaml(&std::fs::read_to_string(path("numaflow/rollout-samples/pipelinerollout.yaml")?)?)?
        .pop()
        .context("no sample")?;
    let pipeline = json!({"apiVersion": "numaflow.numaproj.io/v1alpha1", "kind": "Pipeline", "metadata": {"name": "my-pipeline"}, "spec": rollout["spec"]["pipeline"]});
    space.trueup("apply numaflow -f -").objects(&[pipeline]).ok().await?;
    space.reports("numaflow", "Healthy", "NoStatusYet").await?;
    ensure!(!world.logs().contains("ERROR") && !world.logs().contains("WARN"), "{}", world.logs());
    space
        .kubectl(r#"patch pipeline my-pipeline --subresource=status --type=merge -p '{"status":{"phase":"Running"}}'"#)
        .ok()
        .await?;
    assert_eq!(space.reports("numaflow", "Healthy", "Healthy").await?["objects"][0]["phase"], "Running");

    define(&space, "kuberaw/crd.yaml").await?;
    space.trueup(&format!("apply kuberaw --wait=none -f {}", path("kuberaw/sample.yaml")?)).ok().await?;
    ensure!(space.reports("kuberaw", "Synced", "FieldsDropped").await?.to_string().contains("infrastructureConfig"));
    world.audit()?.expect_none(|call| call.uri.contains("/rawtests/")).await?;
    let found = space.trueup(&format!("doctor -o json -f {}", path("kuberaw")?)).exits(1).await?.json()?;
    for finding in items(&found["findings"]).iter().filter(|finding| finding["severity"] == "error") {
        space
            .kubectl(&format!("patch crd {} --type=json -p '{}'", text(&finding["crd"]), finding["patch"]))
            .ok()
            .await?;
    }
    let sample = yaml(&std::fs::read_to_string(path("kuberaw/sample.yaml")?)?)?.pop().context("no sample")?;
    space.has("rawtests/rawtest-sample", "/spec", sample["spec"].clone()).await?;
    space.quiet("kuberaw").await?;

    define(&space, "zookeeper/crd-v0.2.11.yaml").await?;
    space.trueup(&format!("apply zookeeper -f {}", path("zookeeper/sample.yaml")?)).ok().await?;
    let blames_crd = async || {
        anyhow::Ok(
            space.reports("zookeeper", "Healthy", "NoStatusYet").await?.to_string().contains("no status subresource"),
        )
    };
    ensure!(blames_crd().await?);
    space
        .trueup(&format!("doctor -f {}", path("zookeeper/crd-v0.2.11.yaml")?))
        .exits(1)
        .await?
        .says(&["no status subresource"])?;
    define(&space, "zookeeper/crd-fixed.yaml").await?;
    eventually(async || (!blames_crd().await?).then_some(()).context("the fixed CRD is still blamed")).await?;
    space.trueup(&format!("doctor -f {}", path("zookeeper/crd-fixed.yaml")?)).ok().await.map(drop)
}
