//! Runs kustomize: on a kustomization, and for the patches of a source.

use serde_json::json;
use trueup_core::bundle::Source;
use trueup_core::kubernetes::object::{Document, as_map, text};
use trueup_core::manifest::Reader;
use trueup_core::source::Problem;
use trueup_core::source::select::{MOST_ALIAS_BYTES, Place, Use};

use crate::confinement::Network;
use crate::files::Files;
use crate::job::{Failure, Job};
use crate::tool;
use crate::workshop::Workshop;

/// kustomize takes no object that has only a `generateName`.
const UNNAMED: &str = "unnamed-for-trueup-";

pub fn build(files: &mut Files, root: &Place, source: &Source) -> Result<Vec<u8>, Failure> {
    let job = files.workshop.job()?;
    lay_out(files, &job)?;
    match source.patches.is_empty() {
        true => files.workshop.wait(run(&job, &root.on_disk())),
        false => run_with_patches(files.workshop, &job, &format!("../{}", root.on_disk()), source),
    }
}

pub fn patch(workshop: &Workshop, objects: &[Document], source: &Source) -> Result<Vec<u8>, Failure> {
    let job = workshop.job()?;
    let named = |(index, object): (usize, &Document)| match object.parse() {
        Ok(mut object) if object["metadata"]["name"].is_null() => {
            object["metadata"]["name"] =
                format!("{}{UNNAMED}{index}", text(&object["metadata"]["generateName"])).into();
            Document::new(&object)
        }
        _ => object.clone(),
    };
    let documents: Vec<_> = objects.iter().enumerate().map(|it| named(it).for_yaml()).collect();
    job.write("patched/objects.yaml", &documents.join(b"\n---\n".as_slice()))?;
    run_with_patches(workshop, &job, "objects.yaml", source)
}

/// Takes back the name that `patch` has lent to an object.
pub fn unnamed(document: Document) -> Document {
    match document.parse() {
        Ok(mut object) if text(&object["metadata"]["name"]).contains(UNNAMED) => {
            as_map(&mut object["metadata"]).remove("name");
            Document::new(&object)
        }
        _ => document,
    }
}

fn run_with_patches(workshop: &Workshop, job: &Job, resource: &str, source: &Source) -> Result<Vec<u8>, Failure> {
    let kustomization = json!({"resources": [resource], "patches": source.patches});
    job.write("patched/kustomization.yaml", &Document::new(&kustomization).0)?;
    workshop.wait(run(job, "patched"))
}

/// Writes the selected files to disk. One with aliases is read first, since kustomize would expand them without end.
fn lay_out(files: &mut Files, job: &Job) -> Result<(), Failure> {
    let mut reader = Reader::with_alias_limit(MOST_ALIAS_BYTES);
    for (place, file) in files.selection.files.clone() {
        let bytes = files.read(&place)?;
        if file.used_as == Use::Yaml && has_anchor(&bytes) && bytes.contains(&b'*') {
            let read = reader.read(&bytes, |_, _| Ok(()));
            read.map_err(|error| Problem::in_file(&place, &error))?;
        }
        job.write(&place.on_disk(), file.rewritten.as_ref().unwrap_or(&bytes))?;
    }
    Ok(files.selection.links.iter().try_for_each(|(place, target)| job.link(&place.on_disk(), target))?)
}

fn has_anchor(bytes: &[u8]) -> bool {
    bytes.windows(3).any(|it| b" \n[{,".contains(&it[0]) && it[1] == b'&' && !b" &\n".contains(&it[2]))
}

async fn run(job: &Job, root: &str) -> Result<Vec<u8>, Failure> {
    let has_only_kubectl = tool::find("kustomize").is_err() && tool::find("kubectl").is_ok();
    let (program, verb) = if has_only_kubectl { ("kubectl", "kustomize") } else { ("kustomize", "build") };
    // Its own check would forbid `../` files, and the selection has been checked already.
    let arguments = [verb, "--load-restrictor=LoadRestrictionsNone", root];
    let output = job.run(program, Network::None, |command| command.args(arguments)).await?;
    if output.status.success() {
        return Ok(output.stdout);
    }
    let lines = output.stderr.lines().filter(|line| !line.starts_with("# Warning"));
    let said = lines.take_while(|line| !line.starts_with("goroutine ")).collect::<Vec<_>>().join("\n");
    Err(Failure::Said("kustomize", said.trim_start_matches("Error: ").into()))
}
