//! Pages of a Bundle's objects, of which its status holds only the first.

use crate::bundle::{HealthReason, ObjectStatus, SyncReason};
use crate::events::Record;
use crate::kubernetes::object::ObjectKey;
use crate::model::bundle_id::BundleId;

pub const LARGEST_PAGE: usize = 500;

/// What the gateway asks of the differ that has a partition.
#[derive(Debug, Clone, PartialEq)]
pub enum Query {
    Objects(BundleId, Selection),
    History,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Answer {
    /// The differ does not know the Bundle yet.
    Unknown,
    Objects(Page),
    History(Vec<Record>),
}

#[derive(Debug, Clone, PartialEq)]
pub struct Selection {
    /// Words, each of which must be part of the object's kind, namespace, name or one of its reasons.
    pub filter: String,
    pub start: Start,
    pub limit: usize,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Start {
    /// With problems first, after this many objects.
    Rank(usize),
    /// In the order of their keys, after this one. No change of state can then skip or repeat an object.
    After(ObjectKey),
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Page {
    pub objects: Vec<ObjectStatus>,
    /// How many objects pass the filter, on all pages.
    pub total: usize,
}

/// Words to look for, in any case.
pub struct Filter(Vec<String>);

impl Filter {
    pub fn new(filter: &str) -> Self {
        let words = filter.split(|c: char| c.is_whitespace() || c == '/').filter(|word| !word.is_empty());
        Self(words.take(8).map(Into::into).collect())
    }

    /// Whether each word is part of one of the texts.
    pub fn finds(&self, texts: &[&str]) -> bool {
        let has = |text: &str, word: &String| {
            text.as_bytes().windows(word.len()).any(|part| part.eq_ignore_ascii_case(word.as_bytes()))
        };
        self.0.iter().all(|word| texts.iter().any(|text| has(text, word)))
    }
}

impl Selection {
    /// The keys on the page, and the total. `ranked` has all objects, those with problems first.
    pub(crate) fn pick<'a>(
        &self,
        ranked: impl Iterator<Item = (&'a ObjectKey, SyncReason, HealthReason)>,
    ) -> (Vec<&'a ObjectKey>, usize) {
        let filter = Filter::new(&self.filter);
        let limit = self.limit.min(LARGEST_PAGE);
        let passing = ranked.filter(|(key, sync, health)| {
            filter.finds(&[&key.name, &key.kind, &key.namespace, sync.name(), health.name()])
        });
        let mut keys: Vec<&ObjectKey> = passing.map(|(key, ..)| key).collect();
        let total = keys.len();
        match &self.start {
            Start::Rank(skipped) => {
                keys.drain(..total.min(*skipped));
            }
            Start::After(last) => {
                keys.retain(|key| *key > last);
                if keys.len() > limit {
                    keys.select_nth_unstable(limit);
                    keys.truncate(limit);
                }
                keys.sort_unstable();
            }
        }
        keys.truncate(limit);
        (keys, total)
    }

    /// The page, from the objects that a stored status lists.
    pub fn of_status(&self, objects: &[ObjectStatus]) -> Page {
        let keys: Vec<ObjectKey> = objects.iter().map(|listed| (&listed.object).into()).collect();
        let health = |object: &ObjectStatus| object.health.unwrap_or(HealthReason::Progressing);
        let (picked, total) =
            self.pick(keys.iter().zip(objects).map(|(key, object)| (key, object.sync, health(object))));
        let object = |picked| Some(objects[keys.iter().position(|key| key == picked)?].clone());
        Page { objects: picked.into_iter().filter_map(object).collect(), total }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kubernetes::object::Gvk;

    #[test]
    fn pages_are_cut_by_rank_or_by_key_from_what_passes_the_filter() {
        let key = |name| Gvk::new("v1", "ConfigMap").key("shop", name);
        let ranked = [
            ("d", SyncReason::Invalid),
            ("c", SyncReason::InSync),
            ("a", SyncReason::InSync),
            ("b", SyncReason::InSync),
        ]
        .map(|(name, sync)| (key(name), sync));
        let table = [
            ("", Start::Rank(0), "dc", 4),
            ("", Start::Rank(3), "b", 4),
            ("", Start::Rank(usize::MAX), "", 4),
            ("", Start::After(ObjectKey::default()), "ab", 4),
            ("", Start::After(key("b")), "cd", 4),
            ("INVALID", Start::Rank(0), "d", 1),
            ("configmap shop/b", Start::Rank(0), "b", 1),
        ];
        for (filter, start, names, expected) in table {
            let selection = Selection { filter: filter.into(), start, limit: 2 };
            let (keys, total) = selection.pick(ranked.iter().map(|(key, sync)| (key, *sync, HealthReason::Healthy)));
            let found: String = keys.iter().map(|key| key.name.as_str()).collect();
            assert_eq!((found.as_str(), total), (names, expected), "{selection:?}");
        }
    }
}
