//! Runs `helm template` on a chart, against a stand-in for the API server.

mod api;
mod release;

use std::collections::HashSet;

use trueup_client::input::Collector;
use trueup_core::kubernetes::kinds::CRD_KIND;
use trueup_core::kubernetes::object::{Document, Gvk, ObjectKey};
use trueup_core::manifest::{Reader, decode};
use trueup_core::source::Problem;
use trueup_core::source::chart::Layout;
use trueup_core::source::chart::cluster::{Answer, ClusterView, Lookup};
use trueup_core::source::chart::discovery::{Discovery, defined_by};
use trueup_core::source::chart::output;
use trueup_core::source::chart::stability::by_lookup;
use trueup_core::source::renderer_api::{OfChart, Sight};
use trueup_core::source::select::MOST_ALIAS_BYTES;
use trueup_core::text::some_of;

use self::api::{Asked, Refusals, StandIn};
use self::release::Release;
use crate::files::Files;
use crate::job::Failure;

/// Each run but the last has added kinds.
const MOST_RUNS: usize = 6;

pub enum Templated {
    Objects(Vec<Document>, OfChart),
    Needs(Vec<Lookup>),
}

pub fn template(files: &mut Files, layout: &Layout) -> Result<Templated, Failure> {
    let view = match &files.workshop.recipe.sight {
        Sight::Unasked => return Ok(Templated::Needs(Vec::new())),
        Sight::NoCluster => None,
        Sight::Of(view) => Some(view),
    };
    let release = Release::lay_out(files, layout)?;
    let templated = match view {
        Some(view) => against(view, &release, files, layout),
        None => files
            .workshop
            .wait(release.run(None))
            .and_then(|output| Ok(Templated::Objects(read(&output)?.objects, OfChart::default()))),
    };
    templated.map_err(|failure| {
        let found = view.iter().flat_map(|view| &view.answers).filter(|(lookup, _)| lookup.plural == "secrets");
        for (_, answer) in found {
            let Answer::Found(secret) = answer else { continue };
            files.scrubber.add_secrets(&serde_json::from_str(secret.get()).unwrap_or_default());
        }
        match failure {
            Failure::Said(..) => release.unreadable_values().map_or(failure, Failure::Problem),
            other => other,
        }
    })
}

/// helm refuses an object of a kind that it is not told of, so the kinds that the chart itself defines are added.
fn against(view: &ClusterView, release: &Release, files: &mut Files, layout: &Layout) -> Result<Templated, Failure> {
    let mut discovery = Discovery::of(view);
    if !view.is_upgrade && release.has_crds() {
        add_own_crds(&mut discovery, files, layout)?;
    }
    let mut assumed = Vec::<Gvk>::new();
    let mut refusals = Refusals::Passed;
    for _ in 0..MOST_RUNS {
        let (result, asked) = files.workshop.wait(async {
            let stand_in = StandIn::start(view, &discovery, refusals).await?;
            Ok((release.run(Some((&stand_in, view.is_upgrade))).await, stand_in.asked()))
        })?;
        let mut lacking: Vec<Lookup> =
            asked.lookups.keys().filter(|it| !view.answers.contains_key(it)).cloned().collect();
        if let Some(output) = result.as_ref().ok()
            && has_made_up_names(view, &asked)
        {
            let declared = by_lookup(&discovery, &read(output)?.objects, files.workshop.recipe.target_namespace());
            lacking.retain(|lookup| asked.lookups[lookup] > 1 || !declared.contains_key(lookup));
        }
        if !lacking.is_empty() {
            return Ok(Templated::Needs(lacking));
        }
        files.may_pass =
            matches!(&result, Err(Failure::Said(_, said)) if !asked.lookups.is_empty() || output::is_refusal(said));
        let output = match result {
            Err(Failure::Said(_, said)) if refusals == Refusals::Passed && output::is_of_adoption_check(&said) => {
                refusals = Refusals::AsAbsent;
                continue;
            }
            Err(Failure::Said(tool, said)) => {
                let known = assumed.len();
                let plural = |gvk: &Gvk| format!("{}s", gvk.kind.to_ascii_lowercase());
                let unknown = output::unknown_kinds(&said);
                assumed.extend(unknown.iter().filter(|gvk| discovery.add(gvk, &plural(gvk), "Namespaced")).cloned());
                match assumed.len() > known {
                    true => continue,
                    false => return Err(Failure::Said(tool, said)),
                }
            }
            other => read(&other?)?,
        };
        if !asked.has_discovered {
            let why = "helm has not asked for the cluster's kinds; install version 4 or later";
            return Err(Failure::Passing(Problem::render_failed(why)));
        }
        let mut crds = Vec::new();
        let mut has_new_kinds = false;
        for crd in output.crds.iter().flat_map(Document::parse).filter(|object| object["kind"] == CRD_KIND) {
            has_new_kinds |= discovery.add_definition(&crd);
            crds.push(ObjectKey::of(&crd).name);
        }
        if has_new_kinds {
            continue;
        }
        check_defined(assumed, &output.objects)?;
        return Ok(Templated::Objects(output.objects, OfChart { lookups: asked.lookups.into_keys().collect(), crds }));
    }
    Err(Problem::render_failed("the kinds that the chart uses change with each render").into())
}

/// On an install, helm itself asks once whether each object exists. For a name that differs at each run, as that of a
/// Job may, no answer can be fetched in time, and none is needed.
fn has_made_up_names(view: &ClusterView, asked: &Asked) -> bool {
    !view.is_upgrade && view.answers.keys().any(|earlier| !asked.lookups.contains_key(earlier))
}

/// `helm install` creates these before it renders, so a template may count on them.
fn add_own_crds(discovery: &mut Discovery, files: &mut Files, layout: &Layout) -> Result<(), Failure> {
    for (_, place) in layout.files.iter().filter(|(path, _)| path.starts_with("crds/")) {
        // What cannot be read is reported once helm has printed it.
        let _ = Reader::with_alias_limit(MOST_ALIAS_BYTES).read(&files.read(place)?, |_, document| {
            discovery.add_definition(&document);
            Ok(())
        });
    }
    Ok(())
}

fn check_defined(mut kinds: Vec<Gvk>, objects: &[Document]) -> Result<(), Failure> {
    if !kinds.is_empty() {
        let defined: HashSet<Gvk> = objects.iter().flat_map(Document::parse).flat_map(|it| defined_by(&it)).collect();
        kinds.retain(|gvk| !defined.contains(gvk));
    }
    if kinds.is_empty() {
        return Ok(());
    }
    Err(Failure::Passing(Problem::render_failed(format!(
        "the chart declares {}, which the cluster does not serve; install the CRD, or name its Bundle in dependsOn",
        some_of(&kinds)
    ))))
}

struct Output {
    objects: Vec<Document>,
    /// Those of them that are from `crds/`.
    crds: Vec<Document>,
}

fn read(output: &[u8]) -> Result<Output, Problem> {
    let output = decode(output).map_err(|error| Problem::in_file("the output of helm", &error))?;
    let [mut crds, mut others] = [(); 2].map(|()| Collector::with_alias_limit(MOST_ALIAS_BYTES));
    for part in output::parts(&output) {
        let collector = if part.is_in_crds() { &mut crds } else { &mut others };
        let added = collector.add_text(&format!("the output of {}", part.file), part.text.as_bytes());
        added.map_err(|error| Problem::render_failed(error.to_string()))?;
    }
    // Of two copies of a CRD, helm installs the first.
    let mut crds = crds.finish();
    let mut seen = HashSet::new();
    if !crds.warnings.is_empty() {
        crds.objects.retain(|crd| crd.parse().is_ok_and(|crd| seen.insert(ObjectKey::of(&crd))));
    }
    Ok(Output { objects: crds.objects.iter().cloned().chain(others.finish().objects).collect(), crds: crds.objects })
}
