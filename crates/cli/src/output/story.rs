//! Tells the steps of a rollout as its status shows them. A rollout with no guard and no hook has none to tell.

use std::collections::HashSet;

use trueup_client::Bundle;
use trueup_core::bundle::ObjectRef;
use trueup_core::bundle::rollout_status::{HookRun, HookState, Operation, Rollout, Stage, Step, Trigger};
use trueup_core::text::counted;

#[derive(Default)]
pub struct Story {
    /// What has been told, or had happened before the command began.
    known: HashSet<(String, String)>,
    /// What the last failure was about. After an automatic rollback the status no longer says.
    pub failed: Option<ObjectRef>,
}

impl Story {
    pub fn after(bundle: &Bundle) -> Self {
        let mut story = Self::default();
        story.news(bundle);
        Self { failed: None, ..story }
    }

    pub fn news(&mut self, bundle: &Bundle) -> Vec<String> {
        if !bundle.is_observed() {
            return Vec::new();
        }
        let Some(rollout) = bundle.rollout() else { return Vec::new() };
        if let Some(failure) = &rollout.failure {
            self.failed.clone_from(&failure.object);
        }
        let attempt = format!("{}/{}", rollout.id, rollout.attempt);
        let is_new = |(run, line): &(Option<&HookRun>, String)| {
            self.known
                .insert((run.map_or(attempt.clone(), |run| format!("{}/{}", rollout.id, run.attempt)), line.clone()))
        };
        steps(rollout, bundle).into_iter().filter(is_new).map(|(_, line)| line).collect()
    }
}

/// All that has happened so far, in its order.
fn steps<'a>(rollout: &'a Rollout, bundle: &Bundle) -> Vec<(Option<&'a HookRun>, String)> {
    let has_preflight =
        bundle.spec.options.rollout.has_preflight() && matches!(rollout.trigger, Trigger::Later | Trigger::Rollback);
    let has_steps = has_preflight || rollout.operation.is_some_and(|operation| operation != Operation::Plain);
    let is_deletion = rollout.trigger == Trigger::Deletion;
    let hooks = |stage| {
        let runs = rollout.hooks.iter().filter(move |run| run.stage == stage);
        runs.map(|run| (Some(run), describe(run, rollout)))
    };
    let mut steps = Vec::new();
    if let Some(undone) = &rollout.undoes {
        steps.push((None, format!("Rolling back, since {undone}")));
    }
    if has_preflight && rollout.step > Step::Check {
        steps.push((None, "Preflight has passed.".into()));
    }
    steps.extend(hooks(Stage::Pre).chain(hooks(Stage::Sync)));
    if has_steps && !is_deletion && rollout.step >= Step::Settle {
        steps.push((None, format!("Applied {}.", counted(bundle.status.counts.objects, "object"))));
    }
    steps.extend(hooks(Stage::Post).chain(hooks(Stage::Failure)));
    steps
}

fn describe(run: &HookRun, rollout: &Rollout) -> String {
    let state = match run.state {
        HookState::Running => "has started",
        HookState::Succeeded => "has succeeded",
        HookState::Failed => "has failed",
    };
    format!("The {} hook {} {state}.", rollout.phase(run.stage), run.object)
}
