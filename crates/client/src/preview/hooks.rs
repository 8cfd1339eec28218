//! Says which hooks the rollout of a declaration would run, and whether it would wait for approval.

use std::collections::HashMap;

use trueup_core::bundle::rollout_status::{Operation, Step, Written};
use trueup_core::kubernetes::object::ObjectKey;
use trueup_core::model::declaration::{Declaration, Hook};
use trueup_core::rollout::check::why_approval;
use trueup_core::rollout::hooks::Hooks;

use super::context::Context;
use super::declared::Outcome;
use super::report::{Effect, Previewed};

/// Whether publishing it would begin a rollout, or one that has run nothing yet is waiting.
fn is_new(context: &Context) -> bool {
    let is_changed = |current: &HashMap<ObjectKey, Declaration>| {
        let digest_of = |key| current.get(key).map(|it| &it.digest);
        current.len() != context.declarations.len()
            || context.declarations.iter().any(|it| digest_of(&it.key) != Some(&it.digest))
    };
    let is_waiting = context.bundle.and_then(|bundle| bundle.rollout()).is_some_and(|it| it.step < Step::PreHooks);
    is_waiting || context.current.as_ref().is_none_or(is_changed)
}

/// The hooks that would run, in their order.
pub fn preview_all(context: &Context, declared: &[Outcome], leftovers: &[Previewed]) -> Vec<Previewed> {
    let (hooks, objects): (Vec<&Outcome>, Vec<&Outcome>) = declared.iter().partition(|outcome| outcome.is_hook);
    if hooks.is_empty() || !is_new(context) {
        return Vec::new();
    }
    let rollouts = context.status.rollouts();
    let is_first = context.bundle.is_none() || rollouts.is_some_and(|rollouts| rollouts.written == Written::Nothing);
    let exists = |outcome: &&Outcome| outcome.exists && !outcome.previewed.object.namespace.is_empty();
    let mut effects = objects.iter().map(|outcome| &outcome.previewed).chain(leftovers).map(|object| object.effect);
    let operation = match (is_first, objects.iter().any(exists)) {
        (true, false) => Operation::Install,
        (true, true) if effects.all(|effect| effect == Effect::None) => Operation::Plain,
        _ if context.is_rollback => Operation::Rollback,
        _ if rollouts.is_some_and(|rollouts| rollouts.owes_post_install) => Operation::FinishInstall,
        _ => Operation::Upgrade,
    };
    let all = Hooks::of(&context.declarations);
    let running =
        all.run_by(operation).filter(|(hook, _)| hooks.iter().any(|it| it.progress.key == hook.declaration.key));
    let previewed = |(hook, stage): (&Hook, _)| Previewed {
        hook: Some(operation.phase(stage)),
        ..Previewed::new(&hook.declaration.key, Effect::None)
    };
    running.map(previewed).collect()
}

/// Why the rollout would wait for approval, if it would.
pub fn need_for_approval(context: &Context, declared: &[Outcome], leftovers: &[Previewed]) -> Option<String> {
    if context.bundle.is_none() || context.is_rollback || !is_new(context) {
        return None;
    }
    let deleted = leftovers.iter().filter(|object| object.effect == Effect::Delete).count();
    let tracked = declared.iter().filter(|outcome| outcome.exists && !outcome.is_hook).count() + leftovers.len();
    why_approval(&context.options.rollout, deleted, tracked)
}
