//! `trueup doctor`.

use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use serde_json::Value;
use trueup_client::input::Project;
use trueup_core::crd::{self, Rule, Severity};
use trueup_core::kubernetes::kinds::{CRD_GROUP, CRD_KIND, is_built_in};
use trueup_core::kubernetes::object::Gvk;
use trueup_core::model::live::normalize;
use trueup_runtime::cluster::Url;

use crate::exit::Exit;
use crate::flags::{Global, InputFlags};
use crate::output::findings::{self, CiFormat};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    input: InputFlags,
    /// The earlier CRDs, as a file, a folder or `cluster`, to find what an upgrade would lose or refuse
    #[arg(long, value_name = "OLD")]
    against: Option<PathBuf>,
    /// A finding to silence, as RULE, RULE:FIELD or its id. Repeat it for several
    #[arg(long, value_name = "FINDING", value_parser = finding_name)]
    ignore: Vec<String>,
    /// Print the findings for a CI system, whatever --output says
    #[arg(long, value_enum)]
    format: Option<CiFormat>,
}

fn finding_name(name: &str) -> Result<String, String> {
    let rule = name.split(':').next().unwrap_or_default();
    serde_json::from_value::<Rule>(rule.into()).map_err(|error| error.to_string().replace("variant", "rule"))?;
    Ok(name.into())
}

pub async fn run(global: &Global, Arguments { input, against, ignore, format }: Arguments) -> anyhow::Result<Exit> {
    let mut project = input.read_project()?;
    if input.is_empty() {
        ensure!(against.is_none(), "--against needs the new CRDs; give them with -f or -k");
        project.objects = installed(global).await?;
    } else {
        ensure_objects(&project, "the input")?;
        if !project.objects.iter().any(crd::is_definition) {
            ensure!(against.is_none(), "--against needs the new CRDs, and the input has none; add them with -f");
            let crds = installed_for(&project.objects, global).await?;
            project.objects.extend(crds);
        }
    }
    let earlier = match against {
        Some(old) => Some(earlier(&old, global).await?),
        None => None,
    };
    let mut examination = crd::examine(&project.objects, earlier.as_deref()).map_err(anyhow::Error::msg)?;
    examination.silence(&ignore.iter().map(String::as_str).collect::<Vec<_>>());
    examination.unchecked.splice(..0, project.skipped());
    match format {
        Some(format) => findings::print_for_ci(format, &examination, &project),
        None if global.is_json() => findings::print_json(&examination, &project),
        None => findings::print(&examination, &project),
    }
    Ok(Exit::success_if(examination.findings.iter().all(|finding| finding.severity == Severity::Hint)))
}

fn ensure_objects(project: &Project, name: &str) -> anyhow::Result<()> {
    let skipped: String = project.skipped().iter().map(|skipped| format!(". Skipped: {skipped}")).collect();
    ensure!(
        !project.objects.is_empty(),
        "there are no objects in {name} (in a folder, only .yaml, .yml and .json files are read; a kustomization needs -k){skipped}"
    );
    Ok(())
}

async fn earlier(old: &Path, global: &Global) -> anyhow::Result<Vec<Value>> {
    if old.as_os_str() == "cluster" {
        return installed(global).await;
    }
    let mut project = Project::default();
    project.add_path(old)?;
    ensure!(project.objects.iter().any(crd::is_definition), "--against needs CRDs, and {} has none", old.display());
    Ok(project.objects)
}

async fn installed_for(objects: &[Value], global: &Global) -> anyhow::Result<Vec<Value>> {
    let kinds: Vec<Gvk> = objects.iter().map(Gvk::of).filter(|gvk| !is_built_in(&gvk.group)).collect();
    if kinds.is_empty() {
        return Ok(Vec::new());
    }
    let mut crds = installed(global)
        .await
        .context("the input has no CRD, and the cluster's cannot be read; add the CRDs with -f")?;
    crds.retain(|crd| {
        kinds.iter().any(|gvk| crd["spec"]["group"] == gvk.group && crd["spec"]["names"]["kind"] == gvk.kind)
    });
    Ok(crds)
}

async fn installed(global: &Global) -> anyhow::Result<Vec<Value>> {
    let gvk = Gvk::new(&format!("{CRD_GROUP}/v1"), CRD_KIND);
    let mut crds = Vec::new();
    for item in global.connect().await?.list(Url::crds(), false).await? {
        let unreadable = || format!("the CRD {} cannot be read", item.metadata.name);
        normalize(crds.push_mut(serde_json::from_slice(&item.json).with_context(unreadable)?), &gvk);
    }
    Ok(crds)
}
