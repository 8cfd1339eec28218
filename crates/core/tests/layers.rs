//! The core's modules form layers, so no two of them import each other.

use std::path::{Path, PathBuf};

/// From the bottom up. A module may use only those before it.
const LAYERS: [&str; 17] = [
    "text",
    "kubernetes",
    "bundle",
    "diff",
    "crd",
    "health",
    "manifest",
    "model",
    "source",
    "import",
    "events",
    "protocol",
    "plan",
    "rollout",
    "reconcile",
    "index",
    "scheduler",
];

fn source_files(path: PathBuf) -> Vec<PathBuf> {
    if path.is_file() {
        return vec![path];
    }
    path.read_dir().unwrap().flat_map(|entry| source_files(entry.unwrap().path())).collect()
}

fn layer(module: &str) -> usize {
    let found = LAYERS.iter().position(|layer| *layer == module);
    found.unwrap_or_else(|| panic!("`{module}` is no layer; add it to LAYERS, or import from one module at a time"))
}

#[test]
fn no_module_uses_one_above_it() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let import = regex::Regex::new(r"\bcrate::(\w+|\{)").unwrap();
    for entry in root.read_dir().unwrap() {
        let path = entry.unwrap().path();
        let module = path.file_stem().unwrap().to_str().unwrap().to_owned();
        if module == "lib" {
            continue;
        }
        for file in source_files(path) {
            let source = std::fs::read_to_string(&file).unwrap();
            for used in import.captures_iter(&source) {
                let used = &used[1];
                assert!(layer(used) <= layer(&module), "{} uses `{used}`, which is above it", file.display());
            }
        }
    }
}
