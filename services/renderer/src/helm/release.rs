//! A chart and its values on disk, and the command that renders them.

use serde_json::Value;
use trueup_core::bundle::Helm;
use trueup_core::kubernetes::object::Document;
use trueup_core::manifest::{decode, first_document};
use trueup_core::source::Problem;
use trueup_core::source::chart::Layout;
use trueup_core::source::chart::output::essence;
use trueup_core::source::chart::values::assignment;
use trueup_core::source::renderer_api::Recipe;
use trueup_runtime::metrics::{HELM_RUNS, PLAIN};

use super::api::StandIn;
use crate::confinement::Network;
use crate::files::Files;
use crate::job::{Failure, Job};

pub struct Release<'a> {
    job: Job,
    recipe: &'a Recipe,
    /// Each file of values with what a message calls it. Later ones win.
    values: Vec<(String, Vec<u8>)>,
}

impl<'a> Release<'a> {
    pub fn lay_out(files: &mut Files<'a>, layout: &Layout) -> Result<Self, Failure> {
        let job = files.workshop.job()?;
        let recipe = &files.workshop.recipe;
        for (path, place) in &layout.files {
            job.write(&format!("chart/{path}"), &files.read(place)?)?;
        }
        let mut values = Vec::new();
        for place in &layout.values_files {
            values.push((place.to_string(), files.read(place)?));
        }
        for supplied in recipe.supplied.iter().flat_map(|supplied| &supplied.values) {
            if supplied.is_secret {
                files.scrubber.add_file(supplied.text.as_bytes(), "");
            }
            values.push((supplied.name.clone(), files.decrypted(&supplied.name, supplied.text.clone().into_bytes())?));
        }
        let inline = recipe.source.helm.as_ref().and_then(|helm| helm.values.as_ref());
        values.extend(inline.map(|inline| ("`values`".into(), Document::new(inline).for_yaml().into())));
        for (index, (name, bytes)) in values.iter().enumerate() {
            let text = decode(bytes).map_err(|error| Problem::in_file(name, &error))?;
            job.write(&format!("values-{index}.yaml"), text.as_bytes())?;
        }
        Ok(Self { job, recipe, values })
    }

    fn has(&self, option: fn(&Helm) -> bool) -> bool {
        self.recipe.source.helm.as_ref().is_some_and(option)
    }

    pub fn has_crds(&self) -> bool {
        !self.has(|helm| helm.skip_crds)
    }

    /// `cluster` comes with whether this is an upgrade.
    pub async fn run(&self, cluster: Option<(&StandIn, bool)>) -> Result<Vec<u8>, Failure> {
        let mut flags = vec![format!("--namespace={}", self.recipe.target_namespace())];
        flags.extend((0..self.values.len()).map(|index| format!("--values=values-{index}.yaml")));
        if let Some(helm) = &self.recipe.source.helm {
            let integers = helm.integers.iter().filter_map(|pointer| assignment(helm.values.as_ref()?, pointer));
            flags.extend(integers.map(|assignment| format!("--set={assignment}")));
        }
        flags.extend(self.has_crds().then(|| "--include-crds".into()));
        flags.extend(self.has(|helm| helm.skip_schema_validation).then(|| "--skip-schema-validation".into()));
        let mut network = Network::None;
        let mut environment = Vec::new();
        if let Some((stand_in, is_upgrade)) = cluster {
            self.job.write("kubeconfig", &stand_in.kubeconfig().0)?;
            let online = "--kubeconfig=kubeconfig --dry-run=server --take-ownership --disable-openapi-validation \
                --qps=100000 --burst-limit=100000";
            flags.extend(online.split_whitespace().chain(is_upgrade.then_some("--is-upgrade")).map(Into::into));
            // The kernel limits only the port. So a URL in a schema leads to the stand-in, whatever its host is.
            environment.extend(["HTTP_PROXY", "HTTPS_PROXY"].map(|name| (name, stand_in.origin())));
            network = Network::Port(stand_in.port());
        }
        HELM_RUNS.with_label_values(PLAIN).inc();
        let operands = ["--", self.recipe.release_name(), "./chart"];
        let run =
            self.job.run("helm", network, |helm| helm.arg("template").args(flags).args(operands).envs(environment));
        let output = run.await?;
        if output.status.success() {
            return Ok(output.stdout);
        }
        let mut said = essence(&output.stderr);
        if said.contains("failing loading") {
            said += "; a schema can refer to no other file or URL, so copy that in, or set helm.skipSchemaValidation";
        }
        Err(Failure::Said("helm", said))
    }

    /// helm would name such a file by its number, and may quote it.
    pub fn unreadable_values(&self) -> Option<Problem> {
        self.values.iter().find_map(|(name, bytes)| match first_document(bytes) {
            Ok(Value::Object(_) | Value::Null) => None,
            Ok(_) => Some(Problem::render_failed(format!("{name} is not a map of values; write it as KEY: VALUE"))),
            Err(error) => Some(Problem::in_file(name, &error)),
        })
    }
}
