//! Works out what follows when validation or admission has refused the update of an existing object.
//!
//! The steps go from the mildest to the most drastic: give way on fields that the declaration does not change, remove
//! undeclared fields that conflict with it, and only then ask whether the object is to be recreated.

use super::conclusion::{Conclusion, Sent};
use super::intent::{ApplyCause, Intent};
use super::settlement::{Settlement, Unrestorable};
use super::transition::{Phase, Progress, Retry, Transition};
use crate::diff::{self, Path, Settled};
use crate::kubernetes::api_error::{ApiError, Category};
use crate::kubernetes::kinds;
use crate::model::live::Live;
use crate::plan::apply::Plan;
use crate::plan::conflict_search::ConflictSearch;
use crate::plan::reason::{Difference, Reason};
use crate::plan::recreate::{self, Refused, Verdict};
use crate::reconcile::dispatch::Event;

pub fn on_refused_update(intent: Intent, error: ApiError, plan: &Plan, live: &Live, sent: Sent) -> Conclusion {
    if matches!(intent, Intent::Settle) && plan.is_current {
        return settle_unasked(error, plan, live, sent);
    }
    if !matches!(intent, Intent::SearchConflicts(_))
        && let Some(concessions) = plan.carry_unchanged(live, &error)
    {
        return Conclusion::of(Transition::Conceded(concessions));
    }
    if error.category == Category::Denied {
        return denied(intent, error, live, sent);
    }
    if !sent.writes() || sent.state.progress() == Progress::Patched {
        return Conclusion::enter(Phase::Validating(Box::new(error)));
    }
    let search_for_rewrite = || {
        let rewrite = plan.rewrite(live, sent.state.previous_fields());
        Box::new(ConflictSearch::new(live, plan, (rewrite.target, rewrite.declared), None, error.clone()))
    };
    let mut search = match intent {
        Intent::Repair { drift, .. } if error.causes.is_empty() => {
            return Conclusion::enter(Phase::NeedsApply(ApplyCause::Repair(drift)));
        }
        Intent::Repair { target, drift } => {
            let Some(settled) = settled(sent) else { return Conclusion::default() };
            Box::new(ConflictSearch::new(live, plan, (target, settled), Some(drift), error.clone()))
        }
        Intent::SearchConflicts(search) => search,
        Intent::Rewrite { .. } => search_for_rewrite(),
        // The causes of a refused apply count list items as the server merged them, so the patch is tried first.
        _ => return Conclusion::enter(Phase::SearchingConflicts(search_for_rewrite())),
    };
    if search.refused(&error) {
        return Conclusion::enter(Phase::SearchingConflicts(search));
    }
    yield_or_validate(search.error, live, sent)
}

/// A dry run that is refused says nothing against an object that is in force, and must not lead to a write.
pub fn settle_unasked(error: ApiError, plan: &Plan, live: &Live, sent: Sent) -> Conclusion {
    let settlement = Settlement::unasked(plan, live, error);
    Conclusion::of(Transition::FailureCleared).and(Transition::Settled(Box::new(settlement), sent.now))
}

fn denied(intent: Intent, error: ApiError, live: &Live, sent: Sent) -> Conclusion {
    match intent {
        _ if error.calls_immutable() => yield_or_validate(error, live, sent),
        Intent::Repair { drift, .. } => Conclusion::enter(Phase::NeedsApply(ApplyCause::Repair(drift))),
        _ => sent.fail(Reason::Refused(error.message), Retry::WithBackoff),
    }
}

/// A field that the server will not unset or empty again is left to its other owner.
fn yield_or_validate(error: ApiError, live: &Live, sent: Sent) -> Conclusion {
    if let Some(concessions) =
        sent.plan.and_then(|plan| plan.give_up_retired(live, sent.state.previous_fields(), &error))
    {
        return Conclusion::of(Transition::Conceded(concessions));
    }
    let mut yielded = unrestored(&error, live, sent);
    yielded.retain(|path| sent.plan.and_then(|plan| path.get(&plan.declared)).is_some_and(|value| value == ""));
    if yielded.is_empty() {
        return Conclusion::enter(Phase::Validating(Box::new(error)));
    }
    leave_alone(yielded, None, live, sent)
}

/// The declaration could be created, so it is the change that the server refuses.
pub fn immutable(error: &ApiError, plan: &Plan, live: &Live, sent: Sent) -> Conclusion {
    let Some(declaration) = sent.state.declaration() else { return Conclusion::default() };
    if !sent.writes() {
        return sent.only_report(Difference::NotUpdatable(error.message.clone()));
    }
    // A copy that somebody has put in the object's place may have lost the ownership of the annotation, and not its text.
    let names_declaration = live.claimed_digest().as_ref() == Some(&declaration.digest);
    let is_unapplied = sent.state.progress() == Progress::New && !names_declaration;
    let is_new_declaration = is_unapplied || plan.ignored_change().is_some();
    let bundle_uid = &sent.bundle.id().uid;
    let reason = match recreate::verdict(Refused { declaration, live, bundle_uid, error, is_new_declaration }) {
        Verdict::Recreate => {
            let recreating = Conclusion::enter(Phase::Recreating { fingerprint: live.fingerprint() });
            if kinds::traits(&declaration.key).keeps_dependents {
                return recreating.and(Transition::PodsOrphaned(plan.used_by_earlier_pods()));
            }
            return recreating;
        }
        Verdict::Refuse(reason) => reason,
    };
    let stuck = if is_new_declaration { Vec::new() } else { unrestored(error, live, sent) };
    if stuck.is_empty() {
        return sent.fail(reason, Retry::WithBackoff);
    }
    let event = Event::Refused(reason.sync(), reason.to_string());
    leave_alone(stuck, Some(reason), live, sent).with_event(event)
}

/// The drift that an error is about, and that is not yet known to be unrestorable.
fn unrestored(error: &ApiError, live: &Live, sent: Sent) -> Vec<Path> {
    let (Some(plan), Some(settlement), Some(settled)) = (sent.plan, sent.state.settlement(), settled(sent)) else {
        return Vec::new();
    };
    if !plan.is_current || sent.state.progress() != Progress::Applied {
        return Vec::new();
    }
    let mut drifted = diff::enforce(&settled, &live.object, &live.owners, &plan.mask(), &[]).drifted;
    drifted.retain(|path| error.may_concern(path) && settlement.unrestorable_in(live).all(|known| known.path != *path));
    drifted
}

/// Stops repairing these fields, so that the others still are.
fn leave_alone(paths: Vec<Path>, problem: Option<Reason>, live: &Live, sent: Sent) -> Conclusion {
    let field = |path: Path| Unrestorable { value: path.get(&live.object).cloned(), path, problem: problem.clone() };
    Conclusion::of(Transition::FailureCleared)
        .and(Transition::Unrestorable(paths.into_iter().map(field).collect(), sent.now))
}

fn settled(sent: Sent) -> Option<Settled> {
    sent.state.settlement()?.settled.expand()
}
