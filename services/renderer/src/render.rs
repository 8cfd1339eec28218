//! Turns the files that a source selects into objects.

use serde_json::value::RawValue;
use trueup_client::Warning;
use trueup_client::input::Collector;
use trueup_core::bundle::SourceReason;
use trueup_core::kubernetes::object::Document;
use trueup_core::manifest::Reader;
use trueup_core::source::Problem;
use trueup_core::source::mentions::Mentions;
use trueup_core::source::renderer_api::{OfChart, Outcome, Rendering};
use trueup_core::source::select::{Form, MOST_ALIAS_BYTES, Use, select};
use trueup_core::source::tree::Tree;

use crate::files::Files;
use crate::helm::{self, Templated};
use crate::job::Failure;
use crate::kustomize;
use crate::workshop::Workshop;

pub fn render(tree: Tree, workshop: &Workshop) -> Rendering {
    let recipe = &workshop.recipe;
    let mut selection = select(tree, &recipe.source, &mut |upstream| workshop.fetch(upstream));
    let key = selection.key();
    let problem = selection.problem.take().or(recipe.supplied.as_ref().err().cloned());
    let was_whole = problem.is_none();
    let (problem, may_pass) = match problem {
        Some(problem) => (problem, selection.is_incomplete),
        None if recipe.known.as_ref() == Some(&key) => {
            return Rendering { consulted: selection.consulted, outcome: Outcome::Unchanged };
        }
        None => {
            let mut files =
                Files { workshop, selection: &mut selection, scrubber: Default::default(), may_pass: false };
            match outcome_of(&mut files, &key) {
                Ok(outcome) => return Rendering { consulted: selection.consulted, outcome },
                Err(failure) => (explain(failure, &mut files), files.may_pass),
            }
        }
    };
    let may_pass = may_pass || problem.reason == SourceReason::Unreachable;
    let mut mentions = if selection.is_incomplete { Mentions::Anything } else { Mentions::in_files(&mut selection) };
    if matches!(selection.form, Form::Chart(_)) {
        let values = Document::new(&(recipe.release_name(), recipe.target_namespace(), &recipe.source.helm));
        mentions.add(&String::from_utf8_lossy(&values.0));
    }
    selection.consulted.is_open |= may_pass;
    let outcome = Outcome::Failed { key: (was_whole && !may_pass).then_some(key), problem, mentions };
    Rendering { consulted: selection.consulted, outcome }
}

fn outcome_of(files: &mut Files, key: &str) -> Result<Outcome, Failure> {
    let source = &files.workshop.recipe.source;
    let (mut objects, chart) = match files.selection.form.clone() {
        Form::Manifests => (read_manifests(files)?, None),
        Form::Kustomization(root) => return finish(key, read_built(&kustomize::build(files, &root, source)?)?, None),
        Form::Chart(layout) => match helm::template(files, &layout)? {
            Templated::Objects(objects, chart) => (objects, Some(chart)),
            Templated::Needs(lookups) => return Ok(Outcome::Needs(lookups)),
        },
    };
    if !source.patches.is_empty() && !objects.is_empty() {
        let patched = kustomize::patch(files.workshop, &objects, source).inspect_err(|_| {
            objects.iter().flat_map(Document::parse).for_each(|object| files.scrubber.add_document(object));
        })?;
        objects = read_built(&patched)?.into_iter().map(kustomize::unnamed).collect();
    }
    finish(key, objects, chart)
}

fn finish(key: &str, objects: Vec<Document>, chart: Option<OfChart>) -> Result<Outcome, Failure> {
    let raw = objects.into_iter().map(|object| serde_json::from_slice::<Box<RawValue>>(&object.0));
    let objects = raw.collect::<Result<_, _>>().map_err(|error| Problem::render_failed(error.to_string()))?;
    Ok(Outcome::Objects { key: key.into(), objects, chart })
}

fn read_built(built: &[u8]) -> Result<Vec<Document>, Problem> {
    let mut collector = Collector::with_alias_limit(MOST_ALIAS_BYTES);
    collector.add_text("the output of kustomize", built).map_err(|error| Problem::render_failed(error.to_string()))?;
    Ok(collector.finish().objects)
}

fn read_manifests(files: &mut Files) -> Result<Vec<Document>, Failure> {
    let mut collector = Collector::with_alias_limit(MOST_ALIAS_BYTES);
    for place in files.selection.files.clone().keys() {
        let added = collector.add_text(&place.path, &files.read(place)?);
        added.map_err(|error| Problem::render_failed(error.to_string()))?;
    }
    let input = collector.finish();
    match input.warnings.into_iter().next() {
        Some(Warning::DeclaredTwice { object, first, second }) => Err(Failure::Problem(Problem::render_failed(
            format!("{second}: {object} is declared differently at {first}; remove one of the two"),
        ))),
        _ => Ok(input.objects),
    }
}

fn explain(failure: Failure, files: &mut Files) -> Problem {
    let problem = match failure {
        Failure::Problem(problem) => problem,
        Failure::Passing(problem) => {
            files.may_pass = true;
            problem
        }
        Failure::Said(tool, said) => match search_files(files) {
            Some(problem) => problem,
            None => return Problem::render_failed(format!("{tool} has failed: {}", files.scrubber.scrub(&said))),
        },
    };
    Problem::new(problem.reason, files.scrubber.scrub(&problem.message))
}

/// A tool seldom names a line, and may quote a secret. So this notes the secrets, and names a file that cannot be read.
fn search_files(Files { workshop, selection, scrubber, .. }: &mut Files) -> Option<Problem> {
    selection.rewind();
    let mut reader = Reader::with_alias_limit(MOST_ALIAS_BYTES);
    let patches = workshop.recipe.source.patches.iter().map(|patch| (None, patch.patch.clone().into_bytes()));
    let is_chart = matches!(selection.form, Form::Chart(_));
    let files = selection.files.clone().into_iter().filter(|(_, file)| file.used_as != Use::Data && !is_chart);
    let files = files.filter_map(|(place, file)| {
        let bytes = selection.read(&place, &file.id).ok()?;
        Some((Some((place, file.used_as)), bytes))
    });
    for (file, bytes) in files.chain(patches) {
        if matches!(file, Some((_, Use::SecretData))) {
            scrubber.add(&String::from_utf8_lossy(&bytes));
            continue;
        }
        let read = reader.read(&bytes, |_, document| {
            scrubber.add_document(document);
            Ok(())
        });
        if let Err(error) = read {
            let name = file.map_or("a patch in the Bundle".into(), |(place, _)| place.to_string());
            return Some(Problem::in_file(&name, &error));
        }
    }
    None
}
