//! A Bundle as it was read from the cluster.

use anyhow::Context;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Map, Value, json};
use trueup_core::bundle::rollout_status::Rollout;
use trueup_core::bundle::{
    BundleStatus, DeletionPolicy, Mode, ObjectStatus, Options, Packed, ROLLED_OUT, Revision, RolloutReason, SYNCED,
    Source, SyncReason, read_options,
};
use trueup_core::kubernetes::object::{Document, as_map};
use trueup_core::model::bundle_id::BundleId;
use trueup_core::model::origins::Origins;
use trueup_core::source::state::Stored;
use trueup_runtime::cluster::Item;

pub(crate) const UNREADABLE: &str = "a Bundle cannot be read; look at it with `kubectl get bundles.trueup.dev`";

#[derive(Debug, Clone)]
pub struct Bundle {
    pub metadata: Metadata,
    pub spec: Spec,
    pub status: BundleStatus,
    /// All of it as stored, with its inline objects and the fields that this version does not know.
    stored: Item,
}

#[derive(Debug, Clone)]
pub struct Metadata {
    pub namespace: String,
    pub name: String,
    pub uid: String,
    pub generation: i64,
    pub resource_version: String,
    pub creation_timestamp: Timestamp,
    pub is_deleting: bool,
}

/// A spec without its inline objects, which may be large and are parsed only when they are needed.
#[derive(Debug, Clone)]
pub struct Spec {
    pub options: Options,
    pub packed: Option<Packed>,
    pub source: Option<Source>,
}

/// Why deleting a Bundle deletes none of its objects.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Orphaning {
    Asked,
    Suspended,
    Observing,
    /// The services do not act on its spec.
    Refused,
}

impl std::fmt::Display for Orphaning {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::Asked => "the Bundle was to leave its objects as orphans",
            Self::Suspended => "the Bundle was suspended",
            Self::Observing => "the Bundle was in Observe mode",
            Self::Refused => "the Bundle had a spec that this version of trueup refuses",
        })
    }
}

impl Bundle {
    /// Fails if a field that this version knows is malformed.
    pub fn read(item: &Item) -> anyhow::Result<Self> {
        let (spec, status) = item.spec_and_status();
        let options = serde_json::from_str(spec).context(UNREADABLE)?;
        let content = serde_json::from_str(spec).context(UNREADABLE)?;
        let status: Option<BundleStatus> = serde_json::from_str(status).context(UNREADABLE)?;
        Ok(Self::new(item, options, content, status.unwrap_or_default()))
    }

    /// Takes a malformed part as empty, so that the Bundle can still be listed. Never base a write on the result.
    pub fn read_for_display(item: &Item) -> Self {
        let (spec, status) = item.spec_and_status();
        let options = serde_json::from_str(spec).unwrap_or_else(|_| read_mode_and_suspend(spec));
        let content = serde_json::from_str(spec).unwrap_or_default();
        Self::new(item, options, content, serde_json::from_str(status).unwrap_or_default())
    }

    fn new(item: &Item, options: Options, Content { packed, source }: Content, status: BundleStatus) -> Self {
        let spec = Spec { options: if source.is_some() { options.with_source() } else { options }, packed, source };
        let BundleId { namespace, name, uid } = item.bundle_id();
        let created = item.metadata.creation_timestamp.as_deref().and_then(|time| time.parse().ok());
        let metadata = Metadata {
            namespace,
            name,
            uid,
            generation: item.metadata.generation,
            resource_version: item.metadata.resource_version.clone(),
            creation_timestamp: created.unwrap_or_default(),
            is_deleting: item.is_deleting(),
        };
        Self { metadata, spec, status, stored: item.clone() }
    }

    pub fn id(&self) -> BundleId {
        self.stored.bundle_id()
    }

    /// The current revision. A Bundle that lists its objects inline has none.
    pub fn revision(&self) -> Option<&Revision> {
        self.spec.packed.as_ref().map(|packed| &packed.current)
    }

    /// Whether the status describes the spec as it is now.
    pub fn is_observed(&self) -> bool {
        self.status.observed_generation == self.metadata.generation
    }

    /// The rollout that the status describes.
    pub fn rollout(&self) -> Option<&Rollout> {
        self.status.rollouts()?.current.as_ref()
    }

    /// Whether the services have decided whether the rollout of the spec as it is now may go on.
    pub fn is_checked(&self) -> bool {
        let is_checking =
            self.status.condition(ROLLED_OUT).is_some_and(|it| it.reason == RolloutReason::Checking.name());
        self.is_observed() && !is_checking
    }

    pub fn sync_reason(&self) -> Option<SyncReason> {
        SyncReason::named(&self.status.condition(SYNCED)?.reason)
    }

    pub fn held_objects(&self) -> impl Iterator<Item = &ObjectStatus> {
        self.status.objects.iter().filter(|listed| listed.sync == SyncReason::Held)
    }

    pub fn origins(&self) -> Origins {
        Origins::read(self.stored.origins())
    }

    /// All that is stored of its source.
    pub fn followed(&self) -> Option<Stored> {
        Some(self.followed_as(self.spec.source.as_ref()?))
    }

    pub fn followed_as(&self, source: &Source) -> Stored {
        Stored::new(source, self.spec.packed.clone(), self.stored.source_annotations())
    }

    /// The trace that its author has started for this very generation.
    pub fn traceparent(&self) -> Option<&str> {
        self.stored.traceparent()
    }

    /// The value of its annotation `trueup.dev/refresh`.
    pub fn refresh(&self) -> Option<&str> {
        self.stored.refresh()
    }

    /// The last request to refresh it, unless the status has answered that.
    pub fn pending_refresh(&self) -> Option<&str> {
        self.stored.refresh().filter(|asked| self.status.refreshed.as_deref() != Some(asked))
    }

    /// Whether it is so near the 1.5 MiB which the cluster stores that even a short status may not fit.
    pub fn is_nearly_full(&self) -> bool {
        self.stored.spec_and_status().0.len() > 1530 << 10
    }

    /// Whether a condition is true of the spec as it is now.
    pub fn is(&self, condition: &str) -> bool {
        self.status.is(condition, self.metadata.generation)
    }

    pub fn orphaning(&self) -> Option<Orphaning> {
        let options = &self.spec.options;
        if options.deletion_policy == DeletionPolicy::Orphan || self.status.orphaning {
            Some(Orphaning::Asked)
        } else if options.suspend {
            Some(Orphaning::Suspended)
        } else if options.mode == Mode::Observe {
            Some(Orphaning::Observing)
        } else if read_options(self.stored.spec_and_status().0).is_err() {
            Some(Orphaning::Refused)
        } else {
            None
        }
    }

    /// The Bundle as JSON for a user, with all of its status. It leaves out the objects, which may be Secrets.
    pub fn summary(&self) -> Value {
        let mut status = json!(self.status);
        if let Ok(stored) = serde_json::from_str::<Map<String, Value>>(self.stored.spec_and_status().1) {
            as_map(&mut status).extend(stored);
        }
        let mut summary = json!({
            "namespace": self.metadata.namespace,
            "name": self.metadata.name,
            "generation": self.metadata.generation,
            "revision": self.revision().map(|current| current.revision),
            "options": self.spec.options,
            "status": status,
        });
        if let Some(source) = self.source_description() {
            summary["source"] = source.into();
        }
        summary
    }

    /// Its repository, reference and path, with nothing that may be secret.
    pub fn source_description(&self) -> Option<String> {
        self.spec.source.as_ref().map(crate::source::describe)
    }

    pub(crate) fn stored(&self) -> Value {
        Document(self.stored.json.clone()).parse().unwrap_or_default()
    }

    /// The spec with the fields that this version does not know.
    pub(crate) fn stored_spec(&self) -> anyhow::Result<Value> {
        serde_json::from_str(self.stored.spec_and_status().0).context(UNREADABLE)
    }

    pub(crate) fn inline_objects(&self) -> anyhow::Result<Vec<Document>> {
        let spec = self.stored_spec()?;
        Ok(spec["resources"].as_array().into_iter().flatten().map(Document::new).collect())
    }
}

/// The parts of a spec that say where its objects are.
#[derive(Default, Deserialize)]
struct Content {
    packed: Option<Packed>,
    source: Option<Source>,
}

fn read_mode_and_suspend(spec: &str) -> Options {
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Part {
        mode: Option<Mode>,
        suspend: bool,
    }
    let part: Part = serde_json::from_str(spec).unwrap_or_default();
    let mut options = Options::default();
    options.mode = part.mode.unwrap_or(options.mode);
    options.suspend = part.suspend;
    options
}

#[cfg(test)]
pub(crate) mod tests {
    use super::*;

    fn item(spec: Value, status: Value) -> Item {
        let metadata = json!({"namespace": "shop", "name": "web", "uid": "1", "generation": 2});
        Item::new(Document::new(&json!({"metadata": metadata, "spec": spec, "status": status})).0).unwrap()
    }

    /// A Bundle of generation 2.
    pub fn bundle(spec: Value, status: Value) -> Bundle {
        Bundle::read(&item(spec, status)).unwrap()
    }

    #[test]
    fn the_summary_has_all_of_a_newer_status_and_no_objects() {
        let status = json!({
            "observedGeneration": 2,
            "counts": {"objects": 1, "synced": 0, "healthy": 0, "quarantined": 1},
            "objects": [{"kind": "Job", "name": "a", "sync": "Quarantined"}],
            "jobs": [{"kind": "Job", "name": "a", "digest": "d", "health": "Flapping"}],
            "fleet": {"cluster": "abc"},
        });
        let summary = bundle(json!({"resources": [{"data": "hunter2"}]}), status.clone()).summary();
        for (field, stored) in status.as_object().unwrap() {
            assert_eq!(&summary["status"][field], stored);
        }
        assert_eq!(summary["status"]["repairs"], json!({"count": 0}));
        assert!(!summary.to_string().contains("hunter2"));
    }

    #[test]
    fn a_malformed_bundle_can_only_be_displayed() {
        let item = item(json!({"mode": "Observe", "holds": [{"until": "soon"}]}), json!({"observedGeneration": 2}));
        assert!(Bundle::read(&item).is_err());
        let shown = Bundle::read_for_display(&item);
        assert_eq!(shown.spec.options.mode, Mode::Observe);
        assert!(shown.is_observed());
    }
}
