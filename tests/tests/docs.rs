//! The Markdown files lead only to what exists: files, headings and source paths. Links to other sites are not followed.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

/// Folders that builds and tools make.
const GENERATED: [&str; 4] = ["target", "dist", "corpus", "artifacts"];

fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").canonicalize().unwrap()
}

/// The project's own files and folders directly in `folder`.
fn entries(folder: &Path) -> Vec<PathBuf> {
    let mut entries = Vec::new();
    for entry in folder.read_dir().unwrap() {
        let entry = entry.unwrap();
        let name = entry.file_name().to_string_lossy().into_owned();
        let is_hidden = name.starts_with('.') && name != ".ci";
        if !is_hidden && !GENERATED.contains(&name.as_str()) {
            entries.push(entry.path());
        }
    }
    entries
}

fn files_below(folder: &Path, extension: &str) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for path in entries(folder) {
        if path.is_dir() {
            files.extend(files_below(&path, extension));
        } else if path.extension().is_some_and(|found| found == extension) {
            files.push(path);
        }
    }
    files
}

#[derive(Default)]
struct Page {
    /// The targets of its links and images.
    links: Vec<String>,
    anchors: HashSet<String>,
    /// What it has in backticks.
    code_spans: Vec<String>,
}

impl Page {
    fn read(path: &Path) -> Self {
        let markdown = std::fs::read_to_string(path).unwrap();
        let mut page = Self::default();
        let mut text_since_heading_start = String::new();
        for event in Parser::new_ext(&markdown, Options::ENABLE_TABLES) {
            match event {
                Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                    page.links.push(dest_url.to_string())
                }
                Event::Start(Tag::Heading { .. }) => text_since_heading_start.clear(),
                Event::End(TagEnd::Heading(_)) => page.add_anchor(&text_since_heading_start),
                Event::Text(text) => text_since_heading_start.push_str(&text),
                Event::Code(code) => {
                    text_since_heading_start.push_str(&code);
                    page.code_spans.push(code.to_string());
                }
                _ => {}
            }
        }
        page
    }

    /// Names a heading as GitHub does, with a number if the name is taken.
    fn add_anchor(&mut self, heading: &str) {
        let mut name = heading.to_lowercase().replace(' ', "-");
        name.retain(|c| c.is_alphanumeric() || matches!(c, '-' | '_'));
        let mut anchor = name.clone();
        let mut repeats = 0;
        while self.anchors.contains(&anchor) {
            repeats += 1;
            anchor = format!("{name}-{repeats}");
        }
        self.anchors.insert(anchor);
    }
}

/// The file or folder that a link on `page` leads to, or what is wrong with the link.
fn follow(page: &Path, link: &str) -> Result<PathBuf, &'static str> {
    let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
    let target = if file.is_empty() { page.to_owned() } else { page.parent().unwrap().join(file) };
    let target = target.canonicalize().map_err(|_| "no such file")?;
    if !target.starts_with(root()) {
        return Err("outside the project");
    }
    if anchor.is_empty() {
        return Ok(target);
    }
    let is_page = target.extension().is_some_and(|extension| extension == "md");
    if !is_page || !Page::read(&target).anchors.contains(anchor) {
        return Err("no such heading");
    }
    Ok(target)
}

#[test]
fn every_link_leads_somewhere_and_every_page_has_a_link_to_it() {
    let mut faults = Vec::new();
    let mut linked = HashSet::new();
    for page in files_below(&root(), "md") {
        for link in Page::read(&page).links.iter().filter(|link| !link.contains("://")) {
            match follow(&page, link) {
                Ok(target) if target == page => {}
                Ok(target) => {
                    linked.insert(target);
                }
                Err(why) => faults.push(format!("{}: {link}: {why}", page.display())),
            }
        }
    }
    assert!(!linked.is_empty(), "no link was found");
    for page in files_below(&root().join("docs"), "md") {
        if !linked.contains(&page) {
            faults.push(format!("{}: no other page links to it", page.display()));
        }
    }
    assert!(faults.is_empty(), "\n{}", faults.join("\n"));
}

/// A path that starts with a top-level folder must exist. A Rust file may also be named by the end of its path, with or
/// without `src`, as in `core/diff/drift.rs`.
#[test]
fn every_source_path_in_backticks_exists() {
    let root = root();
    let top_level = entries(&root);
    let sources: Vec<String> = files_below(&root, "rs").iter().map(|file| file.display().to_string()).collect();
    let is_source = |name: &str| {
        let ending = format!("/{name}");
        sources.iter().any(|file| file.ends_with(&ending) || file.replace("/src/", "/").ends_with(&ending))
    };
    let mut faults = Vec::new();
    let mut checked = 0;
    for page in files_below(&root, "md") {
        for span in Page::read(&page).code_spans {
            let is_plain = span.chars().all(|c| c.is_ascii_alphanumeric() || "/._-".contains(c));
            let exists = match span.split_once('/') {
                _ if !is_plain => continue,
                _ if span.ends_with(".rs") => is_source(&span),
                Some((folder, _)) if top_level.contains(&root.join(folder)) => root.join(&span).exists(),
                _ => continue,
            };
            checked += 1;
            if !exists {
                faults.push(format!("{}: there is no {span}", page.display()));
            }
        }
    }
    assert!(checked > 0, "no source path was found");
    assert!(faults.is_empty(), "\n{}", faults.join("\n"));
}
