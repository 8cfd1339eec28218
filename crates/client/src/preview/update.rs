//! Tries the update of an existing object by the steps that the differ takes.

use serde_json::Value;
use trueup_core::diff::{self, Change, Path, Settled};
use trueup_core::kubernetes::api_error::{ApiError, Category};
use trueup_core::kubernetes::object::{Document, ObjectKey, Resource, is_zero, map_at};
use trueup_core::model::live::Live;
use trueup_core::model::tracking;
use trueup_core::plan::apply::Plan;
use trueup_core::plan::conflict_search::ConflictSearch;
use trueup_core::plan::preview::Preview;
use trueup_core::plan::recreate;
use trueup_runtime::cluster::{Request, Url};

use super::changes;
use super::context::Context;
use super::dry_runs::Reply;
use super::reader::object_url;

/// An existing object, and the plan for it.
#[derive(Clone, Copy)]
pub struct Update<'a> {
    pub context: &'a Context<'a>,
    pub key: &'a ObjectKey,
    pub resource: &'a Resource,
    pub plan: &'a Plan<'a>,
    pub live: &'a Live,
}

pub struct Tried {
    pub changes: Vec<Change>,
    /// The fields that were added by hand.
    pub added: Vec<Path>,
    /// The first refusal, even if removing conflicting fields has got round it.
    pub first_refusal: Option<ApiError>,
    /// Why the update cannot be made.
    pub refusal: Option<ApiError>,
}

impl Update<'_> {
    pub async fn try_it(&self) -> anyhow::Result<Tried> {
        let Self { context, key, resource, plan, live } = *self;
        let applied = self.send(Request::apply(object_url(key, resource), Document::new(&plan.body()))).await?;
        let Preview { target, declared, removes, added } =
            Preview::new(plan, live, applied.as_ref().ok(), context.options.manual_additions);
        let mut first_refusal = applied.as_ref().err().cloned();
        let after = match &applied {
            Ok(_) if !removes => Ok(target.clone()),
            Err(refusal) if refusal.category != Category::Invalid => Err(refusal.clone()),
            _ => match self.patch(&target).await? {
                Ok(after) => Ok(after.object),
                Err(refusal) => {
                    first_refusal.get_or_insert_with(|| refusal.clone());
                    self.search_conflicts(target.clone(), declared, refusal).await?
                }
            },
        };
        let (changes, refusal) = match (after, applied) {
            (Ok(after), Ok(applied)) => (self.changes_to(after), self.ignored_change(&applied).await?),
            (Ok(after), Err(_)) => (self.changes_to(after), None),
            (Err(refusal), _) => (self.unconfirmed_changes_to(target), Some(refusal)),
        };
        Ok(Tried { changes, added, first_refusal, refusal })
    }

    /// The update as it is worked out without the server.
    pub fn assume(&self) -> Tried {
        let Preview { target, added, .. } =
            Preview::new(self.plan, self.live, None, self.context.options.manual_additions);
        Tried { changes: self.unconfirmed_changes_to(target), added, first_refusal: None, refusal: None }
    }

    /// Whether the declaration could be created once the object is gone.
    pub async fn could_be_created(&self) -> anyhow::Result<bool> {
        let reply = self.create(&recreate::trial(self.plan, self.live)).await?;
        Ok(reply.is_err_and(|refusal| recreate::is_valid(&refusal, self.plan, self.live)))
    }

    /// The error that stands for a change which the server accepts and does not make.
    async fn ignored_change(&self, applied: &Live) -> anyhow::Result<Option<ApiError>> {
        if let Some(known) = self.plan.ignored_change() {
            return Ok(Some(known));
        }
        let unchanged = self.plan.unchanged_fields(applied);
        if unchanged.is_empty() {
            return Ok(None);
        }
        let Ok(copy) = self.create(&self.plan.copy()).await? else { return Ok(None) };
        let ignored = self.plan.stored_as_declared(&copy, unchanged);
        Ok(ignored.first().map(|path| ApiError::ignored_change(&path.steps().join("."))))
    }

    /// The object after a patch to `target`, less whatever is in the way of that.
    async fn search_conflicts(
        &self,
        target: Value,
        declared: Settled,
        refusal: ApiError,
    ) -> anyhow::Result<Result<Value, ApiError>> {
        let mut search = ConflictSearch::new(self.live, self.plan, (target, declared), None, refusal.clone());
        let mut reply: Reply = Err(refusal);
        loop {
            match reply {
                Ok(after) if search.is_done() => return Ok(Ok(after.object)),
                Ok(_) => search.accepted(),
                Err(refusal) => {
                    if !search.refused(&refusal) {
                        return Ok(Err(search.error));
                    }
                }
            }
            reply = self.patch(&search.attempt()).await?;
        }
    }

    fn changes_to(&self, after: Value) -> Vec<Change> {
        changes::between(comparable(self.live.object.clone()), comparable(after))
    }

    /// The server has not shown how it would store `target`, so what is most likely only spelt differently is left out.
    fn unconfirmed_changes_to(&self, target: Value) -> Vec<Change> {
        let mut changes = self.changes_to(target);
        changes.retain(|change| match (&change.actual, &change.desired) {
            (None, Some(desired)) => !is_zero(desired),
            (Some(Value::String(_)), Some(Value::Number(_))) => false,
            _ => true,
        });
        changes
    }

    async fn patch(&self, target: &Value) -> anyhow::Result<Reply> {
        let patch = Document::new(&diff::patch(&self.live.object, target));
        let request = Request::json_patch(object_url(self.key, self.resource), patch);
        self.send(request.with("fieldValidation", "Strict")).await
    }

    async fn create(&self, object: &Value) -> anyhow::Result<Reply> {
        self.send(Request::create(Url::of(self.resource, &self.key.namespace), Document::new(object))).await
    }

    async fn send(&self, request: Request) -> anyhow::Result<Reply> {
        self.context.dry_runs.send(request, self.key, self.resource).await
    }
}

/// An object without what changes with any write.
fn comparable(mut object: Value) -> Value {
    map_at(&mut object, &["metadata", "annotations"]).remove(tracking::ANNOTATION);
    map_at(&mut object, &["metadata"]).retain(|field, _| field != "resourceVersion" && field != "generation");
    map_at(&mut object, &[]).remove("status");
    object
}
