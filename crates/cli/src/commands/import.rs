//! `trueup import`.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use serde_json::{Value, json};
use trueup_client::import::{self, Import};
use trueup_client::input::{documents, files_in};
use trueup_client::wait::Goal;
use trueup_core::bundle::Chart;
use trueup_core::import::{Note, Translation, Weight, argocd, detach, flux, helm, marks, share_namespaces};
use trueup_core::kubernetes::object::{map_at, text};
use trueup_core::model::declaration::flatten;
use trueup_core::source::source_url::{Scheme, SourceUrl};
use trueup_runtime::cluster::Cluster;

use crate::exit::Exit;
use crate::flags::{Global, chart_at, duration};
use crate::output;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Tool {
    /// Kustomizations and HelmReleases, with their sources
    Flux,
    /// Applications
    Argocd,
    /// Releases
    Helm,
}

#[derive(clap::Args)]
pub struct Arguments {
    /// The tool to move from
    tool: Tool,
    /// What to import [default: all in the namespace]
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    /// Look in every namespace
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    /// Read the other tool's objects from a file, a folder or -, and not from the cluster
    #[arg(short = 'f', long = "filename", value_name = "PATH")]
    files: Vec<PathBuf>,
    /// Make the Bundles, check them, detach the other tool, and enforce
    #[arg(long)]
    apply: bool,
    /// For one Helm release: where its chart is, as for `apply`
    #[arg(long, requires = "names", value_name = "REF")]
    chart: Option<String>,
    /// A Secret with the credentials for that chart
    #[arg(long, requires = "chart", value_name = "NAME")]
    secret: Option<String>,
    /// How long to wait for each Bundle
    #[arg(long, default_value = "5m", value_parser = duration, value_name = "DURATION")]
    timeout: Duration,
}

pub async fn run(global: &Global, arguments: Arguments) -> anyhow::Result<Exit> {
    let needs_cluster = arguments.apply || arguments.files.is_empty();
    let cluster = if needs_cluster { Some(global.connect().await?) } else { None };
    let objects = read(global, &arguments, cluster.as_ref()).await?;
    let translations = translate(&arguments, &objects)?;
    let Some(cluster) = cluster else {
        let marks: Vec<Note> = objects.iter().flat_map(marks::unhonoured).collect();
        marks.iter().for_each(|mark| output::note(format_args!("error: {}", mark.text)));
        return Ok(Exit::success_if(print(global, &translations.iter().collect::<Vec<_>>())? && marks.is_empty()));
    };
    let mut imports: Vec<Import> = translations.into_iter().map(|it| Import::new(&cluster, it)).collect();
    if arguments.apply {
        return take_over(global, imports, arguments.timeout).await;
    }
    for import in &mut imports {
        import.check_inventory().await?;
    }
    print(global, &imports.iter().map(|import| &import.translation).collect::<Vec<_>>()).map(Exit::success_if)
}

async fn read(global: &Global, arguments: &Arguments, cluster: Option<&Cluster>) -> anyhow::Result<Vec<Value>> {
    let namespace = cluster.map(|cluster| global.namespace(cluster)).or(global.namespace.clone());
    let namespace = namespace.unwrap_or("default".into());
    let mut objects = Vec::new();
    for path in &arguments.files {
        for file in files_in(path)? {
            match documents(&file) {
                Ok(documents) => objects.extend(documents.into_iter().flat_map(flatten).filter(Value::is_object)),
                // A repository has the templates of charts too.
                Err(error) if path.is_dir() => output::note(format_args!("warning: skipped {error:#}")),
                Err(error) => return Err(error),
            }
        }
    }
    for object in objects.iter_mut().filter(|object| text(&object["metadata"]["namespace"]).is_empty()) {
        map_at(object, &["metadata"]).insert("namespace".into(), namespace.as_str().into());
    }
    if let Some(cluster) = cluster
        && arguments.files.is_empty()
    {
        let tool = match arguments.tool {
            Tool::Flux => import::Tool::Flux,
            Tool::Argocd => import::Tool::ArgoCd,
            Tool::Helm => import::Tool::Helm,
        };
        objects = import::gather(cluster, tool, if arguments.all_namespaces { "" } else { &namespace }).await?;
    }
    Ok(objects.into_iter().map(detach::restored).collect())
}

fn translate(arguments: &Arguments, objects: &[Value]) -> anyhow::Result<Vec<Translation>> {
    let is_one_release = arguments.tool == Tool::Helm && arguments.names.len() == 1;
    ensure!(arguments.chart.is_none() || is_one_release, "--chart is for `trueup import helm NAME`, with one name");
    let (mut translations, kinds) = match arguments.tool {
        Tool::Flux => (flux::translate(objects), "Kustomization or HelmRelease"),
        Tool::Argocd => (argocd::translate(objects), "Application"),
        Tool::Helm => (helm::translate(objects, chart(arguments)?.as_ref()), "Helm release"),
    };
    share_namespaces(&mut translations);
    let place =
        if arguments.files.is_empty() { "; choose a namespace with -n, or all with -A" } else { " in the files" };
    for name in &arguments.names {
        ensure!(translations.iter().any(|it| it.original.name == *name), "there is no {kinds} {name}{place}");
    }
    translations.retain(|it| arguments.names.is_empty() || arguments.names.contains(&it.original.name));
    ensure!(!translations.is_empty(), "there is no {kinds}{place}");
    let mut seen = BTreeSet::new();
    if let Some(twice) = translations.iter().find(|it| !seen.insert(&it.original)) {
        bail!(
            "the {} is in the files twice; give the output of kustomize, or read it from the cluster",
            twice.original
        );
    }
    Ok(translations)
}

fn chart(arguments: &Arguments) -> anyhow::Result<Option<Chart>> {
    let Some(given) = &arguments.chart else { return Ok(None) };
    let (url, name) = chart_at(given, None)?;
    let parsed = SourceUrl::parse(&url).map_err(|problem| anyhow::anyhow!(problem.message))?;
    let mut chart = Chart::at(&url);
    (chart.name, chart.secret_name) = (name, arguments.secret.clone());
    chart.insecure = parsed.scheme == Scheme::Oci && parsed.is_loopback();
    Ok(Some(chart))
}

fn print_notes(translation: &Translation) {
    for Note { weight, text } in &translation.notes {
        let level = if *weight == Weight::Blocks { "error" } else { "warning" };
        output::note(format_args!("{level}: {}: {text}", translation.original));
    }
}

fn as_json(translation: &Translation) -> Value {
    json!({"from": translation.original.to_string(), "bundle": translation.bundle(), "notes": translation.notes})
}

/// Says whether all of them could be enforced, as far as is known.
fn print(global: &Global, translations: &[&Translation]) -> anyhow::Result<bool> {
    if global.is_json() {
        output::json(&translations.iter().map(|it| as_json(it)).collect::<Vec<_>>());
    } else {
        translations.iter().filter_map(|it| it.bundle()).try_for_each(|bundle| output::yaml(&bundle))?;
        translations.iter().for_each(|it| print_notes(it));
    }
    Ok(translations.iter().all(|it| !it.is_blocked()))
}

async fn take_over(global: &Global, imports: Vec<Import>, timeout: Duration) -> anyhow::Result<Exit> {
    let batch: Vec<String> =
        imports.iter().filter(|it| it.translation.spec.is_some()).map(|it| it.handle.to_string()).collect();
    let mut done = Vec::new();
    let mut open = Vec::new();
    for import in imports {
        let is_done = import.is_done().await.with_context(|| import.translation.original.to_string())?;
        if is_done { done.push(import) } else { open.push(import) }
    }
    for import in &mut open {
        import.observe(timeout).await.with_context(|| import.translation.original.to_string())?;
    }
    let mut progress = Progress::Observing;
    if all_pass(&mut open, &batch).await? {
        for import in open.iter().chain(&done) {
            import.detach().await?;
        }
        // The other tool may have written something before it stopped.
        progress = if all_pass(&mut open, &batch).await? { Progress::Enforcing } else { Progress::Detached };
    }
    if progress == Progress::Enforcing {
        for import in &open {
            import.enforce().await?;
        }
    }
    let all = done.iter().map(|it| (it, Progress::Enforcing)).chain(open.iter().map(|it| (it, progress)));
    let mut results = Vec::new();
    for (import, progress) in all {
        results.push(report(global, import, progress, timeout).await?);
    }
    if global.is_json() {
        output::json(&results);
    }
    Ok(Exit::success_if(results.iter().all(|result| result["state"] == "enforcing" && result["failure"].is_null())))
}

#[derive(Clone, Copy, PartialEq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
enum Progress {
    Observing,
    Detached,
    Enforcing,
}

async fn all_pass(imports: &mut [Import], batch: &[String]) -> anyhow::Result<bool> {
    for import in imports.iter_mut().filter(|import| import.translation.spec.is_some()) {
        import.check(batch).await?;
    }
    import::check_overlaps(imports);
    Ok(imports.iter().all(|import| !import.translation.is_blocked()))
}

async fn report(global: &Global, import: &Import, progress: Progress, timeout: Duration) -> anyhow::Result<Value> {
    let handle = &import.handle;
    let original = &import.translation.original;
    let mut failure = None;
    let way_back = import.way_back(&global.cluster).await?;
    let progress = if progress == Progress::Observing && !way_back.is_empty() { Progress::Detached } else { progress };
    let outcome = match (progress, handle.find().await?) {
        (_, None) => format!("The {original} is not imported."),
        (Progress::Observing, _) => format!(
            "{handle} only observes, and the {original} is as it was. `trueup diff {} -n {} --mode Enforce` shows what it would do. \
             Mend each error, or name only those that have none, and run this again.",
            handle.name, handle.namespace
        ),
        (Progress::Detached, _) => format!(
            "The {original} is detached, and {handle} only observes. Run this again once the errors are mended."
        ),
        (Progress::Enforcing, Some(bundle)) if bundle.spec.options.suspend => {
            format!("{handle} has taken over from the {original}, and is suspended as that was.")
        }
        (Progress::Enforcing, Some(bundle)) => {
            failure =
                output::progress::wait(handle, bundle, Goal::Synced, timeout).await?.failure.map(|it| it.to_string());
            let state = failure.as_ref().map_or("is in sync".into(), |why| format!("is not in sync: {why}"));
            format!("{handle} has taken over from the {original}, and {state}.")
        }
    };
    if !global.is_json() {
        print_notes(&import.translation);
        output::plain(outcome).plain(if way_back.is_empty() { "" } else { " To go back:" }).print();
        way_back.iter().for_each(|command| output::plain(format_args!("  {command}")).print());
        if !way_back.is_empty() && import.translation.release.is_some() {
            output::plain(
                "Stop whatever runs helm on this release. After going back, Helm 4 needs --force-conflicts once.",
            )
            .print();
        }
    }
    let mut result = as_json(&import.translation);
    (result["state"], result["failure"], result["wayBack"]) = (json!(progress), json!(failure), json!(way_back));
    Ok(result)
}
