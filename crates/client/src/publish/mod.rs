//! Makes a set of objects the current revision of a Bundle.

mod dependencies;
mod difference;
mod helm_secrets;
mod options;
mod service_account;

use anyhow::{Context, bail, ensure};
use jiff::Timestamp;
use serde_json::json;
use trueup_core::bundle::{PINNED, Revision, SOURCE, SYNCED};
use trueup_core::kubernetes::object::{Document, as_map};
use trueup_core::model::{revision, spec_patch};

pub use self::dependencies::check_dependencies;
pub use self::difference::Difference;
pub use self::helm_secrets::check_helm_secrets;
pub(crate) use self::helm_secrets::overwritten_secrets;
pub(crate) use self::options::NO_LIMIT;
pub use self::options::OptionChanges;
pub use self::service_account::{MissingServiceAccount, wait_for_service_account};
use crate::handle::{Change, Written};
use crate::{Bundle, Handle, Warning, origin, revisions};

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

    /// A Bundle that has got what its source gives, and had the revision `before`.
    pub async fn by_source(handle: &Handle, before: Option<&Revision>, bundle: Bundle) -> Self {
        let Some(current) = bundle.revision().filter(|current| Some(*current) != before) else {
            return Self::unchanged(bundle);
        };
        let read = async |revision| revisions::read(handle, revision).await.ok()?.ok();
        let old = if let Some(before) = before { read(before).await } else { Some(Vec::new()) };
        let difference = old.zip(read(current).await).map(|(old, new)| Difference::between(&old, &new, &bundle));
        Self {
            is_new_revision: true,
            was_synced: false,
            difference: difference.unwrap_or_default(),
            ..Self::unchanged(bundle)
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
    spec["packed"] = json!(revision::pack(&handle.name, &[], 0, Timestamp::now())?.revision);
    handle.dry_run(None, spec.into()).await
}

/// Makes `objects` all that the Bundle declares, and creates it if need be. `seen` is the Bundle as last read.
///
/// The Bundle changes in one write, so no revision is ever mixed with another. `from` is what its history says of it.
pub async fn publish(
    handle: &Handle,
    seen: Option<&Bundle>,
    objects: &[Document],
    options: &OptionChanges,
    from: &str,
) -> anyhow::Result<Published> {
    refuse_if_deleting(seen)?;
    check_detached(seen, options)?;
    let with_options = |mut change: Change, bundle: Option<&Bundle>| {
        refuse_if_deleting(bundle)?;
        check_detached(bundle, options)?;
        as_map(&mut change.spec).append(as_map(&mut options.patch(bundle)?));
        if options.detach {
            as_map(&mut change.annotations).append(as_map(&mut json!({SOURCE: null, PINNED: null})));
        }
        Ok(change)
    };
    let old_objects = match seen {
        Some(seen) => revisions::read_current(handle, seen).await?.ok(),
        None => Some(Vec::new()),
    };
    if let Some(seen) = seen
        && seen.revision().is_some()
        // Only a new revision ends RolledBack.
        && seen.rollout().is_none_or(|rollout| rollout.undoes.is_none())
        && old_objects.as_deref().is_some_and(|old| same_objects(old, objects))
    {
        let change =
            |bundle: Option<&Bundle>| with_options(json!({}).into(), Some(bundle.with_context(|| handle.not_found())?));
        let bundle = if options.is_empty() { seen.clone() } else { handle.write(change).await?.after };
        // Otherwise somebody has published other objects meanwhile, and these need a revision after all.
        if bundle.revision() == seen.revision() {
            let warnings = Warning::without_effect(&bundle.spec.options, objects, &handle.namespace);
            return Ok(Published { warnings, ..Published::unchanged(bundle) });
        }
    }

    let upload = revision::pack(&handle.name, objects, rand::random(), Timestamp::now().round(jiff::Unit::Second)?)?;
    let origin = origin::of_user(handle, from).await;
    let change = |bundle: Option<&Bundle>| {
        let stored = bundle.map(Bundle::stored_spec).transpose()?.unwrap_or_default();
        let status = bundle.map(|bundle| bundle.status.clone()).unwrap_or_default();
        let spec = spec_patch::next_revision(&stored, &status, upload.revision.clone())?;
        with_options(origin::noted(&origin, spec, bundle)?, bundle)
    };
    if seen.is_some() {
        handle.dry_run(seen, change(seen)?).await?;
    }
    let mut warnings = Vec::new();
    revisions::store(handle, &upload, seen, &mut warnings).await?;
    // If this fails, the write may still have happened, so the Secrets are left for a later publish to clean up.
    let written = handle.write(change).await?;

    let secrets_have_owner = seen.is_some_and(|seen| seen.metadata.uid == written.after.metadata.uid);
    if !secrets_have_owner
        && let Err(error) = revisions::set_owner(handle, &upload.revision.secrets, &written.after).await
    {
        warnings.push(Warning::SecretsNotOwned { cause: format!("{error:#}") });
    }
    Ok(Published::new_revision(handle, written, old_objects, objects, warnings).await)
}

/// Fails if objects would be published to a Bundle whose source would replace them.
pub fn check_detached(bundle: Option<&Bundle>, options: &OptionChanges) -> anyhow::Result<()> {
    if let Some(bundle) = bundle
        && !options.detach
        && let Some(source) = bundle.source_description()
    {
        bail!(
            "the Bundle {} follows {source}; push the change there and preview it with `trueup diff --checkout`, \
             or pass --detach to stop following",
            bundle.id()
        );
    }
    Ok(())
}

pub(crate) fn refuse_if_deleting(bundle: Option<&Bundle>) -> anyhow::Result<()> {
    if let Some(bundle) = bundle {
        ensure!(!bundle.metadata.is_deleting, "the Bundle {} is being deleted; apply it once it is gone", bundle.id());
    }
    Ok(())
}

/// Whether two sets have the same objects, in any order.
pub fn same_objects(left: &[Document], right: &[Document]) -> bool {
    let sorted = |documents: &[Document]| {
        let mut texts: Vec<_> = documents.iter().map(|document| document.0.clone()).collect();
        texts.sort_unstable();
        texts
    };
    sorted(left) == sorted(right)
}
