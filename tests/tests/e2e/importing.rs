//! `trueup import`, from the real Helm, and from objects that are written as Flux and Argo CD write them.
//!
//! The controllers of those two do not run here.

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use trueup_core::kubernetes::object::{items, text};
use trueup_e2e::sources::{Following, Site, Workbench};
use trueup_e2e::{Space, World, eventually, project, yaml};

const DEPLOYMENT: &str = "
apiVersion: apps/v1
kind: Deployment
metadata: {name: NAME}
spec:
  selector: {matchLabels: {app: NAME}}
  template:
    metadata: {labels: {app: NAME}}
    spec: {containers: [{name: main, image: 'web:1'}]}
";

const SECRET: &str = r#"
{{- $old := lookup "v1" "Secret" .Release.Namespace .Release.Name }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ .Release.Name }}
data:
  given: {{ .Values.password | b64enc }}
  made: {{ if and $old .Values.looksUp }}{{ $old.data.made }}{{ else }}{{ randAlphaNum 16 | b64enc }}{{ end }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-hook
  annotations: {helm.sh/hook: "pre-install,pre-upgrade"}
"#;

/// A Helm repository with the chart `web`, in the versions 1.0.0 and 1.1.0.
async fn repository(bench: &Workbench) -> Result<Site> {
    bench.write(&[
        ("web/Chart.yaml", "apiVersion: v2\nname: web\nversion: 1.0.0"),
        ("web/values.yaml", "looksUp: true"),
        ("web/templates/deployment.yaml", &DEPLOYMENT.replace("NAME", "'{{ .Release.Name }}'")),
        ("web/templates/secret.yaml", SECRET),
    ])?;
    bench.release("web", "1.0.0").await?;
    bench.release("web", "1.1.0").await?;
    Site::of(bench.path("site")).await
}

/// Every uid, Secret value and pod template, with the generations that would show a restart.
async fn snapshot(space: &Space) -> Result<Vec<Value>> {
    let list = space.kubectl("get deployments,secrets,configmaps -o json").ok().await?.json()?;
    let is_workload = |it: &&Value| {
        matches!(it["type"].as_str(), None | Some("Opaque")) && !text(&it["metadata"]["name"]).ends_with("-values")
    };
    let facts = |it: &Value| json!([it["metadata"]["name"], it["metadata"]["uid"], it["data"], it["spec"]["template"]]);
    Ok(items(&list["items"])
        .iter()
        .filter(is_workload)
        .filter(|it| it["metadata"]["name"] != "kube-root-ca.crt")
        .map(facts)
        .collect())
}

async fn go_back(world: &World, result: &Value) -> Result<()> {
    for command in items(&result["wayBack"]) {
        match text(command).split_once(' ').context("it has no arguments")? {
            ("trueup", arguments) => world.trueup(arguments).ok().await?,
            (_, arguments) => world.kubectl(arguments).ok().await?,
        };
    }
    Ok(())
}

#[tokio::test]
async fn a_helm_release_moves_in_unchanged_and_can_go_back() -> Result<()> {
    let following = Following::start().await?;
    let (world, bench) = (&following.world, Workbench::new()?);
    let (space, site) = (world.space("shop").await?, repository(&bench).await?);
    let helm = |line: &str| world.helm(&format!("{line} -n shop"));
    let chart = format!("{} --set password=value-canary", bench.path("site/web-1.0.0.tgz").display());
    for line in [
        format!("install one {chart}"),
        format!("upgrade one {chart}"),
        format!("upgrade one {chart} --history-max 2"),
        format!("install two {chart} --set looksUp=false"),
    ] {
        helm(&line)?.ok().await?;
    }
    let before = snapshot(&space).await?;
    let with_chart = |name: &str| format!("import helm {name} --chart {}/web", site.url());
    space.trueup(&with_chart("one")).ok().await?.says(&["kind: Bundle", "1.0.0", "one-values"])?.hides(&["canary"])?;
    ensure!(space.find("bundle/one").await?.is_none());

    // This chart would make its password anew, so it is refused, and the release can still move in as it is.
    let refused = space.trueup(&format!("{} --apply", with_chart("two"))).exits(1).await?;
    refused.says(&["would change Secret shop/two at /data/made", "only observes"])?.hides(&["canary", "To go back"])?;
    helm("status two")?.ok().await?;
    space.trueup("import helm two --apply").ok().await?.says(&["has taken over", "To go back"])?;
    space.trueup(&format!("{} --apply", with_chart("two"))).exits(2).await?.says(&["imported with no source"])?;

    let import = format!("{} --apply -o json", with_chart("one"));
    space.trueup(&import).ok().await?;
    let again = space.trueup(&import).ok().await?.hides(&["canary"])?.json()?;
    helm("uninstall one")?.exits(1).await?.says(&["not found"])?;
    helm(&format!("upgrade --install one {chart} --set password=other"))?.exits(1).await?.says(&["already exists"])?;
    ensure!(snapshot(&space).await? == before, "something has changed");
    space.kubectl("set image deployment/one main=other").ok().await?;
    space.has("deployment/one", "/spec/template/spec/containers/0/image", "web:1").await?;

    go_back(world, &again[0]).await?;
    ensure!(snapshot(&space).await? == before, "going back has changed something");
    helm(&format!("upgrade one {chart} --set password=other --force-conflicts"))?.ok().await?;
    space.secret_has("one", "given", "other").await
}

#[tokio::test]
async fn trueup_takes_over_its_own_release_and_upgrades_itself() -> Result<()> {
    let (world, bench) = (World::from_chart().await?, Workbench::new()?);
    let (space, site) = (world.space("trueup-system").await?, Site::of(bench.path("site")).await?);
    let chart = project("deploy/helm/trueup");
    let installed = yaml(&std::fs::read_to_string(format!("{chart}/Chart.yaml"))?)?.remove(0);
    bench.release(&chart, text(&installed["version"])).await?;
    bench.release(&chart, "9.0.0").await?;
    let before = snapshot(&space).await?;
    space.trueup(&format!("import helm trueup --chart {}/trueup --apply", site.url())).ok().await?;
    ensure!(snapshot(&space).await? == before, "something has changed");

    let upgrade = format!("apply trueup --chart {}/trueup --version 9.0.0 --set image.tag=next", site.url());
    space.trueup(&upgrade).ok().await?.hides(&["other values"])?;
    let image = space.field("deployment/trueup-applier", "/spec/template/spec/containers/0/image").await?;
    ensure!(image.is_some_and(|image| text(&image).ends_with(":next")));
    let secrets = |all: Vec<Value>| all.into_iter().filter(|it| it[3].is_null()).collect::<Vec<_>>();
    ensure!(secrets(snapshot(&space).await?) == secrets(before), "a key or a password has changed");
    Ok(())
}

async fn install_crds(world: &World, manifests: &str, kinds: &[&str]) -> Result<()> {
    let is_wanted = |it: &Value| kinds.contains(&text(&it["spec"]["names"]["kind"]));
    let crds: Vec<Value> = yaml(manifests)?.into_iter().filter(is_wanted).collect();
    ensure!(crds.len() == kinds.len());
    world.kubectl("apply --server-side -f -").objects(&crds).ok().await?;
    eventually(async || world.kubectl("wait --for condition=Established crd --all").ok().await.map(drop)).await
}

#[tokio::test]
async fn a_kustomization_and_a_helm_release_of_flux_move_in_once_no_mark_stands_in_the_way() -> Result<()> {
    let following = Following::start().await?;
    let (world, bench) = (&following.world, Workbench::new()?);
    let (flux, shop, site) = (world.space("flux-system").await?, world.space("shop").await?, repository(&bench).await?);
    let kinds = ["Kustomization", "HelmRelease", "GitRepository", "HelmRepository"];
    install_crds(world, &bench.run("flux install --export").await?, &kinds).await?;
    bench.write(&[("values.yaml", "password: given")])?;
    let release = bench.run("flux create helmrelease apps --source HelmRepository/charts --chart web --chart-version 1.0.x --target-namespace shop --storage-namespace flux-system --values values.yaml --export").await?;
    let repository = following.git.repository("fleet")?;
    repository.write(
        "apps/api.yaml",
        DEPLOYMENT.replace("{name: NAME}", "{name: api, namespace: shop}").replace("NAME", "api"),
    )?;
    repository.write("apps/release.yaml", &release)?;
    repository.push("First")?;
    let mut exported = String::new();
    for line in [
        format!("source git fleet --url {} --branch main", repository.url),
        format!("source helm charts --url {}", site.url()),
        "kustomization apps --source fleet --path ./apps --prune".into(),
    ] {
        exported += &bench.run(&format!("flux create {line} --export")).await?;
    }
    flux.kubectl("apply -f -").stdin(exported.clone()).ok().await?;
    let mut applied =
        yaml(&(release.clone() + "---" + &std::fs::read_to_string(repository.checkout.join("apps/api.yaml"))?))?;
    for object in &mut applied {
        object["metadata"]["labels"] =
            json!({"kustomize.toolkit.fluxcd.io/name": "apps", "kustomize.toolkit.fluxcd.io/namespace": "flux-system"});
    }
    world.kubectl("apply --server-side --field-manager kustomize-controller -f -").objects(&applied).ok().await?;
    let chart = bench.path("site/web-1.0.0.tgz");
    world.helm(&format!("install shop-apps {} -n shop --set password=given", chart.display()))?.ok().await?;
    // helm-controller keeps the record beside the HelmRelease, and labels each object.
    let mut record = shop.get("secret/sh.helm.release.v1.shop-apps.v1").await?;
    record["metadata"] = json!({"name": record["metadata"]["name"], "labels": record["metadata"]["labels"]});
    flux.kubectl("create -f -").objects(&[record]).ok().await?;
    shop.kubectl("delete secret -l owner=helm").ok().await?;
    let labels =
        "helm.toolkit.fluxcd.io/name=apps helm.toolkit.fluxcd.io/namespace=flux-system --field-manager helm-controller";
    shop.kubectl(&format!("label deployment/shop-apps secret/shop-apps {labels}")).ok().await?;
    let before = snapshot(&shop).await?;

    let from_cluster =
        flux.trueup("import flux").ok().await?.says(&["name: apps-release", "releaseName: shop-apps"])?;
    let from_files = world.trueup("import flux -f -").stdin(exported.clone() + &release).ok().await?;
    ensure!(from_files.stdout == from_cluster.stdout, "{from_files:?} {from_cluster:?}");

    shop.kubectl("annotate deployment/api kustomize.toolkit.fluxcd.io/reconcile=disabled").ok().await?;
    flux.trueup("import flux --apply")
        .exits(1)
        .await?
        .says(&["Deployment shop/api has kustomize.toolkit.fluxcd.io/reconcile"])?;
    flux.has("bundle/apps-release", "/spec/mode", "Observe").await?;
    ensure!(flux.field("kustomization/apps", "/spec/suspend").await?.is_none(), "Flux has been stopped");
    shop.kubectl("annotate deployment/api kustomize.toolkit.fluxcd.io/reconcile-").ok().await?;

    let set_status = async |status: &str| {
        flux.kubectl(&format!("label secret -l owner=helm status={status} --overwrite")).ok().await
    };
    set_status("pending-upgrade").await?;
    flux.trueup("import flux --apply").exits(1).await?.says(&["is pending-upgrade"])?;
    set_status("deployed").await?;
    let elsewhere = exported.replace("  namespace: flux-system\n", "");
    shop.trueup("import flux -f - --apply")
        .stdin(elsewhere.clone())
        .exits(1)
        .await?
        .says(&["is not in the cluster"])?;
    shop.trueup("delete apps").ok().await?;
    flux.kubectl("apply -f -").stdin(elsewhere.replace("name: apps", "name: twin")).ok().await?;
    flux.trueup("import flux --apply").exits(1).await?.says(&["flux-system/apps declares", "Deployment shop/api"])?;
    flux.kubectl("delete kustomization/twin bundle/twin").ok().await?;

    flux.trueup("import flux --apply").ok().await?;
    flux.has("bundle/apps", "/spec/deletionPolicy", "Orphan").await?;
    // As if it had been interrupted just before it enforced.
    flux.edit("bundle/apps", json!({"spec": {"mode": "Observe"}})).await?;
    let results = flux.trueup("import flux --apply -o json").ok().await?.json()?;
    for bundle in ["apps", "apps-release"] {
        flux.has(&format!("bundle/{bundle}"), "/spec/mode", "Enforce").await?;
        ensure!(flux.field(&format!("bundle/{bundle}"), "/spec/suspend").await? != Some(true.into()));
    }
    flux.has("kustomization/apps", "/spec/suspend", true).await?;
    flux.has("helmrelease/apps", "/spec/suspend", true).await?;
    flux.has("secret/sh.helm.release.v1.shop-apps.v1", "/metadata/labels/owner", "trueup").await?;
    ensure!(snapshot(&shop).await? == before, "something has changed");

    for result in items(&results) {
        go_back(world, result).await?;
    }
    ensure!(flux.field("helmrelease/apps", "/spec/suspend").await?.is_none(), "Flux is still suspended");
    ensure!(snapshot(&shop).await? == before, "going back has changed something");
    Ok(())
}

const APPLICATION_CRD: &str = "
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: applications.argoproj.io}
spec:
  group: argoproj.io
  scope: Namespaced
  names: {kind: Application, plural: applications}
  versions: [{name: v1alpha1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]
";

#[tokio::test]
async fn an_application_of_argo_cd_moves_in_once_it_would_change_nothing() -> Result<()> {
    let following = Following::start().await?;
    let world = &following.world;
    let (argocd, shop) = (world.space("argocd").await?, world.space("shop").await?);
    // Argo CD's own CRD is not part of this project.
    let real = std::env::var("TRUEUP_REALWORLD")
        .ok()
        .map(|folder| std::fs::read_to_string(format!("{folder}/argo-cd/install.yaml")));
    install_crds(world, real.transpose()?.as_deref().unwrap_or(APPLICATION_CRD), &["Application"]).await?;
    let repository = following.git.repository("fleet")?;
    let declared = DEPLOYMENT.replace("NAME", "api")
        + "---\n{apiVersion: v1, kind: Secret, metadata: {name: api}, stringData: {a: b}}";
    repository.write("api/all.yaml", &declared)?;
    repository.write("api/below/other.yaml", DEPLOYMENT.replace("NAME", "other"))?;
    repository.push("First")?;
    repository.git(&["push", "origin", "HEAD:refs/tags/stable"])?;
    let application = json!({
        "apiVersion": "argoproj.io/v1alpha1",
        "kind": "Application",
        "metadata": {"name": "api", "finalizers": ["resources-finalizer.argocd.argoproj.io"]},
        "spec": {
            "project": "default",
            "source": {"repoURL": repository.url, "targetRevision": "stable", "path": "api"},
            "destination": {"server": "https://kubernetes.default.svc", "namespace": "shop"},
            "syncPolicy": {"automated": {"prune": true, "selfHeal": true}},
        },
    });
    argocd.kubectl("create -f -").objects(std::slice::from_ref(&application)).ok().await?;
    let sync = async |manifests: &str| {
        let mut objects = yaml(manifests)?;
        for object in &mut objects {
            let id = format!("api:apps/{}:shop/api", text(&object["kind"]));
            object["metadata"]["annotations"] = json!({"argocd.argoproj.io/tracking-id": id});
        }
        shop.kubectl("apply --field-manager argocd-controller -f -").objects(&objects).ok().await
    };
    sync(&declared.replace("web:1", "web:0")).await?;
    argocd.trueup("import argocd api --apply").exits(1).await?.says(&["would change Deployment shop/api"])?;
    argocd.has("application/api", "/spec", application["spec"].clone()).await?;

    sync(&declared).await?;
    let before = snapshot(&shop).await?;
    let results = argocd.trueup("import argocd api --apply -o json").ok().await?.json()?;
    argocd.has("bundle/api", "/spec/source/git/tag", "stable").await?;
    let detached = argocd.get("application/api").await?;
    ensure!(
        items(&detached["metadata"]["finalizers"]).is_empty() && detached["spec"]["syncPolicy"]["automated"].is_null()
    );
    ensure!(snapshot(&shop).await? == before, "something has changed");

    go_back(world, &results[0]).await?;
    argocd.has("application/api", "/spec", application["spec"].clone()).await?;
    argocd.has("application/api", "/metadata/finalizers", application["metadata"]["finalizers"].clone()).await?;
    argocd.declare("api", &json!([]), &json!({})).await?;
    argocd.trueup("import argocd api --apply").exits(2).await?.says(&["is not imported from it"]).map(drop)
}
