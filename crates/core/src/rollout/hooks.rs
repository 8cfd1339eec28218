//! Decides which hook is next, and which are deleted when.

use super::hook_object;
use crate::bundle::rollout_status::{HookRun, HookState, Operation, Rollout, Stage, Step};
use crate::kubernetes::kinds;
use crate::kubernetes::object::ObjectKey;
use crate::model::declaration::{Declaration, DeletePolicy, Dialect, Hook, Phase};

/// Every run is recorded in the status.
const MOST_HOOKS: usize = 200;

/// What others need goes first among hooks of one weight. Other kinds follow these.
const KIND_ORDER: &str = "PriorityClass Namespace NetworkPolicy ResourceQuota LimitRange PodDisruptionBudget \
    ServiceAccount Secret ConfigMap StorageClass PersistentVolume PersistentVolumeClaim CustomResourceDefinition \
    ClusterRole ClusterRoleBinding Role RoleBinding Service DaemonSet Pod ReplicationController ReplicaSet Deployment \
    HorizontalPodAutoscaler StatefulSet Job CronJob IngressClass Ingress APIService MutatingWebhookConfiguration \
    ValidatingWebhookConfiguration";

/// The hooks of one revision, in the order in which they start.
#[derive(Debug, Clone, Default)]
pub struct Hooks {
    all: Vec<Hook>,
    is_over_limit: bool,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Task<'a> {
    Start(&'a Hook, Stage),
    /// Carries out the delete policy for a run that has ended.
    CleanUp(&'a Hook, &'a HookRun),
}

/// How far the hooks of one stage have come.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Standing<'a> {
    Due(Task<'a>),
    Waiting,
    Failed,
    Done,
}

fn phases(operation: Operation, stage: Stage) -> &'static [Phase] {
    use Operation::*;
    match (stage, operation) {
        (_, Plain) | (Stage::Sync | Stage::Failure, Delete) => &[],
        (Stage::Sync, _) => &[Phase::Sync],
        (Stage::Failure, _) => &[Phase::Failure],
        (Stage::Pre, Install) => &[Phase::PreInstall],
        (Stage::Pre, Upgrade | FinishInstall) => &[Phase::PreUpgrade],
        (Stage::Pre, Rollback) => &[Phase::PreRollback],
        (Stage::Pre, Delete) => &[Phase::PreDelete],
        (Stage::Post, Install) => &[Phase::PostInstall],
        (Stage::Post, Upgrade) => &[Phase::PostUpgrade],
        (Stage::Post, FinishInstall) => &[Phase::PostInstall, Phase::PostUpgrade],
        (Stage::Post, Rollback) => &[Phase::PostRollback],
        (Stage::Post, Delete) => &[Phase::PostDelete],
    }
}

fn runs_in(hook: &Hook, operation: Operation, stage: Stage) -> bool {
    phases(operation, stage).iter().any(|phase| hook.phases.contains(phase))
}

/// Within a weight, Helm goes by name and then by kind, and Argo CD by kind and then by name.
fn place(hook: &Hook) -> (i64, &str, usize, &ObjectKey) {
    let key = &hook.declaration.key;
    let rank = KIND_ORDER.split_whitespace().position(|kind| kind == key.kind).unwrap_or(usize::MAX);
    (hook.weight, if hook.dialect == Dialect::Helm { &key.name } else { "" }, rank, key)
}

/// Argo CD starts the hooks of one wave together.
fn run_together(one: &Hook, other: &Hook) -> bool {
    one.weight == other.weight && [one.dialect, other.dialect].contains(&Dialect::ArgoCd)
}

impl Hooks {
    pub fn of(declarations: &[Declaration]) -> Self {
        let mut all: Vec<Hook> = declarations.iter().filter_map(Hook::of).take(MOST_HOOKS + 1).collect();
        all.sort_by(|one, other| place(one).cmp(&place(other)));
        Self { is_over_limit: all.len() > MOST_HOOKS, all }
    }

    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = &Hook> {
        self.all.iter()
    }

    /// All but those that stay ordinary objects.
    fn real<'a>(&'a self, rollout: &Rollout) -> impl Iterator<Item = &'a Hook> {
        self.all.iter().filter(|hook| !rollout.is_ordinary(&hook.declaration.key))
    }

    /// Why the revision cannot be rolled out.
    pub fn flaw(&self, rollout: &Rollout) -> Option<String> {
        if self.is_over_limit && self.real(rollout).next().is_some() {
            return Some(format!("it has over {MOST_HOOKS} hooks; remove some, or split the Bundle"));
        }
        self.real(rollout).find_map(|hook| {
            let Declaration { key, flaw, .. } = &hook.declaration;
            let is_unnamed_secret = hook.name_prefix().is_some() && kinds::is_confidential(key);
            let unnamed = is_unnamed_secret.then(|| format!("a {} needs a name, even as a hook", key.kind));
            Some(format!("{key}: {}", flaw.clone().or_else(|| hook.flaw.clone()).or(unnamed)?))
        })
    }

    fn of_operation<'a>(
        &'a self,
        rollout: &Rollout,
        operation: Operation,
        stage: Stage,
    ) -> impl Iterator<Item = &'a Hook> {
        self.real(rollout).filter(move |hook| runs_in(hook, operation, stage))
    }

    pub fn of_stage<'a>(&'a self, rollout: &Rollout, stage: Stage) -> impl Iterator<Item = &'a Hook> {
        self.of_operation(rollout, rollout.operation.unwrap_or(Operation::Plain), stage)
    }

    /// What an operation runs if nothing fails.
    pub fn run_by(&self, operation: Operation) -> impl Iterator<Item = (&Hook, Stage)> {
        let all = [Stage::Pre, Stage::Sync, Stage::Post]
            .into_iter()
            .flat_map(|stage| self.all.iter().map(move |hook| (hook, stage)));
        all.filter(move |(hook, stage)| runs_in(hook, operation, *stage))
    }

    pub fn has_stage(&self, rollout: &Rollout, stage: Stage) -> bool {
        self.of_stage(rollout, stage).next().is_some()
    }

    /// Whether an operation may run a hook.
    pub fn has_any(&self, rollout: &Rollout, operation: Operation) -> bool {
        let stages = [Stage::Pre, Stage::Sync, Stage::Post, Stage::Failure];
        stages.into_iter().any(|stage| self.of_operation(rollout, operation, stage).next().is_some())
    }

    /// The hook that a run is of.
    pub fn hook_of(&self, rollout: &Rollout, run: &HookRun) -> Option<&Hook> {
        self.all.iter().find(|hook| hook_object::is_run_of(run, hook, rollout))
    }

    /// The lowest wave in which a hook has yet to succeed among the objects.
    pub fn awaited_wave(&self, rollout: &Rollout) -> Option<i64> {
        let is_awaited =
            |hook: &&Hook| run_of(hook, rollout, Stage::Sync).is_none_or(|run| run.state != HookState::Succeeded);
        self.of_stage(rollout, Stage::Sync).find(is_awaited).map(|hook| hook.weight)
    }

    pub fn standing<'a>(
        &'a self,
        rollout: &'a Rollout,
        stage: Stage,
        lowest_unready_wave: Option<i64>,
    ) -> Standing<'a> {
        if rollout.hooks.iter().any(|run| run.stage == stage && run.state == HookState::Failed) {
            return self.clean_up_failure(rollout, stage).map_or(Standing::Failed, Standing::Due);
        }
        let mut running = Vec::new();
        for hook in self.of_stage(rollout, stage) {
            let awaits_objects = stage == Stage::Sync && lowest_unready_wave.is_some_and(|wave| wave < hook.weight);
            match run_of(hook, rollout, stage) {
                Some(run) if run.state == HookState::Running => running.push(hook),
                Some(_) => {}
                None if awaits_objects || !running.iter().all(|other| run_together(hook, other)) => {
                    return Standing::Waiting;
                }
                None => return Standing::Due(Task::Start(hook, stage)),
            }
        }
        if !running.is_empty() {
            return Standing::Waiting;
        }
        self.clean_up_success(rollout, stage).map_or(Standing::Done, Standing::Due)
    }

    /// The runs with this outcome whose policy asks for a delete, oldest first. Failure hooks keep to themselves.
    fn deletable<'a>(&'a self, rollout: &'a Rollout, stage: Stage, state: HookState) -> Vec<(&'a Hook, &'a HookRun)> {
        let policy = if state == HookState::Failed { DeletePolicy::OnFailure } else { DeletePolicy::OnSuccess };
        let is_due = |run: &&HookRun| {
            run.state == state && !run.cleaned_up && (run.stage == Stage::Failure) == (stage == Stage::Failure)
        };
        let runs = rollout.hooks.iter().filter(is_due).filter_map(|run| Some((self.hook_of(rollout, run)?, run)));
        runs.filter(|(hook, _)| hook.is_deleted(policy)).collect()
    }

    /// The last hook goes first. Argo CD's stay while a later stage may need them.
    fn clean_up_success<'a>(&'a self, rollout: &'a Rollout, stage: Stage) -> Option<Task<'a>> {
        let has_later =
            [Stage::Sync, Stage::Post].into_iter().any(|later| later > stage && self.has_stage(rollout, later));
        let mut runs = self.deletable(rollout, stage, HookState::Succeeded).into_iter();
        runs.rfind(|(hook, _)| hook.dialect != Dialect::ArgoCd || !has_later)
            .map(|(hook, run)| Task::CleanUp(hook, run))
    }

    /// The hook that has failed goes first, and then those before it, in their order. Argo CD's stay for a retry.
    fn clean_up_failure<'a>(&'a self, rollout: &'a Rollout, stage: Stage) -> Option<Task<'a>> {
        let mut runs = [HookState::Failed, HookState::Succeeded]
            .into_iter()
            .flat_map(|state| self.deletable(rollout, stage, state));
        runs.find(|(hook, run)| hook.dialect != Dialect::ArgoCd || run.state == HookState::Failed)
            .map(|(hook, run)| Task::CleanUp(hook, run))
    }

    /// What is to be done next for any hook.
    pub fn next_task<'a>(&'a self, rollout: &'a Rollout, lowest_unready_wave: Option<i64>) -> Option<Task<'a>> {
        let due = |stage| match self.standing(rollout, stage, lowest_unready_wave) {
            Standing::Due(task) => Some(task),
            Standing::Waiting | Standing::Failed | Standing::Done => None,
        };
        let own = match rollout.step {
            Step::PreHooks => due(Stage::Pre),
            Step::Apply => due(Stage::Sync),
            Step::PostHooks => due(Stage::Post),
            Step::Check | Step::Approve | Step::Settle | Step::Done => None,
        };
        if let Some(Task::CleanUp(..)) = own {
            return own;
        }
        let has_failed = rollout.failure.is_some() || rollout.hooks.iter().any(|run| run.stage == Stage::Failure);
        let for_failure = if has_failed { due(Stage::Failure) } else { None };
        if rollout.is_restoring() { for_failure } else { for_failure.or(own) }
    }

    /// The runs that a retry forgets: the failed ones, and what they may need that has been deleted since.
    pub(super) fn to_repeat(&self, rollout: &Rollout) -> Vec<HookRun> {
        let failed = rollout.hooks.iter().find(|run| run.state == HookState::Failed).map(|run| run.stage);
        let is_deleted_helper = |run: &HookRun| {
            run.cleaned_up && Some(run.stage) == failed && !hook_object::runs_to_an_end(&ObjectKey::from(&run.object))
        };
        let is_repeated =
            |run: &&HookRun| run.state == HookState::Failed || run.stage == Stage::Failure || is_deleted_helper(run);
        rollout.hooks.iter().filter(is_repeated).cloned().collect()
    }
}

fn run_of<'a>(hook: &Hook, rollout: &'a Rollout, stage: Stage) -> Option<&'a HookRun> {
    rollout.hooks.iter().find(|run| run.stage == stage && hook_object::is_run_of(run, hook, rollout))
}
