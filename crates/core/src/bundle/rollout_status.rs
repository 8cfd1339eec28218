//! `status.rollout`: all that rollouts must remember. The module `rollout` says how it changes.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::ObjectRef;
use super::record::is_default;
use crate::kubernetes::object::ObjectKey;

/// `status.rollout` as it is stored.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(untagged)]
pub enum StoredRollouts {
    Known(Box<Rollouts>),
    /// A newer version has written it. It is written back as it is, and no rollout goes on.
    Unknown(Value),
}

impl<'de> Deserialize<'de> for StoredRollouts {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let stored = Value::deserialize(deserializer)?;
        Ok(match Rollouts::deserialize(&stored) {
            Ok(known) if known.format == Rollouts::FORMAT => Self::Known(Box::new(known)),
            _ => Self::Unknown(stored),
        })
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Rollouts {
    /// The version of this record.
    pub format: u32,
    /// The rollout of the declared revision.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub current: Option<Rollout>,
    /// How much of one revision the objects have: Nothing, Part or All.
    #[schemars(with = "String")]
    pub written: Written,
    /// The last revision that was applied to every object.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub in_force: Option<Milestone>,
    /// The last revision that was allowed to write.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub admitted: Option<Milestone>,
    /// Whether the installation was overtaken before its post-install hooks started, or after one failed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub owes_post_install: bool,
    /// How the rollouts of the earlier revisions that are kept have ended, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub history: Vec<PastRollout>,
}

impl Default for Rollouts {
    fn default() -> Self {
        Self {
            format: Self::FORMAT,
            current: None,
            written: Written::Nothing,
            in_force: None,
            admitted: None,
            owes_post_install: false,
            history: Vec::new(),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Written {
    Nothing,
    /// The objects may be of several revisions.
    Part,
    /// They are all of the revision in force.
    All,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Milestone {
    /// The revision's number; absent for inline resources.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub revision: Option<u64>,
    /// The digest of its declarations.
    pub content: String,
    /// Whether its rollout came to the end.
    #[serde(default, skip_serializing_if = "is_default")]
    pub complete: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PastRollout {
    /// The revision's number.
    pub revision: u64,
    /// How its rollout ended.
    #[schemars(with = "String")]
    pub outcome: Ending,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Ending {
    Complete,
    Failed,
    /// Somebody rolled back before it was complete.
    Abandoned,
    /// A newer revision overtook it.
    Superseded,
    Refused,
    NotApproved,
    /// A newer revision came before it had been checked.
    Skipped,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Rollout {
    /// What the annotation `trueup.dev/approved` must hold to approve this very rollout.
    pub id: String,
    /// The revision's number; absent for inline resources.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub revision: Option<u64>,
    /// The digest of its declarations.
    pub content: String,
    /// The generation at which it began.
    pub first_generation: i64,
    /// The last generation that is known to declare it.
    pub last_generation: i64,
    /// Why it began: First, Later, Rollback, AutomaticRollback, Unchanged or Deletion.
    #[schemars(with = "String")]
    pub trigger: Trigger,
    /// Which hooks it runs, once that is known.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub operation: Option<Operation>,
    /// Check, Approve, PreHooks, Apply, Settle, PostHooks or Done.
    #[schemars(with = "String")]
    pub step: Step,
    /// In Check, why it is refused. In Approve, why it needs approval.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub obstacle: Option<String>,
    /// The time that counts towards the timeout.
    #[serde(default, skip_serializing_if = "is_default")]
    pub clock: Clock,
    /// Why it has failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure: Option<Failure>,
    /// For an automatic rollback, why the revision before it failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub undoes: Option<String>,
    /// How often `trueup sync` has started it again.
    #[serde(default, skip_serializing_if = "is_default")]
    pub attempt: u32,
    /// The hooks that have been started, in that order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub hooks: Vec<HookRun>,
    /// Objects that are marked as hooks, and stay ordinary since trueup 0.1.0 applied them as such.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ordinary: Vec<ObjectRef>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Trigger {
    First,
    Later,
    /// It restores a revision that has been allowed to write before.
    Rollback,
    AutomaticRollback,
    /// It declares what has been rolled out already.
    Unchanged,
    Deletion,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Operation {
    Install,
    Upgrade,
    /// An upgrade that also runs the post-install hooks which are owed.
    FinishInstall,
    Rollback,
    Delete,
    /// It runs no hook.
    Plain,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Step {
    Check,
    Approve,
    PreHooks,
    /// The objects are written, wave by wave.
    Apply,
    /// All are applied. It waits for pruning and for their health.
    Settle,
    PostHooks,
    Done,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Clock {
    /// The milliseconds before it was last stopped.
    #[serde(skip_serializing_if = "is_default")]
    pub spent_ms: u64,
    /// Since when it has been running; absent while it is stopped.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>", extend("format" = "date-time"))]
    pub since: Option<Timestamp>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Failure {
    /// Hook, Degraded or Timeout.
    #[schemars(with = "String")]
    pub cause: Cause,
    /// The object that it is about.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub object: Option<ObjectRef>,
    /// What went wrong.
    pub message: String,
    /// When it failed.
    #[schemars(with = "String", extend("format" = "date-time"))]
    pub time: Timestamp,
    /// The value of `trueup.dev/refresh` at that time. Another one starts it again.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub refresh: Option<String>,
    /// The revision that is about to be restored.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub restoring: Option<u64>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Cause {
    Hook,
    Degraded,
    Timeout,
}

/// One run of one hook.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct HookRun {
    #[serde(flatten)]
    pub object: ObjectRef,
    /// Pre, Sync, Post or Failure.
    #[schemars(with = "String")]
    pub stage: Stage,
    /// The rollout's attempt in which it was started.
    #[serde(default, skip_serializing_if = "is_default")]
    pub attempt: u32,
    /// Running, Succeeded or Failed.
    #[schemars(with = "String")]
    pub state: HookState,
    /// Why it has failed.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub message: String,
    /// Whether its delete policy has been carried out.
    #[serde(default, skip_serializing_if = "is_default")]
    pub cleaned_up: bool,
}

/// Where in a rollout a hook runs.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Stage {
    Pre,
    /// Among the waves.
    Sync,
    Post,
    Failure,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum HookState {
    Running,
    Succeeded,
    Failed,
}

impl Rollouts {
    pub const FORMAT: u32 = 1;

    /// How the rollout of a revision has ended, or would if another revision came now.
    pub fn ending_of(&self, revision: u64) -> Option<Ending> {
        match &self.current {
            Some(current) if current.revision == Some(revision) => Some(current.ending()),
            _ => self.history.iter().find(|past| past.revision == revision).map(|past| past.outcome),
        }
    }

    /// The last revision that was Ready.
    pub fn last_ready(&self) -> Option<u64> {
        let current = self.current.iter().filter(|current| current.step == Step::Done).filter_map(|it| it.revision);
        let earlier = self.history.iter().filter(|past| past.outcome == Ending::Complete).map(|past| past.revision);
        current.chain(earlier).max()
    }

    /// The revisions that must stay in the history.
    pub fn needed_revisions(&self) -> Vec<u64> {
        let milestones = [&self.in_force, &self.admitted].into_iter().flatten();
        milestones.filter_map(|milestone| milestone.revision).chain(self.last_ready()).collect()
    }

    /// Whether every object has the content with this digest, so that no earlier declaration matters any more.
    pub fn has_applied(&self, content: &str) -> bool {
        self.written == Written::All && self.in_force.as_ref().is_some_and(|in_force| in_force.content == content)
    }
}

impl Rollout {
    pub fn ending(&self) -> Ending {
        match (self.step, &self.obstacle) {
            _ if self.failure.is_some() => Ending::Failed,
            (Step::Check, Some(_)) => Ending::Refused,
            (Step::Check, None) => Ending::Skipped,
            (Step::Approve, _) => Ending::NotApproved,
            (Step::Done, _) => Ending::Complete,
            _ => Ending::Superseded,
        }
    }

    /// Whether it has failed, and an earlier revision is about to take its place.
    pub fn is_restoring(&self) -> bool {
        self.failure.as_ref().is_some_and(|failure| failure.restoring.is_some())
    }

    pub fn is_ordinary(&self, key: &ObjectKey) -> bool {
        self.ordinary.iter().any(|object| object.name == key.name && ObjectKey::from(object) == *key)
    }

    pub fn running_hooks(&self) -> impl Iterator<Item = &HookRun> {
        self.hooks.iter().filter(|run| run.state == HookState::Running)
    }

    pub fn phase(&self, stage: Stage) -> &'static str {
        self.operation.unwrap_or(Operation::Plain).phase(stage)
    }
}

impl Operation {
    /// The name of a stage's phase, such as `pre-upgrade`.
    pub fn phase(self, stage: Stage) -> &'static str {
        match (stage, self) {
            (Stage::Sync, _) => "sync",
            (Stage::Failure, _) => "failure",
            (Stage::Pre, Self::Install) => "pre-install",
            (Stage::Pre, Self::Rollback) => "pre-rollback",
            (Stage::Pre, Self::Delete) => "pre-delete",
            (Stage::Pre, _) => "pre-upgrade",
            (Stage::Post, Self::Install | Self::FinishInstall) => "post-install",
            (Stage::Post, Self::Rollback) => "post-rollback",
            (Stage::Post, Self::Delete) => "post-delete",
            (Stage::Post, _) => "post-upgrade",
        }
    }
}

impl Ending {
    /// Whether the revision was allowed to write.
    pub fn was_admitted(self) -> bool {
        !matches!(self, Self::Refused | Self::NotApproved | Self::Skipped)
    }

    /// Whether a plain rollback passes over the revision.
    pub fn is_bad(self) -> bool {
        matches!(self, Self::Failed | Self::Abandoned | Self::Refused | Self::NotApproved)
    }
}
