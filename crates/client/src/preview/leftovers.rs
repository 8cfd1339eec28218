//! Previews the objects that the Bundle tracks and would no longer declare.

use std::collections::{BTreeSet, HashMap, HashSet};

use futures::{StreamExt, TryStreamExt, stream};
use trueup_core::bundle::SYNCED;
use trueup_core::kubernetes::kinds::is_built_in;
use trueup_core::kubernetes::object::{ObjectKey, Resource};
use trueup_core::model::bundle_id::BundleId;
use trueup_core::model::tracking::Tracking;
use trueup_core::plan::preview::{Fate, Neighbour, Progress, Pruning, Tracked};
use trueup_core::plan::reason::Reason;
use trueup_core::text::some_of;
use trueup_runtime::cluster::{Item, Url};

use super::context::Context;
use super::declared::Outcome;
use super::dry_runs::DryRuns;
use super::kinds::Served;
use super::reader::{AT_ONCE, Sighting};
use super::report::{Effect, Leftover, Loss, Previewed};

/// Also corrects those of `declared` whose refusal ends with a leftover that is pruned first.
pub async fn preview_all(context: &Context<'_>, declared: &mut [Outcome]) -> anyhow::Result<Vec<Previewed>> {
    let mut objects = find(context).await?;
    let neighbours = neighbours(context, &objects).await?;
    let unready_dependencies = context.others.unready_dependencies(&context.options);
    let mut progress: Vec<Progress> = declared.iter().map(|outcome| outcome.progress.clone()).collect();
    let pruning = Pruning {
        bundle: &context.id,
        options: &context.options,
        status: &context.status,
        declared: &[],
        neighbours: &neighbours,
        unready_dependencies: &unready_dependencies,
        now: context.now,
    };
    check_permissions(context, &Pruning { declared: &progress, ..pruning }, &mut objects).await?;

    for (object, fate) in objects.iter().zip(Pruning { declared: &progress, ..pruning }.fates(&objects)) {
        if !matches!(fate, Fate::DeleteFirst(_)) {
            continue;
        }
        for (outcome, progress) in declared.iter_mut().zip(&mut progress) {
            if progress.blames(object) {
                progress.is_unapplied = false;
                outcome.previewed.effect = outcome.effect_if_accepted;
                outcome.previewed.fails_apply = false;
                outcome.previewed.note = Some(format!("the server refuses it until {} is pruned", object.key));
            }
        }
    }
    let fates = Pruning { declared: &progress, ..pruning }.fates(&objects);
    Ok(objects.iter().zip(fates).map(|(object, fate)| describe(context, &object.key, fate)).collect())
}

fn describe(context: &Context, key: &ObjectKey, fate: Fate) -> Previewed {
    let (effect, leftover, note) = match fate {
        Fate::Delete => (Effect::Delete, Leftover::Deleted, None),
        Fate::DeleteFirst(refused) => {
            (Effect::Delete, Leftover::Deleted, Some(format!("it goes first, since it is in the way of {refused}")))
        }
        Fate::DeleteLater(Reason::Held(_)) => (Effect::Delete, Leftover::DeletedLater, context.hold(key)),
        Fate::DeleteLater(reason) => (Effect::Delete, Leftover::DeletedLater, Some(reason.to_string())),
        Fate::HandOver(claimant) => {
            let handed_over = Reason::HandedOver(claimant.to_string());
            let note = match context.hold(key) {
                Some(hold) => format!("{handed_over}; {hold}"),
                None => handed_over.to_string(),
            };
            (Effect::None, Leftover::HandedOver, Some(note))
        }
        Fate::HeldBack(reason) => (Effect::None, Leftover::HeldBack, Some(reason.to_string())),
        Fate::Keep(reason) => (Effect::None, Leftover::Kept, Some(reason.to_string())),
        Fate::Terminating => {
            (Effect::None, Leftover::Terminating, Some(Reason::AwaitingDeletion(Vec::new()).to_string()))
        }
    };
    Previewed { leftover: Some(leftover), note, ..Previewed::new(key, effect) }
}

async fn find(context: &Context<'_>) -> anyhow::Result<Vec<Tracked>> {
    let declared: HashSet<&ObjectKey> = context.declarations.iter().map(|declaration| &declaration.key).collect();
    let mut undeclared = Vec::new();
    for kind in &context.status.kinds {
        let Served::Yes(kind) = context.kinds.served(&kind.in_any_version()) else { continue };
        for item in list(context, &kind.resource).await? {
            let key = kind.resource.gvk.key(&item.metadata.namespace, &item.metadata.name);
            let tracking = item.tracking().and_then(|annotation| Tracking::parse(annotation, &key));
            if !declared.contains(&key) && tracking.is_some_and(|it| it.uid == context.id.uid && it.hook.is_none()) {
                undeclared.push((key, &kind.resource));
            }
        }
    }
    let read = async |(key, resource): (ObjectKey, &Resource)| {
        anyhow::Ok(match context.reader.object(&key, resource).await? {
            Sighting::Present(live) if live.tracked_by(&context.id.uid).is_some() => {
                let live = live.superseding(&context.options.supersedes);
                Some(Tracked {
                    past: context.past(&key),
                    is_custom: !is_built_in(&key.group),
                    key,
                    live,
                    denied: Vec::new(),
                })
            }
            _ => None,
        })
    };
    let found: Vec<Option<Tracked>> = stream::iter(undeclared).map(read).buffered(AT_ONCE).try_collect().await?;
    Ok(found.into_iter().flatten().collect())
}

/// The metadata of a kind's objects in all namespaces or, for a user who may not list that, in those of the Bundle.
async fn list(context: &Context<'_>, resource: &Resource) -> anyhow::Result<Vec<Item>> {
    let reader = &context.reader;
    let plural = &resource.plural;
    let denial = match reader.cluster.list(Url::of(resource, ""), true).await {
        Err(error) if resource.namespaced && error.code() == Some(403) => error,
        reply => return Ok(reader.seen(reply, Loss::Objects, format_args!("the {plural}"))?.unwrap_or_default()),
    };
    let namespaces = known_namespaces(context, resource);
    if !knows_all_namespaces(context) {
        let names: Vec<&String> = namespaces.iter().collect();
        reader.missed(Loss::Certainty, format_args!("the {plural} outside {}", some_of(&names)), denial);
    }
    let mut items = Vec::new();
    for namespace in &namespaces {
        let reply = reader.cluster.list(Url::of(resource, namespace), true).await;
        let what = format!("the {plural} in the namespace {namespace}");
        items.extend(reader.seen(reply, Loss::Objects, what)?.unwrap_or_default());
    }
    Ok(items)
}

/// The Bundle's namespace, and those in which its declarations or its status name an object of this kind.
fn known_namespaces(context: &Context, resource: &Resource) -> BTreeSet<String> {
    let status = &context.status;
    let listed = status.objects.iter().map(|listed| &listed.object);
    let mut keys: Vec<ObjectKey> = listed.chain(status.records.iter().map(|it| &it.object)).map(Into::into).collect();
    keys.extend(context.current.iter().flat_map(HashMap::keys).cloned());
    keys.extend(context.declarations.iter().map(|declaration| declaration.key.clone()));
    keys.retain(|key| key.group == resource.gvk.group && key.kind == resource.gvk.kind && !key.namespace.is_empty());
    keys.into_iter().map(|key| key.namespace).chain([context.id.namespace.clone()]).collect()
}

/// A Bundle that prunes and is in sync has pruned all that it declared before.
fn knows_all_namespaces(context: &Context) -> bool {
    context.current.is_some() && context.bundle.is_some_and(|bundle| bundle.spec.options.prune && bundle.is(SYNCED))
}

/// The other Bundles are read only if there is a leftover.
async fn neighbours(context: &Context<'_>, objects: &[Tracked]) -> anyhow::Result<Vec<Neighbour>> {
    if objects.is_empty() {
        return Ok(Vec::new());
    }
    let keys: Vec<&ObjectKey> = objects.iter().map(|object| &object.key).collect();
    context.others.neighbours(&context.reader, &keys, |gvk| context.kinds.is_cluster_scoped(gvk)).await
}

/// Finds the other Bundles that do not count for an object, since their ServiceAccount may not write it.
async fn check_permissions(
    context: &Context<'_>,
    pruning: &Pruning<'_>,
    objects: &mut [Tracked],
) -> anyhow::Result<()> {
    let mut accounts: HashMap<BundleId, DryRuns> = HashMap::new();
    for object in objects {
        let Served::Yes(kind) = context.kinds.served(&object.key.at_version("")) else { continue };
        while let Some(other) = pruning.bundle_to_check(object)
            && let Some(account) = context.others.service_account(&other)
        {
            if !accounts.contains_key(&other) {
                accounts.insert(other.clone(), DryRuns::new(context.reader.cluster, &other.namespace, account).await?);
            }
            let reply = accounts[&other].may_write(&object.key, &kind.resource).await;
            let what = format!("what the ServiceAccount of the Bundle {other} may write");
            if context.reader.seen(reply, Loss::Certainty, what)? != Some(false) {
                break;
            }
            object.denied.push(other);
        }
    }
    Ok(())
}
