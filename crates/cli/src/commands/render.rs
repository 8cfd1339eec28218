//! `trueup render`.

use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use serde::Deserialize;
use serde_json::Value;
use trueup_client::Bundle;
use trueup_client::input::documents;
use trueup_client::source::{Input, Inputs, Observer, Session, complete};
use trueup_core::bundle::{API_VERSION, KIND, Source, SourceReason, read_options};
use trueup_core::kubernetes::object::{Document, text};
use trueup_core::model::declaration::flatten;
use trueup_core::source::Problem;
use trueup_core::source::renderer_api::{Location, Outcome, PollRequest, Recipe, RenderRequest, Sight};
use trueup_core::source::upstream::Upstream;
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
    let (recipe, cluster, bundle) = match file {
        Some(file) => {
            let (source, metadata) = source_in(&file, name.as_deref())?;
            let needed = if checkout.is_some() { Input::to_render(&source) } else { Input::all_of(&source) };
            let cluster = match global.connect().await {
                connected if needed.is_empty() => connected.ok(),
                connected => Some(connected.context("the source names a Secret or a ConfigMap")?),
            };
            let by_default = cluster.as_ref().map(|cluster| global.namespace(cluster)).or(global.namespace.clone());
            let namespace = metadata["namespace"].as_str().or(by_default.as_deref()).unwrap_or("default");
            (Recipe::new(namespace, text(&metadata["name"]), &source), cluster, None)
        }
        None => {
            let handle = global.bundle(&name.unwrap_or_default()).await?;
            let bundle = handle.get().await?;
            let source = bundle.spec.source.as_ref().with_context(|| format!("{handle} has no source"))?;
            (Recipe::new(&handle.namespace, &handle.name, source), Some(handle.cluster), Some(bundle))
        }
    };
    let objects = objects_of(recipe, cluster.as_ref(), bundle.as_ref(), checkout.as_deref()).await?;
    let objects = objects.iter().map(Document::parse).collect::<Result<Vec<Value>, _>>()?;
    if global.is_json() {
        output::json(&objects);
    } else {
        objects.iter().try_for_each(output::yaml)?;
    }
    Ok(Exit::Success)
}

/// With the Bundle's metadata.
fn source_in(file: &Path, name: Option<&str>) -> anyhow::Result<(Source, Value)> {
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
    Ok((source, bundle["metadata"].clone()))
}

/// What the services would make of a source. `bundle` is absent for one that is read from a file.
pub async fn objects_of(
    mut recipe: Recipe,
    cluster: Option<&Cluster>,
    bundle: Option<&Bundle>,
    checkout: Option<&Path>,
) -> anyhow::Result<Vec<Document>> {
    let source = recipe.source.clone();
    let namespace = recipe.namespace.clone();
    let inputs = read_inputs(&recipe, cluster, bundle).await;
    let supplies = inputs.supplies(&source)?;
    recipe.supplied = Ok(supplies.for_tools);
    let observer = cluster.map(|cluster| Observer::for_user(cluster, bundle));
    let mut session = session(recipe, inputs.location(&source), checkout, observer).await?;
    let rendered = match session.render(None).await?.outcome {
        Outcome::Objects { objects, .. } => Outcome::documents(objects),
        Outcome::Failed { problem, .. } => match checkout.filter(|root| !root.join(".git").exists()) {
            Some(root) if problem.reason == SourceReason::NotFound && root.is_dir() => {
                bail!("{} has no {}; give --checkout the root of the repository", root.display(), source.path)
            }
            _ => bail!(problem),
        },
        Outcome::Unchanged | Outcome::Needs(_) => bail!("the renderer has given no objects"),
    };
    let blind =
        "there is no cluster, so the chart is rendered with helm's default capabilities, and `lookup` finds nothing";
    let blind = matches!(session.recipe.sight, Sight::NoCluster).then(|| blind.to_owned());
    let warnings = session.warnings.clone();
    let unstable = session.unstable_fields(rendered.clone()).await;
    let completed = match complete(cluster, &source, &namespace, rendered.clone(), &supplies.variables).await {
        Ok(completed) => completed?,
        Err(_) => complete(None, &source, &namespace, rendered, &supplies.variables).await??,
    };
    for warning in completed.warnings.into_iter().chain(warnings).chain(blind).chain(unstable) {
        output::note(format_args!("warning: {warning}"));
    }
    Ok(completed.objects)
}

/// Whoever wrote a Bundle in the cluster has chosen where its credentials are sent, so those are read as its account.
async fn read_inputs(recipe: &Recipe, cluster: Option<&Cluster>, bundle: Option<&Bundle>) -> Inputs {
    let mut inputs = Inputs::default();
    let Some(cluster) = cluster else { return inputs };
    for input in Input::all_of(&recipe.source) {
        let account = bundle.map(|bundle| bundle.spec.options.service_account_name.as_str());
        let account = account.filter(|_| Input::credentials_of(&recipe.source).as_ref() == Some(&input));
        let read = input.read(cluster, &recipe.namespace, account).await;
        inputs.0.insert(input, read.unwrap_or_else(|error| Err(error.to_string())));
    }
    inputs
}

/// With a renderer in this process.
async fn session(
    recipe: Recipe,
    location: Result<Location, Problem>,
    checkout: Option<&Path>,
    observer: Option<Observer>,
) -> anyhow::Result<Session> {
    let renderer = Renderer::new(Default::default())?;
    if let Some(root) = checkout.map(Path::to_path_buf) {
        return Ok(Session::new(recipe, observer, move |recipe| {
            let renderer = renderer.clone();
            let root = root.clone();
            let location = location.clone().ok();
            async move { renderer.render_checkout(&root, recipe, location).await }
        }));
    }
    let location = location?;
    let references = vec![(Upstream::of(&recipe.source)?.reference, None)];
    let mut heads = renderer.poll(PollRequest { location: location.clone(), references, expects_change: true }).await;
    let commit = heads.pop().context("the renderer has given no commit")??.commit.resolved;
    Ok(Session::new(recipe, observer, move |recipe| {
        let renderer = renderer.clone();
        let request = RenderRequest { location: location.clone(), commit: commit.clone(), recipe };
        async move { renderer.render(request).await }
    }))
}
