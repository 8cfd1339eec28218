//! Works out what follows when a command for an object has failed: another step, a later try, or a report.

use super::conclusion::{Conclusion, Sent};
use super::intent::{ApplyCause, Intent};
use super::transition::{Access, Phase, Progress, Retry, Transition};
use crate::kubernetes::api_error::{ApiError, Category};
use crate::kubernetes::backoff::LONGEST;
use crate::model::bundle_id::BundleId;
use crate::model::live::Live;
use crate::plan::apply::Plan;
use crate::plan::conflict_search::ConflictSearch;
use crate::plan::reason::{Difference, LackingPermission, Reason, UnknownField};
use crate::plan::recreate;

/// A server that is starting forbids everything for a moment, and a delete would follow from believing it at once.
const DENIALS_TO_DROP_A_CLAIM: u32 = 3;

pub fn on_error(intent: Intent, error: ApiError, sent: Sent) -> Conclusion {
    if error.category == Category::Unavailable {
        return sent.fail(Reason::RequestFailed(error.message), Retry::AfterOutage);
    }
    if error.category == Category::Conflict {
        return sent.await_change(Reason::WriteOvertaken(error.message));
    }
    if let Intent::CheckClaim(claimant) = intent {
        return claim_checked(claimant, &error, sent);
    }
    // Authorization comes first, so any other answer shows that the ServiceAccount has passed it.
    let access = if error.category == Category::Forbidden { Access::Unconfirmed } else { Access::Confirmed };
    Conclusion::of(Transition::Access(access)).then(refused(intent, error, sent))
}

fn claim_checked(claimant: BundleId, error: &ApiError, sent: Sent) -> Conclusion {
    if error.category != Category::Forbidden {
        return Conclusion::of(Transition::ClaimConfirmed(claimant));
    }
    if sent.state.backoff().refusals() < DENIALS_TO_DROP_A_CLAIM {
        let reason = Reason::CheckingClaim(claimant.to_string());
        return Conclusion::of(Transition::Failed(reason, Retry::WithBackoff, sent.now));
    }
    Conclusion::of(Transition::Recovered).and(Transition::ClaimDenied(claimant))
}

fn refused(intent: Intent, error: ApiError, sent: Sent) -> Conclusion {
    if let (Intent::Validate(change), Some(plan), Some(live)) = (&intent, sent.plan, sent.live) {
        if recreate::is_valid(&error, plan, live) {
            return immutable(change, live, sent);
        }
        if error.category == Category::Forbidden {
            let refused = sent.fail(Reason::ChangeRefused(change.message.clone()), Retry::WithBackoff);
            return refused.and(Transition::Access(Access::Confirmed));
        }
    }
    match (error.category, intent) {
        (Category::Forbidden, _) => sent.fail(forbidden(error, sent), Retry::WithBackoff),
        (Category::Exists, _) => sent.await_change(Reason::WriteOvertaken(error.message)),
        (_, Intent::CheckAccess) => Conclusion::of(Transition::FailureCleared),
        (Category::NotFound, Intent::Delete) => {
            Conclusion::enter(Phase::AwaitingDeletion { uid: sent.live.map_or("", Live::uid).into() })
        }
        (Category::NotFound, _) => sent.await_change(Reason::WriteOvertaken(error.message)),
        (Category::NoNamespace, _) => no_namespace(error, sent),
        // A patch that no longer fits the object fails in the same way as one that is invalid.
        _ if sent.is_overtaken() => Conclusion::default(),
        (_, Intent::RemoveAdditions { additions, .. }) => Conclusion::of(Transition::AdditionsRefused(additions)),
        (_, Intent::Delete) => sent.fail(Reason::DeleteRefused(error.message), Retry::WithBackoff),
        (Category::UnknownField, _) => unknown_field(error, sent),
        (Category::Denied, Intent::Repair { drift, .. }) => {
            Conclusion::enter(Phase::NeedsApply(ApplyCause::Repair(drift)))
        }
        (Category::Invalid, intent)
            if !matches!(intent, Intent::Validate(_) | Intent::Disown)
                && let (Some(plan), Some(live)) = (sent.plan, sent.live) =>
        {
            invalid_update(intent, error, plan, live, sent)
        }
        _ => sent.fail(Reason::Refused(error.message), Retry::WithBackoff),
    }
}

fn forbidden(error: ApiError, sent: Sent) -> Reason {
    if !error.is_rbac_denial() {
        return Reason::Forbidden(error.message);
    }
    let namespace = sent.bundle.id().namespace.clone();
    Reason::LacksPermission(Box::new(LackingPermission {
        message: error.message,
        is_outside_namespace: sent.state.key().namespace != namespace,
        service_account: sent.bundle.options().service_account_name.clone(),
        namespace,
    }))
}

fn no_namespace(error: ApiError, sent: Sent) -> Conclusion {
    if sent.live.is_some() {
        return sent.await_change(Reason::WriteOvertaken(error.message));
    }
    if !sent.writes() {
        return only_report(Difference::NamespaceMissing, sent);
    }
    sent.fail(Reason::AwaitingNamespace(sent.state.key().namespace.clone()), Retry::WithBackoff)
}

fn unknown_field(error: ApiError, sent: Sent) -> Conclusion {
    if let Some(explanation) = sent.plan.and_then(Plan::explain_pruned) {
        return sent.fail(Reason::FieldsPruned(explanation), Retry::Never);
    }
    // The server takes a moment to use a CRD that has just been corrected.
    let retry = if sent.crd.is_some() { Retry::WithBackoff } else { Retry::After(LONGEST) };
    let unknown = UnknownField { kind: sent.state.key().kind.clone(), fields: error.message };
    sent.fail(Reason::UnknownField(Box::new(unknown)), retry)
}

/// The update of an existing object has failed validation. Undeclared fields may be what conflicts with it.
fn invalid_update(intent: Intent, error: ApiError, plan: &Plan, live: &Live, sent: Sent) -> Conclusion {
    if !sent.writes() || sent.state.progress() == Progress::Patched {
        return Conclusion::enter(Phase::Validating(Box::new(error)));
    }
    let search_for_rewrite = || {
        let rewrite = plan.rewrite(live, sent.state.previous_fields());
        Box::new(ConflictSearch::new(live, plan, (rewrite.target, rewrite.declared), None, error.clone()))
    };
    let mut search = match intent {
        Intent::Settle => return Conclusion::enter(Phase::NeedsApply(ApplyCause::Resettle)),
        Intent::Repair { drift, .. } if error.causes.is_empty() => {
            return Conclusion::enter(Phase::NeedsApply(ApplyCause::Repair(drift)));
        }
        Intent::Repair { target, drift } => {
            let settled = sent.state.settlement().and_then(|settlement| settlement.settled.expand());
            let Some(settled) = settled else { return Conclusion::default() };
            Box::new(ConflictSearch::new(live, plan, (target, settled), Some(drift), error.clone()))
        }
        Intent::SearchConflicts(search) => search,
        Intent::Rewrite { .. } => search_for_rewrite(),
        // The causes of a refused apply count list items as the server merged them, so the patch is tried first.
        _ => return Conclusion::enter(Phase::SearchingConflicts(search_for_rewrite())),
    };
    if search.refused(&error) {
        Conclusion::enter(Phase::SearchingConflicts(search))
    } else {
        Conclusion::enter(Phase::Validating(Box::new(search.error)))
    }
}

/// The declaration could be created, so it is the change that the server refuses.
fn immutable(change: &ApiError, live: &Live, sent: Sent) -> Conclusion {
    let Some(declaration) = sent.state.declaration() else { return Conclusion::default() };
    if !sent.writes() {
        return only_report(Difference::NotUpdatable(change.message.clone()), sent);
    }
    match recreate::verdict(declaration, live, change) {
        recreate::Verdict::Recreate => Conclusion::enter(Phase::Recreating { uid: live.uid().into() }),
        recreate::Verdict::Refuse(reason) => sent.fail(reason, Retry::WithBackoff),
    }
}

/// Reports a difference that is not to be written, until the object changes or its hold ends.
fn only_report(difference: Difference, sent: Sent) -> Conclusion {
    let held_until = sent.held_until();
    let reason = if held_until.is_some() { Reason::HeldDifference(difference) } else { Reason::Drifted(difference) };
    Conclusion::of(Transition::Failed(reason, Retry::OnChangeOrAt(held_until), sent.now))
}
