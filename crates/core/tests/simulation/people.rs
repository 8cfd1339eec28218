//! What users do to Bundles, and outsiders to objects.

use std::collections::BTreeMap;
use std::rc::Rc;

use trueup_core::bundle::{DeletionPolicy, Options};
use trueup_core::kubernetes::object::Document;
use trueup_core::model::bundle_id::BundleId;
use trueup_core::model::declaration::Content;

use crate::object::{Field, Fields, NAMES, NAMESPACE, Name, Object, write_fields};
use crate::server::{BUNDLES, Bundle, Spec};
use crate::world::World;

const OUTSIDER: &str = "kubectl-edit";

impl World {
    /// Makes a Bundle, or changes what it declares of an object and perhaps of another.
    pub fn edit_bundle(&mut self, slot: usize, name: Name) {
        let mut bundle = self.server.bundles().named[slot].as_deref().cloned().unwrap_or_else(|| {
            let uid = self.server.next_number().to_string();
            let id = BundleId { namespace: NAMESPACE.into(), name: BUNDLES[slot].into(), uid };
            Bundle { id, ..Bundle::default() }
        });
        if bundle.deleting {
            return;
        }
        let mut declared = bundle.spec.declared.clone();
        let other = Some(NAMES[self.rng.usize(..NAMES.len())]).filter(|other| *other != name && self.rng.bool());
        for name in other.into_iter().chain([name]) {
            if declared.remove(&name).is_none() || self.rng.bool() {
                let revision = self.server.next_number().to_string();
                let extra = self.rng.bool().then(|| (Field::Extra, revision.clone()));
                declared.insert(name, extra.into_iter().chain([(Field::Revision, revision)]).collect());
            }
        }
        let orphans = self.rng.u32(..5) == 0;
        (bundle.spec, bundle.generation) = (Rc::new(spec(declared, orphans)), bundle.generation + 1);
        self.note(|| {
            let Bundle { id, generation, spec, .. } = &bundle;
            format!("* {}:{} declares {:?} at generation {generation}", id.name, id.uid, spec.declared)
        });
        self.server.put_bundle(bundle, self.now);
    }

    /// Deletes a Bundle. An impatient user takes its finalizer off too, and makes it again at once.
    pub fn delete_bundle(&mut self, slot: usize, name: Name) {
        let Some(mut bundle) = self.server.bundles().named[slot].as_deref().cloned() else {
            return self.edit_bundle(slot, name);
        };
        let is_forced = self.rng.bool();
        self.note(|| format!("* {} is deleted{}", bundle.id.name, if is_forced { " by force" } else { "" }));
        (bundle.generation, bundle.deleting) = (bundle.generation + i64::from(!bundle.deleting), true);
        if is_forced {
            self.judge.abandon(&bundle.id);
            bundle.finalizers.clear();
        }
        self.server.put_bundle(bundle, self.now);
        if is_forced {
            self.edit_bundle(slot, name);
        }
    }

    pub fn meddle(&mut self, name: Name) {
        let existing = self.server.get(name).map(|stored| stored.object.clone());
        let (mut name, uid) = (name, self.server.next_number());
        let made = |fields: Fields| {
            let mut object = Object { uid, ..Object::default() };
            object.update(OUTSIDER, fields, true);
            object
        };
        let (deed, object) = match (existing, self.rng.u32(..10)) {
            (None, _) => ("creates", made([(Field::Revision, "theirs".into())].into())),
            (Some(mut object), 0..5) => {
                let field = [Field::Revision, Field::Revision, Field::Extra, Field::Added, Field::Tracking]
                    [self.rng.usize(..5)];
                let mut fields = object.fields.clone();
                fields.remove(&field);
                fields.extend((field != Field::Tracking && self.rng.u32(..4) > 0).then(|| (field, "theirs".into())));
                object.update(OUTSIDER, fields, true);
                ("edits", object)
            }
            (Some(object), 5) => ("deletes", Object { terminating: true, ..object }),
            (Some(object), 6) => {
                ("toggles the finalizer of", Object { has_finalizer: !object.has_finalizer, ..object })
            }
            (Some(object), 7 | 8) => {
                self.server.put(name, Object { terminating: true, has_finalizer: false, ..object.clone() });
                ("recreates", made(object.fields))
            }
            // A tool that restores backups under another name brings `managedFields` along.
            (Some(object), _) => {
                name.1 = 'z';
                if self.server.get(name).is_some() {
                    return;
                }
                ("makes the copy", Object { managers: object.managers, ..made(object.fields) })
            }
        };
        self.note(|| format!("* an outsider {deed} {}: {object:?}", name.1));
        self.server.put(name, object);
    }
}

fn spec(declared: BTreeMap<Name, Fields>, orphans: bool) -> Spec {
    let manifest = |(name, fields): (&Name, &Fields)| {
        let mut manifest = name.manifest();
        write_fields(fields, &mut manifest);
        Document::new(&manifest)
    };
    let content = Content::read(&declared.iter().map(manifest).collect::<Vec<_>>(), NAMESPACE, None);
    let mut options = Options::default();
    options.deletion_policy = if orphans { DeletionPolicy::Orphan } else { DeletionPolicy::Delete };
    Spec { declared, content, options }
}
