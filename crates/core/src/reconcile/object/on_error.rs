//! Works out what follows when a command for an object has failed: another step, a later try, or a report.

use super::conclusion::{Conclusion, Sent};
use super::intent::Intent;
use super::on_refused_update::{immutable, on_refused_update, settle_unasked};
use super::transition::{Access, Phase, Retry, Transition};
use crate::kubernetes::api_error::{ApiError, Category};
use crate::kubernetes::backoff::LONGEST;
use crate::kubernetes::object::text;
use crate::model::bundle_id::BundleId;
use crate::model::live::Live;
use crate::plan::apply::Plan;
use crate::plan::reason::{Difference, LackingPermission, Reason, UnknownField};
use crate::plan::recreate;

/// A server that is starting forbids everything for a moment, and a delete would follow from believing it at once.
const DENIALS_TO_DROP_A_CLAIM: u32 = 3;

/// A webhook that guards only creates may be down for good, and must not keep an object that was applied from rest.
const TRIES_FOR_AN_ANSWER: u32 = 6;

pub fn on_error(intent: Intent, error: ApiError, sent: Sent) -> Conclusion {
    if let Some(conclusion) = blocked_by_old_version(&intent, &error, sent) {
        return conclusion;
    }
    let unfinished = match &intent {
        Intent::TryCopy(paths) => Some(Phase::CheckingIgnored(paths.clone())),
        Intent::RecordIgnored(paths) => Some(Phase::RecordingIgnored(paths.clone())),
        _ => None,
    };
    match (unfinished, error.category) {
        (Some(phase), Category::Unavailable) if sent.state.backoff().failures() < TRIES_FOR_AN_ANSWER => {
            return Conclusion::enter(phase).then(sent.fail(Reason::RequestFailed(error.message), Retry::AfterOutage));
        }
        (Some(phase), Category::Conflict) => {
            return Conclusion::enter(phase).then(sent.await_change(Reason::WriteOvertaken(error.message)));
        }
        // The copy is only a question, and without an answer the change counts as made.
        (Some(Phase::CheckingIgnored(_)), _) => return Conclusion::default(),
        _ => {}
    }
    if error.is_no_applier() {
        return sent.fail(Reason::RequestFailed(error.message), Retry::AwaitApplier);
    }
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

/// To apply, the server converts the object to the version of each entry of `managedFields`. That fails if a version is
/// gone, or if its schema lacks a field that the object has.
fn blocked_by_old_version(intent: &Intent, error: &ApiError, sent: Sent) -> Option<Conclusion> {
    let (Some(plan), Some(live)) = (sent.plan, sent.live) else { return None };
    let is_unexplained =
        error.category == Category::UnknownField && sent.crd.is_some() && plan.explain_pruned().is_none();
    if !(error.is_version_gone() || is_unexplained)
        || !live.owners.include_other_version(text(&live.object["apiVersion"]))
    {
        return None;
    }
    match intent {
        Intent::Apply(_) => Some(Conclusion::enter(Phase::MigratingVersions)),
        Intent::Settle if plan.is_current => Some(settle_unasked(error.clone(), plan, live, sent)),
        _ => None,
    }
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
            return immutable(change, plan, live, sent);
        }
        if error.category == Category::Forbidden {
            let refused = sent.fail(Reason::ChangeRefused(change.message.clone()), Retry::WithBackoff);
            return refused.and(Transition::Access(Access::Confirmed));
        }
    }
    match (error.category, intent) {
        (Category::Forbidden, _) => sent.fail(forbidden(error, sent), Retry::WithBackoff),
        _ if error.is_owner_gone() => sent.fail(Reason::OwnerGone(error.message), Retry::After(LONGEST)),
        (Category::Exists, _) => sent.await_change(Reason::WriteOvertaken(error.message)),
        (_, Intent::CheckAccess) => Conclusion::of(Transition::FailureCleared),
        (Category::NotFound, Intent::Delete) => {
            Conclusion::enter(Phase::AwaitingDeletion { uid: sent.live.map_or("", Live::uid).into() })
        }
        (Category::NotFound, _) => sent.await_change(Reason::WriteOvertaken(error.message)),
        (Category::NoNamespace, _) => no_namespace(error, sent),
        // A patch that no longer fits the object fails in the same way as one that is invalid.
        _ if sent.is_edited() => Conclusion::default(),
        (_, Intent::RemoveAdditions { additions, .. }) => Conclusion::of(Transition::AdditionsRefused(additions)),
        (_, Intent::Delete) => sent.fail(Reason::DeleteRefused(error.message), Retry::WithBackoff),
        (Category::UnknownField, _) => unknown_field(error, sent),
        (Category::Invalid | Category::Denied, intent)
            if !matches!(
                intent,
                Intent::Validate(_)
                    | Intent::Disown
                    | Intent::MigrateVersions
                    | Intent::RecordIgnored(_)
                    | Intent::RemoveHookFinalizer
            ) && let (Some(plan), Some(live)) = (sent.plan, sent.live) =>
        {
            on_refused_update(intent, error, plan, live, sent)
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
        return sent.only_report(Difference::NamespaceMissing);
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
