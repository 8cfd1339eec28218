//! Makes a set of objects the current revision of a Bundle.

mod difference;
mod options;
mod service_account;

use anyhow::ensure;
use jiff::Timestamp;
use serde_json::{Value, json};
use trueup_core::bundle::SYNCED;
use trueup_core::kubernetes::object::{Document, as_map};
use trueup_core::model::revision;

pub use self::difference::Difference;
pub use self::options::OptionChanges;
pub use self::service_account::{MissingServiceAccount, wait_for_service_account};
use crate::handle::Written;
use crate::{Bundle, Handle, Warning, patch, revisions};

/// The result of a publish or a rollback. The services may not have seen it yet.
pub struct Published {
    /// The Bundle as it was written.
    pub bundle: Bundle,
    /// False if the current revision had these objects already.
    pub is_new_revision: bool,
    /// Whether the spec is unchanged and was in sync before. The changes in its status are then those of an earlier write.
    pub was_synced: bool,
    pub difference: Difference,
    pub object_count: usize,
    pub warnings: Vec<Warning>,
}

impl Published {
    /// A Bundle that goes on declaring what it did.
    pub fn unchanged(bundle: Bundle) -> Self {
        Self {
            is_new_revision: false,
            was_synced: bundle.is(SYNCED),
            difference: Difference::default(),
            object_count: bundle.revision().map_or(bundle.status.counts.objects, |current| current.objects),
            warnings: Vec::new(),
            bundle,
        }
    }

    /// Completes the write of a new revision. `old_objects` are absent if they could not be read.
    pub(crate) async fn new_revision(
        handle: &Handle,
        written: Written,
        old_objects: Option<Vec<Document>>,
        objects: &[Document],
        mut warnings: Vec<Warning>,
    ) -> Self {
        let Written { before, after: bundle } = written;
        if let Err(error) = revisions::delete_unused_secrets(handle, before.as_ref(), &bundle).await {
            warnings.push(Warning::SecretsNotDeleted { cause: format!("{error:#}") });
        }
        warnings.extend(Warning::without_effect(&bundle.spec.options, objects, &handle.namespace));
        let difference = old_objects.map(|old| Difference::between(&old, objects, &bundle)).unwrap_or_default();
        Self { bundle, is_new_revision: true, was_synced: false, difference, object_count: objects.len(), warnings }
    }
}

/// Finds a missing namespace or RBAC permission, or a bad option, before anything is written for a new Bundle.
pub async fn check_create(handle: &Handle, options: &OptionChanges) -> anyhow::Result<()> {
    let mut spec = options.patch(None)?;
    spec["resources"] = json!([]);
    handle.dry_run(None, &spec).await
}

/// Makes `objects` all that the Bundle declares, and creates it if need be. `seen` is the Bundle as last read.
///
/// The Bundle changes in one write, so no revision is ever mixed with another.
pub async fn publish(
    handle: &Handle,
    seen: Option<&Bundle>,
    objects: &[Document],
    options: &OptionChanges,
) -> anyhow::Result<Published> {
    refuse_if_deleting(seen)?;
    let old_objects = match seen {
        Some(seen) => revisions::read_current(handle, seen).await?.ok(),
        None => Some(Vec::new()),
    };
    if let Some(seen) = seen
        && seen.revision().is_some()
        && old_objects.as_deref().is_some_and(|old| same_objects(old, objects))
    {
        let bundle =
            if options.is_empty() { seen.clone() } else { handle.update(|bundle| options.patch(Some(bundle))).await? };
        // Otherwise somebody has published other objects meanwhile, and these need a revision after all.
        if bundle.revision() == seen.revision() {
            let warnings = Warning::without_effect(&bundle.spec.options, objects, &handle.namespace);
            return Ok(Published { warnings, ..Published::unchanged(bundle) });
        }
    }

    let upload = revision::pack(&handle.name, objects, rand::random(), Timestamp::now().round(jiff::Unit::Second)?)?;
    let spec_patch = |bundle: Option<&Bundle>| -> anyhow::Result<Value> {
        refuse_if_deleting(bundle)?;
        let mut spec = patch::next_revision(bundle, upload.revision.clone())?;
        as_map(&mut spec).append(as_map(&mut options.patch(bundle)?));
        Ok(spec)
    };
    if seen.is_some() {
        handle.dry_run(seen, &spec_patch(seen)?).await?;
    }
    let mut warnings = Vec::new();
    revisions::store(handle, &upload, seen, &mut warnings).await?;
    // If this fails, the write may still have happened, so the Secrets are left for a later publish to clean up.
    let written = handle.write(spec_patch).await?;

    let secrets_have_owner = seen.is_some_and(|seen| seen.metadata.uid == written.after.metadata.uid);
    if !secrets_have_owner
        && let Err(error) = revisions::set_owner(handle, &upload.revision.secrets, &written.after).await
    {
        warnings.push(Warning::SecretsNotOwned { cause: format!("{error:#}") });
    }
    Ok(Published::new_revision(handle, written, old_objects, objects, warnings).await)
}

fn refuse_if_deleting(bundle: Option<&Bundle>) -> anyhow::Result<()> {
    if let Some(bundle) = bundle {
        ensure!(!bundle.metadata.is_deleting, "the Bundle {} is being deleted; apply it once it is gone", bundle.id());
    }
    Ok(())
}

fn same_objects(left: &[Document], right: &[Document]) -> bool {
    let sorted = |documents: &[Document]| {
        let mut texts: Vec<_> = documents.iter().map(|document| document.0.clone()).collect();
        texts.sort_unstable();
        texts
    };
    sorted(left) == sorted(right)
}
