//! Keeps track of what each Bundle declares, which kinds it uses and what it waits for.

use std::collections::{BTreeMap, BTreeSet};

use trueup_core::bundle::{CRD_NAME, READY};
use trueup_core::kubernetes::object::{GroupKind, Gvk, ObjectKey};
use trueup_core::model::declaration::Content;
use trueup_core::protocol::message::{BundleMeta, Desired, Update};

use super::{Uid, World};
use crate::bundles::Stored;

pub(super) struct Followed {
    /// Its `content` has moved to the field below.
    pub stored: Stored,
    content: Content,
    /// The objects that it lays claim to, with their versions. A Bundle that is being deleted has none.
    pub declared: BTreeMap<ObjectKey, String>,
    declared_kinds: BTreeSet<Gvk>,
    /// The watches that it is told about.
    pub views: BTreeSet<Gvk>,
    standing: Option<BundleMeta>,
}

impl Followed {
    fn is_ready(&self) -> bool {
        !self.stored.deleting && self.stored.status.is(READY, self.stored.generation)
    }

    pub fn views_of<'a>(&'a self, kind: &'a GroupKind) -> impl Iterator<Item = &'a Gvk> {
        self.views.range(kind.in_any_version()..).take_while(|gvk| gvk.group == kind.group && gvk.kind == kind.kind)
    }
}

impl World {
    pub(super) fn put_bundle(&mut self, mut stored: Stored) {
        let (uid, name) = (Uid::from(stored.id.uid.as_str()), (stored.id.namespace.clone(), stored.id.name.clone()));
        if let Some(earlier) = self.by_name.get(&name).filter(|earlier| **earlier != uid).cloned() {
            self.remove_bundle(&earlier);
        }
        self.by_name.insert(name.clone(), uid.clone());
        let content = stored.content.take();
        let (is_new, was_ready) = match self.bundles.get_mut(&uid) {
            Some(bundle) => {
                let was_ready = bundle.is_ready();
                let last = std::mem::replace(&mut bundle.stored, stored);
                let content =
                    content.filter(|content| *content != bundle.content).map(|content| bundle.content = content);
                (
                    content.is_some()
                        || (last.generation, last.deleting) != (bundle.stored.generation, bundle.stored.deleting),
                    was_ready,
                )
            }
            None => {
                let (declared, declared_kinds, views) = Default::default();
                let content = content.unwrap_or_else(|| Content::unreadable("it has not been read".into()));
                self.bundles
                    .insert(uid.clone(), Followed { stored, content, declared, declared_kinds, views, standing: None });
                (true, false)
            }
        };
        if is_new {
            self.declare(&uid)
        } else {
            drop(self.review_views(&uid))
        }
        self.review_standing(&uid);
        if self.bundles.get(&uid).is_some_and(|bundle| bundle.is_ready() != was_ready) {
            self.review_dependents(&name);
        }
    }

    pub(super) fn remove_bundle(&mut self, uid: &str) {
        let Some((uid, bundle)) = self.bundles.remove_entry(uid) else { return };
        let name = (bundle.stored.id.namespace.clone(), bundle.stored.id.name.clone());
        self.by_name.remove(&name);
        self.farewells.push((bundle.stored.id.clone(), vec![Update::Gone]));
        let changed = self.move_claims(&uid, &bundle.declared, &BTreeMap::new());
        // What it tracked is now free for others to adopt.
        let tracked = bundle
            .views
            .iter()
            .flat_map(|gvk| self.kinds.get(gvk).into_iter().flat_map(|watched| watched.store.tracked_by(&uid, gvk)));
        let concerned: BTreeSet<ObjectKey> = tracked.chain(changed).collect();
        concerned.iter().for_each(|key| self.tell_others(key, &uid));
        bundle.views.iter().for_each(|gvk| self.leave_kind(gvk, &uid));
        self.review_dependents(&name);
    }

    /// Tells a Bundle its spec, and everything about the objects that are new in it.
    pub(super) fn declare(&mut self, uid: &Uid) {
        let Some(desired) = self.desired(uid) else { return };
        let Some(bundle) = self.bundles.get_mut(uid) else { return };
        let declarations = desired.content.declarations.iter().filter(|_| !desired.deleting);
        // What cannot be read may still declare all that was declared before.
        let is_in_doubt = !desired.content.flaws.is_empty() && !desired.deleting;
        let doubtful = is_in_doubt.then(|| bundle.declared.clone()).into_iter().flatten();
        let declared: BTreeMap<_, _> = doubtful
            .chain(declarations.map(|declaration| (declaration.key.clone(), declaration.version.clone())))
            .collect();
        bundle.declared_kinds = declared.iter().map(|(key, version)| key.at_version(version)).collect();
        let before = std::mem::take(&mut bundle.declared);
        let changed = self.move_claims(uid, &before, &declared);
        self.bundles.entry(uid.clone()).and_modify(|bundle| bundle.declared = declared);
        self.tell(uid, Update::Desired(desired));
        let surveyed = self.review_views(uid);
        for key in &changed {
            if !surveyed.contains(&key.group_kind()) {
                self.tell_current(key, uid);
            }
            self.tell_others(key, uid);
        }
    }

    pub(super) fn retell(&mut self, uid: &Uid) {
        let (Some(desired), Some(bundle)) = (self.desired(uid), self.bundles.get_mut(uid)) else { return };
        bundle.standing = None;
        let kinds: BTreeSet<GroupKind> = bundle.views.iter().map(Gvk::group_kind).collect();
        self.tell(uid, Update::Desired(desired));
        self.review_standing(uid);
        kinds.iter().for_each(|kind| self.survey(uid, kind));
    }

    fn desired(&self, uid: &Uid) -> Option<Desired> {
        let Followed { stored, content, .. } = self.bundles.get(uid)?;
        let content = content.scoped(|gvk| self.cluster_wide.contains(&gvk.group_kind()));
        Some(Desired {
            generation: stored.generation,
            deleting: stored.deleting,
            options: stored.options.clone(),
            content,
        })
    }

    /// Returns the objects whose claims have changed.
    fn move_claims(
        &mut self,
        uid: &Uid,
        before: &BTreeMap<ObjectKey, String>,
        after: &BTreeMap<ObjectKey, String>,
    ) -> BTreeSet<ObjectKey> {
        let changed: BTreeSet<_> =
            before.keys().chain(after.keys()).filter(|key| before.get(key) != after.get(key)).cloned().collect();
        for key in &changed {
            let claims = self.claims.entry(key.clone()).or_default();
            claims.retain(|claimant| claimant != uid);
            claims.reserve_exact(1);
            claims.extend(after.contains_key(key).then(|| uid.clone()));
            if claims.is_empty() {
                self.claims.remove(key);
                self.release(key);
            }
        }
        changed
    }

    /// Watches what a Bundle declares and what it may have left over. Returns the kinds that it was told anew.
    pub(super) fn review_views(&mut self, uid: &Uid) -> BTreeSet<GroupKind> {
        let Some(bundle) = self.bundles.get(uid) else { return BTreeSet::new() };
        let mut wanted = bundle.declared_kinds.clone();
        let declared: BTreeSet<GroupKind> = wanted.iter().map(Gvk::group_kind).collect();
        wanted.extend(
            bundle
                .stored
                .status
                .kinds
                .iter()
                .filter(|kind| !declared.contains(kind))
                .map(|kind| self.view_for(kind, bundle)),
        );
        let (added, removed): (Vec<Gvk>, Vec<Gvk>) =
            wanted.symmetric_difference(&bundle.views).cloned().partition(|gvk| wanted.contains(gvk));
        self.bundles.entry(uid.clone()).and_modify(|bundle| bundle.views = wanted);
        added.iter().for_each(|gvk| self.join_kind(gvk, uid));
        removed.iter().for_each(|gvk| self.leave_kind(gvk, uid));
        let kinds: BTreeSet<GroupKind> = added.iter().chain(&removed).map(Gvk::group_kind).collect();
        kinds.iter().for_each(|kind| self.survey(uid, kind));
        kinds
    }

    pub(super) fn review_standings(&mut self, in_namespace: impl Fn(&str) -> bool) {
        let concerned = self.by_name.iter().filter(|((namespace, _), _)| in_namespace(namespace));
        concerned.map(|(_, uid)| uid.clone()).collect::<Vec<_>>().iter().for_each(|uid| self.review_standing(uid));
    }

    fn review_dependents(&mut self, (namespace, name): &(String, String)) {
        let neighbours =
            self.by_name.range((namespace.clone(), String::new())..).take_while(|((other, _), _)| other == namespace);
        let depends = |uid: &&Uid| {
            self.bundles
                .get(*uid)
                .is_some_and(|bundle| bundle.stored.options.depends_on.iter().any(|on| on.name == *name))
        };
        neighbours
            .map(|(_, uid)| uid)
            .filter(depends)
            .cloned()
            .collect::<Vec<_>>()
            .iter()
            .for_each(|uid| self.review_standing(uid));
    }

    fn review_standing(&mut self, uid: &Uid) {
        let Some(Followed { stored, standing: last, .. }) = self.bundles.get(uid) else { return };
        let is_ready = |name: &String| {
            self.by_name
                .get(&(stored.id.namespace.clone(), name.clone()))
                .and_then(|uid| self.bundles.get(uid))
                .is_some_and(Followed::is_ready)
        };
        let standing = BundleMeta {
            resource_version: stored.resource_version.clone(),
            finalizers: stored.finalizers.clone(),
            status: Default::default(),
            unready: stored
                .options
                .depends_on
                .iter()
                .map(|dependency| dependency.name.clone())
                .filter(|name| !is_ready(name))
                .collect(),
            namespace_terminating: self
                .terminating
                .as_ref()
                .is_some_and(|namespaces| namespaces.contains(&stored.id.namespace)),
            uninstalling: self.crds.as_ref().and_then(|crds| crds.get(CRD_NAME)).is_some_and(|crd| crd.deleting),
        };
        // The version stands for the status, so that need be neither compared nor kept twice.
        if last.as_ref() != Some(&standing) {
            let update = Update::BundleMeta(BundleMeta { status: stored.status.clone(), ..standing.clone() });
            self.bundles.entry(uid.clone()).and_modify(|bundle| bundle.standing = Some(standing));
            self.tell(uid, update);
        }
    }
}
