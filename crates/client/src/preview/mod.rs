//! Works out what a declaration would do, by the differ's own plans and by dry runs. It writes nothing.

pub mod changes;
mod inquiry;

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Context;
use futures::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use serde::Serialize;
use serde_json::Value;
use trueup_core::bundle::{BundleStatus, HealthReason};
use trueup_core::bundle::{ManualAdditions, ObjectRef, Options};
use trueup_core::diff::{Change, Settled};
use trueup_core::kubernetes::api_error::{ApiError, Category};
use trueup_core::kubernetes::object::GroupKind;
use trueup_core::kubernetes::object::{Document, Gvk, ObjectKey, Resource, is_zero, map_at};
use trueup_core::model::bundle_id::BundleId;
use trueup_core::model::declaration::{Content, Declaration};
use trueup_core::model::kind::Kind;
use trueup_core::model::live::Live;
use trueup_core::model::tracking;
use trueup_core::plan::apply::{History, Plan};
use trueup_core::plan::conflict_search::ConflictSearch;
use trueup_core::plan::job::{self, Sighting};
use trueup_core::plan::ownership::{self, Ownership};
use trueup_core::plan::preview::Preview;
use trueup_core::plan::prune::{self, Leftover, Occasion};
use trueup_core::plan::reason::Reason;
use trueup_core::plan::recreate;
use trueup_runtime::cluster::{Cluster, Item, Request, Url};

use self::inquiry::{DryRuns, find_kind, list, normalized};
use crate::{Bundle, Handle, Warning};

const AT_ONCE: usize = 16;

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Effect {
    Create,
    Change,
    /// It is deleted and created anew.
    Recreate,
    Delete,
    /// It cannot be applied.
    Blocked,
    None,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Previewed {
    pub object: ObjectRef,
    pub effect: Effect,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub changes: Vec<Change>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub added_by_hand: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
}

impl Previewed {
    fn new(key: &ObjectKey, effect: Effect, note: Option<String>) -> Self {
        Self { object: key.into(), effect, changes: Vec::new(), added_by_hand: Vec::new(), note }
    }
}

pub struct Previews {
    /// The objects of which there is something to say.
    pub objects: Vec<Previewed>,
    pub warnings: Vec<Warning>,
}

pub struct Previewer<'a> {
    cluster: &'a Cluster,
    bundle: Option<&'a Bundle>,
    id: BundleId,
    options: Options,
    kinds: BTreeMap<Gvk, Kind>,
    /// The Bundles that can be seen, by uid, with the kinds that they watch. Tracking that names another counts as none.
    bundles: BTreeMap<String, (BundleId, Vec<GroupKind>)>,
    dry_runs: DryRuns<'a>,
}

impl<'a> Previewer<'a> {
    pub async fn preview(
        handle: &'a Handle,
        bundle: Option<&'a Bundle>,
        content: &Content,
    ) -> anyhow::Result<Previews> {
        let cluster = &handle.cluster;
        let unborn = || BundleId { namespace: handle.namespace.clone(), name: handle.name.clone(), uid: String::new() };
        let (id, options) =
            bundle.map_or_else(|| (unborn(), Options::default()), |bundle| (bundle.id(), bundle.spec.options.clone()));
        let stored = bundle.iter().flat_map(|bundle| &bundle.status.kinds).map(|kind| kind.in_any_version());
        let wanted: BTreeSet<Gvk> = content.declarations.iter().map(Declaration::gvk).chain(stored).collect();
        let found =
            stream::iter(wanted).map(async |gvk| anyhow::Ok(find_kind(cluster, &gvk).await?.map(|kind| (gvk, kind))));
        let kinds = found.buffer_unordered(AT_ONCE).try_collect::<Vec<_>>().await?.into_iter().flatten().collect();
        let everywhere = list(cluster, Url::bundles, &[handle.namespace.as_str()].into(), false).await?;
        let dry_runs = DryRuns::new(cluster, &handle.namespace, &options.service_account_name);
        let previewer = Self {
            cluster,
            bundle,
            id,
            options,
            kinds,
            bundles: everywhere
                .iter()
                .map(|item| (item.metadata.uid.clone(), (item.bundle_id(), kinds_of(item))))
                .collect(),
            dry_runs,
        };

        let content = content.scoped(|gvk| previewer.kinds.get(gvk).is_some_and(|kind| !kind.resource.namespaced));
        let declared =
            stream::iter(&content.declarations).map(|declaration| previewer.declared(declaration)).buffered(AT_ONCE);
        let mut previews: Vec<Previewed> = declared.try_collect().await?;
        previews.extend(previewer.undeclared(&content).await?);
        previews.retain(|preview| {
            preview.effect != Effect::None || preview.note.is_some() || !preview.added_by_hand.is_empty()
        });
        Ok(Previews { objects: previews, warnings: previewer.dry_runs.warnings() })
    }

    async fn declared(&self, declaration: &Declaration) -> anyhow::Result<Previewed> {
        let key = &declaration.key;
        let said = |effect, note: String| Ok(Previewed::new(key, effect, Some(note)));
        let kind = match (&declaration.flaw, self.kinds.get(&declaration.gvk())) {
            (Some(flaw), _) => return said(Effect::Blocked, flaw.clone()),
            (None, None) => {
                return said(Effect::Create, format!("the cluster does not serve {} yet", declaration.gvk()));
            }
            (None, Some(kind)) => kind,
        };
        let url = Url::of(&kind.resource, &key.namespace).join(&key.name);
        let live = self
            .cluster
            .find(url.clone())
            .await
            .with_context(|| format!("cannot read {key}"))?
            .map(|object| normalized(object, &kind.resource));
        let holder = live.as_ref().and_then(|live| self.holder(key, live));
        if let Ownership::Other(other) = ownership::verdict(&self.id, live.as_ref(), holder) {
            return said(Effect::Blocked, Reason::OwnedElsewhere(other.to_string()).to_string());
        }
        let plan =
            Plan::new(declaration, &self.id, &self.options, kind.crd.as_deref(), live.as_ref(), History::default())?;
        let reply = self.dry_runs.send(Request::apply(url, Document::new(&plan.body())), key, &kind.resource).await?;
        let mut previewed = match (&live, reply) {
            (Some(live), reply) => self.existing(declaration, &kind.resource, &plan, live, reply).await?,
            (None, _) if self.has_run(declaration) => Previewed::new(key, Effect::None, None),
            (None, Err(refusal)) if is_final(&refusal) => {
                Previewed::new(key, Effect::Blocked, Some(describe(&refusal)))
            }
            (None, _) => Previewed::new(key, Effect::Create, None),
        };
        if let Some(pruned) = plan.explain_pruned() {
            (previewed.effect, previewed.note) = (Effect::Blocked, Some(pruned));
        }
        previewed.note = previewed.note.or_else(|| self.hold(key).filter(|_| previewed.effect != Effect::None));
        Ok(previewed)
    }

    fn holder(&self, key: &ObjectKey, live: &Live) -> Option<&BundleId> {
        let (bundle, kinds) = self.bundles.get(&live.tracking.as_ref()?.uid)?;
        ownership::can_hold(bundle, kinds.contains(&key.group_kind()), live).then_some(bundle)
    }

    /// Whether a Job that is missing has run.
    fn has_run(&self, declaration: &Declaration) -> bool {
        let mut records = self.bundle.iter().flat_map(|bundle| &bundle.status.jobs);
        let record = records.find(|job| ObjectKey::from(&job.object) == declaration.key);
        let unseen = |_: &Live| HealthReason::Progressing;
        let verdict = job::verdict(declaration, &self.id.uid, record, Sighting::Missing, unseen, Timestamp::now());
        matches!(verdict, job::Verdict::HasRun(_))
    }

    /// `reply` is that of a dry run of applying the declaration.
    async fn existing(
        &self,
        declaration: &Declaration,
        resource: &Resource,
        plan: &Plan<'_>,
        live: &Live,
        reply: Result<Live, ApiError>,
    ) -> anyhow::Result<Previewed> {
        let (key, removes_additions) = (&declaration.key, self.options.manual_additions == ManualAdditions::Remove);
        let Preview { target, declared, removes, added } =
            Preview::new(plan, live, reply.as_ref().ok(), self.options.manual_additions);
        let after = match reply {
            Ok(_) if !removes => Ok(target.clone()),
            Err(refusal) if refusal.category != Category::Invalid => Err(refusal),
            _ => self.patched(key, resource, plan, live, (target.clone(), declared)).await?,
        };
        let mut changes =
            changes::between(comparable(live.object.clone()), comparable(after.as_ref().cloned().unwrap_or(target)));
        let (effect, note) = match after {
            Ok(_) if changes.is_empty() => (Effect::None, None),
            Ok(_) => (Effect::Change, None),
            Err(refusal) => {
                // The server has not shown how it would store these, and most likely they are only spelt differently.
                changes.retain(|change| match (&change.actual, &change.desired) {
                    (None, Some(desired)) => !is_zero(desired),
                    (actual, desired) => {
                        !(actual.as_ref().is_some_and(Value::is_string)
                            && desired.as_ref().is_some_and(Value::is_number))
                    }
                });
                let (effect, note) = self.refused(declaration, resource, plan, live, &refusal).await?;
                (if effect == Effect::Change && changes.is_empty() { Effect::None } else { effect }, Some(note))
            }
        };
        let note = note.or_else(|| (!plan.is_tracked).then(|| "it exists, and would be adopted".into()));
        let added_by_hand = added.iter().filter(|_| !removes_additions).map(ToString::to_string).collect();
        Ok(Previewed { changes, added_by_hand, ..Previewed::new(key, effect, note) })
    }

    /// The object after a patch to `wanted`, less whatever is in the way of that.
    async fn patched(
        &self,
        key: &ObjectKey,
        resource: &Resource,
        plan: &Plan<'_>,
        live: &Live,
        wanted: (Value, Settled),
    ) -> anyhow::Result<Result<Value, ApiError>> {
        let url = Url::of(resource, &key.namespace).join(&key.name);
        let attempt = async |target: &Value| {
            let patch =
                Request::json_patch(url.clone(), Document::new(&trueup_core::diff::patch(&live.object, target)));
            anyhow::Ok(
                self.dry_runs
                    .send(patch.with("fieldValidation", "Strict"), key, resource)
                    .await?
                    .map(|after| after.object),
            )
        };
        let mut reply = attempt(&wanted.0).await?;
        let Err(first) = reply.clone() else { return Ok(reply) };
        let mut search = ConflictSearch::new(live, plan, wanted, None, first);
        loop {
            match reply {
                Ok(after) if search.is_done() => return Ok(Ok(after)),
                Ok(_) => search.accepted(),
                Err(refusal) if !search.refused(&refusal) => return Ok(Err(search.error)),
                Err(_) => {}
            }
            reply = attempt(&search.attempt()).await?;
        }
    }

    async fn refused(
        &self,
        declaration: &Declaration,
        resource: &Resource,
        plan: &Plan<'_>,
        live: &Live,
        refusal: &ApiError,
    ) -> anyhow::Result<(Effect, String)> {
        let key = &declaration.key;
        if refusal.category == Category::Invalid {
            let create = Request::create(Url::of(resource, &key.namespace), Document::new(&plan.declared));
            if self
                .dry_runs
                .send(create, key, resource)
                .await?
                .is_err_and(|create| recreate::is_valid(&create, plan, live))
            {
                return Ok(
                    match recreate::verdict(recreate::Refused {
                        declaration,
                        live,
                        bundle_uid: &self.id.uid,
                        error: refusal,
                        is_new_declaration: !plan.is_current,
                    }) {
                        recreate::Verdict::Recreate => {
                            (Effect::Recreate, format!("it cannot be changed in place: {}", refusal.message))
                        }
                        recreate::Verdict::Refuse(reason) => (Effect::Blocked, reason.to_string()),
                    },
                );
            }
        }
        Ok((if is_final(refusal) { Effect::Blocked } else { Effect::Change }, describe(refusal)))
    }

    /// What the Bundle tracks and would no longer declare.
    async fn undeclared(&self, content: &Content) -> anyhow::Result<Vec<Previewed>> {
        let declared: BTreeSet<&ObjectKey> = content.declarations.iter().map(|declaration| &declaration.key).collect();
        let mut namespaces: BTreeSet<&str> =
            declared.iter().map(|key| key.namespace.as_str()).filter(|name| !name.is_empty()).collect();
        namespaces.insert(&self.id.namespace);
        let mut previews = Vec::new();
        for Kind { resource, .. } in self.kinds.iter().filter(|(gvk, _)| gvk.version.is_empty()).map(|(_, kind)| kind) {
            let listed = list(self.cluster, |namespace| Url::of(resource, namespace), &namespaces, true).await;
            for item in
                listed.with_context(|| format!("cannot list {} to find what would be deleted", resource.plural))?
            {
                let key = resource.gvk.key(&item.metadata.namespace, &item.metadata.name);
                if declared.contains(&key) || item.tracking().is_none() || item.is_deleting() {
                    continue;
                }
                let live = normalized(serde_json::from_slice(&item.json)?, resource);
                if !matches!(ownership::verdict(&self.id, Some(&live), None), Ownership::Ours(_)) {
                    continue;
                }
                let leftover = Leftover {
                    key: &key,
                    live: &live,
                    bundle: &self.id,
                    options: &self.options,
                    occasion: Occasion::Dropped,
                    declared_keep: None,
                    unreadable: &[],
                    denied: &[],
                    occupant: None,
                    claimants: &[],
                };
                let verdict =
                    prune::verdict(&leftover, |is_inside| declared.iter().copied().find(|key| is_inside(key)).cloned());
                previews.push(match verdict {
                    prune::Verdict::Delete => Previewed::new(&key, Effect::Delete, self.hold(&key)),
                    prune::Verdict::Contains(inner) => {
                        Previewed::new(&key, Effect::None, Some(Reason::containing(inner, &self.id).to_string()))
                    }
                    _ => {
                        Previewed::new(&key, Effect::None, Some("it is no longer declared, and is not deleted".into()))
                    }
                });
            }
        }
        Ok(previews)
    }

    fn hold(&self, key: &ObjectKey) -> Option<String> {
        self.options
            .held_until(key, Timestamp::now())
            .map(|until| format!("it is held, and is not written until {until}"))
    }
}

fn kinds_of(bundle: &Item) -> Vec<GroupKind> {
    serde_json::from_str::<BundleStatus>(bundle.spec_and_status().1).map(|status| status.kinds).unwrap_or_default()
}

/// Whether it is the declaration that the server objects to.
fn is_final(refusal: &ApiError) -> bool {
    matches!(refusal.category, Category::Invalid | Category::Denied | Category::UnknownField)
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

/// An object without what changes with any write.
fn comparable(mut object: Value) -> Value {
    map_at(&mut object, &["metadata", "annotations"]).remove(tracking::ANNOTATION);
    map_at(&mut object, &["metadata"]).retain(|field, _| field != "resourceVersion" && field != "generation");
    map_at(&mut object, &[]).remove("status");
    object
}
