//! What a new declaration gives way on when the server refuses it for fields that it does not change.

use serde_json::Value;

use super::{Plan, parse};
use crate::diff::{self, FieldSet, Path, Settled};
use crate::kubernetes::api_error::ApiError;
use crate::kubernetes::object::{Document, is_zero, map_at};
use crate::model::declaration::digest;
use crate::model::live::Live;
use crate::model::tracking;

/// Each conceded field costs a pass over the object's owners.
const MOST: usize = 100;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Concessions {
    /// Fields that admission or a controller has set. Their live values are applied, and settle.
    pub carried: Vec<Path>,
    /// Fields that a person has changed. Their live values are applied, and are then reported as drift.
    pub carried_edits: Vec<Path>,
    /// Fields that have left the declaration, and that a controller owns too. They stay, without trueup as an owner.
    pub given_up: Vec<Path>,
}

impl Plan<'_> {
    /// The live values to carry so that a refused change may be accepted, unless there is none or that has been tried.
    pub fn carry_unchanged(&self, live: &Live, error: &ApiError) -> Option<Concessions> {
        if !self.is_tracked || self.is_current || self.history.concessions != Concessions::default() {
            return None;
        }
        let mut concessions = Concessions::default();
        let previous = self.previous();
        let literal = Settled::assumed(&self.declared, &live.object, &live.owners.all());
        let enforced = diff::enforce(&literal, &live.object, &live.owners, &self.mask(), &[]);
        let changed = previous.as_ref().map(|previous| changed_paths(previous, &self.declared));
        for path in enforced.drifted.into_iter().filter(|path| path.get(&live.object).is_some()).take(MOST) {
            let owners = live.owners.owning(&live.object, &path);
            let is_declared_empty = path.get(&enforced.target).is_some_and(is_zero);
            let is_ours = owners.iter().any(|owner| owner.is_trueup());
            let is_unchanged = match &changed {
                Some(changed) => !changed.iter().any(|changed| overlap(changed, &path)),
                None => is_declared_empty && !is_ours,
            };
            if !is_unchanged || path == tracking::path() || !error.may_concern(&path) {
                continue;
            }
            if is_ours || is_declared_empty || !owners.iter().any(|owner| owner.is_predecessor) {
                concessions.carried.push(path);
            } else if !self.declaration.recreate {
                concessions.carried_edits.push(path);
            }
        }
        (concessions != Concessions::default()).then_some(concessions)
    }

    /// The retired fields to give up, once nothing else has got the server to unset them.
    pub fn give_up_retired(&self, live: &Live, before: Option<&FieldSet>, error: &ApiError) -> Option<Concessions> {
        if !self.is_tracked || self.is_current || !self.history.concessions.given_up.is_empty() {
            return None;
        }
        let is_shared = |path: &Path| live.owners.owning(&live.object, path).iter().any(|owner| !owner.is_trueup());
        let retired = self.rewrite(live, before).retired.into_iter().take(MOST);
        let given_up: Vec<Path> = retired.filter(|path| error.may_concern(path) && is_shared(path)).collect();
        (!given_up.is_empty()).then(|| Concessions { given_up, ..self.history.concessions.clone() })
    }

    /// The declaration that was in force before this one, if that is known or can be worked out.
    pub(super) fn previous(&self) -> Option<Value> {
        if let Some(previous) = &self.history.previous {
            return parse(previous, self.crd).ok();
        }
        // If only labels and annotations have changed, the object still has the old ones, and the digest proves them.
        let live = self.live?;
        let mut guess = self.declaration.body.parse().ok()?;
        for section in ["labels", "annotations"] {
            let ours = live.owners.union(|owner| owner.is_trueup());
            let ours = ours.field("metadata").field(section);
            let mut entries = live.object["metadata"][section].as_object().cloned().unwrap_or_default();
            entries.retain(|name, _| name != tracking::ANNOTATION && !ours.field(name).is_empty());
            let metadata = map_at(&mut guess, &["metadata"]);
            metadata.remove(section);
            if !entries.is_empty() {
                metadata.insert(section.into(), entries.into());
            }
        }
        let mut previous = self.declaration.clone();
        previous.body = Document::new(&guess);
        if digest(&previous.body) != self.tracking?.digest {
            return None;
        }
        parse(&previous, self.crd).ok()
    }
}

fn changed_paths(previous: &Value, declared: &Value) -> Vec<Path> {
    diff::changes(previous, declared).into_iter().map(|change| change.path).collect()
}

/// Whether one path may lead into the other. The two may pick one list item in different ways.
fn overlap(one: &Path, other: &Path) -> bool {
    let picks_by = |step: &str| step.split_once('=').map(|(key, _)| key.to_owned());
    let is_item = |step: &str| step.contains('=') || step.parse::<usize>().is_ok();
    let may_be_same = |one: &str, other: &str| {
        let is_comparable = picks_by(one) == picks_by(other) && one.contains(',') == other.contains(',');
        one == other || (is_item(one) && is_item(other) && !is_comparable)
    };
    one.steps().iter().zip(other.steps()).all(|(one, other)| may_be_same(one, other))
}

impl ApiError {
    /// Whether one of the fields that the server names lies in, or around, `path`.
    fn names(&self, path: &Path) -> bool {
        let fields = self.causes.iter().filter(|cause| !cause.field.is_empty());
        fields.map(|cause| Path::from_server(&cause.field)).any(|field| overlap(&field, path))
    }

    /// The same, or else the error is about the object as a whole.
    pub(crate) fn may_concern(&self, path: &Path) -> bool {
        self.names(path) || self.causes.iter().all(|cause| matches!(cause.field.as_str(), "" | "<nil>"))
    }
}
