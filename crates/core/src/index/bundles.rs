//! Keeps track of what each Bundle declares, which watches it uses and what it waits for.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::Index;
use super::claims::{BundleUid, Declared};
use super::compact_content::CompactContent;
use super::dependencies::Name;
use super::input::StoredBundle;
use super::loading::Moment;
use crate::bundle::{BundleStatus, CRD_NAME, ORPHAN_FINALIZER, READY};
use crate::kubernetes::object::{GroupKind, Gvk, ObjectKey};
use crate::model::bundle_id::BundleId;
use crate::model::declaration::Content;
use crate::model::earlier;
use crate::plan::prune::Unreadable;
use crate::protocol::message::{BundleMeta, Desired, Update};
use crate::protocol::quiet_objects::QuietObjects;

pub(super) struct IndexedBundle {
    /// Its `content`, its `earlier` and a part of its status have moved to the fields below.
    pub stored: StoredBundle,
    quiet_objects: QuietObjects,
    content: CompactContent,
    /// What it declared before, while some objects may still have that.
    earlier: Vec<Content>,
    /// Whether some of that was read only later, so that no differ can remember it.
    has_unsent_earlier: bool,
    /// The objects that it claims. A Bundle that is being deleted has none.
    pub declared: Declared,
    /// When something last happened that may let it prune. Its leftovers wait for the reads that had begun by then.
    pub freed_at: Moment,
    sent_generation: i64,
    /// Not a set, whose smallest node has room for many more than most Bundles have.
    declared_kinds: Vec<Gvk>,
    /// The watches from which it gets updates.
    pub watches: BTreeSet<Gvk>,
    /// The last `BundleMeta` that was queued for it, without the status.
    last_meta: Option<Box<BundleMeta>>,
    /// Whether it has been seen with the `orphan` finalizer, which may be gone before a differ asks for a replay.
    orphaning: bool,
}

impl IndexedBundle {
    fn new(mut stored: StoredBundle) -> Self {
        let content = stored.content.take().unwrap_or_else(|| Content::unreadable("it has not been read".into()));
        let mut earlier = std::mem::take(&mut stored.earlier);
        earlier::trim(&mut earlier, &content, &stored.status);
        Self {
            content: CompactContent::new(content),
            earlier,
            has_unsent_earlier: false,
            orphaning: is_orphaning(&stored),
            quiet_objects: QuietObjects::take_from(&mut stored.status),
            stored,
            declared: Declared::new(),
            freed_at: 0,
            sent_generation: 0,
            declared_kinds: Vec::new(),
            watches: BTreeSet::new(),
            last_meta: None,
        }
    }

    /// Takes a newer state of the Bundle. Returns whether what it desires has changed.
    fn replace(&mut self, mut stored: StoredBundle) -> bool {
        let mut changed = stored.generation != self.stored.generation || stored.deleting != self.stored.deleting;
        stored.earlier.retain(|read| !read.digest.is_empty() && self.earlier.iter().all(|it| it.digest != read.digest));
        if !stored.earlier.is_empty() {
            self.earlier.splice(..0, std::mem::take(&mut stored.earlier));
            self.has_unsent_earlier = true;
            changed = true;
        }
        if let Some(content) = stored.content.take().map(CompactContent::new)
            && content != self.content
        {
            self.earlier.push(std::mem::replace(&mut self.content, content).expand());
            changed = true;
        }
        earlier::trim(&mut self.earlier, &self.content.summary, &stored.status);
        self.orphaning |= is_orphaning(&stored);
        self.quiet_objects = QuietObjects::take_from(&mut stored.status);
        self.stored = stored;
        changed
    }

    fn whole_status(&self) -> BundleStatus {
        self.quiet_objects.restore(&self.stored.status)
    }

    pub fn id(&self) -> &BundleId {
        &self.stored.id
    }

    /// A Bundle that is being deleted declares nothing, whatever its spec holds. Nor does a source before it is fetched.
    pub fn as_unreadable(&self) -> Option<Unreadable> {
        let is_unfetched = self.stored.source.is_some() && self.stored.revisions.is_none();
        if self.content.summary.flaws.is_empty() || self.stored.deleting || is_unfetched {
            return None;
        }
        if self.content.summary.is_outage {
            return Some(Unreadable::Outage);
        }
        Some(Unreadable::flawed(&self.id().namespace, &self.whole_status()))
    }

    /// The repository with whose other Bundles it trades objects. One that is being deleted does not.
    pub fn repository(&self) -> Option<&str> {
        if self.stored.deleting { None } else { self.stored.source.as_ref()?.repository.as_deref() }
    }

    fn is_ready(&self) -> bool {
        !self.stored.deleting && self.stored.status.is(READY, self.stored.generation)
    }

    /// Its watches of a kind, one for each version.
    pub fn watches_of<'a>(&'a self, kind: &'a GroupKind) -> impl Iterator<Item = &'a Gvk> {
        self.watches.range(kind.in_any_version()..).take_while(|gvk| gvk.group == kind.group && gvk.kind == kind.kind)
    }

    pub fn watches_kind(&self, kind: &GroupKind) -> bool {
        self.watches_of(kind).next().is_some()
    }

    /// Whether it sees an object through this watch: that of the version it declares, or else any that it has.
    pub fn sees_through(&self, gvk: &Gvk, key: &ObjectKey) -> bool {
        match self.declared.get(key) {
            Some(version) => **version == gvk.version,
            None => self.watches.contains(gvk),
        }
    }
}

impl Index {
    pub(super) fn put_bundle(&mut self, stored: StoredBundle) {
        let id = stored.id.clone();
        let uid = BundleUid::from(id.uid.as_str());
        let name = (id.namespace.clone(), id.name.clone());
        if let Some(namesake) = self.by_name.get(&name).cloned()
            && namesake != uid
        {
            self.remove_bundle(&namesake);
        }
        let on_other_cycle = self.dependencies.set(&name, &stored.options.depends_on);
        self.by_name.insert(name.clone(), uid.clone());

        let was_ready = self.is_ready(&uid);
        let is_refreshed = self.bundles.get(&uid).is_some_and(|known| known.stored.refresh != stored.refresh);
        let is_hold_lifted =
            self.bundles.get(&uid).is_some_and(|known| holds_pruning(&known.stored) && !holds_pruning(&stored));
        let desired_changed = match self.bundles.get_mut(&uid) {
            Some(bundle) => bundle.replace(stored),
            None => {
                self.bundles.insert(uid.clone(), Box::new(IndexedBundle::new(stored)));
                true
            }
        };
        if desired_changed {
            self.refresh_desired(&uid);
        } else {
            // The kinds in its status may have changed.
            self.refresh_watches(&uid);
        }
        self.refresh_unreadable(&uid);
        self.refresh_in_transit(&uid);
        if is_refreshed {
            self.search_again(&uid);
        }
        if is_hold_lifted {
            self.await_reads_again(&uid);
        }
        self.refresh_meta(&uid);
        if self.is_ready(&uid) != was_ready {
            self.refresh_dependents(&id);
        }
        self.refresh_metas(&on_other_cycle);
    }

    /// The Bundle that gains a leftover has been written by now, but may still be being read.
    fn await_reads_again(&mut self, uid: &BundleUid) {
        let Some(bundle) = self.bundles.get_mut(uid) else { return };
        bundle.freed_at = self.loading.now();
        let watched = bundle.watches.iter().filter_map(|gvk| Some((gvk, self.kinds.get(gvk)?)));
        let tracked = watched.flat_map(|(gvk, watched)| watched.store.tracked_by(uid, gvk));
        let leftovers: Vec<ObjectKey> = tracked.filter(|key| !bundle.declared.contains_key(key)).collect();
        for key in &leftovers {
            self.queue_object(uid, key);
        }
    }

    pub(super) fn refresh_dependents(&mut self, id: &BundleId) {
        self.refresh_metas(&self.dependencies.dependents(&(id.namespace.clone(), id.name.clone())));
    }

    pub(super) fn remove_bundle(&mut self, uid: &str) {
        let Some((uid, bundle)) = self.bundles.remove_entry(uid) else { return };
        let id = bundle.id();
        let name = (id.namespace.clone(), id.name.clone());
        self.by_name.remove(&name);
        self.deleted_bundles.push(id.clone());
        self.refresh_unreadable(&uid);
        self.refresh_in_transit(&uid);

        let mut affected = self.claims.replace(&uid, &bundle.declared, &Declared::new());
        self.drop_unclaimed_content(&affected);
        self.refresh_containers(id, &affected);
        // What it tracked is now free for others to adopt.
        for gvk in &bundle.watches {
            if let Some(watched) = self.kinds.get(gvk) {
                affected.extend(watched.store.tracked_by(&uid, gvk));
            }
        }
        for key in &affected {
            self.queue_object_for_others(&uid, key);
        }
        for gvk in &bundle.watches {
            self.leave_watch(gvk, &uid);
        }
        let on_other_cycle = self.dependencies.set(&name, &[]);
        self.refresh_metas(&[self.dependencies.dependents(&name), on_other_cycle].concat());
    }

    /// Queues all that is known of a Bundle and its objects.
    pub(super) fn replay_bundle(&mut self, uid: &BundleUid) {
        let Some(desired) = self.desired(uid, true) else { return };
        let Some(bundle) = self.bundles.get_mut(uid) else { return };
        bundle.last_meta = None;
        let kinds: BTreeSet<GroupKind> = bundle.watches.iter().map(Gvk::group_kind).collect();
        self.queue_update(uid, Update::Desired(desired));
        self.refresh_meta(uid);
        for kind in &kinds {
            self.queue_kind(uid, kind);
        }
    }

    /// Updates a Bundle's claims, and queues its spec and every object whose claims have changed.
    pub(super) fn refresh_desired(&mut self, uid: &BundleUid) {
        // A differ that has followed the Bundle remembers what was declared before, unless the scope of a kind is new.
        let has_earlier = self
            .bundles
            .get(uid)
            .is_some_and(|bundle| bundle.has_unsent_earlier || bundle.sent_generation == bundle.stored.generation);
        let Some(desired) = self.desired(uid, has_earlier) else { return };
        let Some(bundle) = self.bundles.get_mut(uid) else { return };
        let declared = claims_of(&desired, &bundle.declared);
        let changed = self.claims.replace(uid, &bundle.declared, &declared);
        let declared_kinds: BTreeSet<Gvk> = declared.iter().map(|(key, version)| key.at_version(version)).collect();
        bundle.declared_kinds = declared_kinds.into_iter().collect();
        bundle.declared = declared;
        bundle.freed_at = self.loading.now();
        bundle.sent_generation = bundle.stored.generation;
        bundle.has_unsent_earlier = false;
        let id = bundle.id().clone();
        self.drop_unclaimed_content(&changed);

        // Claims outlast a revision that cannot be read, but meanwhile the differ forgets the objects.
        let mut forgotten = Vec::new();
        if self.unreadable.contains_key(uid) && !desired.deleting {
            forgotten.extend(desired.content.declarations.iter().map(|declaration| declaration.key.clone()));
        }

        self.queue_update(uid, Update::Desired(desired));
        let queued_kinds = self.refresh_watches(uid);
        for key in &changed {
            if !queued_kinds.contains(&key.group_kind()) {
                self.queue_object(uid, key);
            }
            self.queue_object_for_others(uid, key);
        }
        self.refresh_containers(&id, &changed);
        for key in &forgotten {
            if !changed.contains(key) && !queued_kinds.contains(&key.group_kind()) {
                self.queue_object(uid, key);
            }
        }
    }

    fn desired(&self, uid: &BundleUid, with_earlier: bool) -> Option<Desired> {
        let IndexedBundle { stored, content, earlier, .. } = &**self.bundles.get(uid)?;
        let scoped = |content: &Content| content.scoped(|gvk| self.cluster_scoped.contains(&gvk.group_kind()));
        Some(Desired {
            generation: stored.generation,
            deleting: stored.deleting,
            options: stored.options.clone(),
            content: scoped(&content.expand()),
            revisions: stored.revisions.clone(),
            earlier: if with_earlier { earlier.iter().map(scoped).collect() } else { Vec::new() },
        })
    }

    /// Has a Bundle watch the kinds that it declares, and those of which its status says that it may have objects left.
    /// Returns the kinds whose watches have changed. All of the Bundle's objects of those have been queued.
    pub(super) fn refresh_watches(&mut self, uid: &BundleUid) -> BTreeSet<GroupKind> {
        let Some(bundle) = self.bundles.get(uid) else { return BTreeSet::new() };
        let mut wanted: BTreeSet<Gvk> = bundle.declared_kinds.iter().cloned().collect();
        let declared_kinds: BTreeSet<GroupKind> = wanted.iter().map(Gvk::group_kind).collect();
        for kind in &bundle.stored.status.kinds {
            if !declared_kinds.contains(kind) {
                wanted.insert(self.watch_for_leftovers(kind, &bundle.watches));
            }
        }
        let added: Vec<Gvk> = wanted.difference(&bundle.watches).cloned().collect();
        let removed: Vec<Gvk> = bundle.watches.difference(&wanted).cloned().collect();
        let Some(bundle) = self.bundles.get_mut(uid) else { return BTreeSet::new() };
        bundle.watches = wanted;

        // What it still tracks of a kind that it no longer watches is now free for others to adopt.
        let mut abandoned = BTreeSet::new();
        for gvk in &removed {
            if !bundle.watches_kind(&gvk.group_kind())
                && let Some(watched) = self.kinds.get(gvk)
            {
                abandoned.extend(watched.store.tracked_by(uid, gvk));
            }
        }
        for key in &abandoned {
            self.queue_object_for_others(uid, key);
        }

        for gvk in &added {
            self.join_watch(gvk, uid);
        }
        for gvk in &removed {
            self.leave_watch(gvk, uid);
        }
        let changed: BTreeSet<GroupKind> = added.iter().chain(&removed).map(Gvk::group_kind).collect();
        for kind in &changed {
            self.queue_kind(uid, kind);
        }
        changed
    }

    pub(super) fn refresh_meta_where(&mut self, matches: impl Fn(&BundleId) -> bool) {
        for uid in self.bundles_where(|bundle| matches(bundle.id())) {
            self.refresh_meta(&uid);
        }
    }

    fn refresh_metas(&mut self, names: &[Name]) {
        for name in names {
            if let Some(uid) = self.by_name.get(name).cloned() {
                self.refresh_meta(&uid);
            }
        }
    }

    /// Queues a Bundle's `BundleMeta`, if that has changed.
    fn refresh_meta(&mut self, uid: &BundleUid) {
        let Some(meta) = self.meta_without_status(uid) else { return };
        let Some(bundle) = self.bundles.get_mut(uid) else { return };
        // The resourceVersion changes whenever the status does, so that need be neither compared nor kept twice.
        if bundle.last_meta.as_deref() == Some(&meta) {
            return;
        }
        bundle.last_meta = Some(Box::new(meta.clone()));
        let status = bundle.whole_status();
        self.queue_update(uid, Update::BundleMeta(BundleMeta { status, ..meta }));
    }

    fn meta_without_status(&self, uid: &BundleUid) -> Option<BundleMeta> {
        let IndexedBundle { stored, orphaning, .. } = &**self.bundles.get(uid)?;
        let namespace = &stored.id.namespace;
        let mut unready = Vec::new();
        for dependency in &stored.options.depends_on {
            let (its_namespace, name) = dependency.target(namespace);
            let found = self.by_name.get(&(its_namespace.into(), name.into()));
            if !found.is_some_and(|uid| self.is_ready(uid)) {
                unready.push(dependency.name.clone());
            }
        }
        let bundle_crd = self.crds.as_ref().and_then(|crds| crds.get(CRD_NAME));
        Some(BundleMeta {
            resource_version: stored.resource_version.clone(),
            finalizers: stored.finalizers.clone(),
            status: BundleStatus::default(),
            unready,
            cycle: self.dependencies.cycle(&(namespace.clone(), stored.id.name.clone())),
            namespace_terminating: self.terminating_namespaces.as_ref().is_some_and(|all| all.contains(namespace)),
            uninstalling: bundle_crd.is_some_and(|crd| crd.deleting),
            orphaning: *orphaning,
            refresh: stored.refresh.clone(),
            approved: stored.approved.clone(),
            source: stored.source.clone(),
        })
    }

    /// While a new declaration is being read, the status is that of the one before.
    fn is_ready(&self, uid: &BundleUid) -> bool {
        self.bundles.get(uid).is_some_and(|bundle| bundle.is_ready() && !self.loading.is_under_way(bundle.id()))
    }
}

fn holds_pruning(stored: &StoredBundle) -> bool {
    stored.source.as_ref().is_some_and(|source| source.hold.is_some())
}

fn is_orphaning(stored: &StoredBundle) -> bool {
    stored.deleting && stored.finalizers.iter().any(|finalizer| finalizer == ORPHAN_FINALIZER)
}

/// The objects that a spec claims, given those that the Bundle claimed before.
fn claims_of(desired: &Desired, before: &Declared) -> Declared {
    if desired.deleting {
        return Declared::new();
    }
    let shared =
        |key: &ObjectKey| before.get_key_value(key).map_or_else(|| Arc::new(key.clone()), |(it, _)| it.clone());
    let declarations = desired.content.declarations.iter();
    let declared = declarations.map(|declaration| (shared(&declaration.key), declaration.version.as_str().into()));
    if desired.content.flaws.is_empty() {
        return declared.collect();
    }
    // A part that cannot be read may still declare all that was declared before.
    before.clone().into_iter().chain(declared).collect()
}
