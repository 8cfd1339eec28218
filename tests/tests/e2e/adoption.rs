//! Objects that kubectl has made, and that a Bundle takes over.

use anyhow::Result;
use serde_json::{Value, json};
use trueup_core::kubernetes::object::items;
use trueup_e2e::{World, eventually, yaml};

fn added_by_hand(status: &Value) -> Value {
    items(&status["objects"]).iter().flat_map(|object| items(&object["added"])).cloned().collect()
}

#[tokio::test]
async fn the_defaults_of_an_adopted_crd_or_namespace_were_not_added_by_hand() -> Result<()> {
    let world = World::start().await?;
    let space = world.space("platform").await?;
    for verb in ["apply", "create"] {
        let mut objects = yaml(&include_str!("inputs/plain-crd.yaml").replace("example.com", &format!("{verb}.test")))?;
        objects.push(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": verb}}));
        world.kubectl(&format!("{verb} -f -")).objects(&objects).ok().await?;
        space.trueup(&format!("apply {verb} -f -")).objects(&objects).ok().await?;
        assert_eq!(added_by_hand(&space.reports(verb, "Synced", "InSync").await?), json!([]), "{verb}");
        space.trueup(&format!("diff {verb}")).ok().await?.hides(&["by hand"])?;
    }

    world.kubectl("label namespace apply team=shop").ok().await?;
    eventually(async || {
        let added = added_by_hand(&space.status("apply").await?);
        anyhow::ensure!(added == json!(["/metadata/labels/team"]), "the label alone was added by hand, not {added}");
        Ok(())
    })
    .await
}
