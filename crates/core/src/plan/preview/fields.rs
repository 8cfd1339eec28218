//! What a live object would become, for a person to see.

use serde_json::Value;

use crate::bundle::ManualAdditions;
use crate::diff::{self, Path, Settled};
use crate::model::live::Live;
use crate::plan::apply::{Plan, Rewrite};

pub struct Preview {
    pub target: Value,
    pub declared: Settled,
    /// Whether fields are removed, some of which the server may fill in again.
    pub removes: bool,
    /// The fields that were added by hand.
    pub added: Vec<Path>,
}

impl Preview {
    /// `reply` is that of a dry run of applying [`Plan::body`].
    pub fn new(plan: &Plan, live: &Live, reply: Option<&Live>, additions: ManualAdditions) -> Self {
        let Rewrite { mut target, mut declared, retired: mut removed, .. } = plan.rewrite(live, None);
        if let Some(reply) = reply {
            (declared, _) = plan.settle(&plan.as_stored(reply.clone()));
            target = diff::enforce(&declared, &live.object, &live.owners, &plan.mask(), &[]).target;
            for path in &removed {
                path.remove_from(&mut target);
            }
        }
        let added = diff::additions(&declared, &live.object, &live.owners, &plan.mask());
        if additions == ManualAdditions::Remove {
            for path in &added {
                path.remove_from(&mut target);
            }
            removed.extend(added.iter().cloned());
        }
        let removes_twin = plan.follow_twins(&live.object, &mut target);
        let removes = removes_twin || !removed.is_empty();
        Self { target, declared, removes, added: diff::notable(added, &live.object) }
    }
}
