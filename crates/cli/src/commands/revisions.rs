//! Stores and removes the Secrets that hold revisions.

use std::collections::HashSet;

use anyhow::Context;
use futures::{StreamExt, TryStreamExt, stream};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use trueup_client::{Bundle, Handle, MANAGER};
use trueup_core::bundle::{API_VERSION, KIND};
use trueup_core::kubernetes::object::{Document, annotation, items, text};
use trueup_core::model::revision::{BUNDLE_ANNOTATION, SECRET_TYPE, Upload};
use trueup_runtime::cluster::{Request, Url};

/// A younger Secret that no revision names may belong to an apply that is still under way.
const ABANDONED_AFTER: SignedDuration = SignedDuration::from_hours(1);
const AT_ONCE: usize = 4;

/// Lets the garbage collector delete a Secret along with its Bundle.
fn owners(bundle: &Bundle) -> Value {
    json!([{"apiVersion": API_VERSION, "kind": KIND, "name": bundle.metadata.name, "uid": bundle.metadata.uid}])
}

pub async fn store(handle: &Handle, upload: &Upload, owner: Option<&Bundle>) -> anyhow::Result<()> {
    let create = |secret: &Value| {
        let mut secret = secret.clone();
        secret["metadata"]["ownerReferences"] = json!(owner.map(owners));
        handle.cluster.send(
            Request::create(Url::secrets(&handle.namespace), Document::new(&secret)).manager(MANAGER).metadata_only(),
        )
    };
    let stored = stream::iter(&upload.secrets).map(create).buffer_unordered(AT_ONCE).try_collect::<Vec<_>>().await;
    stored.map(drop).with_context(|| {
        format!("cannot store the revision, which takes the right to create Secrets in {}", handle.namespace)
    })
}

/// Ties Secrets that were stored before their Bundle existed to it.
pub async fn adopt(handle: &Handle, secrets: &[String], owner: &Bundle) -> anyhow::Result<()> {
    for name in secrets {
        let patch = json!({"metadata": {"ownerReferences": owners(owner)}});
        handle
            .cluster
            .send(
                Request::merge_patch(Url::secrets(&handle.namespace).join(name), &patch)
                    .manager(MANAGER)
                    .metadata_only(),
            )
            .await?;
    }
    Ok(())
}

pub async fn remove(handle: &Handle, secrets: &[String]) {
    let delete =
        |name: &String| handle.cluster.send(Request::delete(Url::secrets(&handle.namespace).join(name), json!({})));
    stream::iter(secrets).map(delete).buffer_unordered(AT_ONCE).for_each(async |_| {}).await;
}

/// Removes the Secrets that the change from `before` to `after` has pushed out, and any that an interrupted apply left.
pub async fn clean_up(handle: &Handle, before: Option<&Bundle>, after: &Bundle) -> anyhow::Result<()> {
    let named = |bundle: Option<&Bundle>| -> HashSet<String> {
        let packed = bundle.and_then(|bundle| bundle.spec.packed.as_ref());
        packed.into_iter().flat_map(|packed| packed.revisions()).flat_map(|revision| revision.secrets.clone()).collect()
    };
    let (before, kept) = (named(before), named(Some(after)));
    // Going by a list of real revisions, and not by the Bundle's word, no other Secret can be deleted here.
    let listing = Request::get(Url::secrets(&handle.namespace))
        .with("fieldSelector", format!("type={SECRET_TYPE}"))
        .metadata_list();
    let stored = handle.cluster.json(listing).await?;
    let is_unused = |secret: &&Value| {
        let name = text(&secret["metadata"]["name"]);
        let created = text(&secret["metadata"]["creationTimestamp"]).parse::<Timestamp>();
        let is_abandoned = created.is_ok_and(|created| Timestamp::now().duration_since(created) > ABANDONED_AFTER);
        annotation(secret, BUNDLE_ANNOTATION) == Some(&handle.name)
            && !kept.contains(name)
            && (before.contains(name) || is_abandoned)
    };
    let unused: Vec<String> = items(&stored["items"])
        .iter()
        .filter(is_unused)
        .map(|secret| text(&secret["metadata"]["name"]).into())
        .collect();
    remove(handle, &unused).await;
    Ok(())
}
