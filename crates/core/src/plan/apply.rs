//! What one declared object should become, given what it is. The differ and `trueup diff` both plan with this.

use std::collections::HashSet;

use serde_json::{Value, json};

use crate::bundle::Options;
use crate::crd::Version;
use crate::diff::{self, FieldSet, Found, Mask, Path, Settled, Trail};
use crate::kubernetes::kinds::{self, PLACEHOLDER, POD_SPECS, STRING_MAPS, TWINS};
use crate::kubernetes::object::{ObjectKey, as_map, is_zero, items, map_at, text};
use crate::model::bundle_id::BundleId;
use crate::model::declaration::Declaration;
use crate::model::live::Live;
use crate::model::tracking::{self, Tracking};
use crate::protocol::message::NO_VERSION;

/// A declaration beside the live object, if there is one.
pub struct Plan<'a> {
    live: Option<&'a Live>,
    crd: Option<&'a Version>,
    /// With namespace and tracking, and with no live value in it.
    pub declared: Value,
    /// The ignored and the yielded fields, and undeclared replicas.
    pub exempt: Vec<Path>,
    pub yielded: Vec<Path>,
    /// Whether the object carries this Bundle's tracking.
    pub is_tracked: bool,
}

/// A whole new state for a live object.
pub struct Rewrite {
    pub target: Value,
    /// The declaration by which to tell what in the target is undeclared.
    pub declared: Settled,
    pub retired: Vec<Path>,
    /// Whether an apply would fall short of the target.
    pub needs_patch: bool,
}

impl<'a> Plan<'a> {
    pub fn new(
        declaration: &Declaration,
        bundle: &BundleId,
        options: &Options,
        crd: Option<&'a Version>,
        live: Option<&'a Live>,
    ) -> serde_json::Result<Self> {
        let key = &declaration.key;
        let mut declared = declaration.body.parse()?;
        match crd {
            Some(crd) => crd.schema.remove_refused_nulls(&mut declared),
            None => remove_nulls(&mut declared, false),
        }
        if !key.namespace.is_empty() {
            map_at(&mut declared, &["metadata"]).insert("namespace".into(), key.namespace.as_str().into());
        }
        let traits = kinds::traits(key);
        let replicas = crd.map_or(traits.scalable.then(|| Path::parse("/spec/replicas")), |crd| {
            crd.replicas.as_deref().map(Path::parse)
        });
        let tracking = Tracking {
            format: tracking::FORMAT,
            bundle: bundle.to_string(),
            uid: bundle.uid.clone(),
            object: key.id(),
            digest: declaration.digest.clone(),
            replicas: replicas.as_ref().and_then(|path| path.get(&declared)?.as_i64()),
            pull_secrets: traits
                .shared_list
                .map(|list| names(&declared[list]).map(Into::into).collect())
                .unwrap_or_default(),
        };
        tracking.put_on(&mut declared);

        let is_tracked = live.is_some_and(|live| live.tracked_by(&bundle.uid).is_some());
        let mut plan = Self { live, crd, declared, exempt: ignored(options, key), yielded: Vec::new(), is_tracked };
        if let Some(live) = live {
            plan.find_yields(key, replicas, &tracking, live);
        }
        Ok(plan)
    }

    fn find_yields(&mut self, key: &ObjectKey, replicas: Option<Path>, tracking: &Tracking, live: &Live) {
        let traits = kinds::traits(key);
        let autoscaled = live.owners.iter().any(|owner| {
            owner.subresource == "scale" && !owner.manager.starts_with("kubectl") && !owner.fields.is_empty()
        });
        let same_number = live.tracking.as_ref().is_none_or(|last| last.replicas == tracking.replicas);
        match replicas {
            Some(path) if path.get(&self.declared).is_none() => self.exempt.push(path),
            Some(path) if autoscaled && same_number => self.yielded.push(path),
            _ => {}
        }
        let mut placeholders = Found::few();
        find_placeholders(&self.declared, Trail::Root, &mut placeholders);
        self.yielded.extend(placeholders.paths);
        if let Some((_, gathered)) = traits.aggregated.filter(|(rule, _)| !self.declared[rule].is_null()) {
            self.yielded.push(Path::of([gathered]));
        }
        if let Some(list) = traits.shared_list {
            let before = live.tracked_by(&tracking.uid).map_or(&[][..], |last| &last.pull_secrets);
            let declared: HashSet<&str> = tracking.pull_secrets.iter().chain(before).map(String::as_str).collect();
            let added: Vec<_> = names(&live.object[list]).filter(|name| !declared.contains(name)).collect();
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
        self.exempt.extend(self.yielded.iter().cloned());
    }

    pub(crate) fn mask(&self) -> Mask<'_> {
        Mask::new(&self.exempt)
    }

    /// What to apply: the declaration, with the live values of the exempt fields.
    pub fn body(&self) -> Value {
        let Some(live) = self.live else { return self.declared.clone() };
        let mut body = diff::carry(self.declared.clone(), &live.object, &live.owners, &self.mask());
        // No `ignore` rule reaches the fields by which trueup finds the object.
        for field in ["apiVersion", "kind"] {
            as_map(&mut body).insert(field.into(), self.declared[field].clone());
        }
        for field in ["name", "namespace"].into_iter().filter(|field| !self.declared["metadata"][field].is_null()) {
            map_at(&mut body, &["metadata"]).insert(field.into(), self.declared["metadata"][field].clone());
        }
        self.put_tracking(&mut body);
        body
    }

    pub(crate) fn put_tracking(&self, object: &mut Value) {
        let tracking = self.declared["metadata"]["annotations"][tracking::ANNOTATION].clone();
        map_at(object, &["metadata", "annotations"]).insert(tracking::ANNOTATION.into(), tracking);
    }

    /// A body that the server accepts only for the very object that was seen, or only if there still is none.
    pub fn guarded(&self, mut body: Value) -> Value {
        let metadata = map_at(&mut body, &["metadata"]);
        metadata.insert("resourceVersion".into(), self.live.map_or(NO_VERSION, Live::resource_version).into());
        metadata.extend(self.live.map(|live| ("uid".into(), live.uid().into())));
        body
    }

    /// The live object with the declaration merged in, and without what has left the declaration.
    ///
    /// `before` is the last declaration that was in force, where it is still known. Adoption removes nothing.
    pub fn rewrite(&self, live: &Live, before: Option<&FieldSet>) -> Rewrite {
        let mut known = live.owners.all();
        if let Some(before) = before {
            known.to_mut().add(before);
        }
        let declared = Settled::assumed(&self.body(), &live.object, &known);
        let mut target = diff::enforce(&declared, &live.object, &live.owners, &Mask::default(), &[]).target;
        let retired = match (self.is_tracked, before) {
            (false, None) => Default::default(),
            _ => {
                diff::retire(&mut target, &declared, before.unwrap_or(&FieldSet::default()), &live.owners, &self.mask())
            }
        };
        let needs_patch = self.follow_twins(&live.object, &mut target) | retired.outlasts_apply;
        Rewrite { target, declared, retired: retired.found.paths, needs_patch }
    }

    /// Names the declared fields that the kind's CRD prunes, with the fix.
    pub fn explain_pruned(&self) -> Option<String> {
        let crd = self.crd?;
        let pruned = crd.schema.pruned(&self.declared);
        (!pruned.is_empty()).then(|| crd.explain_pruned(&pruned))
    }

    /// Where `target` changes one of two names for a field, changes the other too, and says whether it did.
    pub(crate) fn follow_twins(&self, live: &Value, target: &mut Value) -> bool {
        let mut followed = false;
        for pod in POD_SPECS.into_iter().filter(|_| self.crd.is_none()) {
            let (Some(before), Some(Value::Object(after))) = (live.pointer(pod), target.pointer_mut(pod)) else {
                continue;
            };
            let declared = |name: &str| self.declared.pointer(pod).is_some_and(|pod| !is_zero(&pod[name]));
            for [changed, twin] in [TWINS, [TWINS[1], TWINS[0]]] {
                let value = after.get(changed).filter(|value| !is_zero(value)).cloned();
                if value.as_ref() != before.get(changed)
                    && after.get(twin).is_some_and(|stale| *stale == before[changed])
                    && !declared(twin)
                {
                    after.remove(twin);
                    followed = true;
                }
            }
        }
        followed
    }
}

fn ignored(options: &Options, key: &ObjectKey) -> Vec<Path> {
    let rules = options.ignore.iter().filter(|rule| rule.kind.eq_ignore_ascii_case(&key.kind));
    let rules = rules.filter(|rule| rule.name.as_ref().is_none_or(|name| *name == key.name));
    let mut paths: Vec<Path> = rules.flat_map(|rule| &rule.paths).map(|path| Path::parse(path)).collect();
    if kinds::is_secret(key) {
        let folded = |path: &Path| Path::parse(&path.pointer().replacen("/stringData", "/data", 1));
        paths = paths.iter().map(folded).collect();
    }
    paths
}

fn names(list: &Value) -> impl Iterator<Item = &str> {
    items(list).iter().map(|item| text(&item["name"]))
}

/// In a built-in kind a null says nothing, and applying one would take the field from whoever set it.
fn remove_nulls(value: &mut Value, is_string_map: bool) {
    match value {
        Value::Object(fields) => fields.retain(|name, value| {
            if value.is_null() && is_string_map {
                *value = "".into();
            }
            remove_nulls(value, STRING_MAPS.contains(&name.as_str()));
            !value.is_null()
        }),
        Value::Array(items) => items.iter_mut().for_each(|item| remove_nulls(item, false)),
        _ => {}
    }
}

fn find_placeholders(value: &Value, trail: Trail, found: &mut Found) {
    let (field, placeholders) = PLACEHOLDER;
    match (value, trail) {
        (Value::Object(fields), _) => {
            fields.iter().for_each(|(name, inner)| find_placeholders(inner, trail.step(name), found))
        }
        (Value::Array(items), _) => {
            for (index, item) in items.iter().enumerate().filter(|(_, item)| item.is_object()) {
                let step = item["name"].as_str().map_or_else(|| index.to_string(), |name| format!("name={name}"));
                find_placeholders(item, trail.step(&step), found);
            }
        }
        (Value::String(text), Trail::Step(_, step)) if step == field && placeholders.contains(&text.as_str()) => {
            found.add(trail);
        }
        _ => {}
    }
}
