//! Compares two schemas of one kind, for the fields that one keeps and the other prunes.

use serde_json::json;

use super::schema::{IMPLIED, PRESERVE, Pruned, Schema};
use crate::diff::Path;

const MOST: usize = 200;

impl Schema {
    /// The outermost fields that `other` keeps and this schema prunes. `*` stands for those that `other` does not name.
    pub(super) fn prunes_of(&self, other: &Self) -> Vec<Pruned> {
        let mut found = Vec::new();
        self.compare(other, &Path::default(), &Path::default(), false, &mut found);
        found.truncate(MOST);
        found
    }

    /// `kept` says that a list above keeps the unknown fields of its items.
    fn compare(&self, other: &Self, field: &Path, at: &Path, kept: bool, found: &mut Vec<Pruned>) {
        if found.len() >= MOST {
            return;
        }
        let kept = kept || self.preserves;
        let lost = |name: &str, bare| Pruned {
            field: field.child(name),
            schema: at.clone(),
            bare,
            wanted: json!({PRESERVE: true}),
        };
        let is_resource = self.embedded || at.steps().is_empty();
        for (name, theirs) in
            other.properties.iter().filter(|(name, _)| !(is_resource && IMPLIED.contains(&name.as_str())))
        {
            match self.field(name, at) {
                Some((ours, at)) => ours.compare(theirs, &field.child(name), &at, false, found),
                None if self.is_object && !kept && found.len() < MOST => {
                    found.push(lost(name, self.properties.is_empty()))
                }
                None => {}
            }
        }
        match (&self.additional, &other.additional) {
            (Some(ours), Some(theirs)) => {
                ours.compare(theirs, &field.child("*"), &at.child("additionalProperties"), false, found);
            }
            (None, theirs) if self.is_object && !kept && (theirs.is_some() || other.preserves) => {
                found.push(lost("*", true))
            }
            _ => {}
        }
        if let (Some(ours), Some(theirs)) = (&self.items, &other.items) {
            ours.compare(theirs, &field.child("*"), &at.child("items"), kept, found);
        }
    }
}
