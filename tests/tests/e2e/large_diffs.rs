//! How `trueup diff` and `trueup show` print: at any size, for a pull request, and of earlier revisions.

use anyhow::Result;
use pulldown_cmark::{Event, Parser, Tag, TagEnd};
use serde_json::{Value, json};
use trueup_e2e::{World, config_map, config_maps, yaml};

/// A chart's objects, of which an upgrade changes all labels, a CRD's schema, a dashboard and an image.
fn release(version: usize) -> Result<Vec<Value>> {
    let mut objects = config_maps(60);
    objects.extend(yaml(include_str!("inputs/plain-crd.yaml"))?.into_iter().take(1));
    let fields = (0..400)
        .map(|number| (format!("field{number}"), json!({"type": "string", "description": version.to_string()})));
    objects[60]["spec"]["versions"][0]["schema"]["openAPIV3Schema"] =
        json!({"type": "object", "properties": fields.collect::<Value>()});
    let panels: String = (0..300).map(|number| format!("panel {number} of {version}\n")).collect();
    objects
        .push(config_map("dashboard", json!({"lines": panels, "line": format!("{}tail-{version}", "x".repeat(5000))})));
    objects.push(config_map(&format!("only-in-{version}"), json!({})));
    let pod = json!({"metadata": {"labels": {"a": "b"}}, "spec": {"containers": [{"name": "app", "image": format!("web:{version}")}]}});
    let spec = json!({"selector": {"matchLabels": {"a": "b"}}, "template": pod});
    objects.push(json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"}, "spec": spec}));
    for object in &mut objects {
        object["metadata"]["labels"] = json!({"chart": format!("stack-{version}")});
    }
    Ok(objects)
}

#[tokio::test]
async fn a_large_upgrade_begins_with_what_can_do_harm_and_folds_the_rest() -> Result<()> {
    let world = World::start().await?;
    let space = world.space("shop").await?;
    space.trueup("apply app -f -").objects(&release(1)?).ok().await?;
    let upgrade = release(2)?;
    let diff = async |flags: &str| space.trueup(&format!("diff app -f - {flags}")).objects(&upgrade).exits(1).await;

    let folded =
        diff("").await?.says(&["400 schema changes, folded", "In 63 objects", "tail-1", "tail-2", "588 more lines"])?;
    let lines: Vec<&str> = folded.stdout.lines().collect();
    assert_eq!(lines[0], "shop/app: 1 to create, 63 to change, 1 to delete, 1 to restart.");
    assert_eq!(lines[2..4], ["- ConfigMap shop/only-in-1 (delete)", "~ Deployment shop/web (restarts its pods)"]);
    assert!(lines.len() < 100 && lines.iter().all(|line| line.len() < 500), "{}", folded.stdout);
    let full = diff("--full").await?.says(&["field399/description", "panel 299 of 2"])?.hides(&["folded"])?;
    assert!(full.stdout.lines().count() > 1000);
    diff("--stat").await?.says(&["~ ConfigMap shop/dashboard: 3 fields"])?.hides(&["stack-2", "web:2"])?;
    Ok(())
}

#[tokio::test]
async fn in_markdown_a_users_text_stays_text() -> Result<()> {
    let world = World::start().await?;
    let space = world.space("shop").await?;
    let hostile = "PAYLOAD ```\n``````\n</details><img src=PAYLOAD> [PAYLOAD](http://localhost) @PAYLOAD\r# PAYLOAD";
    let role =
        |name: &str| json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "Role", "metadata": {"name": name}});
    space
        .trueup("apply app -f -")
        .objects(&[config_map("page", json!({"a": "x\ny"})), role("<b>PAYLOAD```")])
        .ok()
        .await?;
    let next = [config_map("page", json!({"a": hostile, "b": hostile})), role("*PAYLOAD*")];
    let printed = space.trueup("diff app -f - -o markdown").objects(&next).exits(1).await?.stdout;
    assert!(printed.starts_with("### shop/app: 1 to create, 1 to change, 1 to delete."), "{printed}");

    let (mut is_in_code, mut code) = (false, String::new());
    for event in Parser::new(&printed) {
        match event {
            Event::Start(Tag::CodeBlock(_)) | Event::End(TagEnd::CodeBlock) => is_in_code = !is_in_code,
            Event::Text(text) if is_in_code => code += &text,
            other => assert!(!format!("{other:?}").contains("PAYLOAD"), "{other:?} is outside the code of {printed}"),
        }
    }
    assert!(code.contains("<img src=PAYLOAD>") && code.contains("- Role shop/<b>PAYLOAD```"), "{code}");
    Ok(())
}

#[tokio::test]
async fn an_earlier_revision_is_shown_and_compared_without_its_secret_values() -> Result<()> {
    let world = World::start().await?;
    let space = world.space("shop").await?;
    let tricky = json!({"a": "on", "b": "1e3", "c": "012", "d": "x: y\n  z\n\n", "e": "~", "f": "2030-01-01", "y": "1_000", "g": " \n"});
    let revision = |word: &str| {
        let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "db"}, "stringData": {"password": format!("hunter-{word}")}});
        [config_map("settings", json!({"v": word})), config_map("tricky", tricky.clone()), secret]
    };
    for word in ["one", "two"] {
        space.trueup("apply app -f -").objects(&revision(word)).ok().await?;
    }
    let secret = ["hunter", "aHVudGVy"];
    let shown = yaml(&space.trueup("show app --revision 1").ok().await?.hides(&secret)?.stdout)?;
    assert_eq!(shown[..2], revision("one")[..2]);
    assert_eq!(shown[2]["stringData"], json!({"password": "(hidden)"}));
    space.trueup("show app --revision 9").exits(2).await?.says(&["no revision 9"])?;

    let back = space.trueup("diff app --revision 1").exits(1).await?.hides(&secret)?;
    back.says(&[r#""two" -> "one""#, "/data/password: (hidden) -> (hidden)"])?;
    let forward =
        space.trueup("diff app --revision 1 -f -").objects(&revision("three")).exits(1).await?.hides(&secret)?;
    forward.says(&[r#""one" -> "three""#])?;
    Ok(())
}
