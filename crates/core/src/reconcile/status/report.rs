//! What one object reports after it has been evaluated.

use crate::bundle::HealthReason;
use crate::diff::Path;
use crate::health::cause::Workload;
use crate::health::{Health, Reported};
use crate::kubernetes::object::ObjectKey;
use crate::model::declaration::Declaration;
use crate::plan::culprit::Clue;
use crate::plan::order::{DeleteStage, Stage};
use crate::plan::reason::Reason;
use crate::reconcile::status::gate::Gate;

#[derive(Debug, Clone, PartialEq)]
pub struct Report {
    pub role: Role,
    pub stage: Stage,
    pub reason: Reason,
    pub activity: Activity,
    pub gate: Option<Gate>,
    /// Absent where the Bundle's ServiceAccount may have no permission to know.
    pub health: Option<Health>,
    pub drifted: Vec<Path>,
    pub yielded: Vec<Path>,
    pub added: Vec<Path>,
    /// For a workload or custom object that is not healthy, the generation at which it was created or adopted.
    pub unhealthy_since: Option<i64>,
    /// For one that is degraded, the generation at which it got its declaration.
    pub degraded_since: Option<i64>,
    pub links: Option<Box<Links>>,
    pub reported: Option<Box<Reported>>,
    pub inquiry: Option<Box<Inquiry>>,
}

/// An unhealthy workload whose pods may say why.
#[derive(Debug, Clone, PartialEq)]
pub struct Inquiry {
    pub workload: Workload,
    /// What the workload itself says.
    pub symptom: String,
    /// Whether it has finished, so that its pods will say nothing new.
    pub is_over: bool,
}

/// What ties an object to others of its Bundle. Few objects have any of this.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Links {
    /// What its old pods may still need.
    pub needs: Vec<ObjectKey>,
    /// What the refusal of its last write points at.
    pub points_at: Vec<Clue>,
    /// For an object that awaits pruning, the clues that point at it.
    pub aliases: Vec<Clue>,
    /// Whether it is a workload that has been dropped, and may have a successor.
    pub is_outgoing: bool,
}

/// Where an object stands, as far as that concerns the other objects and the Bundle's finalizer.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// It is declared, and that declaration has not been applied.
    Unapplied,
    Applied,
    /// It is undeclared, and is not known to be on its way to deletion.
    Leftover,
    PendingDelete(DeleteStage),
    /// It is undeclared, and is kept for now, for old pods.
    Retained,
    /// It is undeclared, and the Bundle will do no more for it.
    Abandoned,
    /// It is a hook's, and counts towards nothing.
    Hook,
}

/// Whether something is about to change a report, which is then not worth writing yet.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Activity {
    Idle,
    /// It is not known yet whether anything needs doing.
    Checking,
    Writing,
}

impl Report {
    /// The report of an object that has not been evaluated.
    pub fn checking(key: &ObjectKey, declaration: Option<&Declaration>) -> Self {
        Self {
            role: if declaration.is_some() { Role::Unapplied } else { Role::Leftover },
            stage: Stage::new(key, declaration.map_or(0, |declaration| declaration.wave)),
            reason: Reason::Checking,
            activity: Activity::Checking,
            gate: None,
            health: None,
            drifted: Vec::new(),
            yielded: Vec::new(),
            added: Vec::new(),
            unhealthy_since: None,
            degraded_since: None,
            links: None,
            reported: None,
            inquiry: None,
        }
    }

    pub fn links_mut(&mut self) -> &mut Links {
        self.links.get_or_insert_default()
    }

    pub fn is_declared(&self) -> bool {
        matches!(self.role, Role::Unapplied | Role::Applied)
    }

    /// A declared object whose health is not known keeps the Bundle from being healthy.
    pub fn health_reason(&self) -> HealthReason {
        match &self.health {
            Some(health) => health.reason,
            None if self.is_declared() => HealthReason::Progressing,
            None => HealthReason::Healthy,
        }
    }
}
