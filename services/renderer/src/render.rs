//! Turns the files that a source selects into objects.

use std::path::PathBuf;

use serde_json::json;
use serde_json::value::RawValue;
use trueup_client::Warning;
use trueup_client::input::Collector;
use trueup_core::bundle::{Source, SourceReason};
use trueup_core::kubernetes::object::Document;
use trueup_core::manifest::Reader;
use trueup_core::source::Problem;
use trueup_core::source::mentions::Mentions;
use trueup_core::source::renderer_api::{Outcome, Rendering};
use trueup_core::source::scrub::Scrubber;
use trueup_core::source::select::{Bases, Form, MOST_ALIAS_BYTES, Selection, Use, select};
use trueup_core::source::tree::Tree;

use crate::kustomize::{Failure, Job};

/// Runs kustomize, and waits for it.
pub type Build<'a> = &'a dyn Fn(Job) -> Result<Vec<u8>, Failure>;

pub fn render(
    tree: Tree,
    source: &Source,
    known: Option<&str>,
    bases: Bases,
    scratch: PathBuf,
    build: Build,
) -> Rendering {
    if let Err(why) = source.supported() {
        return Rendering::put_off(Problem::render_failed(why));
    }
    let mut selection = select(tree, &source.path, &source.exclude, bases);
    let key = selection.key();
    let was_whole = selection.problem.is_none();
    let objects = match selection.problem.take() {
        Some(problem) => Err(problem),
        None if known == Some(&key) => {
            return Rendering { consulted: selection.consulted, outcome: Outcome::Unchanged };
        }
        None => objects_of(&mut selection, source, scratch, build),
    };
    let outcome = match objects {
        Ok(objects) => Outcome::Objects { key, objects },
        Err(problem) => {
            let may_pass = selection.is_incomplete || problem.reason == SourceReason::Unreachable;
            selection.consulted.is_open |= may_pass;
            let mentions =
                if selection.is_incomplete { Mentions::Anything } else { Mentions::in_files(&mut selection) };
            Outcome::Failed { key: Some(key).filter(|_| was_whole && !may_pass), problem, mentions }
        }
    };
    Rendering { consulted: selection.consulted, outcome }
}

fn objects_of(
    selection: &mut Selection,
    source: &Source,
    scratch: PathBuf,
    build: Build,
) -> Result<Vec<Box<RawValue>>, Problem> {
    let objects = match selection.form.clone() {
        Form::Manifests => {
            let objects = read_manifests(selection)?;
            if source.patches.is_empty() || objects.is_empty() {
                return as_raw(objects);
            }
            let mut job = Job::new(&scratch)?;
            let stream: Vec<u8> = objects.iter().flat_map(|object| [b"---\n", &*object.0, b"\n"].concat()).collect();
            job.write("patched/objects.yaml", &stream)?;
            patch(&mut job, "objects.yaml", source)?;
            build(job)
        }
        Form::Kustomization(root) => {
            let mut job = Job::new(&scratch)?;
            lay_out(selection, &job)?;
            job.root = root.on_disk();
            if !source.patches.is_empty() {
                patch(&mut job, &format!("../{}", root.on_disk()), source)?;
            }
            build(job)
        }
    };
    let built = objects.map_err(|failure| explain(failure, selection, source))?;
    let mut collector = Collector::with_alias_limit(MOST_ALIAS_BYTES);
    collector.add_text("the output of kustomize", &built).map_err(|error| Problem::render_failed(error.to_string()))?;
    as_raw(collector.finish().objects)
}

fn as_raw(objects: Vec<Document>) -> Result<Vec<Box<RawValue>>, Problem> {
    let raw = objects.into_iter().map(|object| serde_json::from_slice(&object.0));
    raw.collect::<Result<_, _>>().map_err(|error| Problem::render_failed(error.to_string()))
}

fn read_manifests(selection: &mut Selection) -> Result<Vec<Document>, Problem> {
    let mut collector = Collector::with_alias_limit(MOST_ALIAS_BYTES);
    for (place, file) in selection.files.clone() {
        let added = collector.add_text(&place.path, &selection.read(&place, &file.id)?);
        added.map_err(|error| Problem::render_failed(error.to_string()))?;
    }
    let input = collector.finish();
    match input.warnings.into_iter().next() {
        Some(Warning::DeclaredTwice { object, first, second }) => Err(Problem::render_failed(format!(
            "{second}: {object} is declared differently at {first}; remove one of the two"
        ))),
        _ => Ok(input.objects),
    }
}

/// Writes the selected files to disk. One with aliases is read first, since kustomize would expand them without end.
fn lay_out(selection: &mut Selection, job: &Job) -> Result<(), Problem> {
    let mut reader = Reader::with_alias_limit(MOST_ALIAS_BYTES);
    for (place, file) in selection.files.clone() {
        let bytes = selection.read(&place, &file.id)?;
        if file.used_as == Use::Yaml && has_anchor(&bytes) && bytes.contains(&b'*') {
            let read = reader.read(&bytes, |_, _| Ok(()));
            read.map_err(|error| Problem::in_file(&place, &error))?;
        }
        job.write(&place.on_disk(), file.rewritten.as_ref().unwrap_or(&bytes))?;
    }
    selection.links.iter().try_for_each(|(place, target)| job.link(&place.on_disk(), target))
}

fn has_anchor(bytes: &[u8]) -> bool {
    bytes.windows(3).any(|it| b" \n[{,".contains(&it[0]) && it[1] == b'&' && !b" &\n".contains(&it[2]))
}

fn patch(job: &mut Job, resource: &str, source: &Source) -> Result<(), Problem> {
    job.root = "patched".into();
    job.write(
        "patched/kustomization.yaml",
        &Document::new(&json!({"resources": [resource], "patches": source.patches})).0,
    )
}

/// kustomize seldom names a line, and may quote a secret. So a file that cannot be read is named in its place.
fn explain(failure: Failure, selection: &mut Selection, source: &Source) -> Problem {
    let said = match failure {
        Failure::Said(said) => said,
        Failure::Problem(problem) => return problem,
        Failure::NoProgram(problem) => {
            selection.is_incomplete = true;
            return problem;
        }
    };
    selection.rewind();
    let (mut reader, mut scrubber) = (Reader::with_alias_limit(MOST_ALIAS_BYTES), Scrubber::default());
    let patches = source.patches.iter().map(|patch| (None, patch.patch.clone().into_bytes()));
    let files = selection.files.clone().into_iter().filter(|(_, file)| file.used_as != Use::Data);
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
            return Problem::in_file(&name, &error);
        }
    }
    Problem::render_failed(format!("kustomize has failed: {}", scrubber.scrub(&said)))
}
