//! The earlier revisions whose declarations some objects may still have, and that are defended meanwhile.

use crate::bundle::{BundleStatus, Packed, Revision, SYNCED};
use crate::model::declaration::Content;

/// Besides the one in force and the last that was allowed to write. Each costs its memory in the watcher.
const MOST_OTHERS: usize = 2;

/// The revisions that a watcher which has just started must read besides the current one, oldest first.
pub fn to_read(packed: &Packed, status: &BundleStatus, generation: i64) -> Vec<Revision> {
    let Some(rollouts) = status.rollouts() else {
        let is_under_way = status.observed_generation > 0 && !status.is(SYNCED, generation);
        return packed.earlier.iter().take(is_under_way.into()).cloned().collect();
    };
    let in_force = rollouts.in_force.as_ref().and_then(|milestone| milestone.revision);
    let may_have_written = |kept: &&Revision| {
        let is_withheld = rollouts.ending_of(kept.revision).is_some_and(|ending| !ending.was_admitted());
        Some(kept.revision) > in_force && !is_withheld
    };
    let mut revisions: Vec<Revision> =
        packed.earlier.iter().filter(may_have_written).take(MOST_OTHERS).cloned().collect();
    if in_force != Some(packed.current.revision) {
        revisions.extend(packed.earlier.iter().find(|kept| Some(kept.revision) == in_force).cloned());
    }
    revisions.reverse();
    revisions
}

/// Forgets those of `earlier`, which is oldest first, that no longer matter beside `current`.
pub fn trim(earlier: &mut Vec<Content>, current: &Content, status: &BundleStatus) {
    let rollouts = status.rollouts();
    if rollouts.is_some_and(|rollouts| rollouts.has_applied(&current.digest)) {
        *earlier = Vec::new();
        return;
    }
    let milestones = rollouts.into_iter().flat_map(|rollouts| [&rollouts.in_force, &rollouts.admitted]).flatten();
    let needed: Vec<&str> = milestones.map(|milestone| milestone.content.as_str()).collect();
    let mut kept: Vec<Content> = Vec::new();
    let mut others = 0;
    for content in earlier.drain(..).rev() {
        let is_known = content.digest == current.digest || kept.iter().any(|newer| newer.digest == content.digest);
        if content.digest.is_empty() || is_known {
            continue;
        }
        if !needed.contains(&content.digest.as_str()) {
            others += 1;
            if others > MOST_OTHERS {
                continue;
            }
        }
        kept.push(content);
    }
    earlier.extend(kept.into_iter().rev());
}
