//! Works out what a declaration would do, by the differ's own plans and by dry runs. It writes nothing.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::Context;
use futures::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use serde::Serialize;
use serde_json::Value;
use trueup_core::bundle::{MANAGER, ManualAdditions, ObjectRef, Options};
use trueup_core::crd::Crd;
use trueup_core::declaration::{Content, Declaration, is_deletable};
use trueup_core::diff::Change;
use trueup_core::live::{self, Live};
use trueup_core::message::{BundleId, Kind};
use trueup_core::object::{Document, Gvk, ObjectKey, Resource, map_at};
use trueup_core::plan::Plan;
use trueup_core::refusal::{Category, Refusal};
use trueup_core::{kinds, tracking};
use trueup_runtime::cluster::{Cluster, Item, Request, Url};

use crate::bundles::{Bundle, Handle};
use crate::changes;

const AT_ONCE: usize = 16;

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Effect {
    Create,
    Change,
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

pub struct Previewer<'a> {
    cluster: &'a Cluster,
    bundle: Option<&'a Bundle>,
    id: BundleId,
    options: Options,
    kinds: BTreeMap<Gvk, Kind>,
    /// The Bundles that can be seen. Tracking that names another counts as none.
    bundles: BTreeSet<String>,
}

impl<'a> Previewer<'a> {
    /// The objects of which there is something to say.
    pub async fn preview(
        handle: &'a Handle,
        bundle: Option<&'a Bundle>,
        content: &Content,
    ) -> anyhow::Result<Vec<Previewed>> {
        let cluster = &handle.cluster;
        let unborn = || BundleId { namespace: handle.namespace.clone(), name: handle.name.clone(), uid: String::new() };
        let (id, options) =
            bundle.map_or_else(|| (unborn(), Options::default()), |bundle| (bundle.id(), bundle.spec.options.clone()));
        let stored = bundle.iter().flat_map(|bundle| &bundle.status.kinds).map(|kind| kind.in_any_version());
        let wanted: BTreeSet<Gvk> = content.declarations.iter().map(Declaration::gvk).chain(stored).collect();
        let found =
            stream::iter(wanted).map(async |gvk| anyhow::Ok(find_kind(cluster, &gvk).await?.map(|kind| (gvk, kind))));
        let kinds = found.buffer_unordered(AT_ONCE).try_collect::<Vec<_>>().await?.into_iter().flatten().collect();
        let everywhere = list(cluster, Url::bundles, &[handle.namespace.as_str()].into()).await?;
        let previewer = Self {
            cluster,
            bundle,
            id,
            options,
            kinds,
            bundles: everywhere.into_iter().map(|item| item.metadata.uid).collect(),
        };

        let content = content.scoped(|gvk| previewer.kinds.get(gvk).is_some_and(|kind| !kind.resource.namespaced));
        let declared =
            stream::iter(&content.declarations).map(|declaration| previewer.declared(declaration)).buffered(AT_ONCE);
        let mut previews: Vec<Previewed> = declared.try_collect().await?;
        previews.extend(previewer.undeclared(&content).await?);
        previews.retain(|preview| {
            preview.effect != Effect::None || preview.note.is_some() || !preview.added_by_hand.is_empty()
        });
        Ok(previews)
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
        let other = live
            .iter()
            .flat_map(|live| &live.tracking)
            .find(|tracking| tracking.uid != self.id.uid && self.bundles.contains(&tracking.uid));
        if let Some(tracking) = other {
            return said(Effect::Blocked, format!("the Bundle {} has it", tracking.bundle));
        }
        let plan = Plan::new(declaration, &self.id, &self.options, kind.crd.as_deref(), live.as_ref())?;
        let reply = self.dry_run(Request::apply(url.clone(), Document::new(&plan.body())), key, &kind.resource).await?;
        let refused = reply.as_ref().err().filter(|refusal| refusal.category != Category::NoNamespace).map(describe);
        let note = refused.or_else(|| plan.explain_pruned()).or_else(|| self.hold(key));

        let Some(live) = &live else {
            let mut jobs = self.bundle.iter().flat_map(|bundle| &bundle.status.jobs);
            let has_run = jobs.any(|job| ObjectKey::from(&job.object) == *key && job.digest == declaration.digest);
            return Ok(if has_run {
                Previewed::new(key, Effect::None, None)
            } else {
                Previewed::new(key, Effect::Create, note)
            });
        };
        let removes_additions = self.options.manual_additions == ManualAdditions::Remove;
        let mut preview = plan.preview(live, reply.as_ref().ok(), removes_additions);
        let mut note = note;
        if preview.removes || reply.is_err() {
            let patch =
                Request::json_patch(url, Document::new(&trueup_core::diff::patch(&live.object, &preview.target)));
            if let Ok(after) = self.dry_run(patch.with("fieldValidation", "Strict"), key, &kind.resource).await? {
                (preview.target, note) = (after.object, plan.explain_pruned().or_else(|| self.hold(key)));
            }
        }
        let changes = changes::between(comparable(live.object.clone()), comparable(preview.target));
        let note = note
            .filter(|_| !changes.is_empty() || self.hold(key).is_none())
            .or_else(|| (!plan.is_tracked).then(|| "it exists, and would be adopted".into()));
        Ok(Previewed {
            effect: if changes.is_empty() { Effect::None } else { Effect::Change },
            added_by_hand: preview
                .added
                .iter()
                .filter(|_| !removes_additions && plan.is_tracked)
                .map(ToString::to_string)
                .collect(),
            changes,
            ..Previewed::new(key, Effect::None, note)
        })
    }

    /// What the Bundle tracks and would no longer declare.
    async fn undeclared(&self, content: &Content) -> anyhow::Result<Vec<Previewed>> {
        let declared: BTreeSet<&ObjectKey> = content.declarations.iter().map(|declaration| &declaration.key).collect();
        let mut namespaces: BTreeSet<&str> =
            declared.iter().map(|key| key.namespace.as_str()).filter(|name| !name.is_empty()).collect();
        namespaces.insert(&self.id.namespace);
        let mut previews = Vec::new();
        for Kind { resource, .. } in self.kinds.iter().filter(|(gvk, _)| gvk.version.is_empty()).map(|(_, kind)| kind) {
            let listed = list(self.cluster, |namespace| Url::of(resource, namespace), &namespaces).await;
            for item in
                listed.with_context(|| format!("cannot list {} to find what would be deleted", resource.plural))?
            {
                let key = resource.gvk.key(&item.metadata.namespace, &item.metadata.name);
                if declared.contains(&key) || item.tracking().is_none() || item.is_deleting() {
                    continue;
                }
                let live = normalized(serde_json::from_slice(&item.json)?, resource);
                if live.tracked_by(&self.id.uid).is_some() {
                    previews.push(match self.options.prune && is_deletable(&key, &live.object) {
                        true => Previewed::new(&key, Effect::Delete, self.hold(&key)),
                        false => Previewed::new(
                            &key,
                            Effect::None,
                            Some("it is no longer declared, and is not deleted".into()),
                        ),
                    });
                }
            }
        }
        Ok(previews)
    }

    fn hold(&self, key: &ObjectKey) -> Option<String> {
        self.options
            .held_until(key, Timestamp::now())
            .map(|until| format!("it is held, and is not written until {until}"))
    }

    async fn dry_run(
        &self,
        request: Request,
        key: &ObjectKey,
        resource: &Resource,
    ) -> anyhow::Result<Result<Live, Refusal>> {
        match self.cluster.json(request.manager(MANAGER).dry_run()).await {
            Ok(reply) => Ok(Ok(normalized(reply, resource))),
            Err(error) if error.code().is_none() => Err(error.into()),
            Err(error) => Ok(Err(error.refusal(kinds::is_confidential(key)))),
        }
    }
}

fn describe(refusal: &Refusal) -> String {
    match refusal.category {
        Category::UnknownField => format!("its kind has no field {}", refusal.message),
        Category::Forbidden | Category::Unavailable => {
            format!("this is not checked by the server, so defaults may show as changes: {}", refusal.message)
        }
        _ => format!("as it stands, the server refuses this: {}", refusal.message),
    }
}

async fn find_kind(cluster: &Cluster, gvk: &Gvk) -> anyhow::Result<Option<Kind>> {
    let resource = match cluster.discover(gvk).await {
        Err(error) if error.code() == Some(503) => None,
        found => found?,
    };
    let Some(resource) = resource else { return Ok(None) };
    // Without the right to read CRDs, the dry runs still show what the server would store.
    let crd = cluster.send(Request::get(Url::crds().join(&format!("{}.{}", resource.plural, gvk.group)))).await.ok();
    let crd = crd
        .and_then(|json| Crd::from_slice(&json).ok())
        .and_then(|crd| crd.version(&resource.gvk.version).map(Arc::clone));
    Ok(Some(Kind { resource, crd }))
}

/// The metadata of a collection in all namespaces or, for an account that may not list that, in the given ones.
async fn list(cluster: &Cluster, url: impl Fn(&str) -> Url, namespaces: &BTreeSet<&str>) -> anyhow::Result<Vec<Item>> {
    match cluster.list(url(""), true).await {
        Err(error) if error.code() == Some(403) => {
            let each = stream::iter(namespaces).then(|namespace| cluster.list(url(namespace), true));
            Ok(each.try_concat().await?)
        }
        all => Ok(all?),
    }
}

fn normalized(mut object: Value, resource: &Resource) -> Live {
    live::normalize(&mut object, &resource.gvk);
    Live::new(object)
}

/// An object without what changes with any write.
fn comparable(mut object: Value) -> Value {
    map_at(&mut object, &["metadata", "annotations"]).remove(tracking::ANNOTATION);
    map_at(&mut object, &["metadata"]).retain(|field, _| field != "resourceVersion" && field != "generation");
    map_at(&mut object, &[]).remove("status");
    object
}
