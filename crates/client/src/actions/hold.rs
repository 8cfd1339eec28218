//! Stops the writes to one object for a while.

use anyhow::{Context, ensure};
use jiff::Timestamp;
use serde_json::{Value, json};
use trueup_core::bundle::Hold;
use trueup_core::kubernetes::object::{ObjectKey, annotation, items};
use trueup_core::model::tracking::{self, Tracking};
use trueup_runtime::cluster::{Cluster, Url};

use trueup_core::model::spec_patch;

use crate::{Bundle, Handle, kinds};

/// An object, and the Bundle that manages it.
pub struct HoldTarget {
    pub object: ObjectKey,
    /// The kind as the hold names it, with its group if the user gave one.
    pub kind: String,
    pub handle: Handle,
    /// The uid that the object's tracking names. A later Bundle of the same name does not manage the object.
    pub bundle_uid: Option<String>,
}

impl HoldTarget {
    /// `kind` is spelt as for kubectl. `bundle` is `[NAMESPACE/]NAME`; without it, the object's tracking names it.
    pub async fn find(
        cluster: Cluster,
        namespace: &str,
        kind: &str,
        name: &str,
        bundle: Option<&str>,
    ) -> anyhow::Result<Self> {
        let resource = kinds::resolve(&cluster, kind).await?;
        let resource =
            resource.with_context(|| format!("the cluster has no kind {kind}; `kubectl api-resources` lists them"))?;
        let object = resource.gvk.key(if resource.namespaced { namespace } else { "" }, name);
        let kind = kinds::name_like(kind, &resource.gvk.group_kind());
        if let Some(bundle) = bundle {
            return Ok(Self { object, kind, handle: handle_of(cluster, namespace, bundle), bundle_uid: None });
        }
        let live = cluster.find(Url::of(&resource, namespace).join(name)).await?;
        let live = live.with_context(|| {
            format!("there is no {object}; give its namespace with -n, or name its Bundle with --bundle")
        })?;
        let tracking = annotation(&live, tracking::ANNOTATION).and_then(|text| Tracking::parse(text, &object));
        let tracking = tracking.with_context(|| unmanaged(&object))?;
        Ok(Self {
            object,
            kind,
            handle: handle_of(cluster, namespace, &tracking.bundle),
            bundle_uid: Some(tracking.uid),
        })
    }
}

fn handle_of(cluster: Cluster, default_namespace: &str, bundle: &str) -> Handle {
    let (namespace, name) = bundle.split_once('/').unwrap_or((default_namespace, bundle));
    Handle { cluster, namespace: namespace.into(), name: name.into() }
}

fn unmanaged(object: &ObjectKey) -> String {
    format!("no Bundle has {object}, so trueup does not write to it")
}

/// Holds the object until the given time, in place of any hold that it has.
pub async fn hold(target: &HoldTarget, until: Timestamp) -> anyhow::Result<Bundle> {
    let ObjectKey { name, namespace, .. } = target.object.clone();
    let namespace = if namespace.is_empty() { None } else { Some(namespace) };
    replace_holds(target, Some(Hold { kind: target.kind.clone(), name, namespace, until })).await
}

pub async fn end_hold(target: &HoldTarget) -> anyhow::Result<Bundle> {
    replace_holds(target, None).await
}

async fn replace_holds(target: &HoldTarget, new: Option<Hold>) -> anyhow::Result<Bundle> {
    let now = Timestamp::now();
    let spec_patch = |bundle: &Bundle| {
        ensure!(target.bundle_uid.as_ref().is_none_or(|uid| *uid == bundle.metadata.uid), unmanaged(&target.object));
        holds_patch(bundle, &target.object, new.clone(), now)
    };
    target.handle.update(spec_patch).await
}

/// Drops the holds that have ended and those on `object`, and adds `new`.
fn holds_patch(bundle: &Bundle, object: &ObjectKey, new: Option<Hold>, now: Timestamp) -> anyhow::Result<Value> {
    let mut holds = bundle.spec.options.holds.clone();
    holds.retain(|hold| hold.until > now && !hold.covers(object));
    holds.extend(new);
    Ok(json!({"holds": spec_patch::list(items(&bundle.stored_spec()?["holds"]), &holds)}))
}

#[cfg(test)]
mod tests {
    use trueup_core::kubernetes::object::Gvk;

    use super::*;
    use crate::bundle::tests::bundle;

    #[test]
    fn the_holds_on_other_objects_keep_their_unknown_fields() {
        let stored = |name: &str, until: &str| json!({"kind": "Job", "name": name, "until": until, "ticket": 7});
        let other = stored("other", "2031-01-01T01:00:00+01:00");
        let holds = json!([stored("ended", "2020-01-01T00:00:00Z"), other, stored("this", "2031-01-01T00:00:00Z")]);
        let bundle = bundle(json!({"holds": holds}), Value::Null);
        let object = Gvk::new("batch/v1", "Job").key("shop", "this");
        let now = "2030-01-01T00:00:00Z".parse().unwrap();
        assert_eq!(holds_patch(&bundle, &object, None, now).unwrap(), json!({"holds": [other]}));
    }
}
