//! The flags for a Bundle's options.

use anyhow::Context;
use trueup_client::Handle;
use trueup_client::kinds::KindNames;
use trueup_client::publish::{OptionChanges, check_dependencies};
use trueup_core::bundle::{
    Approval, DeletionPolicy, Dependency, HealthRule, Ignore, ManualAdditions, Mode, OnFailure, PruneLimit, ReportRule,
    Timeout,
};
use trueup_core::health::{Reporter, Rule};
use trueup_core::kubernetes::object::Document;

use super::duration::duration;

#[derive(Default, clap::Args)]
#[command(next_help_heading = "Bundle options")]
pub struct OptionFlags {
    /// Repair drift, or only report it
    #[arg(long, value_parser = ["Enforce", "Observe"], ignore_case = true)]
    mode: Option<String>,
    /// Whether objects that are no longer declared are deleted
    #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "true", value_name = "BOOL")]
    prune: Option<bool>,
    /// Whether the Bundle is suspended
    #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "true", value_name = "BOOL")]
    suspend: Option<bool>,
    /// What becomes of the objects when the Bundle is deleted
    #[arg(long, value_parser = ["Delete", "Orphan"], ignore_case = true, value_name = "POLICY")]
    deletion_policy: Option<String>,
    /// What becomes of undeclared fields that were added with kubectl
    #[arg(long, value_parser = ["Keep", "Remove"], ignore_case = true, value_name = "POLICY")]
    manual_additions: Option<String>,
    /// The ServiceAccount as which objects are written
    #[arg(long, value_name = "NAME")]
    service_account: Option<String>,
    /// A field to leave alone, with KIND as for kubectl. Repeat it for several; together they replace the Bundle's list, and '' empties it
    #[arg(long, value_name = "KIND[/NAME]:POINTER", value_parser = ignore_rule)]
    ignore: Vec<Entry<Ignore>>,
    /// A field manager to take over from. It repeats and replaces as --ignore does
    #[arg(long, value_name = "MANAGER")]
    supersedes: Vec<String>,
    /// When a kind is healthy. It repeats and replaces as --ignore does
    #[arg(long, value_name = "KIND=CEL", value_parser = healthy_expression)]
    healthy: Vec<Entry<Expression>>,
    /// When a kind that has a --healthy rule is degraded
    #[arg(long, value_name = "KIND=CEL", value_parser = degraded_expression, requires = "healthy")]
    degraded: Vec<Entry<Expression>>,
    /// A value to show in the Bundle's status. It repeats and replaces as --ignore does
    #[arg(long, value_name = "KIND[/NAME]:VALUE=CEL", value_parser = report_rule)]
    report: Vec<Entry<ReportRule>>,
    /// A Bundle that must be Ready first. It repeats and replaces as --ignore does
    #[arg(long, value_name = "[NAMESPACE/]NAME", value_delimiter = ',')]
    depends_on: Vec<String>,
    /// Whether a later revision is tried by dry run before it writes anything
    #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "true", value_name = "BOOL")]
    preflight: Option<bool>,
    /// With Manual, each later revision waits for `trueup approve`
    #[arg(long, value_parser = ["Automatic", "Manual"], ignore_case = true, value_name = "POLICY")]
    approval: Option<String>,
    /// A revision that would delete more objects waits for approval: a number, a share such as 50%, or none
    #[arg(long, value_name = "LIMIT", value_parser = prune_limit, allow_negative_numbers = true)]
    prune_limit: Option<Entry<PruneLimit>>,
    /// A rollout that is not healthy after this long has failed
    #[arg(long, value_name = "DURATION", value_parser = rollout_timeout)]
    rollout_timeout: Option<Timeout>,
    /// With Rollback, a rollout that fails restores the last revision that was Ready
    #[arg(long, value_parser = ["Stay", "Rollback"], ignore_case = true, value_name = "POLICY")]
    on_failure: Option<String>,
}

fn prune_limit(text: &str) -> Result<Entry<PruneLimit>, String> {
    if text.is_empty() || text.eq_ignore_ascii_case("none") { Ok(Entry(None)) } else { Ok(Entry(Some(text.parse()?))) }
}

fn rollout_timeout(text: &str) -> Result<Timeout, String> {
    duration(text)?.try_into()
}

/// An entry of a list, or none for an empty flag.
#[derive(Clone)]
struct Entry<T>(Option<T>);

/// A CEL expression about the objects of one kind.
#[derive(Clone)]
struct Expression {
    kind: String,
    cel: String,
}

fn ignore_rule(text: &str) -> Result<Entry<Ignore>, String> {
    if text.is_empty() {
        return Ok(Entry(None));
    }
    let parts = text.split_once(":/").filter(|(subject, path)| !subject.is_empty() && !path.is_empty());
    let (subject, path) = parts.ok_or("write it like Deployment/web:/spec/replicas")?;
    let (kind, name) = kind_and_name(subject);
    Ok(Entry(Some(Ignore { kind, name, paths: vec![format!("/{path}")] })))
}

fn kind_and_name(subject: &str) -> (String, Option<String>) {
    match subject.split_once('/') {
        Some((kind, name)) => (kind.into(), Some(name.into())),
        None => (subject.into(), None),
    }
}

fn report_rule(text: &str) -> Result<Entry<ReportRule>, String> {
    if text.is_empty() {
        return Ok(Entry(None));
    }
    let parts = text.split_once('=').and_then(|(left, cel)| Some((left.rsplit_once(':')?, cel)));
    let ((subject, value), cel) = parts.ok_or("write it like 'StatefulSet/zk:ready=self.status.readyReplicas'")?;
    let (kind, name) = kind_and_name(subject);
    let rule = ReportRule::new(kind, name, [(value.into(), cel.into())].into());
    Reporter::compile(std::slice::from_ref(&rule))?;
    Ok(Entry(Some(rule)))
}

fn healthy_expression(text: &str) -> Result<Entry<Expression>, String> {
    expression(text, |cel| Rule::compile(cel, None))
}

fn degraded_expression(text: &str) -> Result<Entry<Expression>, String> {
    expression(text, |cel| Rule::compile("true", Some(cel)))
}

fn expression(text: &str, compile: fn(&str) -> Result<Rule, String>) -> Result<Entry<Expression>, String> {
    if text.is_empty() {
        return Ok(Entry(None));
    }
    let parts = text
        .split_once('=')
        .filter(|(kind, _)| kind.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '.' | '-')));
    let (kind, cel) = parts.ok_or("write it like 'Kiln=self.status.degrees > 900'")?;
    compile(cel)?;
    Ok(Entry(Some(Expression { kind: kind.into(), cel: cel.into() })))
}

fn entries<T: Clone>(flags: &[Entry<T>]) -> impl Iterator<Item = T> {
    flags.iter().filter_map(|entry| entry.0.clone())
}

impl OptionFlags {
    /// The kinds in the flags are resolved by the `objects` that are being declared, and by the cluster.
    pub async fn changes(&self, handle: &Handle, objects: &[Document]) -> anyhow::Result<OptionChanges> {
        let cluster = &handle.cluster;
        let mut changes = OptionChanges {
            prune: self.prune,
            suspend: self.suspend,
            service_account_name: self.service_account.clone(),
            preflight: self.preflight,
            prune_limit: self.prune_limit.as_ref().map(|limit| limit.0),
            rollout_timeout: self.rollout_timeout,
            ..OptionChanges::default()
        };
        // clap has checked that each of these is one of its two words.
        if let Some(word) = &self.mode {
            changes.mode = Some(if word.eq_ignore_ascii_case("Enforce") { Mode::Enforce } else { Mode::Observe });
        }
        if let Some(word) = &self.deletion_policy {
            let deletes = word.eq_ignore_ascii_case("Delete");
            changes.deletion_policy = Some(if deletes { DeletionPolicy::Delete } else { DeletionPolicy::Orphan });
        }
        if let Some(word) = &self.manual_additions {
            let removes = word.eq_ignore_ascii_case("Remove");
            changes.manual_additions = Some(if removes { ManualAdditions::Remove } else { ManualAdditions::Keep });
        }
        if let Some(word) = &self.approval {
            changes.approval =
                Some(if word.eq_ignore_ascii_case("Manual") { Approval::Manual } else { Approval::Automatic });
        }
        if let Some(word) = &self.on_failure {
            changes.on_failure =
                Some(if word.eq_ignore_ascii_case("Stay") { OnFailure::Stay } else { OnFailure::Rollback });
        }
        if !self.supersedes.is_empty() {
            changes.supersedes = Some(self.supersedes.iter().filter(|name| !name.is_empty()).cloned().collect());
        }
        if !self.ignore.is_empty() {
            changes.ignore = Some(self.ignore_rules(&KindNames::new(cluster, objects)).await?);
        }
        if !self.healthy.is_empty() {
            changes.health = Some(self.health_rules(&KindNames::new(cluster, objects)).await?);
        }
        if !self.report.is_empty() {
            changes.report = Some(self.report_rules(&KindNames::new(cluster, objects)).await?);
        }
        if !self.depends_on.is_empty() {
            let names = self.depends_on.iter().filter(|name| !name.is_empty());
            let depends_on: Vec<Dependency> = names.map(|name| Dependency { name: name.clone() }).collect();
            check_dependencies(handle, &depends_on).await?;
            changes.depends_on = Some(depends_on);
        }
        Ok(changes)
    }

    async fn ignore_rules(&self, names: &KindNames<'_>) -> anyhow::Result<Vec<Ignore>> {
        let mut rules = Vec::new();
        for rule in entries(&self.ignore) {
            rules.push(Ignore { kind: names.stored_name(&rule.kind).await?, ..rule });
        }
        Ok(rules)
    }

    async fn report_rules(&self, names: &KindNames<'_>) -> anyhow::Result<Vec<ReportRule>> {
        let mut rules: Vec<ReportRule> = Vec::new();
        for mut rule in entries(&self.report) {
            rule.kind = names.stored_name(&rule.kind).await?;
            match rules.iter_mut().find(|known| known.kind == rule.kind && known.name == rule.name) {
                Some(known) => known.values.extend(rule.values),
                None => rules.push(rule),
            }
        }
        Ok(rules)
    }

    async fn health_rules(&self, names: &KindNames<'_>) -> anyhow::Result<Vec<HealthRule>> {
        let mut rules = Vec::new();
        for Expression { kind, cel } in entries(&self.healthy) {
            rules.push(HealthRule { kind: names.stored_name(&kind).await?, healthy: cel, degraded: None });
        }
        for Expression { kind, cel } in entries(&self.degraded) {
            let kind = names.stored_name(&kind).await?;
            let rule = rules.iter_mut().find(|rule| rule.kind == kind);
            let rule = rule.with_context(|| format!("--degraded for {kind} needs --healthy for {kind} too"))?;
            rule.degraded = Some(cel);
        }
        Ok(rules)
    }
}
