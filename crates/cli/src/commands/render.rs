//! `trueup render`.

use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, bail};
use serde::Deserialize;
use serde_json::Value;
use trueup_client::input::documents;
use trueup_client::source::{Input, Inputs, complete};
use trueup_core::bundle::{API_VERSION, KIND, Source, SourceReason, read_options};
use trueup_core::kubernetes::object::{Document, text};
use trueup_core::model::declaration::flatten;
use trueup_core::source::reference::Reference;
use trueup_core::source::renderer_api::{Location, Outcome, PollRequest, RenderRequest, Rendering};
use trueup_core::text::some_of;
use trueup_renderer::Renderer;
use trueup_runtime::cluster::Cluster;

use crate::exit::Exit;
use crate::flags::Global;
use crate::output;

#[derive(clap::Args)]
pub struct Arguments {
    /// The Bundle: in the cluster, or among those of the file
    #[arg(required_unless_present = "file")]
    name: Option<String>,
    /// A file with the Bundle, or - for standard input
    #[arg(short = 'f', long = "filename", value_name = "PATH")]
    file: Option<PathBuf>,
    /// The root of a working tree to read in the place of the repository, with its uncommitted files
    #[arg(long, value_name = "DIR")]
    checkout: Option<PathBuf>,
}

pub async fn run(global: &Global, Arguments { name, file, checkout }: Arguments) -> anyhow::Result<Exit> {
    let (source, namespace, cluster, account) = match file {
        Some(file) => {
            let (source, namespace) = source_in(&file, name.as_deref())?;
            let is_needed = !Input::variables_of(&source).is_empty()
                || (checkout.is_none() && Input::credentials_of(&source).is_some());
            let cluster = match source.has_variables() || Input::credentials_of(&source).is_some() {
                true if is_needed => Some(global.connect().await.context("the source names a Secret or a ConfigMap")?),
                true => global.connect().await.ok(),
                false => None,
            };
            let by_default = cluster.as_ref().map(|cluster| global.namespace(cluster)).or(global.namespace.clone());
            (source, namespace.or(by_default).unwrap_or("default".into()), cluster, None)
        }
        None => {
            let handle = global.bundle(&name.unwrap_or_default()).await?;
            let spec = handle.get().await?.spec;
            let source = spec.source.with_context(|| format!("{handle} has no source"))?;
            (source, handle.namespace, Some(handle.cluster), Some(spec.options.service_account_name))
        }
    };
    let objects = objects_of(&source, &namespace, cluster.as_ref(), account.as_deref(), checkout.as_deref()).await?;
    let objects = objects.iter().map(Document::parse).collect::<Result<Vec<Value>, _>>()?;
    if global.is_json() {
        output::json(&objects);
    } else {
        objects.iter().try_for_each(output::yaml)?;
    }
    Ok(Exit::Success)
}

/// With the Bundle's namespace, if it names one.
fn source_in(file: &Path, name: Option<&str>) -> anyhow::Result<(Source, Option<String>)> {
    let is_wanted = |object: &Value| {
        let is_bundle = object["apiVersion"] == API_VERSION && object["kind"] == KIND;
        is_bundle && !object["spec"]["source"].is_null() && name.is_none_or(|name| object["metadata"]["name"] == name)
    };
    let bundles: Vec<Value> = documents(file)?.into_iter().flat_map(flatten).filter(is_wanted).collect();
    let [bundle] = bundles.as_slice() else {
        let names: Vec<&str> = bundles.iter().map(|bundle| text(&bundle["metadata"]["name"])).collect();
        if names.is_empty() {
            bail!("{} has no {}Bundle with a source", file.display(), name.map_or("", |_| "such "));
        }
        bail!("{} has the Bundles {}; name one, as in `trueup render NAME -f FILE`", file.display(), some_of(&names));
    };
    read_options(&bundle["spec"].to_string())?;
    let source = Source::deserialize(&bundle["spec"]["source"]).context("the Bundle's source cannot be read")?;
    Ok((source, bundle["metadata"]["namespace"].as_str().map(Into::into)))
}

/// What the services would make of a source.
///
/// Whoever wrote a Bundle in the cluster has chosen where its credentials are sent, so those are read as its `account`.
pub async fn objects_of(
    source: &Source,
    namespace: &str,
    cluster: Option<&Cluster>,
    account: Option<&str>,
    checkout: Option<&Path>,
) -> anyhow::Result<Vec<Document>> {
    let mut inputs = Inputs::default();
    for input in Input::credentials_of(source).into_iter().chain(Input::variables_of(source)) {
        if let Some(cluster) = cluster {
            let account = account.filter(|_| Input::credentials_of(source).as_ref() == Some(&input));
            let read = input.read(cluster, namespace, account).await;
            inputs.0.insert(input, read.unwrap_or_else(|error| Err(error.to_string())));
        }
    }
    let variables = inputs.variables(source)?;
    let renderer = Renderer::new(Default::default())?;
    let rendering = match checkout {
        Some(root) => renderer.render_checkout(root, source.clone(), inputs.location(source).ok()).await,
        None => fetch_and_render(&renderer, source, inputs.location(source)?).await?,
    };
    let rendered = match rendering.outcome {
        Outcome::Objects { objects, .. } => Outcome::documents(objects),
        Outcome::Failed { problem, .. } => match checkout.filter(|root| !root.join(".git").exists()) {
            Some(root) if problem.reason == SourceReason::NotFound && root.is_dir() => {
                bail!("{} has no {}; give --checkout the root of the repository", root.display(), source.path)
            }
            _ => bail!(problem),
        },
        Outcome::Unchanged => bail!("the renderer has given no objects"),
    };
    let completed = match complete(cluster, source, namespace, rendered.clone(), &variables).await {
        Ok(completed) => completed?,
        Err(_) => complete(None, source, namespace, rendered, &variables).await??,
    };
    completed.warnings.iter().for_each(|warning| output::note(format_args!("warning: {warning}")));
    Ok(completed.objects)
}

async fn fetch_and_render(
    renderer: &std::sync::Arc<Renderer>,
    source: &Source,
    location: Location,
) -> anyhow::Result<Rendering> {
    let references = vec![(Reference::of(source.supported().map_err(|why| anyhow!(why))?), None)];
    let mut heads = renderer.poll(PollRequest { location: location.clone(), references, expects_change: true }).await;
    let commit = heads.pop().context("the renderer has given no commit")??.commit.resolved;
    let (namespace, source) = (String::new(), source.clone());
    Ok(renderer.render(RenderRequest { namespace, location, commit, source, allowed: None, known: None }).await)
}
