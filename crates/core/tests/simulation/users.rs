//! What users do to Bundles, and outsiders to objects.

use std::collections::BTreeMap;
use std::rc::Rc;

use fastrand::Rng;
use trueup_core::bundle::{DeletionPolicy, Hold, Options, SyncReason};
use trueup_core::kubernetes::object::ObjectKey;
use trueup_core::model::bundle_id::BundleId;

use crate::admission::{Admission, Pinning};
use crate::object::{Field, Fields, KINDS, NAMES, NAMESPACE, Name, Object, revision_of};
use crate::rollouts::Guards;
use crate::server::{BUNDLES, Bundle, ORPHAN_FINALIZER, Spec};
use crate::simulation::{Simulation, Step, timestamp};

const OUTSIDER: &str = "kubectl-edit";

/// What the users of one seed use. A seed has only some of it, since each keeps writes from happening.
#[derive(Debug)]
pub struct Features {
    waves: bool,
    holds: bool,
    /// `deletionPolicy: Orphan` and `--cascade=orphan`.
    pub orphaning: bool,
    /// `trueup.dev/prune: "false"`.
    pub protection: bool,
    pub admission: Admission,
    /// With these, the seed plays rollouts and none of the above.
    pub guards: Option<Guards>,
}

impl Features {
    pub fn of_rollouts(rng: &mut Rng) -> Self {
        let admission = Admission { pinning: Pinning::Never, is_image_immutable: false };
        Self {
            waves: false,
            holds: false,
            orphaning: false,
            protection: false,
            admission,
            guards: Some(Guards::pick(rng)),
        }
    }

    pub fn pick(rng: &mut Rng) -> Self {
        let pinning = [Pinning::Never, Pinning::Never, Pinning::AtCreation, Pinning::AtEveryWrite][rng.usize(..4)];
        let is_image_immutable = rng.u32(..5) == 0;
        let mut is_used = || rng.u32(..3) == 0;
        Self {
            waves: is_used(),
            holds: is_used(),
            orphaning: is_used(),
            // A protected object is not recreated, and so would never be as declared.
            protection: is_used() && !is_image_immutable,
            admission: Admission { pinning, is_image_immutable },
            guards: None,
        }
    }
}

impl Simulation {
    /// Makes a Bundle, or changes what it declares of an object and perhaps of another.
    pub fn edit_bundle(&mut self, slot: usize, name: Name) {
        if self.features.guards.is_some() {
            return self.use_rollouts(name);
        }
        let mut names = vec![name];
        let other = self.pick(&NAMES);
        if other != name && self.rng.bool() {
            names.push(other);
        }
        let (mut declared, mut options) = self.spec_of(slot);
        for name in names {
            let was_declared = declared.remove(&name).is_some();
            if !was_declared || self.rng.bool() {
                declared.insert(name, self.new_declaration());
            }
        }
        let orphans = self.features.orphaning && self.rng.u32(..3) == 0;
        options.deletion_policy = if orphans { DeletionPolicy::Orphan } else { DeletionPolicy::Delete };
        self.put_spec(slot, declared, options);
    }

    fn new_declaration(&mut self) -> Fields {
        let revision = self.server.next_number().to_string();
        let mut fields = Fields::from([(Field::Revision, revision.clone())]);
        if self.rng.bool() {
            fields.insert(Field::Extra, revision);
        }
        if self.features.waves && self.rng.bool() {
            fields.insert(Field::Wave, self.pick(&["-1", "1"]).into());
        }
        if self.features.protection && self.rng.bool() {
            fields.insert(Field::Prune, "false".into());
        }
        let Admission { pinning, is_image_immutable } = self.features.admission;
        if pinning != Pinning::Never || is_image_immutable {
            fields.insert(Field::Image, self.pick(&["old", "old", "new"]).into());
        }
        if is_image_immutable {
            fields.insert(Field::Recreate, "true".into());
        }
        fields
    }

    pub fn use_feature(&mut self, slot: usize, name: Name) {
        match self.rng.u32(..3) {
            _ if self.features.guards.is_some() => self.use_rollouts(name),
            0 if self.features.protection && self.rng.bool() => self.protect_while_held(slot),
            0 if self.features.protection => self.strip_mark_and_drop(slot),
            1 if self.features.orphaning => self.delete_with_cascade_orphan(slot),
            _ if self.features.holds && self.rng.bool() => self.hold_and_meddle(slot, name),
            _ => self.hand_over(slot),
        }
    }

    /// Moves an object to the other Bundle in the safe order: that one declares it before this one drops it.
    pub fn hand_over(&mut self, slot: usize) {
        if self.features.guards.is_some() {
            return;
        }
        let (declared, _) = self.spec_of(slot);
        let Some(name) = self.rng.choice(declared.into_keys().collect::<Vec<_>>()) else { return };
        let (mut declared, options) = self.spec_of(1 - slot);
        declared.insert(name, self.new_declaration());
        self.put_spec(1 - slot, declared, options);
        self.drop_declaration(slot, name);
    }

    /// Holds an object, and makes the hot fix that the hold is for.
    fn hold_and_meddle(&mut self, slot: usize, name: Name) {
        let (declared, mut options) = self.spec_of(slot);
        options.holds.push(self.new_hold(name));
        self.put_spec(slot, declared, options);
        self.meddle(name);
    }

    /// Declares a mark that a hold keeps from reaching the object, and then drops the object or deletes the Bundle.
    fn protect_while_held(&mut self, slot: usize) {
        let (mut declared, mut options) = self.spec_of(slot);
        let Some(name) = self.rng.choice(declared.keys().copied().collect::<Vec<_>>()) else { return };
        let mut declaration = self.new_declaration();
        declaration.insert(Field::Prune, "false".into());
        declared.insert(name, declaration);
        options.holds.push(self.new_hold(name));
        self.put_spec(slot, declared, options);
        if self.rng.u32(..3) == 0 {
            return self.delete_bundle(slot, name);
        }
        let delay = self.rng.u64(1..600);
        self.after(delay, Step::StripMarkAndDrop(slot));
    }

    fn new_hold(&mut self, name: Name) -> Hold {
        let until = timestamp(self.now + self.rng.u64(500..8000));
        Hold { kind: KINDS[name.0].1.into(), name: name.1.into(), namespace: None, until }
    }

    /// An outsider removes the mark of a protected object just as it leaves the declaration.
    pub fn strip_mark_and_drop(&mut self, slot: usize) {
        let (declared, _) = self.spec_of(slot);
        let Some((name, _)) = declared.into_iter().find(|(_, fields)| fields.contains_key(&Field::Prune)) else {
            return;
        };
        self.drop_declaration(slot, name);
        if let Some(mut object) = self.server.get(name).map(|stored| stored.object.clone()) {
            let mut fields = object.fields.clone();
            fields.remove(&Field::Prune);
            object.update(OUTSIDER, fields);
            self.note(|| format!("* an outsider strips the mark of {}", name.1));
            self.server.put(name, object);
        }
        if self.rng.bool() {
            self.restart_all();
        }
    }

    fn drop_declaration(&mut self, slot: usize, name: Name) {
        let (mut declared, options) = self.spec_of(slot);
        declared.remove(&name);
        self.put_spec(slot, declared, options);
    }

    fn spec_of(&self, slot: usize) -> (BTreeMap<Name, Fields>, Options) {
        match &self.server.bundles().named[slot] {
            Some(bundle) => (bundle.spec.declared.clone(), bundle.spec.options.clone()),
            None => Default::default(),
        }
    }

    /// Stores a new generation, of a new Bundle if need be. A Bundle that is being deleted is left alone.
    fn put_spec(&mut self, slot: usize, declared: BTreeMap<Name, Fields>, options: Options) {
        let mut bundle = self.bundle_in(slot).unwrap_or_else(|| {
            let uid = self.server.next_number().to_string();
            let id = BundleId { namespace: NAMESPACE.into(), name: BUNDLES[slot].into(), uid };
            Bundle { id, ..Bundle::default() }
        });
        if bundle.deleting {
            return;
        }
        bundle.spec = Rc::new(Spec::new(declared, options));
        bundle.generation += 1;
        self.note(|| {
            let Bundle { id, generation, spec, .. } = &bundle;
            let Options { deletion_policy, holds, .. } = &spec.options;
            let declared = &spec.declared;
            format!("* {}:{} at generation {generation}: {declared:?}, {deletion_policy:?}, {holds:?}", id.name, id.uid)
        });
        self.server.put_bundle(bundle, self.now);
    }

    fn bundle_in(&self, slot: usize) -> Option<Bundle> {
        self.server.bundles().named[slot].as_deref().cloned()
    }

    /// Deletes a Bundle. An impatient user takes its finalizers off too, and makes it again at once.
    pub fn delete_bundle(&mut self, slot: usize, name: Name) {
        let bundle = self.bundle_in(slot).filter(|_| self.features.guards.is_none());
        let Some(mut bundle) = bundle else { return self.edit_bundle(slot, name) };
        let is_forced = self.rng.bool();
        self.note(|| format!("* {} is deleted{}", bundle.id.name, if is_forced { " by force" } else { "" }));
        bundle.mark_deleted();
        if is_forced {
            self.judge.note_forced_delete(&bundle.id);
            bundle.finalizers.clear();
        }
        self.server.put_bundle(bundle, self.now);
        if is_forced {
            self.edit_bundle(slot, name);
        }
    }

    fn delete_with_cascade_orphan(&mut self, slot: usize) {
        let Some(mut bundle) = self.bundle_in(slot).filter(|bundle| !bundle.deleting) else { return };
        self.note(|| format!("* {} is deleted with --cascade=orphan", bundle.id.name));
        bundle.mark_deleted();
        bundle.finalizers.push(ORPHAN_FINALIZER.into());
        self.server.put_bundle(bundle, self.now);
        let longest = self.pick(&[30, 30, 3000]);
        let delay = self.rng.u64(1..longest);
        self.after(delay, Step::RemoveOrphanFinalizer(slot));
        if self.rng.bool() {
            let delay = self.rng.u64(30..100);
            self.after(delay, Step::RestartAll);
        }
    }

    pub fn remove_orphan_finalizer(&mut self, slot: usize) {
        let Some(mut bundle) = self.bundle_in(slot).filter(|bundle| bundle.has_finalizer(ORPHAN_FINALIZER)) else {
            return;
        };
        if !self.server.may_lose_orphan_finalizer(&bundle) {
            let delay = self.rng.u64(5..500);
            return self.after(delay, Step::RemoveOrphanFinalizer(slot));
        }
        self.note(|| format!("* the garbage collector removes its finalizer from {}", bundle.id.name));
        bundle.finalizers.retain(|finalizer| finalizer != ORPHAN_FINALIZER);
        self.server.put_bundle(bundle, self.now);
        if self.rng.bool() {
            self.after(1, Step::RestartAll);
        }
    }

    /// An object can come back in an older form after its declaration was written, as when a create is delayed. That
    /// is drift, for which nothing is recreated, so the user deletes it as the status advises.
    pub fn delete_what_is_stuck(&mut self) {
        for bundle in self.server.bundles().clone().iter() {
            for listed in bundle.status.objects.iter().filter(|listed| listed.sync == SyncReason::Immutable) {
                let name = Name::of(&ObjectKey::from(&listed.object));
                if let Some(declaration) = bundle.spec.declared.get(&name)
                    && self.judge.was_written(declaration)
                    && let Some(object) = self.server.get(name).map(|stored| stored.object.clone())
                    && revision_of(&object.fields) != revision_of(declaration)
                {
                    self.note(|| format!("* the user deletes {} by hand", name.1));
                    self.server.put(name, Object { terminating: true, ..object });
                }
            }
        }
    }

    /// An outsider does something to an object.
    pub fn meddle(&mut self, mut name: Name) {
        let existing = self.server.get(name).map(|stored| stored.object.clone());
        if self.features.guards.is_some() {
            return existing.into_iter().for_each(|object| self.spoil(name, object));
        }
        let uid = self.server.next_number();
        let created = |fields: Fields| {
            let mut object = Object { uid, ..Object::default() };
            object.update(OUTSIDER, fields);
            object
        };
        let (verb, object) = match (existing, self.rng.u32(..10)) {
            (None, _) => ("creates", created([(Field::Revision, "theirs".into())].into())),
            (Some(object), 0..5) => ("edits", self.edited(object)),
            (Some(object), 5) => ("deletes", Object { terminating: true, ..object }),
            (Some(object), 6) => {
                ("toggles the finalizer of", Object { has_finalizer: !object.has_finalizer, ..object })
            }
            (Some(object), 7 | 8) if self.features.admission.lets_tracking_be_restored() => {
                self.server.put(name, Object { terminating: true, has_finalizer: false, ..object.clone() });
                ("recreates", created(object.fields))
            }
            // A tool that restores backups under another name brings `managedFields` along.
            (Some(object), _) => {
                name.1 = 'z';
                if self.server.get(name).is_some() {
                    return;
                }
                ("makes the copy", Object { managers: object.managers, ..created(object.fields) })
            }
        };
        self.note(|| format!("* an outsider {verb} {}: {object:?}", name.1));
        self.server.put(name, object);
    }

    /// Edits or deletes an object, and leaves its tracking alone.
    fn spoil(&mut self, name: Name, mut object: Object) {
        if self.rng.bool() {
            object.terminating = true;
        } else {
            object.update(
                OUTSIDER,
                object.fields.clone().into_iter().chain([(Field::Revision, "theirs".into())]).collect(),
            );
        }
        self.note(|| format!("* an outsider spoils {}: {object:?}", name.1));
        self.server.put(name, object);
    }

    fn edited(&mut self, mut object: Object) -> Object {
        let field = if self.features.protection && self.rng.u32(..4) == 0 {
            Field::Prune
        } else {
            self.pick(&[Field::Revision, Field::Revision, Field::Extra, Field::Added, Field::Tracking])
        };
        let mut fields = object.fields.clone();
        match field {
            Field::Tracking if !self.features.admission.lets_tracking_be_restored() => None,
            Field::Tracking => fields.remove(&field),
            Field::Prune if fields.contains_key(&field) => fields.remove(&field),
            Field::Prune => fields.insert(field, "false".into()),
            _ if self.rng.u32(..4) == 0 => fields.remove(&field),
            _ => fields.insert(field, "theirs".into()),
        };
        object.update(OUTSIDER, fields);
        object
    }
}
