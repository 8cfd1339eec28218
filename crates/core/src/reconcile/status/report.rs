//! What one object reports after it has been evaluated.

use crate::bundle::HealthReason;
use crate::diff::Path;
use crate::health::Health;
use crate::kubernetes::object::ObjectKey;
use crate::model::declaration::Declaration;
use crate::plan::order::Stage;
use crate::plan::reason::Reason;
use crate::reconcile::gates::Gate;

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
}

/// Where an object stands, as far as that concerns the other objects and the Bundle's finalizer.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// It is declared, and that declaration has not been applied.
    Unapplied,
    Applied,
    /// It is undeclared, and is not known to be on its way to deletion.
    Leftover,
    PendingDelete,
    Terminating,
    /// It is undeclared, and the Bundle will do no more for it.
    Abandoned,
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
        }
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
