//! Turns an intent into the request that achieves it, with that request's guards.

use serde_json::{Value, json};

use super::intent::Intent;
use crate::diff::Path;
use crate::kubernetes::kinds;
use crate::kubernetes::object::{Document, ObjectKey};
use crate::model::live::Live;
use crate::model::tracking::Tracking;
use crate::plan::apply::Plan;
use crate::plan::recreate;
use crate::protocol::message::Write;
use crate::rollout::hook_object;

/// Returns nothing if the intent needs a declaration or an object, and there is none.
pub fn write_for(intent: &Intent, key: &ObjectKey, plan: Option<&Plan>, live: Option<&Live>) -> Option<Write> {
    let patch = |patch: Value| Write::Patch(Document::new(&patch));
    let write = match intent {
        Intent::CheckAccess | Intent::CheckClaim(_) => patch(json!([])),
        Intent::Settle | Intent::Apply(_) => Write::Apply(Document::new(&plan?.guarded(plan?.body()))),
        Intent::Validate(_) => Write::Create(Document::new(&recreate::trial(plan?, live?))),
        Intent::Repair { target, .. } | Intent::Rewrite { target } => patch(live?.patch_to(target)),
        Intent::SearchConflicts(search) => patch(live?.patch_to(&search.attempt())),
        Intent::RemoveAdditions { additions, .. } => {
            let mut target = live?.object.clone();
            for (path, _) in additions {
                path.remove_from(&mut target);
            }
            plan?.follow_twins(&live?.object, &mut target);
            patch(live?.patch_to(&target))
        }
        Intent::MigrateVersions => patch(live?.version_migrating_patch()),
        Intent::TryCopy(_) => Write::Create(Document::new(&plan?.copy())),
        Intent::RecordIgnored(paths) => {
            let ignored = paths.iter().map(Path::pointer).collect();
            patch(retracking(live?, Tracking { ignored, ..live?.tracking.clone()? }))
        }
        Intent::Disown => patch(live?.disowning_patch()),
        Intent::HandOver(claimant) => {
            let ours = live?.tracking.clone()?;
            let theirs =
                Tracking { bundle: claimant.to_string(), uid: claimant.uid.clone(), digest: String::new(), ..ours };
            patch(retracking(live?, theirs))
        }
        Intent::RemoveHookFinalizer => {
            let mut target = live?.object.clone();
            target["metadata"]["finalizers"].as_array_mut()?.retain(|finalizer| finalizer != hook_object::FINALIZER);
            patch(live?.patch_to(&target))
        }
        Intent::Delete => Write::Delete {
            uid: live?.uid().into(),
            resource_version: live?.resource_version().into(),
            orphan: plan.is_some() && kinds::traits(key).keeps_dependents,
        },
    };
    Some(write)
}

fn retracking(live: &Live, tracking: Tracking) -> Value {
    let mut target = live.object.clone();
    tracking.put_on(&mut target);
    live.patch_to(&target)
}
