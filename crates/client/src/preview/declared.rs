//! Previews the objects of the new declaration.

use futures::{StreamExt, TryStreamExt, stream};
use serde_json::Value;
use trueup_core::bundle::{HealthReason, ManualAdditions};
use trueup_core::crd::Version;
use trueup_core::diff::{Change, Path};
use trueup_core::kubernetes::api_error::{ApiError, Category};
use trueup_core::kubernetes::object::{Document, ObjectKey};
use trueup_core::model::declaration::{Declaration, Hook};
use trueup_core::model::kind::Kind;
use trueup_core::model::live::Live;
use trueup_core::plan::apply::{Concessions, History, Plan};
use trueup_core::plan::preview::{Past, Progress};
use trueup_core::plan::reason::Reason;
use trueup_core::plan::recreate::{self, Refused};
use trueup_core::plan::{culprit, job};
use trueup_runtime::cluster::Request;

use super::context::Context;
use super::kinds::{self, Served, is_crd};
use super::owners;
use super::reader::{AT_ONCE, Sighting, object_url};
use super::report::{Effect, Loss, Previewed};
use super::update::{Tried, Update};

pub struct Outcome {
    pub previewed: Previewed,
    pub progress: Progress,
    /// What happens instead if the cause of its refusal is pruned first.
    pub effect_if_accepted: Effect,
    pub exists: bool,
    pub is_hook: bool,
}

impl Outcome {
    fn new(previewed: Previewed, progress: Progress) -> Self {
        Self { effect_if_accepted: previewed.effect, previewed, progress, exists: false, is_hook: false }
    }

    /// What another Bundle or a CRD blocks may pass while `apply` waits.
    fn blocked_for_now(key: &ObjectKey, note: impl std::fmt::Display) -> Self {
        let mut outcome = Self::unapplied(key, Effect::Blocked, note);
        outcome.previewed.fails_apply = false;
        outcome
    }

    /// `hooks` says whether it runs.
    fn hook(key: &ObjectKey) -> Self {
        Self { is_hook: true, ..Self::unseen(key) }
    }

    fn unapplied(key: &ObjectKey, effect: Effect, note: impl std::fmt::Display) -> Self {
        Self::new(Previewed::noted(key, effect, note), Progress::unapplied(key))
    }

    /// The preview's list of what it could not look at speaks for this object.
    fn unseen(key: &ObjectKey) -> Self {
        Self::new(Previewed::new(key, Effect::None), Progress::applied(key))
    }
}

/// CRDs come first, since their objects are judged by what becomes of them.
pub async fn preview_all(context: &Context<'_>) -> anyhow::Result<Vec<Outcome>> {
    let (crds, rest): (Vec<_>, Vec<_>) = context.declarations.iter().partition(|it| is_crd(&it.key));
    let mut outcomes = preview_each(context, crds, &[]).await?;
    let mut written_crds = Vec::new();
    for Outcome { previewed, progress, .. } in &outcomes {
        if matches!(previewed.effect, Effect::Create | Effect::Change) {
            written_crds.push(progress.key.name.clone());
        }
    }
    outcomes.extend(preview_each(context, rest, &written_crds).await?);
    Ok(outcomes)
}

async fn preview_each(
    context: &Context<'_>,
    declarations: Vec<&Declaration>,
    written_crds: &[String],
) -> anyhow::Result<Vec<Outcome>> {
    let previews = stream::iter(declarations).map(|declaration| preview(context, declaration, written_crds));
    previews.buffered(AT_ONCE).try_collect().await
}

async fn preview(context: &Context<'_>, declaration: &Declaration, written_crds: &[String]) -> anyhow::Result<Outcome> {
    let key = &declaration.key;
    if let Some(flaw) = &declaration.flaw {
        return Ok(Outcome::unapplied(key, Effect::Blocked, flaw));
    }
    if let Some(hook) = Hook::of(declaration)
        && !stays_ordinary(context, declaration)
    {
        return Ok(hook.flaw.map_or_else(|| Outcome::hook(key), |flaw| Outcome::unapplied(key, Effect::Blocked, flaw)));
    }
    let gvk = declaration.gvk();
    let new_crd = context.kinds.declared(&gvk).filter(|version| written_crds.contains(&version.crd));
    let kind = match (context.kinds.served(&gvk), new_crd) {
        (Served::Yes(kind), _) => kind,
        (Served::Unseen, _) => return Ok(Outcome::unseen(key)),
        (Served::No, Some(new_crd)) => return not_served_yet(context, declaration, new_crd).await,
        (Served::No, None) if context.reader.cluster.lacks_watch(&gvk).await.unwrap_or_default() => {
            return Ok(Outcome::blocked_for_now(key, Reason::KindUnwatchable(gvk.to_string())));
        }
        (Served::No, None) if context.has_preflight() && !context.has_earlier_work(declaration) => {
            return Ok(Outcome::unapplied(key, Effect::Blocked, Reason::KindUnknown(gvk.to_string())));
        }
        (Served::No, None) => {
            return Ok(Outcome::unapplied(key, Effect::Create, format!("the cluster does not serve {gvk} yet")));
        }
    };
    let live = match context.reader.object(key, &kind.resource).await? {
        Sighting::Present(live) => Some(live.superseding(&context.options.supersedes)),
        Sighting::Absent => None,
        Sighting::Unseen => return Ok(Outcome::unseen(key)),
    };
    if let Some(live) = &live
        && live.tracked_by(&context.id.uid).is_none()
        && let Some(holder) = context.others.holder(&context.reader, key, live)
    {
        return Ok(Outcome::blocked_for_now(key, Reason::OwnedElsewhere(holder.to_string())));
    }
    let past = context.past(key);
    let declaration = past.with_applied_digest(declaration, live.as_ref());
    let new_crd = new_crd.map(|version| &**version);
    Object { context, declaration, past, kind, new_crd, live }.preview().await
}

/// Whether version 0.1.0, which had no hooks, has applied this very declaration of a hook.
fn stays_ordinary(context: &Context, declaration: &Declaration) -> bool {
    let key = &declaration.key;
    let is_unchanged = context.current(key).is_some_and(|current| current.digest == declaration.digest);
    is_unchanged && context.bundle.is_some_and(|bundle| bundle.rollout().is_none_or(|rollout| rollout.is_ordinary(key)))
}

/// An object whose kind, or whose version of its kind, comes with a CRD of the input.
async fn not_served_yet(context: &Context<'_>, declaration: &Declaration, crd: &Version) -> anyhow::Result<Outcome> {
    let Context { reader, id, options, .. } = context;
    let key = &declaration.key;
    let plan = Plan::new(declaration, id, options, Some(crd), None, History::default())?;
    if let Some(pruned) = plan.explain_pruned() {
        return Ok(Outcome::blocked_for_now(key, pruned));
    }
    let any_version = key.at_version("");
    let served =
        reader.seen(reader.cluster.discover(&any_version).await, Loss::Objects, kinds::describe(&any_version))?;
    let effect = match served.flatten() {
        Some(resource) if matches!(reader.object(key, &resource).await?, Sighting::Present(_)) => Effect::Change,
        _ => Effect::Create,
    };
    let note = format!("the cluster does not serve {} yet; its CRD is in the input", declaration.gvk());
    Ok(Outcome::new(Previewed::noted(key, effect, note), Progress::planned(key, &plan, None, true)))
}

/// A declared object of a kind that the cluster serves.
struct Object<'a> {
    context: &'a Context<'a>,
    declaration: Declaration,
    past: Past,
    kind: &'a Kind,
    /// Its kind as a changed CRD of the input defines it. Dry runs know nothing of that.
    new_crd: Option<&'a Version>,
    live: Option<Live>,
}

impl Object<'_> {
    async fn preview(&self) -> anyhow::Result<Outcome> {
        let Self { context, declaration, live, .. } = self;
        let key = &declaration.key;
        if live.is_none() && self.has_run() {
            return Ok(Outcome::new(Previewed::new(key, Effect::None), Progress::applied(key)));
        }
        let plan = self.plan(Concessions::default())?;
        let (mut previewed, refusal) = match live {
            Some(live) => self.update(&plan, live).await?,
            None => self.create(&plan).await?,
        };
        let mut progress = Progress::planned(key, &plan, live.as_ref(), self.crd().is_some());
        if let Some(pruned) = plan.explain_pruned() {
            previewed.effect = Effect::Blocked;
            previewed.note = Some(pruned);
            previewed.fails_apply = context.has_preflight() && self.new_crd.is_none();
        } else if let Some(refusal) = refusal {
            progress.points_at = culprit::pointed_at(&refusal, key, Some(&plan.declared));
        }
        let hold = context.hold(key);
        let is_stopped = previewed.effect == Effect::Blocked || hold.is_some() || context.dry_runs.is_forbidden(key);
        progress.is_unapplied = is_stopped && (!plan.is_current || plan.ignored_change().is_some());
        if previewed.effect != Effect::None {
            previewed.note =
                [previewed.note, hold].into_iter().flatten().reduce(|note, hold| format!("{note}; {hold}"));
        }
        let effect_if_accepted = if live.is_some() { Effect::Change } else { Effect::Create };
        previewed.restarts_pods = previewed.effect == Effect::Change
            && live.as_ref().is_some_and(|live| restarts_pods(key, &live.object, &previewed.changes));
        Ok(Outcome { previewed, progress, effect_if_accepted, exists: live.is_some(), is_hook: false })
    }

    fn crd(&self) -> Option<&Version> {
        self.new_crd.or(self.kind.crd.as_deref())
    }

    fn plan(&self, concessions: Concessions) -> serde_json::Result<Plan<'_>> {
        let Self { context, declaration, past, live, .. } = self;
        let history = History { concessions, ..past.history(declaration, live.as_ref(), &context.scalers) };
        Plan::new(declaration, &context.id, &context.options, self.crd(), live.as_ref(), history)
    }

    /// Whether a Job that is missing has run.
    fn has_run(&self) -> bool {
        let Self { context, declaration, .. } = self;
        let record = context.status.jobs.iter().find(|job| ObjectKey::from(&job.object) == declaration.key);
        let unseen = |_: &Live| HealthReason::Progressing;
        let verdict = job::verdict(declaration, &context.id.uid, record, job::Sighting::Missing, unseen, context.now);
        matches!(verdict, job::Verdict::HasRun(_))
    }

    async fn create(&self, plan: &Plan<'_>) -> anyhow::Result<(Previewed, Option<ApiError>)> {
        let key = &self.declaration.key;
        if let Some(owner) = owners::find_gone(&self.context.reader, key, plan).await? {
            return Ok((Previewed::noted(key, Effect::Blocked, Reason::OwnerGone(owner)), None));
        }
        let resource = &self.kind.resource;
        let request = Request::apply(object_url(key, resource), Document::new(&plan.body()));
        let refusal = self.context.dry_runs.send(request, key, resource).await?.err();
        let previewed = match &refusal {
            _ if let Some(note) = self.awaits_crd(plan, refusal.as_ref()) => {
                Previewed::noted(key, Effect::Create, note)
            }
            Some(refusal) if is_final(refusal) => Previewed::noted(key, Effect::Blocked, describe(refusal)),
            Some(refusal) if refusal.category != Category::NoNamespace && !refusal.is_rbac_denial() => {
                Previewed::noted(key, Effect::Create, format!("the server does not accept it now: {}", refusal.message))
            }
            _ => Previewed::new(key, Effect::Create),
        };
        Ok((previewed, refusal))
    }

    async fn update(&self, plan: &Plan<'_>, live: &Live) -> anyhow::Result<(Previewed, Option<ApiError>)> {
        let key = &self.declaration.key;
        let update = Update { context: self.context, key, resource: &self.kind.resource, plan, live };
        let mut tried = update.try_it().await?;
        let mut note = self.awaits_crd(plan, tried.refusal.as_ref());
        if note.is_some() {
            tried = update.assume();
        } else {
            tried = self.concede(update, tried).await?;
        }

        let Tried { changes, added, refusal, .. } = tried;
        let mut effect = if changes.is_empty() { Effect::None } else { Effect::Change };
        match &refusal {
            Some(refusal) if is_final(refusal) => {
                let (refused, why) = self.after_refusal(&update, refusal).await?;
                effect = refused;
                note = Some(why);
            }
            Some(refusal) => note = Some(describe(refusal)),
            None if note.is_none() && !plan.is_tracked => note = Some("it exists, and would be adopted".into()),
            None => {}
        }
        let added_by_hand = match self.context.options.manual_additions {
            ManualAdditions::Remove => Vec::new(),
            _ => added.iter().map(ToString::to_string).collect(),
        };
        Ok((Previewed { changes, added_by_hand, note, ..Previewed::new(key, effect) }, refusal))
    }

    /// Tries a refused update again with each of the concessions that the differ makes, in its order.
    async fn concede(&self, update: Update<'_>, mut tried: Tried) -> anyhow::Result<Tried> {
        let mut concessions = Concessions::default();
        if let Some(refusal) = &tried.first_refusal
            && matches!(refusal.category, Category::Invalid | Category::Denied)
            && let Some(carried) = update.plan.carry_unchanged(update.live, refusal)
        {
            concessions = carried;
            tried = Update { plan: &self.plan(concessions.clone())?, ..update }.try_it().await?;
        }
        if let Some(refusal) = &tried.refusal
            && may_be_immutable(refusal)
            && let Some(given_up) = self.plan(concessions)?.give_up_retired(update.live, None, refusal)
        {
            tried = Update { plan: &self.plan(given_up)?, ..update }.try_it().await?;
        }
        Ok(tried)
    }

    /// The note for an object of which a dry run says nothing, since the server goes by the old CRD.
    fn awaits_crd(&self, plan: &Plan, refusal: Option<&ApiError>) -> Option<String> {
        const NOTE: &str = "it needs the CRD in the input, so the server has not checked it";
        self.new_crd?;
        let has_new_fields = self.kind.crd.as_ref().is_some_and(|old| !old.schema.pruned(&plan.declared).is_empty());
        match refusal {
            _ if has_new_fields => Some(NOTE.into()),
            Some(refusal) if is_final(refusal) && refusal.sources().next().is_none() => {
                Some(format!("{NOTE}; under the present CRD, {}", describe(refusal)))
            }
            _ => None,
        }
    }

    /// Whether an object that cannot be updated is recreated or blocked, and why.
    async fn after_refusal(&self, update: &Update<'_>, error: &ApiError) -> anyhow::Result<(Effect, String)> {
        let Self { context, declaration, past, .. } = self;
        if !may_be_immutable(error) || !update.could_be_created().await? {
            return Ok((Effect::Blocked, describe(error)));
        }
        let Update { plan, live, .. } = *update;
        let is_new_declaration = past.is_new_declaration(declaration, plan, live);
        let refused = Refused { declaration, live, bundle_uid: &context.id.uid, error, is_new_declaration };
        Ok(match recreate::verdict(refused) {
            recreate::Verdict::Recreate => {
                (Effect::Recreate, format!("it cannot be changed in place: {}", error.message))
            }
            recreate::Verdict::Refuse(reason) => (Effect::Blocked, reason.to_string()),
        })
    }
}

/// Whether a workload replaces its pods by itself after these changes.
fn restarts_pods(key: &ObjectKey, live: &Value, changes: &[Change]) -> bool {
    let template = Path::parse("/spec/template");
    let rolls = matches!(
        (key.group.as_str(), key.kind.as_str()),
        ("apps", "Deployment" | "StatefulSet" | "DaemonSet") | ("argoproj.io", "Rollout")
    );
    rolls
        && live["spec"]["updateStrategy"]["type"] != "OnDelete"
        && changes.iter().any(|it| it.path.steps().starts_with(template.steps()))
}

/// Whether it is the declaration that the server objects to.
fn is_final(refusal: &ApiError) -> bool {
    matches!(refusal.category, Category::Invalid | Category::Denied | Category::UnknownField)
}

fn may_be_immutable(refusal: &ApiError) -> bool {
    refusal.category == Category::Invalid || refusal.calls_immutable()
}

fn describe(refusal: &ApiError) -> String {
    match refusal.category {
        Category::UnknownField => format!("its kind has no field {}", refusal.message),
        Category::Forbidden | Category::Unavailable => {
            format!("this is not checked by the server, so defaults may show as changes: {}", refusal.message)
        }
        _ => format!("the server refuses this: {}", refusal.message),
    }
}
