//! The first step of a rollout: whether it is refused, which hooks it runs, and whether it needs approval.

use super::facts::{Facts, Survey};
use crate::bundle::rollout_status::{Operation, Rollout, Rollouts, Trigger, Written};
use crate::bundle::{INLINE_ROLLBACK, RolloutOptions};

/// What a rollout must be given before it can go on.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Need {
    Survey,
    Trials,
}

#[derive(Debug, PartialEq)]
pub enum Verdict {
    /// It waits for this, or else for the Bundle's options, its dependencies or a list.
    Open(Option<Need>),
    Refused(String),
    /// With the reason.
    NeedsApproval(String),
    Passed,
}

/// It notes in `rollout` which hooks are to run. `past` is the rest of the record.
pub fn check(rollout: &mut Rollout, past: &Rollouts, facts: Facts) -> Verdict {
    decide(rollout, past, facts).unwrap_or_else(|early| early)
}

fn decide(rollout: &mut Rollout, past: &Rollouts, facts: Facts) -> Result<Verdict, Verdict> {
    let guards = &facts.options.rollout;
    if rollout.trigger == Trigger::Deletion {
        let was_installed = past.admitted.is_some() && past.written != Written::Nothing;
        let has_hooks = was_installed && facts.hooks.has_any(rollout, Operation::Delete);
        rollout.operation = Some(if has_hooks { Operation::Delete } else { Operation::Plain });
        return Ok(Verdict::Passed);
    }
    if !facts.options.writes() {
        return Ok(Verdict::Open(None));
    }
    if guards.rolls_back() && facts.revisions.is_none() {
        return Ok(Verdict::Refused(INLINE_ROLLBACK.into()));
    }
    rollout.ordinary = if facts.hooks.is_empty() { Vec::new() } else { survey(facts)?.ordinary.clone() };
    let has_preflight = guards.has_preflight() && matches!(rollout.trigger, Trigger::Later | Trigger::Rollback);
    // What cannot be read may be a hook that must go first.
    let flaw = facts.flaws.first().filter(|_| has_preflight || !facts.hooks.is_empty());
    if let Some(flaw) = flaw.cloned().or_else(|| facts.hooks.flaw(rollout)) {
        return Ok(Verdict::Refused(flaw));
    }
    // The trials need to know it, and a takeover's trials are of the upgrade that it may turn out to be.
    let operation = operation(rollout, past, facts)?;
    rollout.operation = Some(operation);
    let may_change_nothing = operation == Operation::Upgrade && past.written == Written::Nothing;
    if has_preflight || may_change_nothing {
        if !facts.are_dependencies_ready {
            return Ok(Verdict::Open(None));
        }
        let trials = facts.trials.ok_or(Verdict::Open(Some(Need::Trials)))?;
        if has_preflight && let Some(refusal) = &trials.refusal {
            return Ok(Verdict::Refused(refusal.clone()));
        }
        if may_change_nothing && !trials.changes_something {
            rollout.operation = Some(Operation::Plain);
        }
    }
    Ok(need_for_approval(rollout, facts)?.map_or(Verdict::Passed, Verdict::NeedsApproval))
}

fn survey(facts: Facts<'_>) -> Result<&Survey, Verdict> {
    facts.survey.ok_or(Verdict::Open(Some(Need::Survey)))
}

/// For what rests on all that exists. A kind that cannot be listed holds up nothing else, as a revision may mend it.
fn complete_survey(facts: Facts<'_>) -> Result<&Survey, Verdict> {
    Some(survey(facts)?).filter(|survey| survey.is_complete).ok_or(Verdict::Open(None))
}

fn operation(rollout: &Rollout, past: &Rollouts, facts: Facts) -> Result<Operation, Verdict> {
    if facts.hooks.is_empty() {
        return Ok(Operation::Plain);
    }
    let operation = match rollout.trigger {
        Trigger::Unchanged => return Ok(Operation::Plain),
        _ if past.written == Written::Nothing && complete_survey(facts)?.has_existing => Operation::Upgrade,
        _ if past.written == Written::Nothing => Operation::Install,
        Trigger::Rollback | Trigger::AutomaticRollback => Operation::Rollback,
        _ if past.owes_post_install => Operation::FinishInstall,
        _ => Operation::Upgrade,
    };
    Ok(if facts.hooks.has_any(rollout, operation) { operation } else { Operation::Plain })
}

fn need_for_approval(rollout: &Rollout, facts: Facts) -> Result<Option<String>, Verdict> {
    let guards = &facts.options.rollout;
    if let Some(why) = facts.source_approval
        && matches!(rollout.trigger, Trigger::First | Trigger::Later)
    {
        return Ok(Some(why.into()));
    }
    if rollout.trigger != Trigger::Later {
        return Ok(None);
    }
    let survey = if guards.prune_limit.is_some() { complete_survey(facts)? } else { &Survey::default() };
    Ok(why_approval(guards, survey.deleted, survey.tracked))
}

/// Why a later revision that deletes so many of a Bundle's objects needs approval, if it does.
pub fn why_approval(guards: &RolloutOptions, deleted: usize, tracked: usize) -> Option<String> {
    match guards.prune_limit.filter(|limit| limit.is_exceeded(deleted, tracked)) {
        Some(limit) => Some(format!("it would delete {deleted} of {tracked} objects, and pruneLimit is {limit}")),
        None => guards.is_manual().then(|| "approval is Manual".into()),
    }
}
