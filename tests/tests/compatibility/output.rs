//! The exit code of each command, and the fields of its JSON with their types.

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use trueup_core::kubernetes::object::items;
use trueup_e2e::{GATEWAY, Run, World, config_map, eventually, project};

use crate::releases::Facts;

/// Scripts branch on the values of these fields, so the values count too.
const ENUMERATIONS: [&str; 8] = ["effect", "health", "op", "reason", "rule", "severity", "sync", "type"];

pub async fn start_world() -> Result<World> {
    let mut world = World::start().await?;
    world.add_service(GATEWAY, &[])?.ready().await?;
    Ok(world)
}

#[derive(Default)]
struct Transcript {
    facts: Facts,
}

impl Transcript {
    async fn run(&mut self, label: &str, mut run: Run) -> Result<()> {
        run.command.args(["-o", "json"]);
        let ran = run.run().await?;
        self.facts.insert(format!("{label}: exits with {}", ran.code.context("it was killed")?));
        self.describe(&format!("{label}: $"), &ran.json().context(label.to_owned())?);
        Ok(())
    }

    fn describe(&mut self, path: &str, value: &Value) {
        let what = match value {
            Value::Null => "null",
            Value::Bool(_) => "a boolean",
            Value::Number(number) if number.is_f64() => "a fraction",
            Value::Number(_) => "an integer",
            Value::String(_) => "a string",
            Value::Array(_) => "an array",
            Value::Object(_) => "an object",
        };
        self.facts.insert(format!("{path} is {what}"));
        for item in items(value) {
            self.describe(&format!("{path}[]"), item);
        }
        for (name, field) in value.as_object().into_iter().flatten() {
            self.describe(&format!("{path}.{name}"), field);
            if field.is_string() && ENUMERATIONS.contains(&name.as_str()) {
                self.facts.insert(format!("{path}.{name} can be {field}"));
            }
        }
    }
}

pub async fn facts(world: &World) -> Result<Facts> {
    let mut transcript = Transcript::default();
    without_a_bundle(world, &mut transcript).await?;
    through_a_bundles_life(world, &mut transcript).await?;
    let other = World::bare().await?;
    transcript.run("install", other.trueup("install")).await?;
    transcript.run("uninstall", other.trueup("uninstall --yes")).await?;
    Ok(transcript.facts)
}

async fn without_a_bundle(world: &World, transcript: &mut Transcript) -> Result<()> {
    let actual = world.folder.write("actual", r#"{"a": 1, "b": 1, "c": [1, 2, 3]}"#)?.display().to_string();
    let desired = world.folder.write("desired", r#"{"a": 2, "c": [3, 1, 2], "d": 1}"#)?.display().to_string();
    for (label, arguments) in [
        ("compare, equal", format!("compare {actual} {actual}")),
        ("compare, different", format!("compare {actual} {desired}")),
        ("doctor, sound", format!("doctor -f {}", project("examples/no-status"))),
        ("doctor, faulty", format!("doctor -f {}", project("examples/pruned-field"))),
        ("an error", "status missing".into()),
        ("grant", "grant -n shop".into()),
    ] {
        transcript.run(label, world.trueup(&arguments)).await?;
    }
    let ran = world.trueup("status --no-such-flag").run().await?;
    transcript.facts.insert(format!("an unknown flag: exits with {}", ran.code.context("it was killed")?));
    Ok(())
}

async fn through_a_bundles_life(world: &World, transcript: &mut Transcript) -> Result<()> {
    let space = world.existing_space("shop");
    let first = [config_map("prices", json!({"tea": "3", "cake": "4"})), config_map("old", json!({}))];
    let second = [config_map("prices", json!({"tea": "5", "soup": "6"})), config_map("new", json!({}))];
    let broken = [config_map("broken", json!({"not a key": ""}))];
    let apply = "apply app -f - --ignore ConfigMap/old:/data --healthy ConfigMap=true --degraded ConfigMap=false";

    space.kubectl("create configmap old --from-literal=a=b --field-manager=helm").ok().await?;
    transcript.run("apply, first", space.trueup(apply).objects(&first)).await?;
    transcript.run("diff, equal", space.trueup("diff app")).await?;
    space.kubectl("label configmap prices scribble=yes").ok().await?;
    transcript.run("diff, different", space.trueup("diff app -f -").objects(&second)).await?;
    transcript.run("diff, blocked", space.trueup("diff bad -f -").objects(&broken)).await?;
    transcript.run("apply, second", space.trueup(apply).objects(&second)).await?;
    transcript.run("apply, invalid", space.trueup("apply bad -f -").objects(&broken)).await?;
    transcript.run("apply, not granted", world.trueup("apply app -f - --timeout 1s").objects(&first)).await?;
    transcript.run("rollback", space.trueup("rollback app")).await?;
    transcript.run("history", space.trueup("history app")).await?;

    // Enough repairs of one object to count as a fight.
    for _ in 0..5 {
        space.edit("configmap/prices", json!({"data": {"tea": "0"}})).await?;
        space.has("configmap/prices", "/data/tea", "3").await?;
    }
    space.has("bundles.trueup.dev/app", "/status/repairs/count", 5).await?;
    eventually(async || {
        let listed = space.trueup("events -o json").ok().await?.json()?;
        for wanted in ["Pruned", "Problem", "Repaired"] {
            ensure!(items(&listed).iter().any(|event| event["type"] == wanted), "there is no {wanted} event");
        }
        ensure!(items(&listed).iter().any(|event| event["reason"] == "Contested"), "no event tells of the fight");
        Ok(())
    })
    .await?;
    transcript.run("events", space.trueup("events")).await?;
    let gateway = world.services[3].gateway_port;
    let mut events = space.trueup(&format!("events --gateway http://127.0.0.1:{gateway}"));
    events.command.env("TRUEUP_TOKEN", &world.control_plane.token);
    transcript.run("events, from a gateway", events).await?;

    space.reports("app", "Synced", "InSync").await?;
    transcript.run("hold", space.trueup("hold configmap/prices")).await?;
    space.edit("configmap/prices", json!({"data": {"tea": "0"}})).await?;
    space.has("bundles.trueup.dev/app", "/status/objects/name=prices/drifted", json!(["/data/tea"])).await?;
    transcript.run("status, one", space.trueup("status app")).await?;
    transcript.run("status, all", space.trueup("status -A")).await?;
    transcript.run("suspend", space.trueup("suspend app")).await?;
    transcript.run("hold, released", space.trueup("hold configmap/prices --release")).await?;
    // With a repair to make, `resume` might return before or after it.
    space.edit("configmap/prices", json!({"data": {"tea": "3"}})).await?;
    eventually(async || {
        let drifted = space.field("bundles.trueup.dev/app", "/status/objects/name=prices/drifted").await?;
        ensure!(drifted.is_none(), "it still has drifted");
        Ok(())
    })
    .await?;
    transcript.run("resume", space.trueup("resume app")).await?;
    transcript.run("delete", space.trueup("delete bad")).await
}
