//! Has a source rendered. A chart takes rounds, as helm finds out what it needs of the cluster.

use futures::FutureExt;
use futures::future::BoxFuture;
use serde_json::Value;
use trueup_core::kubernetes::kinds::CRD_KIND;
use trueup_core::kubernetes::object::{Document, ObjectKey};
use trueup_core::source::Problem;
use trueup_core::source::chart::cluster::Lookup;
use trueup_core::source::chart::discovery::Discovery;
use trueup_core::source::chart::stability;
use trueup_core::source::renderer_api::{Outcome, Recipe, Rendering, Sight};
use trueup_core::text::some_of;

use super::Observer;

/// A lookup that depends on the answer to another takes one more.
const MOST_ROUNDS: usize = 24;

pub struct Session {
    pub recipe: Recipe,
    /// About the last rendering.
    pub warnings: Vec<String>,
    observer: Option<Observer>,
    ask: Box<dyn Fn(Recipe) -> BoxFuture<'static, Rendering> + Send + Sync>,
}

impl Session {
    /// `ask` makes one request to a renderer.
    pub fn new<F>(recipe: Recipe, observer: Option<Observer>, ask: impl Fn(Recipe) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Rendering> + Send + 'static,
    {
        Self { recipe, warnings: Vec::new(), observer, ask: Box::new(move |recipe| ask(recipe).boxed()) }
    }

    /// The outcome is never `Needs`. `expected` is what it is likely to need, if it is known to be a chart.
    pub async fn render(&mut self, mut expected: Option<Vec<Lookup>>) -> anyhow::Result<Rendering> {
        for round in 0..=MOST_ROUNDS {
            if let Some(lookups) = expected.take().filter(|_| self.recipe.supplied.is_ok()) {
                let endless = "the chart keeps looking up other objects, as it does if it makes up their names";
                let shown =
                    if round < MOST_ROUNDS { self.show(lookups).await? } else { Err(Problem::render_failed(endless)) };
                if let Err(problem) = shown {
                    self.recipe.supplied = Err(problem);
                }
            }
            match (self.ask)(self.recipe.clone()).await {
                Rendering { outcome: Outcome::Needs(lookups), .. } => expected = Some(lookups),
                mut rendering => {
                    self.leave_foreign_crds(&mut rendering.outcome).await?;
                    return Ok(rendering);
                }
            }
        }
        anyhow::bail!("the renderer keeps asking for the cluster")
    }

    /// Renders a chart again if it has looked for a value that `current` has made and that is not applied yet.
    /// Otherwise a password would be made twice, and the one that is in use by then be overwritten.
    pub async fn keep_pending_values(&mut self, outcome: &mut Outcome, current: &[Document]) -> anyhow::Result<()> {
        let namespace = self.recipe.target_namespace().to_owned();
        let (Sight::Of(view), Outcome::Objects { .. }) = (&mut self.recipe.sight, &outcome) else { return Ok(()) };
        let pending = stability::pending_answers(view, current, &namespace);
        if pending.is_empty() {
            return Ok(());
        }
        let (assumed, discovery): (Vec<Lookup>, _) = (pending.keys().cloned().collect(), Discovery::of(view));
        view.answers.extend(pending);
        let again = self.render(None).await?.outcome;
        let declared = |outcome: &Outcome| {
            let Outcome::Objects { objects, .. } = outcome else { return None };
            let all = stability::by_lookup(&discovery, &Outcome::documents(objects.clone()), &namespace);
            Some(assumed.iter().filter(|lookup| all.contains_key(lookup)).count())
        };
        // A chart that declares an object only while it is absent must go on doing so.
        if declared(&again).is_none_or(|count| Some(count) >= declared(outcome)) {
            *outcome = again;
        }
        Ok(())
    }

    /// Releases may share the CRDs in `crds/`, as they do with Helm. The first Bundle to apply one keeps it.
    async fn leave_foreign_crds(&mut self, outcome: &mut Outcome) -> anyhow::Result<()> {
        let (Outcome::Objects { objects, chart: Some(chart), .. }, Some(observer)) = (outcome, &self.observer) else {
            return Ok(());
        };
        let foreign = observer.foreign_crds(&chart.crds).await?;
        if !foreign.is_empty() {
            let is_foreign =
                |object: Value| object["kind"] == CRD_KIND && foreign.contains(&ObjectKey::of(&object).name);
            objects.retain(|object| !serde_json::from_str(object.get()).is_ok_and(is_foreign));
            self.warnings = vec![format!(
                "these CRDs of the chart are left to the Bundle that has them: {}; once that is gone, run `trueup sync`",
                some_of(&foreign)
            )];
        }
        Ok(())
    }

    async fn show(&mut self, lookups: Vec<Lookup>) -> anyhow::Result<Result<(), Problem>> {
        if let (Sight::Of(view), Some(observer)) = (&mut self.recipe.sight, &self.observer) {
            return observer.extend(view, lookups).await;
        }
        self.recipe.sight = Sight::NoCluster;
        let Some(observer) = &mut self.observer else { return Ok(Ok(())) };
        if !observer.reach().await {
            return Ok(Ok(()));
        }
        Ok(observer.view(&self.recipe, lookups).await?.map(|view| self.recipe.sight = Sight::Of(view)))
    }

    /// Renders a chart again, and warns of what differs from `objects`, which the first render has given.
    pub async fn unstable_fields(mut self, objects: Vec<Document>) -> Option<String> {
        let Sight::Of(view) = &self.recipe.sight else { return None };
        self.recipe.sight = Sight::Of(stability::as_if_applied(view, &objects, self.recipe.target_namespace()));
        self.recipe.known = None;
        let Outcome::Objects { objects: again, .. } = self.render(None).await.ok()?.outcome else { return None };
        stability::warning(&objects, &Outcome::documents(again))
    }
}
