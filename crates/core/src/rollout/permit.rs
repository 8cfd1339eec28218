//! What a rollout lets the objects do. Repairs need no permit.

use super::hooks::Hooks;
use crate::bundle::rollout_status::{Rollout, Step};

/// Each includes those before it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Permit {
    Nothing,
    /// Missing Namespaces and CRDs are created, since a hook may need them.
    Containers,
    /// New declarations are applied up to and including this wave.
    UpToWave(i64),
    /// Objects are pruned too.
    Pruning,
    /// No hook is left that could need the Bundle's own permissions.
    Everything,
}

pub fn permit(rollout: &Rollout, hooks: &Hooks) -> Permit {
    match rollout.step {
        _ if rollout.is_restoring() => Permit::Nothing,
        Step::Check | Step::Approve => Permit::Nothing,
        Step::PreHooks => Permit::Containers,
        Step::Apply => hooks.awaited_wave(rollout).map_or(Permit::Pruning, Permit::UpToWave),
        Step::Settle | Step::PostHooks => Permit::Pruning,
        Step::Done => Permit::Everything,
    }
}
