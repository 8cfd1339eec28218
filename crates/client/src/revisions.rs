//! A Bundle's revisions, and the Secrets that hold them.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow, bail};
use futures::{StreamExt, TryStreamExt, stream};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use trueup_core::bundle::rollout_status::Ending;
use trueup_core::bundle::{API_VERSION, KIND, Packed, Revision};
use trueup_core::kubernetes::object::{Document, annotation, items, text};
use trueup_core::model::revision::{BUNDLE_ANNOTATION, SECRET_TYPE, Upload, part_of};
use trueup_runtime::cluster::{Error, Request, Url};

use crate::{Bundle, Handle, MANAGER, Warning};

/// A younger Secret that no revision names may belong to an apply that is still under way.
const ABANDONED_AFTER: SignedDuration = SignedDuration::from_hours(1);
const AT_ONCE: usize = 4;
/// How long a quota may take to count Secrets as deleted.
const QUOTA_LAG: Duration = Duration::from_secs(10);

/// The objects of a revision, or how its Secrets are damaged.
pub type Objects = Result<Vec<Document>, String>;

/// The revisions that a Bundle keeps. Fails for one that lists its objects inline.
pub fn history(bundle: &Bundle) -> anyhow::Result<&Packed> {
    bundle.spec.packed.as_ref().with_context(|| match bundle.spec.source {
        Some(_) => format!("the source of {} has given no revision yet; `trueup status` says why", bundle.id()),
        None => format!("the Bundle {} lists its objects inline; only `trueup apply` keeps revisions", bundle.id()),
    })
}

pub fn find(bundle: &Bundle, number: u64) -> anyhow::Result<&Revision> {
    history(bundle)?.revisions().find(|kept| kept.revision == number).with_context(|| {
        let name = &bundle.metadata.name;
        format!("{} has no revision {number}; `trueup history {name}` lists those that are kept", bundle.id())
    })
}

/// How the rollout of a revision has ended, where the status says.
pub fn ending(bundle: &Bundle, number: u64) -> Option<Ending> {
    bundle.status.rollouts()?.ending_of(number)
}

/// The objects of the revision `number` or, without one, what the Bundle declares now.
pub async fn objects_of(handle: &Handle, bundle: &Bundle, number: Option<u64>) -> anyhow::Result<Vec<Document>> {
    match number {
        Some(number) => {
            read(handle, find(bundle, number)?).await?.map_err(|why| anyhow!("revision {number} cannot be read: {why}"))
        }
        None => {
            if bundle.spec.source.is_some() {
                history(bundle)?;
            }
            read_current(handle, bundle).await?.map_err(|why| anyhow!("what {handle} declares cannot be read: {why}"))
        }
    }
}

/// What the Bundle declares now, inline or in its current revision.
pub async fn read_current(handle: &Handle, bundle: &Bundle) -> anyhow::Result<Objects> {
    match bundle.revision() {
        Some(revision) => read(handle, revision).await,
        None => Ok(Ok(bundle.inline_objects()?)),
    }
}

pub async fn read(handle: &Handle, revision: &Revision) -> anyhow::Result<Objects> {
    let read = handle.cluster.read_revision(&handle.namespace, &handle.name, revision).await;
    read.with_context(|| format!("cannot read revision {} of {handle}, which is kept in Secrets", revision.revision))
}

/// Lets the garbage collector delete a Secret along with its Bundle.
fn owner_references(bundle: &Bundle) -> Value {
    json!([{"apiVersion": API_VERSION, "kind": KIND, "name": bundle.metadata.name, "uid": bundle.metadata.uid}])
}

/// Stores a revision. Where a quota is full, the Bundle's oldest revisions make room for it.
pub(crate) async fn store(
    handle: &Handle,
    upload: &Upload,
    owner: Option<&Bundle>,
    warnings: &mut Vec<Warning>,
) -> anyhow::Result<()> {
    let mut room_made_at = None;
    loop {
        let Err(error) = create_secrets(handle, upload, owner).await else { return Ok(()) };
        let refusal = error.to_api_error(true);
        let namespace = &handle.namespace;
        let (Some(quota), Some(amounts)) = (refusal.sources().next(), refusal.exceeded_quota()) else {
            if refusal.is_rbac_denial() {
                bail!(
                    "cannot store the revision, which needs the RBAC permission to create Secrets in {namespace}: {error}"
                );
            }
            bail!("cannot store the revision, which is kept in Secrets in {namespace}: {error}");
        };
        if room_made_at.is_none()
            && let Some(count) = drop_oldest(handle, owner, upload.secrets.len()).await?
        {
            warnings.push(Warning::RevisionsDropped { count, quota: quota.into() });
            room_made_at = Some(Instant::now());
        }
        if room_made_at.is_none_or(|time: Instant| time.elapsed() > QUOTA_LAG) {
            bail!(
                "cannot store the revision, since the quota {quota} in {namespace} allows no more Secrets ({amounts}); \
                 raise it, or delete Secrets that are not needed"
            );
        }
        tokio::time::sleep(Duration::from_millis(500)).await;
    }
}

/// Drops as few of the oldest revisions as free `needed` Secrets, and says how many. If all would not, it drops none.
async fn drop_oldest(handle: &Handle, bundle: Option<&Bundle>, needed: usize) -> anyhow::Result<Option<usize>> {
    let Some(packed) = bundle.and_then(|bundle| bundle.spec.packed.as_ref()) else { return Ok(None) };
    let in_use = bundle.and_then(|bundle| bundle.status.rollouts()).map(|it| it.needed_revisions()).unwrap_or_default();
    let spare: Vec<u64> =
        packed.earlier.iter().rev().map(|kept| kept.revision).filter(|it| !in_use.contains(it)).collect();
    // A rollback shares the Secrets of the revision that it restores.
    let secrets_without = |dropped: &[u64]| {
        let kept = packed.revisions().filter(|kept| !dropped.contains(&kept.revision));
        kept.flat_map(|kept| &kept.secrets).collect::<HashSet<_>>().len()
    };
    let mut choices = (1..=spare.len()).map(|count| &spare[..count]);
    let Some(dropped) = choices.find(|dropped| secrets_without(&[]) - secrets_without(dropped) >= needed) else {
        return Ok(None);
    };
    let trimmed = handle.update(|bundle| {
        let spec = bundle.stored_spec()?;
        let is_kept = |revision: &&Value| !dropped.iter().any(|number| revision["revision"] == *number);
        Ok(json!({"packed": {"earlier": items(&spec["packed"]["earlier"]).iter().filter(is_kept).collect::<Vec<_>>()}}))
    });
    delete_unused_secrets(handle, bundle, &trimmed.await?).await?;
    Ok(Some(dropped.len()))
}

/// Creates all Secrets of a revision. If one fails, the others are deleted again.
async fn create_secrets(handle: &Handle, upload: &Upload, owner: Option<&Bundle>) -> Result<(), Error> {
    let create = |index: usize| {
        let mut secret = upload.secrets[index].clone();
        secret["metadata"]["ownerReferences"] = json!(owner.map(owner_references));
        let request = Request::create(Url::secrets(&handle.namespace), Document::new(&secret));
        handle.cluster.send(request.manager(MANAGER).metadata_only())
    };
    let creates = stream::iter(0..upload.secrets.len()).map(create).buffer_unordered(AT_ONCE);
    if let Err(error) = creates.try_collect::<Vec<_>>().await {
        delete_secrets(handle, upload.revision.secrets.clone()).await;
        return Err(error);
    }
    Ok(())
}

/// Gives an owner to Secrets that were created before their Bundle.
pub(crate) async fn set_owner(handle: &Handle, secrets: &[String], owner: &Bundle) -> anyhow::Result<()> {
    let patch = json!({"metadata": {"ownerReferences": owner_references(owner)}});
    for name in secrets {
        let request = Request::merge_patch(Url::secrets(&handle.namespace).join(name), &patch);
        handle.cluster.send(request.manager(MANAGER).metadata_only()).await?;
    }
    Ok(())
}

/// A failure is ignored, since a later [`delete_unused_secrets`] finds what is left.
pub(crate) async fn delete_secrets(handle: &Handle, names: Vec<String>) {
    let delete =
        |name: String| handle.cluster.send(Request::delete(Url::secrets(&handle.namespace).join(&name), json!({})));
    let mut replies = stream::iter(names).map(delete).buffer_unordered(AT_ONCE);
    while replies.next().await.is_some() {}
}

/// Deletes the Secrets of revisions that `before` kept and `after` does not, and any that an interrupted apply left.
///
/// Those that stay and have no owner, as after a restore, are given one.
pub(crate) async fn delete_unused_secrets(
    handle: &Handle,
    before: Option<&Bundle>,
    after: &Bundle,
) -> anyhow::Result<()> {
    let used_before = before.map(secret_names).unwrap_or_default();
    let used_now = secret_names(after);
    // A Bundle could name any Secret. Only those that are listed here as its revisions are deleted.
    let listing = Request::get(Url::secrets(&handle.namespace))
        .with("fieldSelector", format!("type={SECRET_TYPE}"))
        .metadata_list();
    let stored = handle.cluster.json(listing).await?;
    let mut unused = Vec::new();
    let mut unowned = Vec::new();
    for secret in items(&stored["items"]) {
        let name = text(&secret["metadata"]["name"]);
        if annotation(secret, BUNDLE_ANNOTATION) != Some(&handle.name) {
            continue;
        }
        if used_now.contains(name) {
            if used_before.contains(name) && items(&secret["metadata"]["ownerReferences"]).is_empty() {
                unowned.push(name.to_owned());
            }
            continue;
        }
        let created = text(&secret["metadata"]["creationTimestamp"]).parse::<Timestamp>();
        let is_abandoned = created.is_ok_and(|created| Timestamp::now().duration_since(created) > ABANDONED_AFTER);
        if used_before.contains(name) || is_abandoned {
            unused.push(name.to_owned());
        }
    }
    delete_secrets(handle, unused).await;
    set_owner(handle, &unowned, after).await
}

/// Deletes only the Secrets of revisions that `before` kept and `after` does not. That takes no list.
pub(crate) async fn delete_dropped_secrets(handle: &Handle, before: &Bundle, after: &Bundle) -> anyhow::Result<()> {
    for name in secret_names(before).difference(&secret_names(after)) {
        // A Bundle could name any Secret.
        let secret = handle.cluster.find(Url::secrets(&handle.namespace).join(name)).await?;
        if secret.is_some_and(|secret| part_of(&secret, &handle.name).is_some()) {
            delete_secrets(handle, vec![name.clone()]).await;
        }
    }
    Ok(())
}

fn secret_names(bundle: &Bundle) -> HashSet<String> {
    bundle.spec.packed.iter().flat_map(Packed::revisions).flat_map(|revision| revision.secrets.clone()).collect()
}
