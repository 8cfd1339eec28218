//! Finds the changes that the server accepts and does not make.

use serde_json::Value;

use super::Plan;
use crate::diff::{self, Path};
use crate::kubernetes::api_error::ApiError;
use crate::kubernetes::kinds;
use crate::kubernetes::object::{is_zero, map_at, text};
use crate::model::live::Live;

const MOST: usize = 10;

impl Plan<'_> {
    /// The error that stands for an ignored change, if one is known.
    pub fn ignored_change(&self) -> Option<ApiError> {
        let path = if self.is_current { self.still_ignored().into_iter().next() } else { self.dropped_headless() };
        Some(ApiError::ignored_change(&path?.steps().join(".")))
    }

    /// The changed fields in which the reply still has the value of the previous declaration.
    ///
    /// Each may only be spelt differently, or be fixed by admission. [`Plan::copy`] is for finding that out.
    pub fn unchanged_fields(&self, reply: &Live) -> Vec<Path> {
        let previous = if self.is_tracked { self.previous() } else { None };
        let Some(previous) = previous else { return Vec::new() };
        let changes = diff::changes(&previous, &self.declared_with_exempt()).into_iter();
        let unchanged = changes.filter(|change| match (&change.actual, &change.desired) {
            (Some(before), Some(after)) => !is_zero(after) && change.path.get(&reply.object) == Some(before),
            _ => false,
        });
        let paths = unchanged.map(|change| change.path);
        paths
            .filter(|path| path.get(&self.declared) != path.get(&reply.object) && !self.is_exempt(path))
            .take(MOST)
            .collect()
    }

    /// The ignored changes that are left, if an apply has now made some of those that the tracking records.
    pub fn ignored_after(&self, reply: &Live) -> Option<Vec<Path>> {
        let recorded = &reply.tracking.as_ref()?.ignored;
        let before = &self.live?.object;
        let mut left: Vec<Path> = recorded.iter().map(|path| Path::parse(path)).collect();
        left.retain(|path| path.get(&reply.object) == path.get(before));
        (left.len() < recorded.len()).then_some(left)
    }

    /// The declaration under another name, so that a dry run shows what the server would create for it.
    pub fn copy(&self) -> Value {
        let mut copy = self.declared.clone();
        let stem: String = self.declaration.key.name.chars().take(40).collect();
        let metadata = map_at(&mut copy, &["metadata"]);
        metadata.remove("name");
        metadata.insert("generateName".into(), stem.into());
        copy
    }

    /// Those of `paths` at which a new object would have just what is declared.
    pub fn stored_as_declared(&self, copy: &Live, mut paths: Vec<Path>) -> Vec<Path> {
        paths
            .retain(|path| path.get(&copy.object).zip(path.get(&self.declared)).is_some_and(|(a, b)| diff::same(a, b)));
        paths
    }

    /// The ignored changes that the tracking records, and that the declaration still asks for.
    pub(super) fn still_ignored(&self) -> Vec<Path> {
        let (Some(live), Some(tracking)) = (self.live, self.tracking) else { return Vec::new() };
        let differs =
            |path: &Path| path.get(&self.declared).is_some_and(|declared| Some(declared) != path.get(&live.object));
        let paths = tracking.ignored.iter().take(MOST).map(|path| Path::parse(path));
        // A field that somebody else has changed since has drifted.
        paths.filter(|path| differs(path) && live.trueup_owns(path) && !self.is_exempt(path)).collect()
    }

    /// The server keeps a Service's `clusterIP` when that leaves the declaration, even if it is `None`.
    fn dropped_headless(&self) -> Option<Path> {
        let live = self.live?;
        if !kinds::is_service(&self.declaration.key) || live.object["spec"]["clusterIP"] != "None" {
            return None;
        }
        let path = Path::of(["spec", "clusterIP"]);
        let spec = &self.declared["spec"];
        let wants_address =
            text(&spec["clusterIP"]).is_empty() && is_zero(&spec["clusterIPs"]) && spec["type"] != "ExternalName";
        (wants_address && self.is_tracked && live.trueup_owns(&path) && !self.is_exempt(&path)).then_some(path)
    }

    pub fn is_exempt(&self, path: &Path) -> bool {
        self.exempt.iter().any(|exempt| path.starts_with(exempt))
    }
}
