//! Finds the declared fields that are left to others: by the Bundle's `ignore` rules, or yielded with no rule.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::stamp::each;
use super::{Plan, Scaling};
use crate::bundle::Options;
use crate::diff::{Found, Path, Trail};
use crate::kubernetes::kinds::{
    self, CONTROL_PLANE_ANNOTATIONS, CONTROL_PLANE_MANAGERS, PLACEHOLDER, ROLLOUTS_SELECTOR_KEY,
};
use crate::kubernetes::object::{ObjectKey, as_map, is_zero};
use crate::kubernetes::quantity;
use crate::model::live::Live;
use crate::model::seal;
use crate::model::tracking::Tracking;

/// Each filled-in field costs a pass over the object's owners.
const MOST_FILLED: usize = 100;

pub(super) fn ignored(options: &Options, key: &ObjectKey) -> Vec<Path> {
    let rules = options.ignore.iter().filter(|rule| kinds::is_named(&rule.kind, &key.group, &key.kind));
    let rules = rules.filter(|rule| rule.name.as_ref().is_none_or(|name| *name == key.name));
    let mut paths: Vec<Path> = rules.flat_map(|rule| &rule.paths).map(|path| Path::parse(path)).collect();
    if kinds::is_secret(key) {
        let folded = |path: &Path| Path::parse(&path.pointer().replacen("/stringData", "/data", 1));
        paths = paths.iter().map(folded).collect();
    }
    paths
}

impl Plan<'_> {
    /// `new` is the tracking of this declaration.
    pub(super) fn find_yields(&mut self, live: &Live, new: &Tracking) {
        self.yield_replicas(live, new);
        self.yield_placeholders(live);
        self.yield_to_the_control_plane(live);
        self.yield_shared_list(live, new);
        self.exempt.extend(self.yielded.iter().cloned());
        self.exempt_set_owners(new);
        self.exempt.extend(self.history.concessions.carried_edits.iter().cloned());
    }

    fn yield_replicas(&mut self, live: &Live, new: &Tracking) {
        let Some(path) = self.replicas_path() else { return };
        if path.get(&self.declared).is_none() {
            self.exempt.push(path);
            return;
        }
        let is_yielded = match self.history.scaling {
            Scaling::Scaler => true,
            Scaling::ScalerGone => false,
            Scaling::NoScaler => {
                let is_autoscaled = live.owners.iter().any(|owner| {
                    owner.subresource == "scale" && !owner.manager.starts_with("kubectl") && !owner.fields.is_empty()
                });
                is_autoscaled && live.tracking.as_ref().is_none_or(|last| last.replicas == new.replicas)
            }
        };
        if is_yielded {
            self.yielded.push(path);
        }
    }

    /// Whether the live object has the declared number of replicas, if one is declared.
    pub fn has_declared_replicas(&self) -> bool {
        let (Some(path), Some(live)) = (self.replicas_path(), self.live) else { return true };
        path.get(&self.declared).is_none_or(|declared| Some(declared) == path.get(&live.object))
    }

    fn yield_placeholders(&mut self, live: &Live) {
        let mut found = Placeholders {
            is_sealed: self.history.is_sealed && kinds::is_secret(&self.declaration.key),
            injected: Found::few(),
            empty: Found::few(),
        };
        found.search(&self.declared, Trail::Root);
        self.yielded.extend(found.injected.paths);

        let has_value = |path: &Path| path.get(&live.object).is_some_and(|value| !is_zero(value));
        let differs = |path: &Path| path.get(&live.object) != path.get(&self.declared);
        let mut filled: Vec<Path> =
            found.empty.paths.into_iter().filter(|path| has_value(path) && differs(path)).take(MOST_FILLED).collect();
        if filled.is_empty() {
            return;
        }
        let previous = self.previous();
        let lifted = self.lifted();
        filled.retain(|path| {
            let was_declared_empty = if self.is_current {
                (!lifted.iter().any(|lifted| path.starts_with(lifted))).then_some(true)
            } else {
                previous.as_ref().and_then(|previous| Some(path.get(previous)? == path.get(&self.declared)?))
            };
            self.is_filled_in(live, path, was_declared_empty)
        });
        self.yielded.extend(filled.iter().cloned());
        self.filled_in = filled;
    }

    /// Whether the value in a field that is declared empty is a controller's, and stays.
    fn is_filled_in(&self, live: &Live, path: &Path, was_declared_empty: Option<bool>) -> bool {
        let owners = live.owners.owning(&live.object, path);
        // Under a declaration of "", trueup comes to own a value only by carrying it.
        let is_carried = was_declared_empty == Some(true) && owners.iter().any(|owner| owner.is_trueup());
        if self.crd.is_some() || kinds::is_secret(&self.declaration.key) {
            let is_controllers = owners.iter().any(|owner| owner.is_controller());
            return is_carried || (is_controllers && was_declared_empty != Some(false));
        }
        // In a built-in kind it is carried only where the server would not restore it. With no other owner it is a default.
        is_carried && owners.iter().any(|owner| !owner.is_trueup())
    }

    fn yield_to_the_control_plane(&mut self, live: &Live) {
        let traits = kinds::traits(&self.declaration.key);
        if let Some(annotations) = self.declared["metadata"]["annotations"].as_object() {
            let written = live.owners.union(|owner| CONTROL_PLANE_MANAGERS.contains(&owner.manager.as_str()));
            let written = written.field("metadata").field("annotations");
            let is_kept = |name: &&String| {
                CONTROL_PLANE_ANNOTATIONS.contains(&name.as_str())
                    || (name.contains("kubernetes.io/") && !written.field(name).is_empty())
            };
            let kept = annotations.keys().filter(is_kept).take(Found::FEW);
            self.yielded.extend(kept.map(|name| Path::of(["metadata", "annotations", name])));
        }
        if let Some((rule, gathered)) = traits.aggregated
            && !self.declared[rule].is_null()
        {
            self.yielded.push(Path::of([gathered]));
        }
        if let Some(size) = traits.size.map(Path::parse)
            && let Some(declared) = size.get(&self.declared).and_then(quantity::amount)
            && size.get(&live.object).and_then(quantity::amount).is_some_and(|live| live > declared)
        {
            self.yielded.push(size);
        }
        if kinds::is_service(&self.declaration.key) {
            let revision = Path::of(["spec", "selector", ROLLOUTS_SELECTOR_KEY]);
            if revision.get(&live.object).is_some() && revision.get(&self.declared).is_none() {
                self.yielded.push(revision);
            }
        }
    }

    fn yield_shared_list(&mut self, live: &Live, new: &Tracking) {
        let Some(list) = kinds::traits(&self.declaration.key).shared_list else { return };
        let before = self.tracking.map_or(&[][..], |last| &last.pull_secrets);
        let declared: HashSet<&String> = new.pull_secrets.iter().chain(before).collect();
        let mut added = each(&live.object[list], "name");
        added.retain(|name| !declared.contains(name));
        // Each item is tried against each path, so a list that has been flooded is yielded whole.
        if added.len() > Found::FEW {
            self.yielded.push(Path::of([list]));
        } else {
            self.yielded.extend(added.iter().map(|name| Path::of([list.into(), format!("name={name}")])));
        }
        // Whoever added to the list owns all of it, so the last declared name leaves only by being overwritten.
        if !before.is_empty() {
            as_map(&mut self.declared).entry(list).or_insert(json!([]));
        }
    }

    /// The garbage collector removes a reference to orphan the object. Putting it back would get the object deleted.
    fn exempt_set_owners(&mut self, new: &Tracking) {
        if new.owners.is_empty() {
            return;
        }
        let mut set_before = self.tracking.map(|last| last.owners.clone()).unwrap_or_default();
        if let Some(previous) = self.previous() {
            set_before.extend(each(&previous["metadata"]["ownerReferences"], "uid"));
        }
        for uid in new.owners.iter().take(Found::FEW) {
            if self.is_current || set_before.contains(uid) {
                self.exempt.push(Path::of(["metadata", "ownerReferences", &format!("uid={uid}")]));
            }
        }
    }
}

/// The fields that are declared only so that something else can fill them in.
struct Placeholders {
    is_sealed: bool,
    /// Those that an injector is known to fill.
    injected: Found,
    empty: Found,
}

impl Placeholders {
    fn search(&mut self, value: &Value, trail: Trail) {
        match (value, trail) {
            (Value::Object(fields), _) => {
                for (name, inner) in fields {
                    self.search(inner, trail.step(name));
                }
            }
            (Value::Array(items), _) => {
                for (index, item) in items.iter().enumerate().filter(|(_, item)| item.is_object()) {
                    let step = item["name"].as_str().map_or_else(|| index.to_string(), |name| format!("name={name}"));
                    self.search(item, trail.step(&step));
                }
            }
            (Value::String(text), Trail::Step(parent, step)) => {
                let (field, placeholders) = PLACEHOLDER;
                let is_sealed = self.is_sealed && matches!(parent, Trail::Step(Trail::Root, "data"));
                if step == field && placeholders.contains(&text.as_str()) {
                    self.injected.add(trail);
                } else if text.is_empty() || (is_sealed && seal::is_empty(text)) {
                    self.empty.add(trail);
                }
            }
            _ => {}
        }
    }
}
