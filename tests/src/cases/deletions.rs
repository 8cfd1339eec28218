//! Notices an object that trueup deletes and makes again, which would pass every look at its fields.

use std::collections::HashSet;

use anyhow::{Result, ensure};

use crate::{Call, Target};

/// The objects that trueup has deleted, and that the case has neither seen absent nor marked for recreation.
#[derive(Default)]
pub(super) struct UnnoticedDeletions {
    deleted: HashSet<Target>,
}

impl UnnoticedDeletions {
    /// Takes in trueup's next request, and fails if that creates one of the objects again.
    pub fn record(&mut self, call: &Call, marked_for_recreation: &HashSet<Target>) -> Result<()> {
        if !call.is_object_write() {
            return Ok(());
        }
        let target = comparable(&call.target);
        if call.verb == "delete" && !marked_for_recreation.contains(&target) {
            self.deleted.insert(target);
        } else if call.code == 201 {
            ensure!(
                !self.deleted.contains(&target),
                "trueup has deleted {}/{} and made it again; if that is right, expect it `absent` in between",
                target.resource,
                target.name
            );
        }
        Ok(())
    }

    pub fn seen_absent(&mut self, target: &Target) {
        self.deleted.remove(target);
    }
}

/// The audit log puts a Namespace inside itself, though it is cluster-scoped.
fn comparable(target: &Target) -> Target {
    let mut target = target.clone();
    if target.resource == "namespaces" && target.api_group.is_empty() {
        target.namespace.clear();
    }
    target
}
