//! The flags for a Bundle's options.

use serde_json::{Value, json};
use trueup_core::bundle::{HealthRule, Ignore};
use trueup_core::health::Rule;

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
    /// The account as which objects are written
    #[arg(long, value_name = "NAME")]
    pub service_account: Option<String>,
    /// A field to leave alone. Repeat it for several; together they replace the Bundle's list, and '' empties it
    #[arg(long, value_name = "KIND[/NAME]:POINTER", value_parser = ignore_rule)]
    ignore: Vec<Entry<Ignore>>,
    /// When a kind is healthy. It repeats and replaces as --ignore does
    #[arg(long, value_name = "KIND=CEL", value_parser = health_rule)]
    healthy: Vec<Entry<HealthRule>>,
    /// When a kind that has a --healthy rule is degraded
    #[arg(long, value_name = "KIND=CEL", value_parser = health_rule, requires = "healthy")]
    degraded: Vec<Entry<HealthRule>>,
    /// A Bundle that must be Ready first. It repeats and replaces as --ignore does
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    depends_on: Vec<String>,
}

/// An entry of a list, or none for an empty flag.
#[derive(Clone)]
struct Entry<T>(Option<T>);

fn ignore_rule(text: &str) -> Result<Entry<Ignore>, String> {
    let Some((subject, path)) = text.split_once(":/").filter(|(subject, path)| !subject.is_empty() && !path.is_empty())
    else {
        return if text.is_empty() {
            Ok(Entry(None))
        } else {
            Err("write it like Deployment/web:/spec/replicas".into())
        };
    };
    let (kind, name) = subject.split_once('/').map_or((subject, None), |(kind, name)| (kind, Some(name.into())));
    Ok(Entry(Some(Ignore { kind: kind.into(), name, paths: vec![format!("/{path}")] })))
}

fn health_rule(text: &str) -> Result<Entry<HealthRule>, String> {
    let Some((kind, expression)) =
        text.split_once('=').filter(|(kind, _)| kind.chars().all(|c| c.is_ascii_alphanumeric()))
    else {
        return if text.is_empty() {
            Ok(Entry(None))
        } else {
            Err("write it like 'Kiln=self.status.degrees > 900'".into())
        };
    };
    Rule::compile(expression, None).map_err(|why| why.replacen("`healthy`", "it", 1))?;
    Ok(Entry(Some(HealthRule { kind: kind.into(), healthy: expression.into(), degraded: None })))
}

impl OptionFlags {
    /// The fields of the spec that the flags set.
    pub fn spec(&self) -> anyhow::Result<serde_json::Map<String, Value>> {
        let word =
            |word: &Option<String>| word.as_ref().map(|word| word[..1].to_uppercase() + &word[1..].to_lowercase());
        let mut health: Vec<HealthRule> = self.healthy.iter().filter_map(|entry| entry.0.clone()).collect();
        for degraded in self.degraded.iter().filter_map(|entry| entry.0.clone()) {
            let rule = health.iter_mut().find(|rule| rule.kind == degraded.kind);
            rule.ok_or_else(|| anyhow::anyhow!("--degraded for {0} needs --healthy for {0} too", degraded.kind))?
                .degraded = Some(degraded.healthy);
        }
        let ignore: Vec<_> = self.ignore.iter().filter_map(|entry| entry.0.as_ref()).collect();
        let dependencies: Vec<_> =
            self.depends_on.iter().filter(|name| !name.is_empty()).map(|name| json!({"name": name})).collect();
        let fields = [
            ("mode", json!(word(&self.mode))),
            ("prune", json!(self.prune)),
            ("suspend", json!(self.suspend)),
            ("deletionPolicy", json!(word(&self.deletion_policy))),
            ("manualAdditions", json!(word(&self.manual_additions))),
            ("serviceAccountName", json!(self.service_account)),
            ("ignore", json!((!self.ignore.is_empty()).then_some(ignore))),
            ("health", json!((!self.healthy.is_empty()).then_some(health))),
            ("dependsOn", json!((!self.depends_on.is_empty()).then_some(dependencies))),
        ];
        Ok(fields
            .into_iter()
            .filter(|(_, value)| !value.is_null())
            .map(|(field, value)| (field.into(), value))
            .collect())
    }
}
