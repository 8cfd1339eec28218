//! What the stories of the demo are played with, and how they are shown.

use std::time::{Duration, Instant};

use anyhow::{Context, bail};
use serde_json::{Value, json};
use tokio::time::timeout;
use trueup_client::input::Collector;
use trueup_client::publish::{OptionChanges, publish};
use trueup_client::{Bundle, Handle};
use trueup_core::bundle::SYNCED;
use trueup_core::kubernetes::object::{Document, Gvk, text};
use trueup_runtime::cluster::{Cluster, Event, Request, Url, Watch};

use crate::output::{self, bold, dim, good, notable, plain, styled};

pub const NAMESPACE: &str = "default";
const TIMEOUT: Duration = Duration::from_secs(60);

pub struct Stage {
    pub cluster: Cluster,
    /// The stories so far, where they are to be printed as JSON.
    transcript: Option<Vec<Value>>,
}

/// The objects of an example.
pub fn objects(yaml: &str) -> anyhow::Result<Vec<Value>> {
    let mut collector = Collector::default();
    collector.add_text("an example", yaml.as_bytes())?;
    collector.finish().objects.iter().map(|document| Ok(document.parse()?)).collect()
}

impl Stage {
    pub fn new(cluster: Cluster, is_json: bool) -> Self {
        Self { cluster, transcript: is_json.then(Vec::new) }
    }

    pub fn begin(&mut self, title: &str) {
        match &mut self.transcript {
            Some(transcript) => transcript.push(json!({"title": title, "steps": []})),
            None => {
                output::raw("");
                styled(bold(), title).print();
            }
        }
    }

    pub fn say(&mut self, label: &str, text: impl std::fmt::Display) {
        if let Some(transcript) = &mut self.transcript {
            let steps = transcript.last_mut().and_then(|story| story["steps"].as_array_mut());
            if let Some(steps) = steps {
                steps.push(json!({"step": label, "text": text.to_string()}));
            }
            return;
        }
        let style = match label {
            "trueup" => notable(),
            "result" => good(),
            _ => dim(),
        };
        plain("  ").styled(style, format_args!("{label:9}")).plain(text).print();
    }

    pub fn close(self) {
        match self.transcript {
            Some(transcript) => output::json(&transcript),
            None => output::raw("\nThat is all. The manifests are in examples/."),
        }
    }

    pub fn handle(&self, bundle: &str) -> Handle {
        Handle { cluster: self.cluster.clone(), namespace: NAMESPACE.into(), name: bundle.into() }
    }

    /// Does what `trueup apply` does.
    pub async fn declare(&self, bundle: &str, objects: &[Value]) -> anyhow::Result<()> {
        let handle = self.handle(bundle);
        let objects: Vec<_> = objects.iter().map(Document::new).collect();
        let seen = handle.find().await?;
        publish(&handle, seen.as_ref(), &objects, &OptionChanges::default(), "demo").await?;
        Ok(())
    }

    /// Installs the CRD of an example, and returns it.
    pub async fn install_crd(&self, yaml: &str) -> anyhow::Result<Value> {
        let crd = objects(yaml)?.pop().context("an example has no CRD")?;
        self.cluster.send(Request::create(Url::crds(), Document::new(&crd))).await?;
        Ok(crd)
    }

    async fn collection(&self, object: &Value) -> anyhow::Result<Url> {
        let resource =
            self.cluster.discover(&Gvk::of(object)).await?.context("the kind of an example is not served")?;
        Ok(Url::of(&resource, NAMESPACE))
    }

    pub async fn url(&self, object: &Value) -> anyhow::Result<Url> {
        Ok(self.collection(object).await?.join(text(&object["metadata"]["name"])))
    }

    pub async fn read(&self, object: &Value) -> anyhow::Result<Value> {
        Ok(self.cluster.json(Request::get(self.url(object).await?)).await?)
    }

    /// Waits until the status of the Bundle's current spec is as `wanted`.
    pub async fn wait_until(&self, bundle: &str, wanted: impl Fn(&Bundle) -> bool) -> anyhow::Result<Bundle> {
        let mut watch = self.handle(bundle).watch();
        let found = async {
            loop {
                if let Event::Found(item) | Event::Changed(item) = watch.next().await {
                    let bundle = Bundle::read(&item)?;
                    if bundle.is_observed() && wanted(&bundle) {
                        return Ok(bundle);
                    }
                }
            }
        };
        timeout(TIMEOUT, found)
            .await
            .with_context(|| format!("the Bundle {bundle} did not reach the state that the demo expects"))?
    }

    /// Waits until the Bundle has this reason for a condition, and is no longer being written.
    pub async fn wait_for_reason(&self, bundle: &str, condition: &str, reason: &str) -> anyhow::Result<Bundle> {
        let has = |bundle: &Bundle, name: &str, reason: &str| {
            bundle.status.condition(name).is_some_and(|found| found.reason == reason)
        };
        self.wait_until(bundle, |bundle| has(bundle, condition, reason) && !has(bundle, SYNCED, "Progressing")).await
    }

    /// Waits for a reason, and shows the message that comes with it.
    pub async fn show_reason(&mut self, bundle: &str, condition: &str, reason: &str) -> anyhow::Result<()> {
        let bundle = self.wait_for_reason(bundle, condition, reason).await?;
        self.say(
            "trueup",
            format_args!("{reason}: {}", bundle.status.condition(condition).map_or("", |found| &found.message)),
        );
        Ok(())
    }

    /// Makes an edit, and returns the object after it, after the write that follows, and the time between the two.
    pub async fn edit(&self, object: &Value, patch: Value, manager: &str) -> anyhow::Result<(Value, Value, Duration)> {
        let mut watch =
            Watch::new(&self.cluster, self.collection(object).await?).only_named(text(&object["metadata"]["name"]));
        while !matches!(watch.next().await, Event::Listed(_)) {}
        let request = Request::json_patch(self.url(object).await?, Document::new(&patch)).manager(manager);
        let mut next = async || match timeout(TIMEOUT, watch.next()).await {
            Ok(Event::Changed(item)) => Ok((serde_json::from_slice::<Value>(&item.json)?, Instant::now())),
            _ => bail!("the edit was not repaired"),
        };
        let seen = async { anyhow::Ok((next().await?, next().await?)) };
        // The watch is connected before the edit, or it would get both events at once.
        let edit = async {
            tokio::time::sleep(Duration::from_millis(300)).await;
            Ok(self.cluster.send(request).await?)
        };
        let (((edited, from), (repaired, to)), _) = tokio::try_join!(seen, edit)?;
        Ok((edited, repaired, to - from))
    }
}
