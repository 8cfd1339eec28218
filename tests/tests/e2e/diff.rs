//! `trueup diff` says what the differ will do, or that it could not look.

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use trueup_core::kubernetes::object::{items, text};
use trueup_e2e::{Run, Space, World, config_map, eventually};

fn map(name: &str) -> Value {
    config_map(name, json!({}))
}

fn annotated(mut object: Value, name: &str, value: &str) -> Value {
    object["metadata"]["annotations"][name] = value.into();
    object
}

fn placed(mut object: Value, namespace: &str) -> Value {
    object["metadata"]["namespace"] = namespace.into();
    object
}

async fn apply(space: &Space, bundle: &str, objects: &[Value]) -> Result<()> {
    space.trueup(&format!("apply {bundle} -f -")).objects(objects).ok().await?;
    Ok(())
}

fn diff(space: &Space, objects: &[Value]) -> Run {
    space.trueup("diff app -f - --allow-empty").objects(objects)
}

fn diff_json(space: &Space, objects: &[Value]) -> Run {
    space.trueup("diff app -f - --allow-empty -o json").objects(objects)
}

/// What the JSON output says of an object: its effect, and what becomes of it as a leftover.
fn said<'a>(output: &'a Value, name: &str) -> Result<(&'a str, &'a str)> {
    let found = items(&output["objects"]).iter().find(|previewed| previewed["object"]["name"] == name);
    let found = found.with_context(|| format!("nothing is said of {name}: {output}"))?;
    Ok((text(&found["effect"]), text(&found["leftover"])))
}

/// Runs a command as a user who may do anything in this namespace, and nothing outside it.
struct Tenant {
    kubeconfig: std::path::PathBuf,
}

impl Tenant {
    async fn new(world: &World, space: &Space) -> Result<Self> {
        let namespace = &space.namespace;
        space.kubectl("create serviceaccount tenant").ok().await?;
        let bind = format!("create rolebinding tenant --clusterrole=cluster-admin --serviceaccount={namespace}:tenant");
        space.kubectl(&bind).ok().await?;
        let may_list = format!("auth can-i list secrets --as system:serviceaccount:{namespace}:tenant");
        eventually(async || space.kubectl(&may_list).ok().await).await?;
        let kubeconfig = world.control_plane.kubeconfig.with_file_name("tenant.json");
        std::fs::write(&kubeconfig, world.kubeconfig_of(namespace, "tenant").await?)?;
        Ok(Self { kubeconfig })
    }

    fn runs(&self, mut run: Run) -> Run {
        run.command.env("KUBECONFIG", &self.kubeconfig);
        run
    }
}

#[tokio::test]
async fn a_list_that_is_forbidden_is_reported() -> Result<()> {
    let world = World::start().await?;
    let space = world.space("shop").await?;
    world.kubectl("create namespace depot").ok().await?;
    let tenant = Tenant::new(&world, &space).await?;
    let near = [map("near")];
    apply(&space, "app", &near).await?;
    tenant.runs(diff(&space, &near)).ok().await?.says(&["no differences"])?;

    apply(&space, "app", &[map("near"), placed(map("far"), "depot")]).await?;
    let shown = tenant.runs(diff(&space, &near)).exits(2).await?;
    shown.says(&["could not look at the configmaps in the namespace depot"])?.hides(&["no differences"])?;
    let output = tenant.runs(diff_json(&space, &near)).exits(2).await?.json()?;
    assert_eq!(output["complete"], false);
    assert_eq!(output["unseen"][0]["what"], "the configmaps in the namespace depot");
    Ok(())
}

#[tokio::test]
async fn a_crd_or_bundle_that_the_user_may_not_read_is_reported() -> Result<()> {
    let world = World::start().await?;
    let space = world.space("shop").await?;
    let tenant = Tenant::new(&world, &space).await?;
    apply(&space, "crds", &[lamp_crd(&["watts"])]).await?;
    let lamp = [lamp(json!({"watts": 5}))];
    apply(&space, "app", &lamp).await?;
    let shown = tenant.runs(diff(&space, &lamp)).ok().await?;
    shown.says(&["could not look at the CRD lamps.example.com"])?.hides(&["no differences"])?;
    let shown = tenant.runs(diff(&space, &[])).exits(1).await?;
    shown.says(&["- Lamp shop/desk (delete)", "could not look at the Bundles outside the namespace shop"])?;
    Ok(())
}

#[tokio::test]
async fn a_group_that_discovery_cannot_serve_is_reported() -> Result<()> {
    let world = World::start().await?;
    let space = world.space("shop").await?;
    apply(&space, "crds", &[lamp_crd(&["watts"])]).await?;
    apply(&space, "app", &[map("stays"), lamp(json!({"watts": 5}))]).await?;

    // The Service does not exist, so the API server answers 503 without dialling anything.
    let service = json!({"namespace": "shop", "name": "missing"});
    let broken = json!({
        "metadata": {"labels": {"kube-aggregator.kubernetes.io/automanaged": null}},
        "spec": {"service": service, "insecureSkipTLSVerify": true},
    });
    space.edit("apiservice/v1.example.com", broken).await?;
    eventually(async || space.kubectl("get --raw /apis/example.com/v1").exits(1).await?.says(&["ServiceUnavailable"]))
        .await?;
    let shown = diff(&space, &[map("stays")]).exits(2).await?;
    shown.says(&["could not look at the kind Lamp.example.com"])?.hides(&["no differences"])?;
    Ok(())
}

#[tokio::test]
async fn a_handover_is_no_delete_unless_the_other_bundle_may_not_write_the_object() -> Result<()> {
    let world = World::start().await?;
    let space = world.space("shop").await?;
    apply(&space, "app", &[map("moved"), map("coveted")]).await?;
    space.trueup("apply heir -f - --wait=none").objects(&[map("moved")]).ok().await?;
    space.declare("powerless", &json!([map("coveted")]), &json!({"serviceAccountName": "nobody"})).await?;
    space.reports("heir", "Synced", "OwnedElsewhere").await?;

    let shown = diff(&space, &[]).exits(1).await?;
    shown.says(&["> ConfigMap shop/moved (hand over)", "Bundle shop/heir", "1 to delete, 1 to hand over"])?;
    let output = diff_json(&space, &[]).exits(1).await?.json()?;
    assert_eq!(said(&output, "moved")?, ("none", "handedOver"));
    assert_eq!(said(&output, "coveted")?, ("delete", "deleted"));

    let uid = space.field("configmap/moved", "/metadata/uid").await?;
    space.trueup("apply app -f - --allow-empty").objects(&[]).ok().await?;
    space.lacks("configmap/coveted").await?;
    space.reports("heir", "Synced", "InSync").await?;
    assert_eq!(space.field("configmap/moved", "/metadata/uid").await?, uid);
    Ok(())
}

#[tokio::test]
async fn what_the_differ_refuses_to_delete_is_kept_with_the_reason() -> Result<()> {
    let world = World::start().await?;
    let space = world.space("shop").await?;
    let argo = |name, options| annotated(map(name), "argocd.argoproj.io/sync-options", options);
    let mut objects = vec![map("late"), map("controlled"), argo("argo", "Prune=false"), argo("goes", "Delete=false")];
    apply(&space, "app", &objects).await?;
    let uid = space.field("configmap/argo", "/metadata/uid").await?;
    let owner = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "argo", "uid": uid, "controller": true});
    space.edit("configmap/controlled", json!({"metadata": {"ownerReferences": [owner]}})).await?;
    assert_eq!(said(&diff_json(&space, &[]).exits(1).await?.json()?, "controlled")?, ("none", "kept"));
    // This mark is declared, and never reaches the object.
    objects[0] = annotated(map("late"), "trueup.dev/prune", "false");
    space.trueup("apply app -f - --suspend --wait=none").objects(&objects).ok().await?;
    space.reports("app", "Synced", "Suspended").await?;

    let resuming = "app -f - --allow-empty --suspend=false";
    space.trueup(&format!("diff {resuming}")).objects(&[]).exits(1).await?.says(&[
        "= ConfigMap shop/late (keep)\n    it is not deleted, since its last declaration protects it",
        "= ConfigMap shop/controlled (keep)\n    it is not deleted, since ConfigMap argo now controls it",
        "= ConfigMap shop/argo (keep)\n    it is not deleted, since argocd.argoproj.io/sync-options protects it",
        "- ConfigMap shop/goes (delete)",
        "1 to delete.",
    ])?;
    space.trueup(&format!("apply {resuming}")).objects(&[]).ok().await?.says(&["1 pruned", "- ConfigMap goes"])?;
    for name in ["late", "controlled", "argo"] {
        space.get(&format!("configmap/{name}")).await?;
    }
    Ok(())
}

#[tokio::test]
async fn a_delete_that_waits_says_for_what() -> Result<()> {
    let world = World::start().await?;
    let space = world.space("shop").await?;
    let web = |settings: &str| {
        let container = json!({"name": "app", "image": "app", "envFrom": [{"configMapRef": {"name": settings}}]});
        let labels = json!({"app": "web"});
        let template = json!({"metadata": {"labels": labels}, "spec": {"containers": [container]}});
        let spec = json!({"selector": {"matchLabels": labels}, "template": template});
        json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"}, "spec": spec})
    };
    apply(&space, "app", &[web("first"), map("first")]).await?;

    let second = [web("second"), map("second")];
    let waiting = "- ConfigMap shop/first (delete)\n    it is no longer declared, and is kept ";
    diff(&space, &second).exits(1).await?.says(&[&format!("{waiting}while old pods of Deployment shop/web")])?;
    assert_eq!(said(&diff_json(&space, &second).exits(1).await?.json()?, "first")?, ("delete", "deletedLater"));
    let blocked = [web("second"), config_map("second", json!({"not a key": ""}))];
    diff(&space, &blocked).exits(2).await?.says(&[&format!("{waiting}until every declared object is applied")])?;

    apply(&space, "app", &second).await?;
    space.get("configmap/first").await?;
    Ok(())
}

#[tokio::test]
async fn a_bundle_whose_revision_is_lost_holds_a_delete_back() -> Result<()> {
    let world = World::start().await?;
    let space = world.space("shop").await?;
    apply(&space, "app", &[map("doubtful")]).await?;
    apply(&space, "lost", &[map("theirs")]).await?;
    let secret = space.field("bundles.trueup.dev/lost", "/spec/packed/secrets/0").await?.context("it has no Secret")?;
    space.kubectl(&format!("delete secret {}", text(&secret))).ok().await?;
    diff(&space, &[]).exits(1).await?.says(&[
        "! ConfigMap shop/doubtful (held back)",
        "could not look at what the Bundle shop/lost declares",
        "0 to delete, 1 held back",
    ])?;
    Ok(())
}

#[tokio::test]
async fn a_namespace_or_crd_with_objects_of_another_bundle_is_held_back() -> Result<()> {
    let world = World::start().await?;
    let space = world.space("shop").await?;
    let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "depot"}});
    let containers = [namespace, lamp_crd(&["watts"])].map(|object| annotated(object, "trueup.dev/prune", "true"));
    apply(&space, "app", &containers).await?;
    apply(&space, "guest", &[placed(map("crate"), "depot"), lamp(json!({"watts": 5}))]).await?;
    diff(&space, &[]).exits(1).await?.says(&[
        "would delete ConfigMap depot/crate, which belongs to the Bundle shop/guest",
        "would delete Lamp shop/desk, which belongs to the Bundle shop/guest",
        "0 to delete, 2 held back",
    ])?;
    Ok(())
}

#[tokio::test]
async fn only_a_changed_declaration_is_shown_to_recreate_a_secret() -> Result<()> {
    let world = World::start().await?;
    let space = world.space("shop").await?;
    let secret = |word: &str| {
        let secret =
            json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "key"}, "stringData": {"word": word}});
        [annotated(secret, "trueup.dev/recreate", "true")]
    };
    apply(&space, "app", &secret("first")).await?;
    space.edit("secret/key", json!({"immutable": true, "stringData": {"word": "edited"}})).await?;
    space.reports("app", "Synced", "Immutable").await?;
    diff(&space, &secret("first")).exits(2).await?.says(&["the declaration has not changed"])?.hides(&["anew"])?;
    diff(&space, &secret("second")).exits(1).await?.says(&["(delete, and create anew)"])?;
    Ok(())
}

#[tokio::test]
async fn an_object_whose_declared_owner_is_gone_is_not_shown_as_created() -> Result<()> {
    let world = World::start().await?;
    let space = world.space("shop").await?;
    let mut child = map("child");
    child["metadata"]["ownerReferences"] =
        json!([{"apiVersion": "v1", "kind": "ConfigMap", "name": "parent", "uid": "1"}]);
    diff(&space, &[child]).exits(2).await?.says(&["declared owner ConfigMap parent is gone", "0 to create"])?;
    Ok(())
}

#[tokio::test]
async fn a_leftover_that_is_in_the_way_is_shown_to_go_first() -> Result<()> {
    let world = World::start().await?;
    let space = world.space("shop").await?;
    let service = |name: &str| {
        let spec = json!({"type": "NodePort", "ports": [{"port": 80, "nodePort": 30080}]});
        json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": name}, "spec": spec})
    };
    apply(&space, "app", &[service("old"), map("dropped")]).await?;
    diff(&space, &[service("new")])
        .exits(1)
        .await?
        .says(&["it goes first, since it is in the way of Service shop/new", "1 to create, 0 to change, 2 to delete."])?
        .hides(&["is kept"])?;
    Ok(())
}

fn lamp_crd(fields: &[&str]) -> Value {
    let properties: Value = fields.iter().map(|name| (*name, json!({"type": "integer"}))).collect();
    let schema = json!({"type": "object", "properties": {"spec": {"type": "object", "properties": properties}}});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": "lamps.example.com"},
        "spec": {
            "group": "example.com", "scope": "Namespaced", "names": {"kind": "Lamp", "plural": "lamps"},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": schema}}],
        },
    })
}

fn lamp(spec: Value) -> Value {
    json!({"apiVersion": "example.com/v1", "kind": "Lamp", "metadata": {"name": "desk"}, "spec": spec})
}

#[tokio::test]
async fn a_crd_in_the_input_counts() -> Result<()> {
    let world = World::start().await?;
    let space = world.space("shop").await?;
    let first = [lamp_crd(&["watts"]), lamp(json!({"watts": 5}))];
    let second = [lamp_crd(&["watts", "lumens"]), lamp(json!({"watts": 5, "lumens": 400}))];
    let misspelt = [lamp_crd(&["watts", "lumens"]), lamp(json!({"watts": 5, "lumen": 400}))];

    diff(&space, &first).exits(1).await?.says(&["2 to create, 0 to change, 0 to delete."])?;
    diff(&space, &misspelt).exits(1).await?.says(&["! Lamp shop/desk", "/spec/lumen", "1 that cannot be applied"])?;
    apply(&space, "app", &first).await?;
    diff(&space, &second).exits(1).await?.says(&["+ /spec/lumens: 400", "0 to create, 2 to change, 0 to delete."])?;
    diff(&space, &misspelt).exits(1).await?.says(&["! Lamp shop/desk", "/spec/lumen", "1 that cannot be applied"])?;
    apply(&space, "app", &second).await?;
    diff(&space, &second).ok().await?;
    Ok(())
}

#[tokio::test]
async fn a_first_apply_of_a_crd_with_its_objects_makes_no_kind_unknown_event() -> Result<()> {
    let world = World::start().await?;
    let space = world.space("shop").await?;
    apply(&space, "app", &[lamp_crd(&["watts"]), lamp(json!({"watts": 5}))]).await?;
    // A Bundle's Events are written in order, so none of the apply is still to come after that of this repair.
    space.edit("lamps.example.com/desk", json!({"spec": {"watts": 6}})).await?;
    let events = eventually(async || space.kubectl("get events -o json").ok().await?.says(&["Repaired"])).await?;
    ensure!(!events.stdout.contains("KindUnknown"), "{}", events.stdout);
    Ok(())
}

#[tokio::test]
async fn it_takes_the_options_of_apply_and_stores_none() -> Result<()> {
    let world = World::start().await?;
    let space = world.space("shop").await?;
    apply(&space, "app", &[config_map("prices", json!({"tea": "3"})), map("old")]).await?;
    let generation = space.field("bundles.trueup.dev/app", "/metadata/generation").await?;
    let new = [config_map("prices", json!({"tea": "4"}))];
    let table: [(&str, i32, &str); 5] = [
        ("--prune=false", 1, "is kept since `prune` is false"),
        ("--prune=false --ignore ConfigMap:/data/tea", 0, "no differences"),
        ("--mode Observe", 1, "set `mode: Enforce` to prune it"),
        ("--depends-on base", 1, "until these Bundles exist and are Ready: base"),
        ("--service-account nobody", 1, "shop/nobody may not write ConfigMap shop/prices"),
    ];
    for (flags, code, text) in table {
        space.trueup(&format!("diff app -f - {flags}")).objects(&new).exits(code).await?.says(&[text])?;
    }
    assert_eq!(space.field("bundles.trueup.dev/app", "/metadata/generation").await?, generation);
    Ok(())
}
