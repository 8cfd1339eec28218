//! The flags that say how a chart is rendered.

use std::path::PathBuf;

use anyhow::{anyhow, ensure};
use serde_json::{Value, json};
use trueup_client::input::documents;
use trueup_client::source::SourceChanges;
use trueup_core::bundle::ValuesFrom;
use trueup_core::model::declaration::check_decrypted;
use trueup_core::source::chart::values::{self, Typing};

#[derive(clap::Args)]
#[command(next_help_heading = "Chart options")]
pub struct HelmFlags {
    /// A file of values on this machine, or -. With --set, it replaces all values that are stored in the Bundle
    #[arg(long, requires = "source", value_name = "FILE")]
    values: Vec<PathBuf>,
    /// Values as helm takes them, such as image.tag=1.2,hosts={a,b}. Whoever may read the Bundle sees them
    #[arg(long, requires = "source", value_name = "KEY=VALUE")]
    set: Vec<String>,
    /// The same, for values that stay text
    #[arg(long, requires = "source", value_name = "KEY=VALUE")]
    set_string: Vec<String>,
    /// Values in the Bundle's namespace: secret/NAME or configmap/NAME, with /KEY unless that is values.yaml; '' is none
    #[arg(long, requires = "source", value_name = "KIND/NAME")]
    values_from: Vec<String>,
    /// A file of values in the source, as seen from the chart's folder; '' is none
    #[arg(long, requires = "source", value_name = "PATH")]
    values_in_source: Vec<String>,
    /// The name of the release [default: the Bundle's]
    #[arg(long, requires = "source", value_name = "NAME")]
    release_name: Option<String>,
}

fn values_from(text: &str) -> anyhow::Result<ValuesFrom> {
    let mut parts = text.splitn(3, '/');
    let kind = parts.next().map(str::to_ascii_lowercase);
    let name = parts.next();
    let key = parts.next();
    let entry = match (kind.as_deref(), name) {
        (Some("secret"), Some(name)) => json!({"secret": name, "key": key}),
        (Some("configmap" | "cm"), Some(name)) => json!({"configMap": name, "key": key}),
        _ => anyhow::bail!("give --values-from as secret/NAME or configmap/NAME"),
    };
    Ok(serde_json::from_value(entry)?)
}

/// Nothing if the flag is not given.
fn listed(entries: &[String]) -> Option<impl Iterator<Item = &String>> {
    (!entries.is_empty()).then(|| entries.iter().filter(|entry| !entry.is_empty()))
}

impl HelmFlags {
    pub fn changes(self) -> anyhow::Result<SourceChanges> {
        let has_values = !(self.values.is_empty() && self.set.is_empty() && self.set_string.is_empty());
        let (values, integers) = has_values.then(|| self.values()).transpose()?.unzip();
        Ok(SourceChanges {
            values,
            integers,
            values_from: listed(&self.values_from).map(|all| all.map(|it| values_from(it)).collect()).transpose()?,
            values_files: listed(&self.values_in_source).map(|all| all.cloned().collect()),
            release_name: self.release_name,
            ..SourceChanges::default()
        })
    }

    /// With the places of the integers from `--set`.
    fn values(&self) -> anyhow::Result<(Value, Vec<String>)> {
        let mut all = json!({});
        let mut set_alone = json!({});
        for file in &self.values {
            for document in documents(file)? {
                ensure!(document.is_object(), "{} is not a map of values; write it as KEY: VALUE", file.display());
                ensure!(
                    check_decrypted(&document).is_ok(),
                    "{} is encrypted; put it in a Secret or a ConfigMap as it is, and use --values-from with --decrypt",
                    file.display()
                );
                values::merge(&mut all, document);
            }
        }
        let guessed = self.set.iter().map(|it| (it, Typing::Guessed));
        for (assignments, typing) in guessed.chain(self.set_string.iter().map(|it| (it, Typing::Text))) {
            for values in [&mut all, &mut set_alone] {
                values::set(values, assignments, typing).map_err(|why| anyhow!("a --set cannot be read: {why}"))?;
            }
        }
        let integers = values::integers(&all, &set_alone);
        Ok((all, integers))
    }
}
