//! What a reconciler hands to its caller: commands to send, and what their outcomes have done.

use std::sync::Arc;
use std::time::Duration;

use crate::bundle::{Repair, SyncReason};
use crate::kubernetes::object::ObjectKey;
use crate::model::live::Drift;
use crate::protocol::message::{Command, Lane, Origin};
use crate::text::{line, some_of};

/// How long a command may wait to be started.
pub const DEADLINE: Duration = Duration::from_secs(5);

const MOST_PATHS: usize = 20;

/// What a command is about. Each has at most one command in flight.
#[derive(Debug, Clone, PartialEq)]
pub enum CommandTarget {
    Bundle,
    Object(Arc<ObjectKey>),
    /// Those of an unhealthy workload.
    Pods,
    /// A dry run in the preflight of this generation.
    Trial(Arc<ObjectKey>, i64),
    Hook,
    /// The automatic rollback.
    Restore,
    /// A Bundle in another namespace that this one depends on.
    Dependency,
}

/// A command to send. Its outcome goes to [`super::Reconciler::finish`], always, and once.
#[derive(Debug)]
pub struct Dispatch {
    pub target: CommandTarget,
    pub lane: Lane,
    pub command: Command,
    /// The edit or declaration that it follows from, where that is known.
    pub origin: Option<Arc<Origin>>,
    /// What it undoes, if it is a repair.
    pub blame: Option<Blame>,
}

/// The fields that have drifted, and who changed them.
#[derive(Debug, Clone, PartialEq)]
pub struct Blame {
    pub paths: Vec<String>,
    pub manager: String,
}

impl Blame {
    pub(super) fn of(drift: &Drift) -> Self {
        let mut managers: Vec<&str> = drift.iter().filter_map(|(_, manager)| manager.as_deref()).collect();
        managers.sort_unstable();
        managers.dedup();
        Self {
            paths: drift.iter().take(MOST_PATHS).map(|(path, _)| line(&path.to_string(), 300)).collect(),
            manager: if managers.is_empty() { "unknown".into() } else { line(&some_of(&managers), 300) },
        }
    }
}

/// How many more commands for objects each lane takes.
#[derive(Debug, Clone, Copy)]
pub struct Capacity {
    pub repair: usize,
    pub bulk: usize,
}

impl Capacity {
    pub fn of(&mut self, lane: Lane) -> &mut usize {
        match lane {
            Lane::Repair => &mut self.repair,
            Lane::Bulk => &mut self.bulk,
        }
    }
}

/// Which objects one poll evaluates.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Effort {
    /// Those that have just changed, for while the watcher's replay is still arriving.
    UrgentOnly,
    /// All that are due, those first.
    All,
}

/// Something that has happened to an object, for the log.
#[derive(Debug, Clone, PartialEq)]
pub enum Event {
    Created,
    Changed,
    /// With the tools that had written it, and the fields that were changed.
    Adopted {
        from: Vec<&'static str>,
        changed: Vec<String>,
    },
    Repaired(Repair),
    Pruned,
    Replaced,
    Released,
    Refused(SyncReason, String),
}

impl Event {
    /// The word for each way in which an object can be changed.
    pub const CHANGES: [&str; 7] = ["created", "changed", "adopted", "repaired", "pruned", "replaced", "released"];

    /// The word for it, unless it is a refusal.
    pub fn change(&self) -> Option<&'static str> {
        let [created, changed, adopted, repaired, pruned, replaced, released] = Self::CHANGES;
        Some(match self {
            Self::Created => created,
            Self::Changed => changed,
            Self::Adopted { .. } => adopted,
            Self::Repaired(_) => repaired,
            Self::Pruned => pruned,
            Self::Replaced => replaced,
            Self::Released => released,
            Self::Refused(..) => return None,
        })
    }
}
