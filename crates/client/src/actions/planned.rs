//! Says what an action will do before it is taken, and notes who has taken it.

use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::json;
use trueup_core::bundle::ObjectRef;
use trueup_core::events::action::{self, Taken};

use super::{HoldTarget, approve, end_hold, hold, refresh, resume, rollback, suspend};
use crate::handle::Change;
use crate::history::{self, Changes};
use crate::{Bundle, Handle, origin};

const LONGEST_HOLD_MINUTES: u32 = 7 * 24 * 60;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "name", rename_all = "camelCase", deny_unknown_fields)]
pub enum Action {
    Sync,
    Approve,
    /// Without a number, to the last revision that is not known to have failed.
    Rollback {
        revision: Option<u64>,
    },
    Suspend,
    Resume,
    Hold {
        object: ObjectRef,
        minutes: u32,
    },
    EndHold {
        object: ObjectRef,
    },
}

#[derive(Serialize)]
pub struct Plan {
    pub summary: String,
    /// For an action that makes objects change.
    pub changes: Option<Changes>,
    /// What [`Action::take`] needs, to be sure that the Bundle is still as it was here.
    pub basis: String,
}

fn basis_of(bundle: &Bundle) -> String {
    format!("{}/{}", bundle.metadata.uid, bundle.metadata.generation)
}

impl Action {
    /// Fails if the user may not take it.
    async fn check(&self, handle: &Handle) -> anyhow::Result<Bundle> {
        let bundle = handle.get().await?;
        handle.dry_run(Some(&bundle), json!({}).into()).await?;
        if let Self::Hold { minutes, .. } = self {
            ensure!((1..=LONGEST_HOLD_MINUTES).contains(minutes), "a hold lasts from a minute to a week");
        }
        Ok(bundle)
    }

    pub async fn plan(&self, handle: &Handle) -> anyhow::Result<Plan> {
        let bundle = self.check(handle).await?;
        let has_source = bundle.spec.source.is_some();
        let (summary, changes) = match self {
            Self::Sync => {
                let source = if has_source { "The source will be polled and rendered again. " } else { "" };
                (
                    format!(
                        "{source}A hook that has failed will run again, and whatever is being put off will be tried at once."
                    ),
                    None,
                )
            }
            Self::Approve if bundle.metadata.is_deleting => {
                ("The deletion will go on without its remaining hooks.".into(), None)
            }
            Self::Approve => {
                let why = approve::awaiting(&bundle)?.obstacle.clone().unwrap_or_default();
                let summary = format!("{} will be rolled out. It waits because {why}.", subject(&bundle));
                (summary, Some(history::to_cluster(handle, &bundle, None).await?))
            }
            Self::Rollback { revision } => {
                let number = revision.map_or_else(|| rollback::last_good(&bundle), Ok)?;
                let pinned =
                    if has_source { " The Bundle will be pinned, and take no commit until it is resumed." } else { "" };
                let idle = if bundle.spec.options.writes() {
                    ""
                } else {
                    " Nothing is written while it is suspended or only observes."
                };
                let summary = format!("Revision {number} will be declared again, as a new revision.{pinned}{idle}");
                (summary, Some(history::to_cluster(handle, &bundle, Some(number)).await?))
            }
            Self::Suspend => {
                ("No object of this Bundle will be written, and no drift repaired, until it is resumed.".into(), None)
            }
            Self::Resume => {
                let is_pinned = bundle.followed().is_some_and(|followed| followed.pinned.is_some());
                let follows =
                    " It will follow its source again, and roll out what that gives now, even if that was rolled back.";
                let changes = match bundle.spec.options.suspend {
                    _ if is_pinned => Some(unknown(anyhow!("the source is rendered only once it is followed again"))),
                    true => Some(history::to_cluster(handle, &bundle, None).await.unwrap_or_else(unknown)),
                    false => None,
                };
                (
                    format!("Its objects will be written, and drift repaired.{}", if is_pinned { follows } else { "" }),
                    changes,
                )
            }
            Self::Hold { object, minutes } => (
                format!(
                    "{object} will not be written for {minutes} minutes. After that, what is not as declared is undone."
                ),
                None,
            ),
            Self::EndHold { object } => {
                (format!("{object} will be repaired at once, which undoes what was changed by hand."), None)
            }
        };
        Ok(Plan { summary, changes, basis: basis_of(&bundle) })
    }

    /// Returns what its Event says. With a `basis`, it fails if the Bundle's spec has changed since that plan.
    pub async fn take(&self, handle: &Handle, basis: Option<&str>) -> anyhow::Result<String> {
        let bundle = self.check(handle).await?;
        let basis = basis.map_or_else(|| basis_of(&bundle), Into::into);
        let is_as_planned = |bundle: &Bundle| {
            ensure!(basis == basis_of(bundle), "{handle} has changed meanwhile, so nothing was done; look at it again");
            Ok(())
        };
        is_as_planned(&bundle)?;
        let target = |object: &ObjectRef| {
            let kind = format!("{}.{}", object.kind, object.group);
            HoldTarget {
                object: object.into(),
                kind,
                handle: handle.clone(),
                bundle_uid: Some(bundle.metadata.uid.clone()),
            }
        };
        let (name, what) = match self {
            Self::Sync => ("Sync", refresh(handle, &bundle).await.map(|_| "has asked for a sync".into())),
            Self::Approve => {
                let approved = approve::approve_if(handle, Duration::from_secs(10), is_as_planned).await;
                ("Approve", approved.map(|_| format!("has approved {}", subject(&bundle).to_lowercase())))
            }
            Self::Rollback { revision } => {
                let number = revision.map_or_else(|| rollback::last_good(&bundle), Ok)?;
                (
                    "Rollback",
                    rollback::roll_back_if(handle, Some(number), is_as_planned)
                        .await
                        .map(|_| format!("has rolled back to revision {number}")),
                )
            }
            Self::Suspend => ("Suspend", suspend(handle).await.map(|_| "has suspended it".into())),
            Self::Resume => ("Resume", resume(handle).await.map(|_| "has resumed it".into())),
            Self::Hold { object, minutes } => {
                let until =
                    (Timestamp::now() + SignedDuration::from_mins((*minutes).into())).round(jiff::Unit::Second)?;
                ("Hold", hold(&target(object), until).await.map(|_| format!("holds {object} until {until}")))
            }
            Self::EndHold { object } => {
                ("EndHold", end_hold(&target(object)).await.map(|_| format!("has ended the hold on {object}")))
            }
        };
        let user =
            Some(origin::of_user(handle, "").await.by).filter(|user| !user.is_empty()).unwrap_or("somebody".into());
        let taken = Taken::new(name, &user, &what?, Timestamp::now());
        let note = |bundle: Option<&Bundle>| {
            bundle.with_context(|| handle.not_found())?;
            Ok(Change { spec: json!({}), annotations: json!({action::ANNOTATION: serde_json::to_string(&taken)?}) })
        };
        // An approval of its deletion may have been the last thing that the Bundle has waited for.
        if let Err(error) = handle.write(note).await
            && !bundle.metadata.is_deleting
        {
            return Err(error.context("it is done, but its Event cannot be left"));
        }
        Ok(taken.record(&bundle.id()).message)
    }
}

fn subject(bundle: &Bundle) -> String {
    bundle.revision().map_or("The declaration".into(), |current| format!("Revision {}", current.revision))
}

/// To resume needs no right to read what is declared.
fn unknown(error: anyhow::Error) -> Changes {
    Changes { notes: vec![format!("what this changes cannot be shown: {error:#}")], ..Changes::default() }
}
