//! `trueup diff`.

use std::path::PathBuf;

use anyhow::{Context, ensure};
use serde_json::json;
use trueup_client::preview::{self, Loss, Previews};
use trueup_client::{Bundle, Handle, Warning, publish, revisions};
use trueup_core::kubernetes::object::Document;
use trueup_core::model::declaration::Content;
use trueup_core::source::renderer_api::Recipe;
use trueup_core::text::some_of;

use super::render;
use crate::exit::Exit;
use crate::flags::{Format, Global, InputFlags, OptionFlags};
use crate::output;
use crate::output::diff::{Detail, Report};

#[derive(clap::Args)]
pub struct Arguments {
    /// The Bundle, which need not exist yet
    name: String,
    #[command(flatten)]
    input: InputFlags,
    /// For a Bundle with a source: the root of a working tree to read in its place, with its uncommitted files
    #[arg(long, value_name = "DIR", conflicts_with_all = ["files", "kustomize", "detach"])]
    checkout: Option<PathBuf>,
    /// Compare with this revision: the input if there is one, and else the cluster, as a rollback would
    #[arg(long, value_name = "NUMBER")]
    revision: Option<u64>,
    /// Show one line for each object, and no field
    #[arg(long, conflicts_with = "full")]
    stat: bool,
    /// Fold nothing: neither long values nor CRD schemas, nor a change that many objects share
    #[arg(long)]
    full: bool,
    /// Accept input with no objects
    #[arg(long)]
    allow_empty: bool,
    /// Do not fail on values of Secrets that Helm wrote, as for `apply`
    #[arg(long)]
    overwrite_secrets: bool,
    /// Do not fail on a Bundle that has a source, as for `apply`
    #[arg(long)]
    detach: bool,
    #[command(flatten)]
    options: OptionFlags,
}

pub async fn run(global: &Global, arguments: Arguments) -> anyhow::Result<Exit> {
    let mut given = None;
    if !arguments.input.is_empty() {
        let input = arguments.input.read()?;
        output::input_notes(&input);
        given = Some(input.objects);
    }
    ensure!(
        arguments.allow_empty || given.as_ref().is_none_or(|objects| !objects.is_empty()),
        "there are no objects in the input; to see what declaring nothing would do, pass --allow-empty"
    );
    let handle = global.bundle(&arguments.name).await?;
    let bundle = handle.find().await?;
    if let Some(root) = &arguments.checkout {
        let source = bundle.as_ref().and_then(|bundle| bundle.spec.source.clone());
        let mut source = source
            .with_context(|| format!("--checkout needs a Bundle with a source, and {handle} is none; use -f or -k"))?;
        source.allow_empty |= arguments.allow_empty;
        let recipe = Recipe::new(&handle.namespace, &handle.name, &source);
        given = Some(render::objects_of(recipe, Some(&handle.cluster), bundle.as_ref(), Some(root)).await?);
    }
    let declared = async || {
        let missing = || format!("there is no Bundle {handle}; to preview a new one, give its objects with -f alone");
        revisions::objects_of(&handle, bundle.as_ref().with_context(missing)?, arguments.revision).await
    };
    let (previews, refusal) = match (given, arguments.revision) {
        (Some(objects), Some(_)) => {
            let objects = preview::revisions::between(&read(&declared().await?, &handle)?, &read(&objects, &handle)?);
            (Previews { objects, ..Previews::default() }, None)
        }
        (Some(objects), None) => against_cluster(&handle, bundle.as_ref(), &objects, &arguments).await?,
        (None, _) => against_cluster(&handle, bundle.as_ref(), &declared().await?, &arguments).await?,
    };

    let detail = match (arguments.stat, arguments.full) {
        (true, _) => Detail::Stat,
        (_, true) => Detail::Full,
        _ => Detail::Folded,
    };
    let report = Report::new(&handle, &previews, detail);
    let unseen = previews.unseen.iter().find(|unseen| unseen.loss == Loss::Objects).map(ToString::to_string);
    let error = unseen.or(refusal).or_else(|| why_apply_fails(&previews));
    match global.output {
        Format::Text => report.print(),
        Format::Markdown => report.print_markdown(error.as_deref()),
        Format::Json => {
            let mut result = json!({
                "namespace": handle.namespace,
                "name": handle.name,
                "differs": report.differs(),
                "objects": previews.objects,
                "complete": previews.unseen.is_empty(),
                "unseen": previews.unseen,
                "approval": previews.approval,
            });
            if let Some(error) = &error {
                result["error"] = error.as_str().into();
            }
            output::json(&result);
        }
    }
    if let Some(error) = error {
        output::note(format_args!("error: {error}"));
        return Ok(Exit::Error);
    }
    let is_certain = previews.unseen.iter().all(|unseen| unseen.loss == Loss::Explanation);
    Ok(Exit::success_if(is_certain && !report.differs()))
}

fn read(objects: &[Document], handle: &Handle) -> anyhow::Result<Content> {
    let content = Content::read(objects, &handle.namespace, None);
    ensure!(content.flaws.is_empty(), "{}", content.flaws.join("\n"));
    Ok(content)
}

/// With the error at which `apply` would stop before it writes.
async fn against_cluster(
    handle: &Handle,
    bundle: Option<&Bundle>,
    objects: &[Document],
    arguments: &Arguments,
) -> anyhow::Result<(Previews, Option<String>)> {
    let content = read(objects, handle)?;
    let mut options = arguments.options.changes(handle, objects).await?;
    options.detach = arguments.detach;
    let previews = preview::preview(handle, bundle, &content, &options, arguments.revision.is_some()).await?;
    output::warn(&previews.warnings);
    output::warn(&trueup_client::upgrades::warnings(&handle.cluster, objects).await);
    output::warn(&Warning::without_effect(&previews.options, objects, &handle.namespace));
    if let Some(error) = publish::check_detached(bundle, &options).err()
        && !arguments.input.is_empty()
    {
        return Ok((previews, Some(error.to_string())));
    }
    if arguments.overwrite_secrets || arguments.input.is_empty() {
        return Ok((previews, None));
    }
    let checked = publish::check_helm_secrets(handle, bundle, objects, &options).await;
    output::warn(checked.as_deref().unwrap_or_default());
    Ok((previews, checked.err().map(|error| format!("{error:#}"))))
}

fn why_apply_fails(previews: &Previews) -> Option<String> {
    let blocked: Vec<_> = previews.objects.iter().filter(|it| it.fails_apply).map(|it| &it.object).collect();
    (!blocked.is_empty()).then(|| format!("`trueup apply` would fail at {}", some_of(&blocked)))
}
