//! Finds the objects that carry the tracking of a Bundle which will never look at them. It only reads.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use anyhow::Context;
use serde::Serialize;
use trueup_core::bundle::ObjectRef;
use trueup_core::kubernetes::object::{GroupKind, Gvk, ObjectKey, Resource, items, text};
use trueup_runtime::cluster::{Cluster, Error, Request, Url};

use crate::listing::{self, Unchecked};

#[derive(Debug, Default)]
pub struct Strays {
    pub found: Vec<Stray>,
    pub unchecked: Vec<Unchecked>,
}

#[derive(Debug)]
pub struct Stray {
    pub object: ObjectRef,
    /// The Bundle that its tracking names, as `namespace/name`.
    pub bundle: String,
    pub cause: Cause,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum Cause {
    /// No Bundle has the uid in its tracking, though a later one may have the name.
    BundleGone,
    /// Its kind is not in the `status.kinds` of its Bundle.
    KindNotWatched,
}

impl Cause {
    pub fn advice(self) -> &'static str {
        match self {
            Self::BundleGone => {
                "Its Bundle no longer exists. Declare it in a Bundle, which adopts it, or delete it with kubectl. \
                 To keep it unmanaged, remove its annotation trueup.dev/tracking."
            }
            Self::KindNotWatched => {
                "Its Bundle does not look at its kind. Declare it in that Bundle, or delete it with kubectl. To keep \
                 it, remove its annotation trueup.dev/tracking, or it is pruned when the Bundle next declares that kind."
            }
        }
    }
}

/// An object, and the Bundle that its tracking names.
#[derive(PartialEq, Eq, Hash)]
struct Tracked {
    key: ObjectKey,
    uid: String,
    bundle: String,
    bundle_uid: String,
}

/// What is known of the Bundle that has a name now.
enum Owner {
    Absent,
    Unreadable,
    Present { uid: String, kinds: Vec<GroupKind> },
}

/// Looks in one namespace, or with an empty one at every object, the cluster-scoped included.
pub async fn find(cluster: &Cluster, namespace: &str) -> anyhow::Result<Strays> {
    let mut search = Search { cluster, namespace, unchecked: Vec::new() };
    let mut listed = Vec::new();
    for resource in search.listable_kinds().await? {
        let objects = search.list(&resource).await;
        listed.push((resource, objects));
    }
    // A Bundle stores a kind before it writes an object of it, so the Bundles are read after the objects.
    let mut owners = BTreeMap::new();
    for (_, objects) in &listed {
        for object in objects {
            if !owners.contains_key(&object.bundle) {
                owners.insert(object.bundle.clone(), search.owner(&object.bundle).await);
            }
        }
    }
    let mut found = Vec::new();
    for (resource, objects) in listed {
        let suspects: Vec<_> =
            objects.into_iter().filter_map(|object| Some((cause(&object, &owners[&object.bundle])?, object))).collect();
        if suspects.is_empty() {
            continue;
        }
        // The Bundle may have deleted or released an object between the two reads.
        let still_there: HashSet<Tracked> = search.list(&resource).await.into_iter().collect();
        for (cause, object) in suspects {
            if still_there.contains(&object) {
                found.push(Stray { object: (&object.key).into(), bundle: object.bundle, cause });
            }
        }
    }
    Ok(Strays { found, unchecked: search.unchecked })
}

fn cause(object: &Tracked, owner: &Owner) -> Option<Cause> {
    match owner {
        Owner::Unreadable => None,
        Owner::Absent => Some(Cause::BundleGone),
        Owner::Present { uid, .. } if *uid != object.bundle_uid => Some(Cause::BundleGone),
        Owner::Present { kinds, .. } if kinds.contains(&object.key.group_kind()) => None,
        Owner::Present { .. } => Some(Cause::KindNotWatched),
    }
}

struct Search<'a> {
    cluster: &'a Cluster,
    namespace: &'a str,
    unchecked: Vec<Unchecked>,
}

impl Search<'_> {
    /// Each kind that can be listed, in the first version that serves it.
    async fn listable_kinds(&mut self) -> anyhow::Result<Vec<Resource>> {
        let groups = self.cluster.json(Request::get(Url::groups())).await.context("cannot list the API groups")?;
        let mut api_versions = vec!["v1"];
        for group in items(&groups["groups"]) {
            api_versions.extend(items(&group["versions"]).iter().map(|version| text(&version["groupVersion"])));
        }
        let mut seen = BTreeSet::new();
        let mut resources = Vec::new();
        for api_version in api_versions {
            let served = match self.cluster.json(Request::get(Url::group(api_version))).await {
                Ok(served) => served,
                Err(error) => {
                    self.unchecked.push(Unchecked::new(format_args!("the kinds of {api_version}"), error));
                    continue;
                }
            };
            for found in items(&served["resources"]) {
                let resource = Resource {
                    gvk: Gvk::new(api_version, text(&found["kind"])),
                    plural: text(&found["name"]).into(),
                    namespaced: found["namespaced"] == true,
                };
                let is_listable = items(&found["verbs"]).contains(&"list".into()) && !resource.plural.contains('/');
                let is_in_scope = resource.namespaced || self.namespace.is_empty();
                if is_listable && is_in_scope && seen.insert(resource.gvk.group_kind()) {
                    resources.push(resource);
                }
            }
        }
        Ok(resources)
    }

    /// What is already being deleted is left out.
    async fn list(&mut self, resource: &Resource) -> Vec<Tracked> {
        let objects = listing::tracked(self.cluster, resource, self.namespace).await.unwrap_or_else(|error| {
            self.unchecked.push(Unchecked::new(&resource.gvk, error));
            Vec::new()
        });
        let mut tracked = Vec::new();
        for live in objects.iter().filter(|live| !live.is_terminating()) {
            if let Some(tracking) = &live.tracking {
                tracked.push(Tracked {
                    key: ObjectKey::of(&live.object),
                    uid: live.uid().into(),
                    bundle: tracking.bundle.clone(),
                    bundle_uid: tracking.uid.clone(),
                });
            }
        }
        tracked
    }

    async fn owner(&mut self, bundle: &str) -> Owner {
        read_owner(self.cluster, bundle).await.unwrap_or_else(|error| {
            self.unchecked.push(Unchecked::new(format_args!("the Bundle {bundle}"), error));
            Owner::Unreadable
        })
    }
}

async fn read_owner(cluster: &Cluster, bundle: &str) -> Result<Owner, Error> {
    let Some((namespace, name)) = bundle.split_once('/') else { return Ok(Owner::Absent) };
    let Some(found) = cluster.find(Url::bundles(namespace).join(name)).await? else { return Ok(Owner::Absent) };
    let kinds = items(&found["status"]["kinds"]).iter();
    let kinds = kinds.map(|kind| GroupKind { group: text(&kind["group"]).into(), kind: text(&kind["kind"]).into() });
    Ok(Owner::Present { uid: text(&found["metadata"]["uid"]).into(), kinds: kinds.collect() })
}
