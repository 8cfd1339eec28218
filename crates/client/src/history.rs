//! A Bundle's revisions, each with its origin and outcome, and the differences between them.

use std::collections::HashSet;

use jiff::Timestamp;
use serde::Serialize;
use trueup_core::bundle::rollout_status::Ending;
use trueup_core::bundle::{ROLLED_OUT, Resolved, Revision};
use trueup_core::kubernetes::object::ObjectKey;
use trueup_core::model::declaration::Content;

use crate::origin::Origin;
use crate::preview::{self, Effect, Loss, Previewed};
use crate::revisions::{ending, history, objects_of};
use crate::{Bundle, Handle};

const MOST_OBJECTS: usize = 500;
const MOST_FIELDS: usize = 200;

#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Entry {
    pub revision: u64,
    pub created_at: Timestamp,
    pub objects: usize,
    pub restores: Option<u64>,
    pub current: bool,
    pub outcome: Option<String>,
    pub origin: Option<Origin>,
    /// The commit whose content it has.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<Resolved>,
}

/// Newest first. It fails for a Bundle that has no revisions.
pub fn entries(bundle: &Bundle) -> anyhow::Result<Vec<Entry>> {
    let entry = |kept: &Revision| Entry {
        revision: kept.revision,
        created_at: kept.created_at,
        objects: kept.objects,
        restores: kept.restores,
        current: bundle.revision() == Some(kept),
        outcome: outcome(bundle, kept),
        origin: origin(bundle, kept),
        source: resolved(bundle, kept),
    };
    Ok(history(bundle)?.revisions().map(entry).collect())
}

fn outcome(bundle: &Bundle, revision: &Revision) -> Option<String> {
    if bundle.revision() == Some(revision) && !bundle.metadata.is_deleting {
        return bundle.status.condition(ROLLED_OUT).filter(|_| bundle.is_observed()).map(|it| it.reason.clone());
    }
    ending(bundle, revision.revision).map(|ending| format!("{ending:?}"))
}

fn resolved(bundle: &Bundle, revision: &Revision) -> Option<Resolved> {
    let followed = bundle.followed().filter(|_| bundle.revision() == Some(revision));
    followed.and_then(|it| it.resolved().cloned()).or_else(|| bundle.origins().source_of(revision).cloned())
}

/// The applier notes no origin. Of rollbacks that have none, theirs are those that follow a failure.
fn origin(bundle: &Bundle, revision: &Revision) -> Option<Origin> {
    let before = revision.revision.checked_sub(1).and_then(|before| ending(bundle, before));
    let is_automatic = revision.restores.is_some() && before == Some(Ending::Failed);
    let automatic = || Origin { from: "automatic rollback".into(), ..Origin::default() };
    bundle.origins().of(revision).cloned().or_else(|| is_automatic.then(automatic))
}

/// What differs, with deletions first and without the values of Secrets.
#[derive(Default, Serialize)]
pub struct Changes {
    pub objects: Vec<Previewed>,
    /// How many objects it deletes, also among those that are left out.
    pub deleted: usize,
    /// What it leaves out, or cannot be sure of.
    pub notes: Vec<String>,
}

impl Changes {
    fn new(mut objects: Vec<Previewed>, mut notes: Vec<String>) -> Self {
        let deletes = |object: &Previewed| matches!(object.effect, Effect::Delete | Effect::Recreate);
        objects.sort_by_key(|object| (!deletes(object), object.effect == Effect::None));
        let deleted = objects.iter().filter(|object| deletes(object)).count();
        if objects.len() > MOST_OBJECTS {
            notes.push(format!("only {MOST_OBJECTS} of {} objects are shown; `trueup diff` shows all", objects.len()));
            objects.truncate(MOST_OBJECTS);
        }
        for object in objects.iter_mut().filter(|object| object.changes.len() > MOST_FIELDS) {
            notes.push(format!(
                "only {MOST_FIELDS} of the {} changes to {} are shown",
                object.changes.len(),
                object.object
            ));
            object.changes.truncate(MOST_FIELDS);
        }
        Self { objects, deleted, notes }
    }
}

async fn content(handle: &Handle, bundle: &Bundle, number: Option<u64>) -> anyhow::Result<Content> {
    Ok(Content::read(objects_of(handle, bundle, number).await?, &handle.namespace, None))
}

/// From what one revision declares to what another does.
pub async fn between(handle: &Handle, bundle: &Bundle, from: u64, to: u64) -> anyhow::Result<Changes> {
    let (old, new) = futures::try_join!(content(handle, bundle, Some(from)), content(handle, bundle, Some(to)))?;
    Ok(Changes::new(preview::revisions::between(&old, &new), Vec::new()))
}

/// What would be done to the cluster for a revision that is restored, or else for what the Bundle declares now.
///
/// Of objects that the user cannot look at, it tells how they differ from the revision in force, and says so.
pub async fn to_cluster(handle: &Handle, bundle: &Bundle, restored: Option<u64>) -> anyhow::Result<Changes> {
    let new = content(handle, bundle, restored).await?;
    let options = crate::publish::OptionChanges { suspend: Some(false), ..Default::default() };
    let previews = preview::preview(handle, Some(bundle), &new, &options, restored.is_some()).await?;
    let in_force = bundle.status.rollouts().and_then(|rollouts| rollouts.admitted.as_ref()?.revision);
    let doubts = previews.unseen.iter().filter(|unseen| unseen.loss != Loss::Explanation);
    let (mut notes, mut objects): (Vec<String>, _) =
        (doubts.take(5).map(ToString::to_string).collect(), previews.objects);
    if let Some(number) = in_force
        && previews.unseen.iter().any(|unseen| unseen.loss == Loss::Objects)
    {
        let mut by_revisions = preview::revisions::between(&content(handle, bundle, Some(number)).await?, &new);
        let seen: HashSet<ObjectKey> = objects.iter().map(|it| ObjectKey::from(&it.object)).collect();
        by_revisions.retain(|it| !seen.contains(&ObjectKey::from(&it.object)));
        notes
            .push(format!("what cannot be looked at is compared with revision {number}, and stays if it is protected"));
        objects.extend(by_revisions);
    }
    Ok(Changes::new(objects, notes))
}
