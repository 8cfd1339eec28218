//! An object from a list or a watch. Only its metadata is read, so no object's content can break the watch of its kind.

use bytes::Bytes;
use serde::Deserialize;
use serde_json::value::RawValue;
use trueup_core::events::action::Taken;
use trueup_core::model::bundle_id::BundleId;
use trueup_core::source::state;

/// One object, with the parts of its metadata that say whether it is worth parsing.
#[derive(Clone)]
pub struct Item {
    pub metadata: Metadata,
    pub json: Bytes,
}

impl std::fmt::Debug for Item {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.metadata.fmt(f)
    }
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Metadata {
    pub namespace: String,
    pub name: String,
    pub uid: String,
    pub resource_version: String,
    pub generation: i64,
    pub creation_timestamp: Option<String>,
    pub deletion_timestamp: Option<String>,
    pub finalizers: Option<Vec<String>>,
    annotations: Option<Annotations>,
    #[serde(rename = "continue")]
    pub(super) next_page: String,
}

#[derive(Debug, Clone, Deserialize)]
struct Annotations {
    #[serde(rename = "trueup.dev/tracking")]
    tracking: Option<String>,
    #[serde(rename = "trueup.dev/trace")]
    trace: Option<String>,
    #[serde(rename = "trueup.dev/refresh")]
    refresh: Option<String>,
    #[serde(rename = "trueup.dev/approved")]
    approved: Option<String>,
    #[serde(rename = "trueup.dev/origins")]
    origins: Option<String>,
    #[serde(rename = "trueup.dev/source")]
    source: Option<String>,
    #[serde(rename = "trueup.dev/pinned")]
    pinned: Option<String>,
    #[serde(rename = "trueup.dev/action")]
    action: Option<String>,
}

impl Item {
    pub fn new(json: Bytes) -> serde_json::Result<Self> {
        #[derive(Deserialize)]
        struct Head {
            metadata: Metadata,
        }
        Ok(Self { metadata: serde_json::from_slice::<Head>(&json)?.metadata, json })
    }

    /// Its spec and its status, each still text, so that one that is malformed spoils no other. A missing one is null.
    pub fn spec_and_status(&self) -> (&str, &str) {
        #[derive(Default, Deserialize)]
        struct Parts<'a> {
            #[serde(borrow)]
            spec: Option<&'a RawValue>,
            #[serde(borrow)]
            status: Option<&'a RawValue>,
        }
        let Parts { spec, status } = serde_json::from_slice(&self.json).unwrap_or_default();
        (spec.map_or("null", RawValue::get), status.map_or("null", RawValue::get))
    }

    pub fn tracking(&self) -> Option<&str> {
        self.metadata.annotations.as_ref()?.tracking.as_deref()
    }

    /// A Bundle's annotation `trueup.dev/refresh`.
    pub fn refresh(&self) -> Option<&str> {
        self.metadata.annotations.as_ref()?.refresh.as_deref()
    }

    /// A Bundle's annotation `trueup.dev/approved`.
    pub fn approved(&self) -> Option<&str> {
        self.metadata.annotations.as_ref()?.approved.as_deref()
    }

    /// A Bundle's annotation `trueup.dev/origins`.
    pub fn origins(&self) -> Option<&str> {
        self.metadata.annotations.as_ref()?.origins.as_deref()
    }

    /// The annotations that say how a Bundle's source stands.
    pub fn source_annotations(&self) -> state::Annotations<'_> {
        let Some(all) = &self.metadata.annotations else { return state::Annotations::default() };
        state::Annotations { record: all.source.as_deref(), pinned: all.pinned.as_deref(), origins: self.origins() }
    }

    /// The trace that a Bundle's author has started for this very generation.
    pub fn traceparent(&self) -> Option<&str> {
        let (generation, traceparent) = self.metadata.annotations.as_ref()?.trace.as_deref()?.split_once(' ')?;
        (generation.parse() == Ok(self.metadata.generation)).then_some(traceparent)
    }

    pub fn last_action(&self) -> Option<Taken> {
        Taken::read(self.metadata.annotations.as_ref()?.action.as_deref())
    }

    pub fn bundle_id(&self) -> BundleId {
        let Metadata { namespace, name, uid, .. } = &self.metadata;
        BundleId { namespace: namespace.clone(), name: name.clone(), uid: uid.clone() }
    }

    pub fn is_deleting(&self) -> bool {
        self.metadata.deletion_timestamp.is_some()
    }
}
