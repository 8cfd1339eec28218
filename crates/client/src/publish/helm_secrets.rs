//! Finds the Secrets of a Helm release whose values a declaration would overwrite as it adopts them.
//!
//! A chart that generates a password renders another each time, unless it can look the old one up.

use std::collections::HashSet;

use anyhow::bail;
use futures::{StreamExt, stream};
use trueup_core::bundle::{Mode, Options, SYNCED};
use trueup_core::kubernetes::kinds;
use trueup_core::kubernetes::object::{Document, ObjectKey};
use trueup_core::model::bundle_id::BundleId;
use trueup_core::model::declaration::{Content, Declaration, Hook, Phase};
use trueup_core::model::live::Live;
use trueup_core::plan::apply::{History, Plan};
use trueup_core::text::some_of;
use trueup_runtime::cluster::{Request, Url};

use super::OptionChanges;
use crate::{Bundle, Handle, Warning, revisions};

const AT_ONCE: usize = 16;

/// Fails if a value would be overwritten. A Secret that cannot be read, or is only observed, gives a warning.
pub async fn check_helm_secrets(
    handle: &Handle,
    seen: Option<&Bundle>,
    objects: &[Document],
    changes: &OptionChanges,
) -> anyhow::Result<Vec<Warning>> {
    let options = changes.applied_to(seen)?;
    let Takeover { overwritten, mut warnings } = overwritten_secrets(handle, seen, objects, &options, None).await?;
    if overwritten.is_empty() {
        return Ok(warnings);
    }
    let warning = Warning::SecretsOverwritten(overwritten);
    if options.mode == Mode::Enforce {
        bail!("nothing was written: {warning}");
    }
    warnings.push(warning);
    Ok(warnings)
}

pub struct Takeover {
    /// Each Secret is named with its keys.
    pub overwritten: Vec<String>,
    pub warnings: Vec<Warning>,
}

/// The Secrets are read as `account`, if that is given.
pub async fn overwritten_secrets(
    handle: &Handle,
    seen: Option<&Bundle>,
    objects: &[Document],
    options: &Options,
    account: Option<&str>,
) -> anyhow::Result<Takeover> {
    let mut secrets = secrets_in(objects, &handle.namespace);
    if let Some(bundle) = seen.filter(|bundle| !secrets.is_empty() && bundle.spec.options.writes() && bundle.is(SYNCED))
    {
        let current = revisions::read_current(handle, bundle).await?.unwrap_or_default();
        let applied = secrets_in(&current, &handle.namespace).into_iter().filter(|secret| !secret.is_hook);
        let tracked: HashSet<ObjectKey> = applied.map(|secret| secret.key).collect();
        secrets.retain(|secret| !tracked.contains(&secret.key));
    }
    let id = handle.id(seen);
    let read = |secret: Declaration| async move {
        let mut request = Request::get(Url::secrets(&secret.key.namespace).join(&secret.key.name));
        if let Some(account) = account {
            request = request.as_account(&handle.namespace, account);
        }
        (secret, handle.cluster.json(request).await)
    };
    let mut reads = stream::iter(secrets).map(read).buffered(AT_ONCE);
    let mut overwritten = Vec::new();
    let mut warnings = Vec::new();
    while let Some((secret, found)) = reads.next().await {
        match found.map(|object| changed_keys(&secret, &Live::new(object), &id, options)) {
            Ok(keys) if !keys.is_empty() => overwritten.push(format!("{} ({})", secret.key, some_of(&keys))),
            Ok(_) => {}
            Err(error) if error.code() == Some(404) => {}
            Err(error) if error.code() == Some(403) => warnings.push(Warning::SecretNotChecked(secret.key)),
            Err(error) => bail!("cannot read {}, to see whether its values would be overwritten: {error}", secret.key),
        }
    }
    Ok(Takeover { overwritten, warnings })
}

/// Those that a takeover would write. It runs no install hook.
fn secrets_in(objects: &[Document], namespace: &str) -> Vec<Declaration> {
    let may_be_secret = |object: &&Document| str::from_utf8(&object.0).is_ok_and(|text| text.contains("\"Secret\""));
    let mut declarations = Content::read(objects.iter().filter(may_be_secret), namespace, None).declarations;
    let runs_at_upgrade = |hook: Hook| {
        hook.phases.iter().any(|phase| matches!(phase, Phase::PreUpgrade | Phase::PostUpgrade | Phase::Sync))
    };
    declarations
        .retain(|it| kinds::is_secret(&it.key) && it.flaw.is_none() && Hook::of(it).is_none_or(runs_at_upgrade));
    declarations
}

fn changed_keys(secret: &Declaration, live: &Live, bundle: &BundleId, options: &Options) -> Vec<String> {
    if !live.was_written_by_helm() || live.tracked_by(&bundle.uid).is_some() {
        return Vec::new();
    }
    let Ok(plan) = Plan::new(secret, bundle, options, None, Some(live), History::default()) else { return Vec::new() };
    let body = plan.body();
    let declared = body["data"].as_object().into_iter().flatten();
    let changed = declared.filter(|(key, value)| live.object["data"].get(key).is_some_and(|stored| stored != *value));
    changed.map(|(key, _)| key.clone()).collect()
}
