//! The objects that a Bundle has before it is deleted, and what has become of them afterwards.
//!
//! An object counts as deleted only if a list has shown that it is gone.

use std::collections::{BTreeSet, HashMap};

use serde::Serialize;
use serde_json::Value;
use trueup_core::bundle::{Keep, ObjectRef};
use trueup_core::kubernetes::object::{GroupKind, ObjectKey, Resource, items, text};
use trueup_core::model::declaration::Content;
use trueup_core::model::live::Live;
use trueup_core::plan::prune::{self, Leftover, Occasion};
use trueup_core::plan::reason::Reason;
use trueup_runtime::cluster::{Cluster, Error};

use crate::listing::{self, Unchecked};
use crate::{Bundle, Handle, revisions};

pub struct Inventory {
    cluster: Cluster,
    lists: Vec<List>,
    /// How the last declaration protects each object. Cluster-scoped ones are under the namespace that it gave them.
    declared: HashMap<ObjectKey, Option<Keep>>,
    unchecked: Vec<Unchecked>,
}

/// The Bundle's objects of one kind, in one namespace or in all.
struct List {
    resource: Resource,
    namespace: String,
    /// By uid.
    objects: HashMap<String, Live>,
}

#[derive(Debug, Default)]
pub struct Remains {
    /// How many objects are gone.
    pub deleted: usize,
    pub kept: Vec<Kept>,
    pub terminating: Vec<Terminating>,
    pub unchecked: Vec<Unchecked>,
}

#[derive(Debug, Serialize)]
pub struct Kept {
    pub object: ObjectRef,
    pub reason: String,
}

#[derive(Debug, Serialize)]
pub struct Terminating {
    pub object: ObjectRef,
    pub finalizers: Vec<String>,
}

impl Inventory {
    /// It cannot fail, since a user may be allowed to delete a Bundle and not to read its objects.
    pub async fn take(handle: &Handle, bundle: &Bundle) -> Self {
        let mut inventory = Self {
            cluster: handle.cluster.clone(),
            lists: Vec::new(),
            declared: HashMap::new(),
            unchecked: Vec::new(),
        };
        match revisions::read_current(handle, bundle).await.and_then(|objects| objects.map_err(anyhow::Error::msg)) {
            Ok(objects) => {
                let declarations = Content::read(&objects, &handle.namespace, None).declarations;
                inventory.declared = declarations.iter().map(|found| (found.key.clone(), found.keep())).collect();
            }
            Err(error) => inventory.unchecked.push(Unchecked::new("the last declaration", error)),
        }
        for kind in &bundle.status.kinds {
            if let Err(error) = inventory.add_kind(kind, bundle).await {
                inventory.unchecked.push(Unchecked::new(format_args!("the objects of the kind {}", kind.kind), error));
            }
        }
        inventory
    }

    /// Looks in all namespaces, or if that is forbidden, in those where the Bundle is known to have the kind.
    async fn add_kind(&mut self, kind: &GroupKind, bundle: &Bundle) -> Result<(), Error> {
        let Some(resource) = self.cluster.discover(&kind.in_any_version()).await? else { return Ok(()) };
        match self.add_list(&resource, "", bundle).await {
            Err(error) if error.code() == Some(403) && resource.namespaced => {}
            listed => return listed,
        }
        let mut namespaces = BTreeSet::from([bundle.metadata.namespace.clone()]);
        let in_status = bundle.status.objects.iter().map(|listed| ObjectKey::from(&listed.object));
        let known = self.declared.keys().cloned().chain(in_status);
        namespaces.extend(known.filter(|key| key.group_kind() == *kind).map(|key| key.namespace));
        for namespace in namespaces {
            self.add_list(&resource, &namespace, bundle).await?;
        }
        Ok(())
    }

    async fn add_list(&mut self, resource: &Resource, namespace: &str, bundle: &Bundle) -> Result<(), Error> {
        let tracked = listing::tracked(&self.cluster, resource, namespace).await?;
        let own = tracked.into_iter().filter(|live| live.tracked_by(&bundle.metadata.uid).is_some());
        let objects = own.map(|live| (live.uid().to_owned(), live)).collect();
        self.lists.push(List { resource: resource.clone(), namespace: namespace.into(), objects });
        Ok(())
    }

    /// Looks at the objects again. `bundle` is the Bundle as it was last seen.
    pub async fn remains(&self, bundle: &Bundle) -> Remains {
        let mut remains = Remains { unchecked: self.unchecked.clone(), ..Remains::default() };
        for List { resource, namespace, objects } in &self.lists {
            let is_known = |object: &Value| objects.contains_key(text(&object["metadata"]["uid"]));
            let present = match listing::matching(&self.cluster, resource, namespace, &is_known).await {
                Ok(present) => present,
                Err(error) => {
                    let what = format!("the objects of the kind {}", resource.gvk.kind);
                    remains.unchecked.push(Unchecked::new(what, error));
                    continue;
                }
            };
            remains.deleted += objects.len().saturating_sub(present.len());
            for live in present {
                let object = ObjectRef::from(&ObjectKey::of(&live.object));
                if live.is_terminating() {
                    let finalizers = items(&live.object["metadata"]["finalizers"]).iter().map(|name| text(name).into());
                    remains.terminating.push(Terminating { object, finalizers: finalizers.collect() });
                } else {
                    let reason = self.why_kept(&objects[live.uid()], &live, bundle);
                    remains.kept.push(Kept { object, reason });
                }
            }
        }
        remains
    }

    /// A kept object has lost its tracking, so the reason is worked out from the object as it was `before`.
    fn why_kept(&self, before: &Live, now: &Live, bundle: &Bundle) -> String {
        if let Some(tracking) = &now.tracking
            && tracking.uid != bundle.metadata.uid
        {
            return Reason::HandedOver(tracking.bundle.clone()).to_string();
        }
        if let Some(orphaning) = bundle.orphaning() {
            return format!("it is not deleted, since {orphaning}");
        }
        let key = ObjectKey::of(&before.object);
        let declared = self.declared.get(&key).or_else(|| {
            let namespace = if key.namespace.is_empty() { &bundle.metadata.namespace } else { &key.namespace };
            self.declared.get(&ObjectKey { namespace: namespace.clone(), ..key.clone() })
        });
        let recorded = bundle.status.records.iter().find(|record| ObjectKey::from(&record.object) == key);
        let leftover = Leftover {
            key: &key,
            live: before,
            bundle: &bundle.id(),
            options: &bundle.spec.options,
            occasion: if declared.is_some() { Occasion::BundleDeleted } else { Occasion::DroppedBeforeDeletion },
            declared_keep: Keep::combined([declared.copied().flatten(), recorded.and_then(|record| record.facts.keep)]),
            claimants: &[],
            unreadable: &[],
            denied: &[],
            occupant: None,
        };
        match prune::protection(&leftover) {
            Some(protection) => Reason::Protected(Box::new(protection)).to_string(),
            None => "the Bundle went without deleting it; delete it with kubectl if it should go".into(),
        }
    }
}
