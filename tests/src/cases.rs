//! Plays the case files in `tests/cases`, whose README gives their format.

use std::collections::HashMap;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use trueup_core::kubernetes::object::{items, text};

use crate::space::reason;
use crate::{Space, eventually, yaml};

const BUNDLE: &str = "case";
/// How long an expectation must stay true.
const HOLD: Duration = Duration::from_millis(500);

pub async fn play(space: &Space, file: &Path) -> anyhow::Result<()> {
    let case = yaml(&std::fs::read_to_string(file)?.replace("$NS", &space.namespace))?.pop().unwrap_or_default();
    ensure!(case["title"].is_string() && !items(&case["steps"]).is_empty(), "a case needs a title and steps");
    let mut player = Player { space, remembered: HashMap::new() };
    for (index, step) in items(&case["steps"]).iter().enumerate() {
        if let Err(error) = player.perform(step).await {
            let conditions =
                space.field("bundles.trueup.dev/case", "/status/conditions/type=Synced").await.ok().flatten();
            bail!("step {}: {error:#}\n  Synced: {}", index + 1, json!(conditions));
        }
    }
    Ok(())
}

struct Player<'a> {
    space: &'a Space,
    remembered: HashMap<String, Option<Value>>,
}

async fn stays_true(mut check: impl AsyncFnMut() -> anyhow::Result<()>) -> anyhow::Result<()> {
    eventually(async || {
        check().await?;
        tokio::time::sleep(HOLD).await;
        check().await
    })
    .await
}

impl Player<'_> {
    async fn perform(&mut self, step: &Value) -> anyhow::Result<()> {
        let verbs = ["given", "declare", "kubectl", "live", "reports", "quiet", "sleep"];
        match verbs.into_iter().find(|verb| step.get(verb).is_some()) {
            Some("given") => self.given(items(&step["given"])).await,
            Some("declare") => self.declare(step).await,
            Some("kubectl") => self.kubectl(step).await,
            Some("live") => stays_true(async || self.live(step).await).await,
            Some("reports") => stays_true(async || self.reports(step).await).await,
            Some("quiet") => self.space.quiet(BUNDLE).await,
            Some("sleep") => {
                tokio::time::sleep(Duration::from_secs_f64(step["sleep"].as_f64().context("sleep takes a number")?))
                    .await;
                Ok(())
            }
            _ => bail!("there is no such step: {step}"),
        }
    }

    async fn given(&self, objects: &[Value]) -> anyhow::Result<()> {
        for object in objects {
            self.space.kubectl("create --field-manager=setup -f -").stdin(object.to_string()).ok().await?;
            if object["kind"] == "CustomResourceDefinition" {
                self.space
                    .has(
                        &format!("crd/{}", text(&object["metadata"]["name"])),
                        "/status/conditions/type=Established/status",
                        "True",
                    )
                    .await?;
            }
        }
        Ok(())
    }

    async fn declare(&self, step: &Value) -> anyhow::Result<()> {
        self.space.declare(BUNDLE, &step["declare"], &step["options"]).await?;
        eventually(async || {
            ensure!(
                !matches!(reason(&self.space.status(BUNDLE).await?, "Synced"), "" | "Progressing"),
                "the Bundle is still progressing"
            );
            Ok(())
        })
        .await
    }

    async fn kubectl(&self, step: &Value) -> anyhow::Result<()> {
        let soon = Timestamp::from_second((Timestamp::now() + SignedDuration::from_secs(8)).as_second())?;
        let arguments = text(&step["kubectl"]).replace("$SOON", &soon.to_string());
        for _ in 0..step["times"].as_u64().unwrap_or(1) {
            self.space
                .kubectl(&arguments)
                .stdin(step.get("stdin").map(Value::to_string).unwrap_or_default())
                .ok()
                .await?;
        }
        Ok(())
    }

    async fn live(&mut self, step: &Value) -> anyhow::Result<()> {
        let (object, pointer) = (text(&step["live"]), text(&step["at"]));
        let found =
            if pointer.is_empty() { self.space.find(object).await? } else { self.space.field(object, pointer).await? };
        let holds = match step.get("is") {
            _ if step["unchanged"] == true => {
                *self.remembered.entry(format!("{object}{pointer}")).or_insert(found.clone()) == found
            }
            _ if step["absent"] == true => found.is_none(),
            Some(wanted) => found.as_ref() == Some(wanted),
            None => found.is_some(),
        };
        ensure!(holds, "expected {step}, and found {}", trueup_core::text::line(&json!(found).to_string(), 600));
        Ok(())
    }

    async fn reports(&self, step: &Value) -> anyhow::Result<()> {
        let status = self.space.status(BUNDLE).await?;
        for (condition, wanted) in step["reports"].as_object().context("reports takes a map")? {
            ensure!(wanted == reason(&status, condition), "{condition} should be {wanted}: {}", status["conditions"]);
        }
        let status = status.to_string();
        for (list, is_wanted) in [("mentions", true), ("hides", false)] {
            let wrong = items(&step[list]).iter().find(|word| status.contains(text(word)) != is_wanted);
            ensure!(wrong.is_none(), "the status fails `{list}: {}`: {status}", json!(wrong));
        }
        Ok(())
    }
}
