//! Chooses which of an object's changed fields are shown, and which are folded.

use std::collections::BTreeMap;

use serde_json::json;
use trueup_client::preview::Previewed;
use trueup_client::preview::changes::HIDDEN;
use trueup_core::diff::Change;
use trueup_core::kubernetes::kinds::CRD_KIND;
use trueup_core::text::counted;

use super::Detail;
use crate::output::changes::{self, Values};
use crate::output::text::{Line, bold, dim, styled};

const INDENT: &str = "    ";
/// A label or annotation that changes alike in so many objects, as a chart's version does, is shown once.
const MANY: usize = 8;
const MOST_FIELDS: usize = 30;

pub struct Fields<'a> {
    detail: Detail,
    /// By their JSON, each with the number of objects that have it.
    shared: BTreeMap<String, (&'a Change, usize)>,
}

fn identity(change: &Change) -> Option<String> {
    let is_hidden = change.desired.as_ref().is_some_and(|value| value == HIDDEN);
    (change.path.steps().first()? == "metadata" && !is_hidden).then(|| json!(change).to_string())
}

impl<'a> Fields<'a> {
    pub fn new(objects: &[&'a Previewed], detail: Detail) -> Self {
        let mut shared = BTreeMap::new();
        if detail == Detail::Folded {
            for change in objects.iter().flat_map(|object| &object.changes) {
                if let Some(identity) = identity(change) {
                    shared.entry(identity).or_insert((change, 0)).1 += 1;
                }
            }
        }
        shared.retain(|_, (_, count)| *count >= MANY);
        Self { detail, shared }
    }

    pub fn shared(&self) -> Vec<Line> {
        let mut lines = Vec::new();
        for (change, count) in self.shared.values() {
            lines.push(styled(bold(), format_args!("In {count} objects, and not repeated below:")));
            lines.extend(changes::lines(change, INDENT, Values::Folded));
        }
        lines
    }

    /// The lines below an object's title.
    pub fn of(&self, object: &Previewed) -> Vec<Line> {
        let mut lines = match self.detail {
            Detail::Stat => return Vec::new(),
            Detail::Full => object.changes.iter().flat_map(|it| changes::lines(it, INDENT, Values::Whole)).collect(),
            Detail::Folded => self.folded(object),
        };
        let added = object.added_by_hand.iter();
        lines.extend(added.map(|path| styled(dim(), format_args!("{INDENT}? {path} was added by hand, and stays"))));
        lines
    }

    fn folded(&self, object: &Previewed) -> Vec<Line> {
        let is_in_schema = |change: &&Change| {
            object.object.kind == CRD_KIND && change.path.steps().iter().any(|step| step == "openAPIV3Schema")
        };
        let own =
            object.changes.iter().filter(|change| identity(change).is_none_or(|it| !self.shared.contains_key(&it)));
        let (schema, rest): (Vec<&Change>, Vec<&Change>) = own.partition(is_in_schema);
        let shown = rest.iter().take(MOST_FIELDS);
        let mut lines: Vec<Line> = shown.flat_map(|change| changes::lines(change, INDENT, Values::Folded)).collect();
        for (count, what) in [(rest.len().saturating_sub(MOST_FIELDS), "more change"), (schema.len(), "schema change")]
        {
            if count > 0 {
                lines.push(styled(dim(), format_args!("{INDENT}{}, folded; --full shows all", counted(count, what))));
            }
        }
        lines
    }
}
