//! The flags that every command takes.

use trueup_client::Handle;
use trueup_core::bundle::{GROUP, KIND, PLURAL};
use trueup_core::kubernetes::kinds::is_named;
use trueup_runtime::cluster::{self, Cluster};

#[derive(Clone, Default, clap::Args)]
#[command(next_help_heading = "Global options")]
pub struct Global {
    /// The Bundle's namespace [default: that of the kubeconfig's context]
    #[arg(short, long, global = true, value_name = "NAME")]
    pub namespace: Option<String>,
    /// The form of the result on standard output
    #[arg(short, long, global = true, value_enum, default_value_t, value_name = "FORMAT")]
    pub output: Format,
    #[command(flatten)]
    pub cluster: cluster::Settings,
}

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
pub enum Format {
    #[default]
    Text,
    Json,
    /// For a pull request; only for `diff`
    Markdown,
}

/// The name in `NAME`, or in what kubectl calls a Bundle, such as `bundle.trueup.dev/NAME`.
pub fn bundle_name(argument: &str) -> &str {
    match argument.split_once('/') {
        Some((kind, name)) if is_named(kind, GROUP, KIND) || is_named(kind, GROUP, PLURAL) => name,
        _ => argument,
    }
}

impl Global {
    pub fn is_json(&self) -> bool {
        self.output == Format::Json
    }

    pub async fn connect(&self) -> anyhow::Result<Cluster> {
        Cluster::new(&self.cluster, "trueup").await
    }

    /// The Bundle of that name in the chosen namespace.
    pub async fn bundle(&self, name: &str) -> anyhow::Result<Handle> {
        let name = bundle_name(name);
        Handle::check_name(name)?;
        let cluster = self.connect().await?;
        let handle = Handle { namespace: self.namespace(&cluster), cluster, name: name.into() };
        tracing::Span::current().record("trueup.bundle", handle.to_string());
        Ok(handle)
    }

    pub fn namespace(&self, cluster: &Cluster) -> String {
        self.namespace.as_deref().filter(|name| !name.is_empty()).unwrap_or(cluster.default_namespace()).into()
    }
}
