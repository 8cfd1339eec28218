//! Plays the steps of one case.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use trueup_core::bundle::RECREATE;
use trueup_core::diff::Path;
use trueup_core::kubernetes::object::{Gvk, Resource, items, text};
use trueup_core::model::declaration::{Dialect, flatten};

use super::deletions::UnnoticedDeletions;
use super::format::{Case, Declare, Expected, ExpectedField, Kubectl, Live, Reports, Step};
use crate::space::reason;
use crate::{Audit, PATIENCE, Space, Target, eventually, eventually_within, restart};

const BUNDLE: &str = "case";
/// How long an expectation must stay true.
const HOLD: Duration = Duration::from_millis(500);

/// Where a case has got to.
pub(super) enum Progress {
    PassedQuiet,
    Finished,
}

pub(super) struct Player<'a> {
    space: Space,
    steps: std::vec::IntoIter<Step>,
    step_number: usize,
    last_step_patience: Duration,
    audit: &'a RefCell<Audit>,
    calls_read: usize,
    deletions: UnnoticedDeletions,
    /// The objects that the Bundle now declares with `trueup.dev/recreate`, or as hooks.
    marked_for_recreation: HashSet<Target>,
    /// The kinds that have been served, or whose CRD the case has, by the word that names them in a step.
    known_kinds: HashMap<String, Resource>,
    /// The fields of `unchanged` steps, as each was first seen.
    first_values: HashMap<String, Value>,
}

impl<'a> Player<'a> {
    pub fn new(space: Space, case: Case, last_step_patience: Duration, audit: &'a RefCell<Audit>) -> Result<Self> {
        Ok(Self {
            space,
            steps: case.steps.into_iter(),
            step_number: 0,
            last_step_patience,
            audit,
            calls_read: audit.borrow_mut().calls()?.len(),
            deletions: UnnoticedDeletions::default(),
            marked_for_recreation: HashSet::new(),
            known_kinds: HashMap::new(),
            first_values: HashMap::new(),
        })
    }

    /// Plays up to and including the next `quiet` step, or to the end.
    pub async fn advance(&mut self) -> Result<Progress> {
        while let Some(step) = self.steps.next() {
            self.step_number += 1;
            if let Err(error) = self.play(&step).await {
                return Err(self.explain(error).await);
            }
            if matches!(step, Step::Quiet) {
                return Ok(Progress::PassedQuiet);
            }
        }
        Ok(Progress::Finished)
    }

    /// Completes the `quiet` step that was played last.
    pub async fn check_restart(&self, since_restart: usize) -> Result<()> {
        match restart::expect_no_write(&self.space, BUNDLE, self.audit, since_restart).await {
            Ok(()) => Ok(()),
            Err(error) => Err(self.explain(error).await),
        }
    }

    async fn explain(&self, error: anyhow::Error) -> anyhow::Error {
        let synced = self.space.field("bundles.trueup.dev/case", "/status/conditions/type=Synced").await;
        let synced = json!(synced.unwrap_or_default());
        anyhow!("step {} in {}: {error:#}\n  Synced: {synced}", self.step_number, self.space.namespace)
    }

    async fn play(&mut self, step: &Step) -> Result<()> {
        let patience = if self.steps.len() == 0 { self.last_step_patience } else { PATIENCE };
        match step {
            Step::Given(objects) => self.given(objects).await?,
            Step::Declare(declare) => self.declare(declare).await?,
            Step::Kubectl(kubectl) => {
                self.kubectl(kubectl).await?;
                // The status says InSync before an edit as after its repair, so it cannot show that the repair is over.
                if matches!(self.steps.as_slice().first(), Some(Step::Quiet)) {
                    self.space.comes_to_rest().await?;
                }
            }
            Step::Live(live) => self.live(live, patience).await?,
            Step::Reports(reports) => stays_true(patience, async || self.check_status(reports).await).await?,
            Step::Quiet => self.space.quiet(BUNDLE).await?,
            Step::Sleep(duration) => tokio::time::sleep(*duration).await,
        }
        self.check_deletions()
    }

    fn check_deletions(&mut self) -> Result<()> {
        let mut audit = self.audit.borrow_mut();
        let calls = audit.calls()?;
        for call in &calls[self.calls_read..] {
            if call.concerns(&self.space.namespace) {
                self.deletions.record(call, &self.marked_for_recreation)?;
            }
        }
        self.calls_read = calls.len();
        Ok(())
    }

    async fn given(&mut self, objects: &[Value]) -> Result<()> {
        for object in objects {
            self.space.kubectl("create --field-manager=setup -f -").stdin(object.to_string()).ok().await?;
            if object["kind"] == "CustomResourceDefinition" {
                self.learn_kind(object);
                let crd = format!("crd/{}", text(&object["metadata"]["name"]));
                self.space.has(&crd, "/status/conditions/type=Established/status", "True").await?;
            }
        }
        Ok(())
    }

    fn learn_kind(&mut self, crd: &Value) {
        let spec = &crd["spec"];
        let resource = Resource {
            gvk: Gvk { group: text(&spec["group"]).into(), ..Gvk::default() },
            plural: text(&spec["names"]["plural"]).into(),
            namespaced: spec["scope"] == "Namespaced",
        };
        self.known_kinds.insert(text(&crd["metadata"]["name"]).into(), resource);
    }

    async fn declare(&mut self, declare: &Declare) -> Result<()> {
        self.space.declare(BUNDLE, &json!(declare.objects), &json!(declare.options)).await?;
        eventually(async || {
            let status = self.space.status(BUNDLE).await?;
            ensure!(!matches!(reason(&status, "Synced"), "" | "Progressing"), "the Bundle is still progressing");
            Ok(())
        })
        .await?;

        self.marked_for_recreation.clear();
        for object in declare.objects.iter().cloned().flat_map(flatten) {
            if object["kind"] == "CustomResourceDefinition" {
                self.learn_kind(&object);
            }
            let metadata = &object["metadata"];
            if (metadata["annotations"][RECREATE] == "true" || Dialect::of(&object).is_some())
                && let Some(resource) = self.space.cluster.discover(&Gvk::of(&object)).await?
            {
                let namespace = metadata["namespace"].as_str().unwrap_or(&self.space.namespace);
                self.marked_for_recreation.insert(target(&resource, namespace, text(&metadata["name"])));
            }
        }
        Ok(())
    }

    async fn kubectl(&self, kubectl: &Kubectl) -> Result<()> {
        let soon = Timestamp::from_second((Timestamp::now() + SignedDuration::from_secs(8)).as_second())?;
        let arguments = kubectl.arguments.replace("$SOON", &soon.to_string());
        let stdin = kubectl.stdin.as_ref().map(Value::to_string).unwrap_or_default();
        for _ in 0..kubectl.times.map_or(1, u32::from) {
            self.space.kubectl(&arguments).stdin(stdin.clone()).ok().await?;
        }
        Ok(())
    }

    async fn live(&mut self, live: &Live, patience: Duration) -> Result<()> {
        stays_true(patience, async || self.check_object(live).await).await?;
        if matches!(live.expected, Expected::Absent) {
            self.check_deletions()?;
            self.deletions.seen_absent(&target(&self.known_kinds[&live.kind], &self.space.namespace, &live.name));
        }
        Ok(())
    }

    async fn check_object(&mut self, live: &Live) -> Result<()> {
        if let Some(resource) = self.space.resource(&live.kind).await? {
            self.known_kinds.insert(live.kind.clone(), resource);
        }
        ensure!(self.known_kinds.contains_key(&live.kind), "the server does not serve the kind {}", live.kind);
        let name = live.object();
        match &live.expected {
            Expected::Exists => {
                self.space.get(&name).await?;
            }
            Expected::Absent => ensure!(self.space.find(&name).await?.is_none(), "{name} still exists"),
            Expected::Field(pointer, expected) => {
                let object = self.space.get(&name).await?;
                self.check_field(format!("{name} {pointer}"), Path::parse(pointer).get(&object), expected)?;
            }
        }
        Ok(())
    }

    fn check_field(&mut self, field: String, found: Option<&Value>, expected: &ExpectedField) -> Result<()> {
        let shown = |value: &Value| trueup_core::text::line(&value.to_string(), 600);
        if let ExpectedField::Absent = expected {
            match found {
                Some(found) => bail!("{field} should be absent, and is {}", shown(found)),
                None => return Ok(()),
            }
        }
        let found = found.with_context(|| format!("{field} is absent"))?;
        let wanted = match expected {
            ExpectedField::Is(wanted) => wanted,
            ExpectedField::Unchanged => &*self.first_values.entry(field.clone()).or_insert_with(|| found.clone()),
            ExpectedField::Exists | ExpectedField::Absent => return Ok(()),
        };
        ensure!(found == wanted, "{field} should be {}, and is {}", shown(wanted), shown(found));
        Ok(())
    }

    async fn check_status(&self, reports: &Reports) -> Result<()> {
        let status = self.space.status(BUNDLE).await?;
        for (condition, wanted) in &reports.reasons {
            let conditions = items(&status["conditions"]);
            ensure!(wanted == reason(&status, condition), "{condition} should be {wanted}: {}", json!(conditions));
        }
        let status = status.to_string();
        for word in &reports.mentions {
            ensure!(status.contains(word), "the status should mention {word:?}: {status}");
        }
        for word in &reports.hides {
            ensure!(!status.contains(word), "the status should hide {word:?}: {status}");
        }
        Ok(())
    }
}

fn target(resource: &Resource, namespace: &str, name: &str) -> Target {
    Target {
        api_group: resource.gvk.group.clone(),
        resource: resource.plural.clone(),
        namespace: if resource.namespaced { namespace.into() } else { String::new() },
        name: name.into(),
    }
}

async fn stays_true(patience: Duration, mut check: impl AsyncFnMut() -> Result<()>) -> Result<()> {
    eventually_within(patience, async || {
        check().await?;
        tokio::time::sleep(HOLD).await;
        check().await
    })
    .await
}
