//! The ties between the objects of a Bundle, indexed from both ends.

use std::collections::{BTreeMap, BTreeSet};

use super::report::Links;
use crate::kubernetes::object::ObjectKey;
use crate::plan::culprit::Clue;
use crate::reconcile::Key;

#[derive(Default)]
pub struct LinkIndex {
    needed_by: Multimap<ObjectKey>,
    pointed_at_by: Multimap<Clue>,
    known_as: Multimap<Clue>,
    outgoing: usize,
    /// The objects whose decision may have changed with another's report.
    affected: Vec<ObjectKey>,
}

impl LinkIndex {
    pub fn add(&mut self, key: &Key, links: &Links) {
        self.needed_by.add(&links.needs, key);
        self.pointed_at_by.add(&links.points_at, key);
        self.known_as.add(&links.aliases, key);
        if links.is_outgoing {
            self.outgoing += 1;
        }
        for clue in &links.points_at {
            self.affected
                .extend(self.known_as.get(clue).filter(|other| *other != key).map(|other| ObjectKey::clone(other)));
        }
    }

    pub fn remove(&mut self, key: &Key, links: &Links) {
        self.needed_by.remove(&links.needs, key);
        self.pointed_at_by.remove(&links.points_at, key);
        self.known_as.remove(&links.aliases, key);
        if links.is_outgoing {
            self.outgoing -= 1;
        }
        self.affected.extend(links.needs.iter().cloned());
    }

    pub fn take_affected(&mut self) -> Vec<ObjectKey> {
        std::mem::take(&mut self.affected)
    }

    /// A workload whose old pods may still need an object.
    pub fn user_of(&self, key: &ObjectKey) -> Option<&Key> {
        self.needed_by.get(key).next()
    }

    /// Whether the refusal of another object points at one of these aliases.
    pub fn is_blamed(&self, key: &Key, aliases: &[Clue]) -> bool {
        aliases.iter().any(|alias| self.pointed_at_by.get(alias).any(|refused| refused != key))
    }

    pub fn has_outgoing_workloads(&self) -> bool {
        self.outgoing > 0
    }
}

struct Multimap<T>(BTreeMap<T, BTreeSet<Key>>);

impl<T> Default for Multimap<T> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<T: Ord + Clone> Multimap<T> {
    fn add(&mut self, items: &[T], key: &Key) {
        for item in items {
            self.0.entry(item.clone()).or_default().insert(key.clone());
        }
    }

    fn remove(&mut self, items: &[T], key: &Key) {
        for item in items {
            if let Some(keys) = self.0.get_mut(item) {
                keys.remove(key);
                if keys.is_empty() {
                    self.0.remove(item);
                }
            }
        }
    }

    fn get(&self, item: &T) -> impl Iterator<Item = &Key> {
        self.0.get(item).into_iter().flatten()
    }
}
