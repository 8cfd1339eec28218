//! Writes what the fetcher has found of a source, and never over something that it has not seen.

use anyhow::Context;
use serde_json::json;
use trueup_core::bundle::{Revision, SOURCE, Source};
use trueup_core::kubernetes::object::Document;
use trueup_core::model::revision::Upload;
use trueup_core::model::spec_patch;
use trueup_core::source::record::Record;
use trueup_core::text::some_of;

use crate::handle::{Change, cluster_error};
use crate::publish::overwritten_secrets;
use crate::{Bundle, Handle, origin, revisions};

const MANAGER: &str = "trueup-fetcher";
/// Every so many revisions, the Secrets that a crash has left behind are looked for.
const SWEEP_EVERY: u64 = 16;

/// All of a Bundle on which a write of the fetcher rests.
///
/// A poll that began after this was seen has found no older commit than the Bundle has. So while this is the same, a
/// write cannot put an older commit over a newer one, however many fetchers there are.
#[derive(Debug, Clone, PartialEq)]
pub struct Basis {
    uid: String,
    is_deleting: bool,
    source: Option<Source>,
    revision: Option<Revision>,
    record: Option<Record>,
    pinned: Option<String>,
    refresh: Option<String>,
}

impl Basis {
    pub fn of(bundle: &Bundle) -> Self {
        let (record, pinned) = bundle.followed().map(|it| (it.record, it.pinned)).unwrap_or_default();
        Self {
            uid: bundle.metadata.uid.clone(),
            is_deleting: bundle.metadata.is_deleting,
            source: bundle.spec.source.clone(),
            revision: bundle.revision().cloned(),
            record,
            pinned,
            refresh: bundle.refresh().map(Into::into),
        }
    }
}

pub enum Stored {
    Written {
        before: Box<Bundle>,
        after: Box<Bundle>,
    },
    /// The basis has changed, and nothing is written.
    Overtaken,
}

/// Writes the record, along with a new revision if there is one.
pub async fn store(handle: &Handle, seen: &Bundle, record: &Record, upload: Option<&Upload>) -> anyhow::Result<Stored> {
    if let Some(upload) = upload {
        revisions::store(handle, upload, Some(seen), &mut Vec::new()).await?;
    }
    let mut bundle = seen.clone();
    loop {
        let mut change = Change::from(json!({}));
        if let Some(upload) = upload {
            let commit = record.content.as_ref().context("a revision has no commit")?.commit.clone();
            let spec = spec_patch::next_revision(&bundle.stored_spec()?, &bundle.status, upload.revision.clone())?;
            change = origin::noted(&commit.into(), spec, Some(&bundle))?;
        }
        change.annotations[SOURCE] = serde_json::to_string(record)?.into();
        let request = handle.write_request(Some(&bundle), change).manager(MANAGER);
        let written = handle.send_write(Some(&bundle), request).await;
        if let Ok(Some(after)) = written {
            return Ok(Stored::Written { before: Box::new(bundle), after: Box::new(after) });
        }
        let now = handle.find().await?;
        if let Some(now) = now.as_ref().filter(|now| written.is_ok() && Basis::of(now) == Basis::of(seen)) {
            bundle = now.clone();
            continue;
        }
        let can_never_happen = written.is_ok() || written.as_ref().is_err_and(is_refusal);
        let mut kept = now.iter().flat_map(|now| &now.spec.packed).flat_map(|packed| packed.revisions());
        if let Some(Upload { revision, .. }) = upload
            && can_never_happen
            && !kept.any(|kept| kept.digest == revision.digest)
        {
            revisions::delete_secrets(handle, revision.secrets.clone()).await;
        }
        return written.map(|_| Stored::Overtaken);
    }
}

/// Any other write may have happened all the same, or may happen yet.
fn is_refusal(error: &anyhow::Error) -> bool {
    cluster_error(error).is_some_and(|error| matches!(error.code(), Some(400..500)))
}

impl Stored {
    /// Deletes the Secrets of the revisions that the write has dropped.
    pub async fn clean_up(&self, handle: &Handle) -> anyhow::Result<()> {
        match self {
            Self::Written { before, after } if before.revision() == after.revision() => Ok(()),
            Self::Written { before, after } if after.revision().is_some_and(|it| it.revision % SWEEP_EVERY == 0) => {
                revisions::delete_unused_secrets(handle, Some(before), after).await
            }
            Self::Written { before, after } => revisions::delete_dropped_secrets(handle, before, after).await,
            Self::Overtaken => Ok(()),
        }
    }
}

/// Why a revision with these objects must wait for approval, whatever the Bundle's options are.
pub async fn needed_approval(handle: &Handle, bundle: &Bundle, objects: &[Document]) -> anyhow::Result<Option<String>> {
    let options = &bundle.spec.options;
    let account = Some(options.service_account_name.as_str());
    let overwritten = overwritten_secrets(handle, Some(bundle), objects, options, account).await?.overwritten;
    Ok((!overwritten.is_empty())
        .then(|| format!("it would overwrite values that Helm wrote: {}", some_of(&overwritten))))
}
