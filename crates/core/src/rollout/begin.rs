//! Tells a new revision from the one that is being rolled out, and begins its rollout.

use sha2::{Digest, Sha256};

use crate::bundle::rollout_status::{
    Clock, Ending, HookState, Milestone, Operation, PastRollout, Rollout, Rollouts, Stage, Step, Trigger, Written,
};
use crate::bundle::{BundleStatus, SYNCED, SyncReason};
use crate::protocol::message::Revisions;

/// One generation of a Bundle.
#[derive(Clone, Copy)]
pub struct Declared<'a> {
    pub bundle_uid: &'a str,
    pub generation: i64,
    /// The digest of its declarations; empty if they cannot be read.
    pub content: &'a str,
    pub revisions: Option<&'a Revisions>,
    pub is_deleting: bool,
    pub status: &'a BundleStatus,
    pub has_finalizer: bool,
}

impl Declared<'_> {
    fn revision(&self) -> Option<u64> {
        self.revisions.map(|revisions| revisions.current)
    }
}

/// The record of a Bundle whose status has none. What a version without rollouts has begun to apply runs no hook.
///
/// That is known by its content, so there is no record of it while its content cannot be read.
pub fn first_record(declared: Declared) -> Option<Rollouts> {
    let mut rollouts = Rollouts::default();
    if declared.status.observed_generation > 0 && declared.has_finalizer {
        if declared.content.is_empty() && !declared.is_deleting {
            return None;
        }
        rollouts.written = Written::Part;
        if declared.status.observed_generation == declared.generation {
            let content = declared.content.into();
            rollouts.admitted = Some(Milestone { revision: declared.revision(), content, complete: true });
        }
    }
    Some(rollouts)
}

/// Brings the record up to date with the spec.
pub fn follow(rollouts: &mut Rollouts, declared: Declared) {
    if declared.is_deleting {
        if rollouts.current.as_ref().is_none_or(|current| current.trigger != Trigger::Deletion) {
            begin(rollouts, declared);
        }
        return;
    }
    if declared.content.is_empty() {
        return;
    }
    // The digest changes with the sealing key, and the generation with any option. Only both make a new revision.
    let is_same = |current: &&mut Rollout| {
        current.revision == declared.revision()
            && (current.last_generation == declared.generation || current.content == declared.content)
    };
    let Some(current) = rollouts.current.as_mut().filter(is_same) else { return begin(rollouts, declared) };
    if current.content != declared.content {
        let milestones = [&mut rollouts.in_force, &mut rollouts.admitted].into_iter().flatten();
        for milestone in milestones.filter(|milestone| milestone.content == current.content) {
            milestone.content = declared.content.into();
        }
        current.content = declared.content.into();
    }
    if current.last_generation != declared.generation {
        current.last_generation = declared.generation;
        // Other options may delete more, or need no approval.
        if current.step == Step::Approve {
            current.step = Step::Check;
            current.obstacle = None;
        }
    }
}

fn begin(rollouts: &mut Rollouts, declared: Declared) {
    let last = rollouts.current.take();
    if let Some(last) = &last {
        close(rollouts, last, declared);
    }
    let trigger = trigger(rollouts, last.as_ref(), declared);
    let undone = last.as_ref().filter(|last| is_restored_for(last, declared));
    let undoes =
        undone.and_then(|last| Some(format!("revision {} failed: {}", last.revision?, last.failure.as_ref()?.message)));
    let digest = Sha256::digest(format!("{}/{}", declared.bundle_uid, declared.content));
    rollouts.current = Some(Rollout {
        id: format!("{}-{}", declared.generation, hex::encode(&digest[..5])),
        revision: declared.revision(),
        content: declared.content.into(),
        first_generation: declared.generation,
        last_generation: declared.generation,
        trigger,
        operation: None,
        step: Step::Check,
        obstacle: None,
        clock: Clock::default(),
        failure: None,
        undoes,
        attempt: 0,
        hooks: Vec::new(),
        ordinary: last.map(|last| last.ordinary).unwrap_or_default(),
    });
}

/// Notes how the last rollout has ended, and the revisions that came and went unseen.
fn close(rollouts: &mut Rollouts, last: &Rollout, declared: Declared) {
    let has_failed_after = last.hooks.iter().any(|run| run.stage == Stage::Post && run.state == HookState::Failed);
    rollouts.owes_post_install |=
        has_failed_after && matches!(last.operation, Some(Operation::Install | Operation::FinishInstall));
    let has_gap = match (last.revision, declared.revision()) {
        _ if declared.is_deleting => false,
        (Some(before), Some(now)) => before.checked_add(1) != Some(now),
        _ => last.last_generation.checked_add(1) != Some(declared.generation),
    };
    // A rollout with no hooks writes before its record is stored, so an unseen one may have written.
    if has_gap && rollouts.written == Written::All {
        rollouts.written = Written::Part;
    }
    let (Some(revision), Some(revisions)) = (last.revision, declared.revisions) else {
        return rollouts.history.clear();
    };
    let sync = declared.status.condition(SYNCED).and_then(|synced| SyncReason::named(&synced.reason));
    let was_refused = matches!(sync, Some(SyncReason::Invalid | SyncReason::Immutable | SyncReason::FieldsDropped));
    let outcome = match last.ending() {
        Ending::Superseded if was_refused && declared.status.observed_generation >= last.first_generation => {
            Ending::Failed
        }
        Ending::Superseded if revisions.restores.is_some() && last.undoes.is_none() => Ending::Abandoned,
        ending => ending,
    };
    rollouts.history.push(PastRollout { revision, outcome });
    let unseen = revisions.earlier.iter().rev().filter(|kept| **kept > revision);
    rollouts.history.extend(unseen.map(|kept| PastRollout { revision: *kept, outcome: Ending::Skipped }));
    rollouts.history.retain(|past| revisions.earlier.contains(&past.revision));
}

/// Whether a revision is the one that a failed rollout has asked for.
fn is_restored_for(last: &Rollout, declared: Declared) -> bool {
    let restoring = last.failure.as_ref().and_then(|failure| failure.restoring);
    declared.revisions.is_some_and(|revisions| {
        restoring.is_some() && revisions.restores == restoring && revisions.current.checked_sub(1) == last.revision
    })
}

fn trigger(rollouts: &Rollouts, last: Option<&Rollout>, declared: Declared) -> Trigger {
    let restores = declared.revisions.and_then(|revisions| revisions.restores);
    let is_rolled_out = |admitted: &Milestone| admitted.complete && admitted.content == declared.content;
    // Restoring a revision that was held back must not be a way round the guards.
    let was_admitted = |revision| rollouts.ending_of(revision).is_none_or(Ending::was_admitted);
    if declared.is_deleting {
        Trigger::Deletion
    } else if last.is_some_and(|last| is_restored_for(last, declared)) {
        Trigger::AutomaticRollback
    } else if rollouts.admitted.as_ref().is_some_and(is_rolled_out) {
        Trigger::Unchanged
    } else if restores.is_some_and(was_admitted) {
        Trigger::Rollback
    } else if last.is_none() && rollouts.written == Written::Nothing && declared.revision() <= Some(1) {
        Trigger::First
    } else {
        Trigger::Later
    }
}
