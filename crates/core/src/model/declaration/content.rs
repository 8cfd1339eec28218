//! Reads all of a Bundle's entries into declarations.

use std::borrow::Borrow;
use std::collections::{HashMap, HashSet};

use serde_json::Value;
use sha2::{Digest, Sha256};

use super::containers;
use super::hook::GENERATED;
use super::list::flatten;
use super::object::Declaration;
use crate::kubernetes::object::{Document, Gvk};
use crate::model::revision::MAX_OBJECTS;
use crate::model::seal::SealingKey;

/// Each kind costs a watch, or else a search for it that never ends.
const MAX_KINDS: usize = 500;

/// All that a Bundle declares.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Content {
    pub declarations: Vec<Declaration>,
    /// Parts that could not be read. Any object may be declared there, so while there is one, nothing is pruned.
    pub flaws: Vec<String>,
    /// Whether the flaw is a request that has failed, and is being retried.
    pub is_outage: bool,
    /// The same for the same declarations in any order. It is empty if nothing could be read.
    pub digest: String,
}

impl Content {
    pub fn unreadable(why: String) -> Self {
        Self { flaws: vec![why], ..Self::default() }
    }

    /// Reads the entries of a Bundle in `namespace`. Entries that it is given to own are freed as it goes.
    pub fn read(
        entries: impl IntoIterator<Item: Borrow<Document>>,
        namespace: &str,
        sealing: Option<&SealingKey>,
    ) -> Self {
        let mut content = Self::default();
        for (index, entry) in entries.into_iter().enumerate() {
            for object in objects_in(entry.borrow()) {
                // One entry may be a list of a million.
                if content.declarations.len() + content.flaws.len() == MAX_OBJECTS {
                    return Self::unreadable(format!("it has over {MAX_OBJECTS} objects; split it into several"));
                }
                match object.and_then(|object| Declaration::read(object, namespace, sealing)) {
                    Ok(declaration) => content.declarations.push(declaration),
                    Err(why) => content.flaws.push(format!("resources[{index}] {why}; correct or remove it")),
                }
            }
        }
        let kinds = content.declarations.iter().map(Declaration::gvk).collect::<HashSet<_>>().len();
        if kinds > MAX_KINDS {
            return Self::unreadable(format!(
                "it has {kinds} kinds, and a Bundle may have {MAX_KINDS}; split it into several"
            ));
        }
        content.digest = content.digest_of_all();
        content
    }

    fn digest_of_all(&self) -> String {
        let mut parts: Vec<(&str, &str)> =
            self.declarations.iter().map(|it| (it.digest.as_str(), it.key.namespace.as_str())).collect();
        parts.sort_unstable();
        parts.dedup();
        hex::encode(&Sha256::digest(Document::new(&(parts, &self.flaws)).0)[..8])
    }

    /// Takes the namespace out of the keys of cluster-scoped objects, and leaves one declaration for each key.
    pub fn scoped(&self, is_cluster_scoped: impl Fn(&Gvk) -> bool) -> Self {
        let mut declarations: Vec<Declaration> = Vec::with_capacity(self.declarations.len());
        let mut positions = HashMap::new();
        for mut declaration in self.declarations.iter().cloned() {
            if is_cluster_scoped(&declaration.gvk()) {
                declaration.key.namespace.clear();
            }
            // Hooks may share a `generateName`.
            if declaration.is_hook
                && let Some(prefix) = declaration.key.name.strip_suffix(GENERATED)
                && positions
                    .get(&declaration.key)
                    .is_some_and(|first: &usize| declarations[*first].digest != declaration.digest)
            {
                declaration.key.name = format!("{prefix}{GENERATED}{}", &declaration.digest[..8]);
            }
            let position = *positions.entry(declaration.key.clone()).or_insert(declarations.len());
            match declarations.get_mut(position) {
                None => declarations.push(declaration),
                Some(first) if first.digest == declaration.digest => {}
                Some(first) => first.flaw = Some("it is declared twice, differently; remove one of the two".into()),
            }
        }
        containers::move_to_first_use(&mut declarations);
        Self { declarations, flaws: self.flaws.clone(), is_outage: self.is_outage, digest: self.digest.clone() }
    }
}

/// The objects in one entry of a Bundle, or a single error if the entry cannot be parsed.
fn objects_in(entry: &Document) -> Box<dyn Iterator<Item = Result<Value, String>>> {
    match entry.parse() {
        Ok(entry) => Box::new(flatten(entry).map(Ok)),
        Err(_) => Box::new(std::iter::once(Err("is nested too deeply, or is not JSON".into()))),
    }
}
