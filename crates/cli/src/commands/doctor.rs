//! `trueup doctor`.

use anyhow::{Context, bail, ensure};
use serde_json::{Value, json};
use trueup_core::crd::{Crd, Finding, Severity};
use trueup_core::kubernetes::object::{Document, Gvk};
use trueup_core::text::counted;
use trueup_runtime::cluster::{Cluster, Url};

use crate::exit::Exit;
use crate::flags::{Global, InputFlags};
use crate::output::{self, bad, bold, dim, notable, plain, styled};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    input: InputFlags,
}

pub async fn run(global: &Global, Arguments { input: flags }: Arguments) -> anyhow::Result<Exit> {
    let input = flags.read()?;
    output::input_notes(&input);
    let documents = input.objects.iter().map(Document::parse).collect::<Result<_, _>>()?;
    let (mut crds, objects) = Crd::separate(documents).map_err(anyhow::Error::msg)?;
    let defines = |crd: &Crd, object: &Value| Gvk::of(object).group == crd.group && object["kind"] == crd.kind;
    if flags.is_empty() {
        crds = installed(&global.connect().await?).await?;
    } else if crds.is_empty() {
        ensure!(
            !objects.is_empty(),
            "there are no objects in the input (in a folder, only .yaml, .yml and .json files are read)"
        );
        if objects.iter().map(Gvk::of).any(|gvk| gvk.group.contains('.') && !gvk.group.ends_with(".k8s.io")) {
            let found = async { installed(&global.connect().await?).await };
            crds =
                found.await.context("the input has no CRD, and the cluster's cannot be read; add the CRDs with -f")?;
            crds.retain(|crd| objects.iter().any(|object| defines(crd, object)));
        }
    }

    let findings: Vec<Finding> = crds.iter().flat_map(|crd| crd.check(&objects)).collect();
    let checked = objects.iter().filter(|object| crds.iter().any(|crd| defines(crd, object))).count();
    let count = |severity| findings.iter().filter(|finding| finding.severity == severity).count();
    let errors = count(Severity::Error);
    let warnings = count(Severity::Warning);
    let hints = count(Severity::Hint);
    if global.is_json() {
        output::json(&json!({"crds": crds.len(), "objects": checked, "findings": findings}));
    } else {
        for finding in &findings {
            print(finding);
        }
        let totals = [(errors, "error"), (warnings, "warning"), (hints, "hint")]
            .map(|(count, noun)| counted(count, noun))
            .join(", ");
        plain(format_args!(
            "Checked {} and {}: {totals}.",
            counted(crds.len(), "CRD"),
            counted(checked, "custom object")
        ))
        .print();
    }
    Ok(Exit::success_if(errors + warnings == 0))
}

async fn installed(cluster: &Cluster) -> anyhow::Result<Vec<Crd>> {
    let mut crds = Vec::new();
    for item in cluster.list(Url::crds(), false).await? {
        match Crd::from_slice(&item.json) {
            Ok(crd) => crds.push(crd),
            Err(error) => bail!("the CRD {} cannot be read: {error}", item.metadata.name),
        }
    }
    Ok(crds)
}

fn print(finding: &Finding) {
    let severity = match finding.severity {
        Severity::Error => styled(bad().bold(), "error"),
        Severity::Warning => styled(notable().bold(), "warning"),
        Severity::Hint => styled(dim(), "hint"),
    };
    severity.styled(bold(), format_args!(" {} {}: ", finding.crd, finding.version)).plain(&finding.message).print();
    for field in &finding.lost {
        styled(dim(), "  lost:   ").plain(field).print();
    }
    styled(dim(), "  fix:    ").plain(finding.command()).print();
    styled(dim(), "  marker: ").plain(format_args!("// {}", finding.marker)).print();
    output::raw("");
}
