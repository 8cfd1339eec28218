//! Which commits touch a source, and how a source stands.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use trueup_core::bundle::{Packed, Source, SourceReason};
use trueup_core::source::Problem;
use trueup_core::source::select::{Selection, select};
use trueup_core::source::state::{Annotations, Course, Stored};
use trueup_core::source::tree::{Entry, EntryKind, Listing, Store, Tree, changed_paths};

/// Files by their paths. A content that starts with an arrow is a link.
type Files = BTreeMap<String, String>;

/// A file's id is its content, and a folder's a digest of its entries, as in git.
#[derive(Default)]
struct Commits(BTreeMap<String, Arc<Listing>>);

impl Commits {
    fn add(&mut self, files: &Files) -> String {
        let mut folders: BTreeMap<&str, Files> = BTreeMap::new();
        let mut listing = Listing::new();
        for (path, content) in files {
            match (path.split_once('/'), content.strip_prefix("-> ")) {
                (Some((folder, rest)), _) => {
                    drop(folders.entry(folder).or_default().insert(rest.into(), content.clone()))
                }
                (None, Some(target)) => {
                    drop(listing.insert(path.clone(), Entry { kind: EntryKind::Link, id: target.into() }))
                }
                (None, None) => {
                    drop(listing.insert(path.clone(), Entry { kind: EntryKind::File, id: content.clone() }))
                }
            }
        }
        for (name, files) in folders {
            let id = self.add(&files);
            listing.entry(name.into()).or_insert(Entry { kind: EntryKind::Folder, id });
        }
        let id = hex::encode(Sha256::digest(format!("{listing:?}")));
        self.0.insert(id.clone(), Arc::new(listing));
        id
    }
}

impl Store for Commits {
    fn list(&self, id: &str) -> Result<Arc<Listing>, Problem> {
        Ok(self.0[id].clone())
    }

    fn read(&self, id: &str, _: usize) -> Result<Option<Vec<u8>>, Problem> {
        Ok(Some(id.into()))
    }
}

fn random_file(random: &mut fastrand::Rng) -> (String, String) {
    let mut pick = |choices: &[&'static str]| choices[random.usize(..choices.len())];
    let targets = ["x.yaml", "y.yaml", "../x.yaml", "../b", "../b/x.yaml", "c", "../a/c", "..", "../b/c/../y.yaml"];
    let folder = pick(&["", "a/", "a/", "a/c/", "b/", "b/c/", "d/"]);
    let (name, content) = match pick(&["file", "file", "file", "kustomization", "link", "ignore"]) {
        "file" => (pick(&["x.yaml", "y.yaml", "notes.md"]), pick(&["one: 1", "two: 2", "three: 3"]).into()),
        "link" => (pick(&["x.yaml", "c", "b"]), format!("-> {}", pick(&targets))),
        "ignore" => (".sourceignore", pick(&["x.yaml", "c/", "!x.yaml"]).into()),
        _ => {
            let field = pick(&["resources", "resources", "components", "transformers", "crds"]);
            (pick(&["kustomization.yaml", "Kustomization"]), format!("{field}: [{}]", pick(&targets)))
        }
    };
    (format!("{folder}{name}"), content)
}

#[test]
fn a_commit_that_touches_nothing_consulted_selects_the_same_files() {
    let (mut skipped, mut changed) = (0, 0);
    for seed in 0..3000 {
        let mut random = fastrand::Rng::with_seed(seed);
        let before: Files = (0..random.usize(3..12)).map(|_| random_file(&mut random)).collect();
        let mut after = before.clone();
        if random.bool() {
            after.extend([random_file(&mut random)]);
        } else {
            after.remove(before.keys().nth(random.usize(..before.len())).unwrap());
        }
        let mut commits = Commits::default();
        let roots = [commits.add(&before), commits.add(&after)];
        let paths = changed_paths(&commits, &roots[0], &roots[1]).unwrap();
        let store: Arc<dyn Store> = Arc::new(commits);
        let source = serde_json::from_value(serde_json::json!({"path": "a"})).unwrap();
        let [old, new] =
            roots.map(|root| select(Tree { store: store.clone(), root }, &source, &mut |_| unreachable!()));
        let result = |selection: &Selection| (selection.key(), selection.problem.clone(), selection.consulted.clone());
        if old.consulted.is_touched_by(&paths) {
            changed += usize::from(old.key() != new.key());
        } else {
            assert_eq!(result(&old), result(&new), "seed {seed}: {before:#?} with {paths:?}");
            skipped += 1;
        }
    }
    assert!(skipped > 500 && changed > 500, "{skipped} were skipped, and {changed} changed the files");
}

fn fixture() -> Value {
    serde_json::from_str(include_str!("formats/source-1.json")).unwrap()
}

fn stored(bundle: &Value) -> Stored {
    let annotation = |name: &str| Some(&bundle["metadata"]["annotations"][name]).filter(|it| !it.is_null());
    let [record, origins] =
        ["trueup.dev/source", "trueup.dev/origins"].map(|name| annotation(name).map(Value::to_string));
    let pinned = annotation("trueup.dev/pinned").and_then(Value::as_str);
    let source: Source = serde_json::from_value(bundle["spec"]["source"].clone()).unwrap();
    let packed: Option<Packed> = serde_json::from_value(bundle["spec"]["packed"].clone()).unwrap();
    Stored::new(&source, packed, Annotations { record: record.as_deref(), pinned, origins: origins.as_deref() })
}

/// The fixture is never regenerated. Its annotations are written as JSON, and are stored as the text of that.
#[test]
fn a_source_and_its_record_open_whole_and_keep_their_fingerprint() {
    let bundle = fixture();
    let source: Source = serde_json::from_value(bundle["spec"]["source"].clone()).unwrap();
    let record = &bundle["metadata"]["annotations"]["trueup.dev/source"];
    assert_eq!((&json!(source), &json!(stored(&bundle).record)), (&bundle["spec"]["source"], record));
    assert_eq!(record["source"], source.fingerprint());
}

#[test]
fn a_source_stands_as_its_record_and_its_revision_say_together() {
    use Course::*;
    use SourceReason::*;
    let record = |record: Value| json!({"metadata": {"annotations": {"trueup.dev/source": record}}});
    let restored = json!({"spec": {"packed": {"revision": 3, "digest": "aaaaaaaa00", "restores": 1}}});
    let by_hand = json!({"metadata": {"annotations": {"trueup.dev/origins": {"revisions": {"3-aaaaaaaa": {"from": "rollback"}}}}}});
    let pin = json!({"metadata": {"annotations": {"trueup.dev/pinned": stored(&fixture()).fingerprint}}});
    let edited = json!({"spec": {"source": {"path": "other"}}});
    // The courses are for objects that are those of the current revision, and those of the last that was given.
    let table = [
        (vec![], (Current, true, "second"), [Keep, Publish]),
        (vec![json!({"spec": {"source": {"interval": "1s"}}})], (Current, true, "second"), [Keep, Publish]),
        (vec![record(json!({"reason": "Unreachable"}))], (Unreachable, true, "second"), [Keep, Publish]),
        (vec![edited.clone()], (Fetching, false, "second"), [Keep, Publish]),
        (vec![record(json!({"v": 2}))], (Fetching, false, "made"), [Keep, Publish]),
        (vec![json!({"spec": {"packed": null}})], (Fetching, false, ""), [Keep, Publish]),
        (vec![json!({"spec": {"packed": {"digest": "by an older client"}}})], (Fetching, false, ""), [Keep, Publish]),
        (vec![restored.clone()], (Current, true, "first"), [Publish, Withhold]),
        (vec![restored.clone(), by_hand.clone(), pin.clone()], (Pinned, true, "first"), [Withhold, Withhold]),
        (vec![restored.clone(), by_hand.clone(), pin, edited], (Pinned, false, "first"), [Withhold, Withhold]),
        (vec![restored, by_hand], (Fetching, false, "first"), [Keep, Publish]),
    ];
    for (patches, expected, courses) in table {
        let mut bundle = fixture();
        patches.iter().for_each(|patch| json_patch::merge(&mut bundle, patch));
        let (stored, state) = (stored(&bundle), stored(&bundle).state());
        let resolved = state.resolved.unwrap_or_default().resolved;
        assert_eq!((state.reason, state.has_content, resolved.as_str()), expected, "{patches:?}");
        assert_eq!([stored.course(true, false), stored.course(false, true)], courses, "{patches:?}");
    }
}
