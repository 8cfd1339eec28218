//! An object as the cluster holds it.

use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};

use crate::diff::{Owners, Path};
use crate::kubernetes::object::{Document, Gvk, ObjectKey, annotation, as_map, items, map_at, text};
use crate::model::seal::SealingKey;
use crate::model::tracking::{self, Tracking};

/// The annotation in which kubectl repeats the whole object, Secret values included.
pub const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// One version of an object, as it goes on the bus.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Snapshot {
    pub resource_version: String,
    /// Normalized and sealed.
    pub object: Document,
}

/// Gives an object from the API server the one form that the rest of trueup sees.
pub fn normalize(object: &mut Value, gvk: &Gvk) {
    let fields = as_map(object);
    // The items of a list arrive without these.
    fields.insert("apiVersion".into(), gvk.api_version().into());
    fields.insert("kind".into(), gvk.kind.as_str().into());
    let status = fields.entry("status").or_insert(Value::Null);
    if status.is_null() || *status == "" || *status == json!([]) {
        *status = Value::Object(Map::new());
    }
    if let Some(annotations) = object.pointer_mut("/metadata/annotations").and_then(Value::as_object_mut) {
        annotations.remove(LAST_APPLIED);
    }
}

/// An object from the API server in the form in which it may go on the bus.
pub fn for_bus(json: &[u8], gvk: &Gvk, sealing: &SealingKey) -> serde_json::Result<Snapshot> {
    let mut object = serde_json::from_slice(json)?;
    normalize(&mut object, gvk);
    sealing.seal(&ObjectKey::of(&object), &mut object);
    Ok(Snapshot {
        resource_version: text(&object["metadata"]["resourceVersion"]).into(),
        object: Document::new(&object),
    })
}

/// Fields that have drifted, each with the manager that changed it if that is known.
pub type Drift = Vec<(Path, Option<String>)>;

/// A normalized object, with the ownership of its fields worked out.
#[derive(Debug, Clone)]
pub struct Live {
    /// The object without its `managedFields`.
    pub object: Value,
    pub owners: Owners,
    /// Absent when the annotation is a copy of another object's, or was written by someone other than trueup.
    pub tracking: Option<Tracking>,
}

impl Live {
    pub fn new(mut object: Value) -> Self {
        let owners = Owners::parse(&map_at(&mut object, &["metadata"]).remove("managedFields").unwrap_or_default());
        let tracking = match annotation(&object, tracking::ANNOTATION) {
            Some(annotation) if !owners.only_others_wrote_annotation(tracking::ANNOTATION) => {
                Tracking::parse(annotation, &ObjectKey::of(&object))
            }
            _ => None,
        };
        Self { object, owners, tracking }
    }

    pub fn parse(document: &Document) -> serde_json::Result<Self> {
        document.parse().map(Self::new)
    }

    /// The object as a Bundle sees it that supersedes these field managers.
    pub fn superseding(mut self, managers: &[String]) -> Self {
        self.owners.supersede(managers);
        self
    }

    pub fn uid(&self) -> &str {
        text(&self.object["metadata"]["uid"])
    }

    pub fn resource_version(&self) -> &str {
        text(&self.object["metadata"]["resourceVersion"])
    }

    /// It changes with everything but the status, and what the server changes along with a status.
    pub fn fingerprint(&self) -> String {
        fn except<'a>(map: &'a Value, names: [&str; 2]) -> Vec<(&'a String, &'a Value)> {
            map.as_object().into_iter().flatten().filter(|(name, _)| !names.contains(&name.as_str())).collect()
        }
        let content = except(&self.object, ["metadata", "status"]);
        let metadata = except(&self.object["metadata"], ["resourceVersion", "generation"]);
        hex::encode(Sha256::digest(Document::new(&(content, metadata)).0))
    }

    /// The fields that a write has changed, apart from the tracking and what the server changes by itself.
    pub fn changed_in(&self, reply: &Self) -> Vec<Path> {
        let comparable = |live: &Self| {
            let mut object = live.object.clone();
            as_map(&mut object).remove("status");
            map_at(&mut object, &["metadata", "annotations"]).remove(tracking::ANNOTATION);
            map_at(&mut object, &["metadata"]).retain(|field, _| field != "resourceVersion" && field != "generation");
            object
        };
        crate::diff::changes(&comparable(self), &comparable(reply)).into_iter().map(|change| change.path).collect()
    }

    pub fn is_terminating(&self) -> bool {
        self.object["metadata"]["deletionTimestamp"].is_string()
    }

    pub fn tracked_by(&self, bundle_uid: &str) -> Option<&Tracking> {
        self.tracking.as_ref().filter(|tracking| tracking.uid == bundle_uid)
    }

    /// The digest in its tracking annotation, whoever wrote that.
    pub fn claimed_digest(&self) -> Option<String> {
        let annotation = annotation(&self.object, tracking::ANNOTATION)?;
        Some(Tracking::parse(annotation, &ObjectKey::of(&self.object))?.digest)
    }

    /// Flux's helm-controller counts.
    pub fn was_written_by_helm(&self) -> bool {
        self.owners.iter().any(|owner| ["helm", "helm-controller"].contains(&owner.manager.as_str()))
            || annotation(&self.object, "meta.helm.sh/release-name").is_some()
    }

    pub fn trueup_owns(&self, path: &Path) -> bool {
        self.owners.owning(&self.object, path).iter().any(|owner| owner.is_trueup())
    }

    /// The owner that controls the object, unless it is one that trueup has set, or the Bundle itself.
    pub fn foreign_controller(&self, bundle_uid: &str) -> Option<String> {
        let mut references = items(&self.object["metadata"]["ownerReferences"]).iter();
        let controller = references.find(|reference| reference["controller"] == true)?;
        let uid = text(&controller["uid"]);
        let path = Path::of(["metadata", "ownerReferences", &format!("uid={uid}"), "controller"]);
        if uid == bundle_uid || self.trueup_owns(&path) {
            return None;
        }
        Some(format!("{} {}", text(&controller["kind"]), text(&controller["name"])))
    }

    /// Finds the field manager that last wrote each path.
    pub fn blame(&self, paths: impl IntoIterator<Item = Path>) -> Drift {
        paths
            .into_iter()
            .map(|path| (path.clone(), self.owners.last_writer(&self.object, &path).map(Into::into)))
            .collect()
    }

    /// Why no manager is known for any of this object's drift, if none is.
    pub fn explain_untraced(&self, drift: &Drift) -> Option<String> {
        if drift.iter().any(|(_, manager)| manager.is_some()) {
            return None;
        }
        let (path, _) = drift.first()?;
        let change = match path.get(&self.object) {
            Some(value) if value == 0 && path.steps().last().is_some_and(|field| field.ends_with("eplicas")) => {
                "scaling to zero, which the scale subresource sends as a removal"
            }
            Some(Value::Array(_)) => "a reordering",
            Some(_) => "a reset to a default",
            None => "a removal",
        };
        Some(format!("{change}, for which the API server records no manager"))
    }

    /// The patch that turns this very version of this very object into `target`, and that fails on any other.
    ///
    /// The server takes a replaced uid and resourceVersion as preconditions, and answers 409 where a `test` would give 422.
    pub fn patch_to(&self, target: &Value) -> Value {
        let guards = [("uid", self.uid()), ("resourceVersion", self.resource_version())]
            .map(|(field, value)| json!({"op": "replace", "path": format!("/metadata/{field}"), "value": value}));
        crate::diff::patch(&self.object, target).0.iter().map(|operation| json!(operation)).chain(guards).collect()
    }

    /// The patch that puts every entry of `managedFields` under the version in which the object was read.
    pub fn version_migrating_patch(&self) -> Value {
        let mut target = self.object.clone();
        let entries = self.owners.under_version(text(&self.object["apiVersion"]));
        map_at(&mut target, &["metadata"]).insert("managedFields".into(), entries);
        self.patch_to(&target)
    }

    /// The patch that puts trueup's fields under another manager's name, so that no later apply removes them.
    pub fn disowning_patch(&self) -> Value {
        let mut target = self.object.clone();
        map_at(&mut target, &["metadata", "annotations"]).remove(tracking::ANNOTATION);
        if self.object["metadata"]["annotations"].is_null() {
            map_at(&mut target, &["metadata"]).remove("annotations");
        }
        if self.owners.include_trueup() {
            map_at(&mut target, &["metadata"]).insert("managedFields".into(), self.owners.disowned());
        }
        self.patch_to(&target)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_missing_null_or_empty_status_becomes_an_empty_object() {
        for mut object in [json!({}), json!({"status": null}), json!({"status": {}}), json!({"status": ""})] {
            normalize(&mut object, &Gvk::new("example.com/v1", "Pipeline"));
            assert_eq!(object, json!({"apiVersion": "example.com/v1", "kind": "Pipeline", "status": {}}));
        }
    }
}
