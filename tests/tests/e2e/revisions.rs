//! `apply`, `diff`, `history` and `rollback`.

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use trueup_core::kubernetes::object::{items, text};
use trueup_e2e::{Space, World, config_map, eventually, project, yaml};

/// The data of every ConfigMap and declared Secret.
async fn contents(space: &Space) -> Result<Value> {
    let listed = space.kubectl("get configmaps,secrets -o json").ok().await?.json()?;
    let declared = items(&listed["items"]).iter().filter(|object| object["type"] != "trueup.dev/revision");
    Ok(declared.map(|object| (text(&object["metadata"]["name"]).to_owned(), object["data"].clone())).collect())
}

async fn revision_secrets(space: &Space) -> Result<usize> {
    Ok(space
        .kubectl("get secrets --field-selector type=trueup.dev/revision -o name")
        .ok()
        .await?
        .stdout
        .lines()
        .count())
}

fn secret(value: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "key"}, "stringData": {"value": value}})
}

#[tokio::test]
async fn a_change_is_previewed_applied_and_rolled_back_exactly() -> Result<()> {
    let world = World::start().await?;
    let space = world.space("shop").await?;
    let first = [
        config_map("prices", json!({"tea": "3", "cake": "4"})),
        config_map("old", json!({"a": "b"})),
        secret("first-word"),
    ];
    let second =
        [config_map("prices", json!({"tea": "5", "soup": "6"})), config_map("new", json!({})), secret("second-word")];

    space.trueup("diff shop -f -").objects(&first).exits(1).await?.says(&["3 to create"])?;
    space
        .trueup("apply shop -f -")
        .objects(&first)
        .ok()
        .await?
        .says(&["revision 1 is InSync", "3 created, 0 changed, 0 pruned"])?;
    space.trueup("apply shop -f -").objects(&first).ok().await?.says(&["revision 1 (unchanged)", "0 created"])?;
    space.trueup("diff shop").ok().await?.says(&["no differences"])?;
    space.kubectl("label configmap prices scribble=yes").ok().await?;
    let before = contents(&space).await?;

    let shown = space.trueup("diff shop -f -").objects(&second).exits(1).await?;
    let lines = [
        r#"~ /data/tea: "3" -> "5""#,
        r#"- /data/cake: "4""#,
        r#"+ /data/soup: "6""#,
        "~ /data/value: (hidden) -> (hidden)",
        "/metadata/labels was added by hand",
        "+ ConfigMap shop/new (create)",
        "- ConfigMap shop/old (delete)",
        "1 to create, 2 to change, 1 to delete",
    ];
    let secrets = ["first-word", "second-word", "Zmlyc3Qtd29yZ", "c2Vjb25kLXdvcm"];
    shown.says(&lines)?.hides(&secrets)?;
    space.trueup("diff shop -f - -o json").objects(&second).exits(1).await?.hides(&secrets)?.json()?;
    assert_eq!(contents(&space).await?, before);

    space
        .trueup("apply shop -f -")
        .objects(&second)
        .ok()
        .await?
        .says(&["1 created, 2 changed, 1 pruned", "- ConfigMap old"])?;
    space.trueup("diff shop -f -").objects(&second).ok().await?;
    ensure!(contents(&space).await? != before);
    space.trueup("rollback shop").ok().await?.says(&["revision 3 is InSync"])?;
    assert_eq!(contents(&space).await?, before);
    assert_eq!(space.trueup("history shop -o json").ok().await?.json()?[2]["restores"], 1);
    space.trueup("rollback shop --to-revision 9").exits(2).await?.says(&["no revision 9", "trueup history shop"])?;

    space.trueup("delete shop").ok().await?;
    assert_eq!(contents(&space).await?, json!({}));
    eventually(async || {
        if revision_secrets(&space).await? == 0 { Ok(()) } else { anyhow::bail!("revisions outlive their Bundle") }
    })
    .await
}

#[tokio::test]
async fn the_preview_of_a_refused_change_agrees_with_the_apply() -> Result<()> {
    let world = World::start().await?;
    let space = world.space("shop").await?;
    let file = project("examples/drift/shop.yaml");
    let shop = yaml(&std::fs::read_to_string(&file)?)?;
    let with = |change: fn(&mut Value)| {
        let mut objects = shop.clone();
        change(&mut objects[0]);
        objects
    };
    space.kubectl(&format!("apply -f {file}")).ok().await?;
    world
        .trueup(&format!("diff shop -f {file}"))
        .exits(1)
        .await?
        .says(&["default/trueup may not write Service default/shop"])?;
    space.trueup(&format!("apply shop -f {file}")).ok().await?;
    space.trueup("diff shop").ok().await?.hides(&["by hand"])?;

    let recreating = with(|it| {
        it["metadata"]["annotations"] = json!({"trueup.dev/recreate": "true"});
        it["spec"]["template"]["metadata"]["labels"]["tier"] = "web".into();
        it["spec"]["selector"]["matchLabels"]["tier"] = "web".into();
    });
    let table: [(Vec<Value>, &[&str], i32); 4] = [
        (
            with(|it| it["spec"]["replicas"] = (-1).into()),
            &["! Deployment", "spec.replicas", "1 that cannot be applied"],
            1,
        ),
        (
            with(|it| it["spec"]["strategy"] = json!({"type": "Recreate"})),
            &["- /spec/strategy/rollingUpdate", "1 to change"],
            0,
        ),
        (recreating, &["(delete, and create anew)", "1 to create, 0 to change, 1 to delete"], 0),
        (shop.clone(), &["! Deployment", "spec.selector"], 1),
    ];
    for (objects, texts, applied) in table {
        space.trueup("diff shop -f -").objects(&objects).exits(1 + applied).await?.says(texts)?.hides(&["cpu"])?;
        space.trueup("apply shop -f -").objects(&objects).exits(applied).await?;
    }

    // A Service's own port is no obstacle to creating it anew, and protection that was added by hand is one.
    let service = |address: &str| {
        let spec = json!({"type": "NodePort", "clusterIP": address, "ports": [{"port": 80, "nodePort": 30080}]});
        [
            json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "door", "annotations": {"trueup.dev/recreate": "true"}}, "spec": spec}),
        ]
    };
    space.trueup("apply door -f -").objects(&service("10.96.0.50")).ok().await?;
    space.trueup("diff door -f -").objects(&service("10.96.0.51")).exits(1).await?.says(&["create anew"])?;
    space.trueup("apply door -f -").objects(&service("10.96.0.51")).ok().await?;
    space.kubectl("annotate service door trueup.dev/prune=false").ok().await?;
    for (verb, code) in [("diff", 2), ("apply", 1)] {
        space
            .trueup(&format!("{verb} door -f -"))
            .objects(&service("10.96.0.52"))
            .exits(code)
            .await?
            .says(&["protected from deletion"])?;
    }
    Ok(())
}

#[tokio::test]
async fn applies_at_once_never_mix_and_old_revisions_are_cleaned_up() -> Result<()> {
    let world = World::start().await?;
    let space = world.space("race").await?;
    let revision = |mark: &str| ["a", "b", &format!("only-{mark}")].map(|name| config_map(name, json!({"mark": mark})));
    for round in 0..4 {
        let marks = ["x", "y", "z"].map(|mark| format!("{mark}{round}"));
        let applies = marks.iter().map(|mark| space.trueup("apply app -f -").objects(&revision(mark)).run());
        let ran = futures::future::try_join_all(applies).await?;
        ensure!(
            ran.iter().any(|ran| ran.code == Some(0))
                && ran.iter().all(|ran| ran.code == Some(0) || ran.stderr.contains("newer revision")),
            "{ran:#?}"
        );
        space.reports("app", "Synced", "InSync").await?;
        let stored = contents(&space).await?;
        let mark = json!({"mark": stored["a"]["mark"]});
        assert_eq!(stored, json!({"a": mark, "b": mark, format!("only-{}", text(&mark["mark"])): mark}));
    }
    let history = space.trueup("history app -o json").ok().await?.json()?;
    assert_eq!(
        items(&history).iter().map(|kept| kept["revision"].clone()).collect::<Value>(),
        (3..=12).collect::<Value>()
    );
    assert_eq!(revision_secrets(&space).await?, 10);
    space.trueup("rollback app --to-revision 3").ok().await?;
    space.trueup("diff app").ok().await.map(drop)
}
