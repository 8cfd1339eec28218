//! Finds and reads the kubeconfig.

use std::ffi::OsString;

use anyhow::{Context, anyhow, bail};
use kube::config::{KubeConfigOptions, Kubeconfig};

use crate::describe;

/// Which cluster to talk to.
#[derive(Debug, Clone, Default, clap::Args)]
#[group(id = "cluster")]
pub struct Settings {
    /// The kubeconfig file [default: $KUBECONFIG, else ~/.kube/config, else the pod's ServiceAccount]
    #[arg(long, value_name = "FILE", global = true)]
    pub kubeconfig: Option<OsString>,
    /// The kubeconfig context [default: the current one]
    #[arg(long, value_name = "NAME", global = true)]
    pub context: Option<String>,
}

pub(super) async fn load(settings: &Settings) -> anyhow::Result<kube::Config> {
    const WAY_OUT: &str = "pass --kubeconfig FILE or set KUBECONFIG; `trueup demo` needs no cluster";
    let named = settings.kubeconfig.clone().or(std::env::var_os("KUBECONFIG")).filter(|paths| !paths.is_empty());
    let paths: Vec<_> = match &named {
        Some(paths) => std::env::split_paths(paths).collect(),
        None => std::env::home_dir().map(|home| home.join(".kube/config")).into_iter().collect(),
    };
    let mut merged = None;
    for path in paths.iter().filter(|path| path.exists()) {
        // The parser's message quotes the file, which holds credentials.
        let unusable = |error: kube::config::KubeconfigError| {
            anyhow!(
                "cannot read the kubeconfig {}: {}; correct it, or {WAY_OUT}",
                path.display(),
                describe(&error).lines().next().unwrap_or_default()
            )
        };
        let next = Kubeconfig::read_from(path).map_err(unusable)?;
        merged = Some(merged.unwrap_or_else(Kubeconfig::default).merge(next).map_err(unusable)?);
    }
    let Some(merged) = merged else {
        if named.is_none()
            && let Ok(config) = kube::Config::incluster()
        {
            return Ok(config);
        }
        bail!(
            "there is no kubeconfig at {}; {WAY_OUT}",
            paths.iter().map(|path| path.display().to_string()).collect::<Vec<_>>().join(" or ")
        );
    };
    let options = KubeConfigOptions { context: settings.context.clone(), ..KubeConfigOptions::default() };
    let config = kube::Config::from_custom_kubeconfig(merged, &options).await;
    config.context("the kubeconfig has no such context; choose one of `kubectl config get-contexts` with --context")
}
