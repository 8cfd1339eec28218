//! Finds and reads the kubeconfig.

use std::ffi::OsString;
use std::path::Path;

use anyhow::{Context, anyhow, bail};
use kube::config::{KubeConfigOptions, Kubeconfig, KubeconfigError};
use serde_json::{Map, Value};

use crate::describe;

const WAY_OUT: &str = "pass --kubeconfig FILE or set KUBECONFIG; `trueup demo` needs no cluster";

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

/// One context of a kubeconfig.
#[derive(Clone)]
pub(super) struct Loaded {
    /// Its `proxy_url` is the kubeconfig's alone, and never the environment's.
    pub config: kube::Config,
    /// What loads this very context again, whichever is the current one by then.
    pub settings: Settings,
}

pub(super) async fn load(settings: &Settings) -> anyhow::Result<Loaded> {
    let named = settings.kubeconfig.clone().or(std::env::var_os("KUBECONFIG")).filter(|paths| !paths.is_empty());
    let paths: Vec<_> = match &named {
        Some(paths) => std::env::split_paths(paths).collect(),
        None => std::env::home_dir().map(|home| home.join(".kube/config")).into_iter().collect(),
    };
    let mut merged = None;
    for path in paths.iter().filter(|path| path.exists()) {
        let with_next = read(path).and_then(|next| Ok(merged.unwrap_or_else(Kubeconfig::default).merge(next)?));
        merged = Some(with_next.map_err(|error| {
            anyhow!("cannot read the kubeconfig {}: {}; correct it, or {WAY_OUT}", path.display(), cause(&*error))
        })?);
    }
    let Some(merged) = merged else {
        if named.is_none()
            && let Ok(config) = kube::Config::incluster()
        {
            return Ok(Loaded { config, settings: settings.clone() });
        }
        bail!(
            "there is no kubeconfig at {}; {WAY_OUT}",
            paths.iter().map(|path| path.display().to_string()).collect::<Vec<_>>().join(" or ")
        );
    };
    let context = settings.context.clone().filter(|name| !name.is_empty()).or(merged.current_context.clone());
    let context = context
        .context("the kubeconfig has no current context; choose one of `kubectl config get-contexts` with --context")?;
    let config = select(merged, &context).await?;
    Ok(Loaded { config, settings: Settings { kubeconfig: named, context: Some(context) } })
}

async fn select(mut kubeconfig: Kubeconfig, context: &str) -> anyhow::Result<kube::Config> {
    /// Keeps kube from reading a proxy from the environment, which it does by other rules than kubectl's.
    const NO_PROXY: &str = "none";
    for cluster in kubeconfig.clusters.iter_mut().filter_map(|named| named.cluster.as_mut()) {
        cluster.proxy_url.get_or_insert(NO_PROXY.into());
    }
    let options = KubeConfigOptions { context: Some(context.into()), ..KubeConfigOptions::default() };
    let mut config = kube::Config::from_custom_kubeconfig(kubeconfig, &options).await.map_err(|error| match error {
        KubeconfigError::LoadContext(_) => {
            anyhow!(
                "the kubeconfig has no context {context:?}; choose one of `kubectl config get-contexts` with --context"
            )
        }
        _ => anyhow!("cannot use the kubeconfig's context {context}: {error}; correct it, or {WAY_OUT}"),
    })?;
    config.proxy_url.take_if(|url| url == NO_PROXY);
    if let Some(cluster) = config.auth_info.exec.as_mut().and_then(|exec| exec.cluster.as_mut()) {
        cluster.proxy_url.take_if(|url| url == NO_PROXY);
    }
    if config.cluster_url.scheme().is_none() {
        config.cluster_url = with_scheme(&config).context("the kubeconfig's server is not a URL; correct it")?;
    }
    Ok(config)
}

/// A server that has no scheme speaks TLS if the kubeconfig has anything for that, and otherwise HTTP as in kubectl.
fn with_scheme(config: &kube::Config) -> Option<http::Uri> {
    let user = &config.auth_info;
    let has_certificate = user.client_certificate.is_some() || user.client_certificate_data.is_some();
    let uses_tls = config.root_cert.is_some() || config.accept_invalid_certs || has_certificate;
    format!("{}://{}", if uses_tls { "https" } else { "http" }, config.cluster_url.authority()?).parse().ok()
}

fn read(path: &Path) -> anyhow::Result<Kubeconfig> {
    let mut kubeconfig = serde_json::to_value(Kubeconfig::read_from(path)?)?;
    let folder = path.parent().unwrap_or(path);
    for (list, part) in [("clusters", "cluster"), ("users", "user"), ("contexts", "context")] {
        let entries = kubeconfig.get_mut(list).and_then(Value::as_array_mut).into_iter().flatten();
        for fields in entries.filter_map(|entry| entry.get_mut(part)?.as_object_mut()) {
            tidy(fields, folder);
        }
    }
    let mut kubeconfig: Kubeconfig = serde_json::from_value(kubeconfig)?;
    kubeconfig.current_context.take_if(|name| name.is_empty());
    Ok(kubeconfig)
}

/// To kubectl an empty text is a field that is not set, and base64 may be wrapped.
fn tidy(fields: &mut Map<String, Value>, folder: &Path) {
    const PATHS: [&str; 4] = ["certificate-authority", "client-certificate", "client-key", "tokenFile"];
    fields.retain(|name, value| {
        let Value::String(text) = value else { return true };
        if name.ends_with("-data") {
            text.retain(|character| !character.is_whitespace());
        }
        // kube has already joined each path to the file's folder.
        let is_empty_path = PATHS.contains(&name.as_str()) && Path::new(text) == folder;
        // A context must have its cluster, or no other context of the file could be read.
        name == "cluster" || !(text.is_empty() || is_empty_path)
    });
}

/// The parser's message goes on to quote the file, which holds credentials.
fn cause(error: &(dyn std::error::Error + 'static)) -> String {
    describe(error).lines().next().unwrap_or_default().into()
}
