//! Reads a Bundle's spec and status from the text that the server has sent.

use std::hash::{BuildHasher, RandomState};

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;
use trueup_core::bundle::{self, BundleStatus, Options, Packed, read_options};
use trueup_core::index::StoredBundle;
use trueup_core::kubernetes::object::Document;
use trueup_core::source::state::{SourceState, Stored};
use trueup_runtime::cluster::Item;

/// Where a Bundle's spec says that its objects are.
pub enum Source {
    Inline(Vec<Document>),
    Packed(Packed),
    /// Why that cannot be told.
    Unknown(String),
}

impl Source {
    pub fn fingerprint(&self, hasher: &RandomState) -> u64 {
        match self {
            Self::Inline(entries) => hasher.hash_one(entries.iter().map(|entry| &entry.0).collect::<Vec<_>>()),
            Self::Packed(Packed { current, .. }) => {
                hasher.hash_one((&current.digest, &current.secrets, current.objects))
            }
            Self::Unknown(why) => hasher.hash_one(why),
        }
    }
}

/// The Bundle without its content, and where that is.
pub fn read(item: &Item) -> (StoredBundle, Source) {
    let (spec, status) = item.spec_and_status();
    let (options, source, followed) =
        read_spec(item, spec).unwrap_or_else(|why| (Options::inert(), Source::Unknown(why), None));
    let stored = StoredBundle {
        id: item.bundle_id(),
        generation: item.metadata.generation,
        deleting: item.is_deleting(),
        resource_version: item.metadata.resource_version.clone(),
        finalizers: item.metadata.finalizers.clone().unwrap_or_default(),
        refresh: item.refresh().map(Into::into),
        approved: item.approved().map(Into::into),
        source: followed.map(Box::new),
        options,
        revisions: if let Source::Packed(packed) = &source { Some(packed.into()) } else { None },
        status: read_status(status),
        content: None,
        earlier: Vec::new(),
    };
    (stored, source)
}

fn read_spec(item: &Item, spec: &str) -> Result<(Options, Source, Option<SourceState>), String> {
    #[derive(Deserialize)]
    struct Sources<'a> {
        #[serde(borrow)]
        resources: Option<Vec<&'a RawValue>>,
        packed: Option<Packed>,
        source: Option<bundle::Source>,
    }
    let malformed = |why: &str| format!("the spec cannot be read: {}; correct it", trueup_core::text::line(why, 200));
    let options = read_options(spec).map_err(|error| error.to_string())?;
    let sources: Sources = serde_json::from_str(spec).map_err(|error| malformed(&error.to_string()))?;
    let followed = (sources.source.as_ref())
        .map(|source| Stored::new(source, sources.packed.clone(), item.source_annotations()).state());
    let source = match sources {
        Sources { resources: Some(entries), packed: None, source: None } => {
            Source::Inline(entries.iter().map(|entry| Document(item.json.slice_ref(entry.get().as_bytes()))).collect())
        }
        Sources { resources: None, packed: Some(packed), .. } => Source::Packed(packed),
        // It does not declare nothing: a Bundle that has had inline resources keeps them.
        Sources { resources: None, packed: None, source: Some(_) } => {
            Source::Unknown("its source has not been fetched".into())
        }
        _ => return Err(malformed("it must have exactly one of resources and packed, or else source")),
    };
    Ok((options, source, followed))
}

/// Of a status that cannot be read, the parts that cannot be worked out again are kept if they can be.
fn read_status(json: &str) -> BundleStatus {
    if let Ok(status) = serde_json::from_str(json) {
        return status;
    }
    let parts: Value = serde_json::from_str(json).unwrap_or_default();
    let mut status = BundleStatus::default();
    status.kinds = Deserialize::deserialize(&parts["kinds"]).unwrap_or_default();
    status.jobs = Deserialize::deserialize(&parts["jobs"]).unwrap_or_default();
    status.rollout = Deserialize::deserialize(&parts["rollout"]).unwrap_or_default();
    status
}
