//! Reads the other Bundles: what they hold, whether they are Ready, and what they declare.

use std::collections::{BTreeSet, HashMap};

use futures::{StreamExt, TryStreamExt, stream};
use trueup_core::bundle::{Options, READY, read_options};
use trueup_core::kubernetes::object::{Gvk, ObjectKey};
use trueup_core::model::bundle_id::BundleId;
use trueup_core::model::declaration::Content;
use trueup_core::model::live::Live;
use trueup_core::plan::ownership;
use trueup_core::plan::preview::{Neighbour, Readability};
use trueup_runtime::cluster::{Error, Item, Url};

use super::reader::{AT_ONCE, Reader};
use super::report::Loss;
use crate::Bundle;

pub struct Others {
    /// In the order of their namespaces and names.
    bundles: Vec<Other>,
    positions_by_uid: HashMap<String, usize>,
    namespace: String,
    /// Why those of other namespaces could not be listed.
    list_error: Option<Error>,
}

struct Other {
    id: BundleId,
    item: Item,
    bundle: Bundle,
}

impl Others {
    pub async fn list(reader: &Reader<'_>, own: &BundleId) -> anyhow::Result<Self> {
        let mut list_error = None;
        let mut listed = reader.cluster.list(Url::bundles(""), false).await;
        if listed.as_ref().is_err_and(|error| error.code() == Some(403)) {
            list_error = listed.err();
            listed = reader.cluster.list(Url::bundles(&own.namespace), false).await;
        }
        let items = reader.seen(listed, Loss::Objects, "the other Bundles")?.unwrap_or_default();
        let mut bundles = Vec::new();
        let mut positions_by_uid = HashMap::new();
        for item in items.into_iter().filter(|item| item.metadata.uid != own.uid) {
            positions_by_uid.insert(item.metadata.uid.clone(), bundles.len());
            bundles.push(Other { id: item.bundle_id(), bundle: Bundle::read_for_display(&item), item });
        }
        Ok(Self { bundles, positions_by_uid, namespace: own.namespace.clone(), list_error })
    }

    /// The other Bundle that holds an object which this one does not track.
    pub fn holder(&self, reader: &Reader, key: &ObjectKey, live: &Live) -> Option<&BundleId> {
        let tracking = live.tracking.as_ref()?;
        if let Some(Other { id, bundle, .. }) = self.find(&tracking.uid) {
            return ownership::can_hold(id, bundle.status.kinds.contains(&key.group_kind()), live).then_some(id);
        }
        let is_elsewhere = tracking.bundle.split_once('/').is_none_or(|(namespace, _)| namespace != self.namespace);
        if is_elsewhere && let Some(error) = &self.list_error {
            reader.missed(Loss::Certainty, format_args!("the Bundle {}, which may hold {key}", tracking.bundle), error);
        }
        None
    }

    pub fn service_account(&self, id: &BundleId) -> Option<&str> {
        Some(&self.find(&id.uid)?.bundle.spec.options.service_account_name)
    }

    /// The Bundles in `dependsOn` that are missing or not Ready.
    pub fn unready_dependencies(&self, options: &Options) -> Vec<String> {
        let is_ready = |(namespace, name): (&str, &str)| {
            let found = self.bundles.iter().find(|other| other.id.namespace == namespace && other.id.name == name);
            found.is_some_and(|other| !other.bundle.metadata.is_deleting && other.bundle.is(READY))
        };
        let unready = options.depends_on.iter().filter(|dependency| !is_ready(dependency.target(&self.namespace)));
        unready.map(|dependency| dependency.name.clone()).collect()
    }

    /// Reads what they declare. `is_cluster_scoped` must know the kinds of the `leftovers`.
    pub async fn neighbours(
        &self,
        reader: &Reader<'_>,
        leftovers: &[&ObjectKey],
        is_cluster_scoped: impl Fn(&Gvk) -> bool,
    ) -> anyhow::Result<Vec<Neighbour>> {
        if let Some(error) = &self.list_error {
            reader.missed(Loss::Certainty, format_args!("the Bundles outside the namespace {}", self.namespace), error);
        }
        let namespaces = leftovers.iter().filter(|key| key.group.is_empty() && key.kind == "Namespace");
        let namespaces: BTreeSet<&str> = namespaces.map(|key| key.name.as_str()).collect();
        let read = async |other: &Other| {
            let (content, readability) = read_content(reader, other).await?;
            let cluster_scoped = cluster_scoped_in(reader, &content, &namespaces).await?;
            let content = content.scoped(|gvk| is_cluster_scoped(gvk) || cluster_scoped.contains(gvk));
            let mut declared: BTreeSet<ObjectKey> = content.declarations.into_iter().map(|it| it.key).collect();
            let status = other.bundle.status.clone();
            if readability == Readability::Readable && !content.flaws.is_empty() {
                // It is hidden from the user alone, and its status names what it waits for.
                let awaited = status.records.iter().filter(|record| record.facts.awaited);
                declared.extend(awaited.map(|record| ObjectKey::from(&record.object)));
            }
            anyhow::Ok(Neighbour { id: other.id.clone(), status, declared, readability })
        };
        let staying = self.bundles.iter().filter(|other| !other.bundle.metadata.is_deleting);
        stream::iter(staying).map(read).buffered(AT_ONCE).try_collect().await
    }

    fn find(&self, uid: &str) -> Option<&Other> {
        self.bundles.get(*self.positions_by_uid.get(uid)?)
    }
}

/// What the user can read of a declaration, and how the watcher fares with it.
async fn read_content(reader: &Reader<'_>, other: &Other) -> anyhow::Result<(Content, Readability)> {
    let Other { id, item, bundle } = other;
    let entries = match (read_options(item.spec_and_status().0), bundle.revision()) {
        (Err(error), _) => Err((error.to_string(), Readability::Flawed)),
        (Ok(_), None) => bundle.inline_objects().map_err(|error| (format!("{error:#}"), Readability::Flawed)),
        (Ok(_), Some(revision)) => match reader.cluster.read_revision(&id.namespace, &id.name, revision).await {
            Ok(read) => read.map_err(|why| (why, Readability::Flawed)),
            Err(error @ Error::Unreachable { .. }) => return Err(error.into()),
            Err(error) if error.code() == Some(403) => Err((error.to_string(), Readability::Readable)),
            Err(error) => Err((error.to_string(), Readability::Outage)),
        },
    };
    let (content, if_flawed) = match entries {
        Ok(entries) => (Content::read(&entries, &id.namespace, None), Readability::Flawed),
        Err((why, readability)) => (Content::unreadable(why), readability),
    };
    let Some(flaw) = content.flaws.first() else { return Ok((content, Readability::Readable)) };
    reader.missed(Loss::Certainty, format_args!("what the Bundle {id} declares"), flaw);
    Ok((content, if_flawed))
}

/// The kinds of the objects that name one of `namespaces`, and yet are in none.
async fn cluster_scoped_in(
    reader: &Reader<'_>,
    content: &Content,
    namespaces: &BTreeSet<&str>,
) -> anyhow::Result<BTreeSet<Gvk>> {
    let inside = content.declarations.iter().filter(|declaration| namespaces.contains(&*declaration.key.namespace));
    let mut cluster_scoped = BTreeSet::new();
    for gvk in inside.map(|declaration| declaration.gvk()).collect::<BTreeSet<_>>() {
        let found = reader.seen(reader.cluster.discover(&gvk).await, Loss::Certainty, super::kinds::describe(&gvk))?;
        if found.flatten().is_some_and(|resource| !resource.namespaced) {
            cluster_scoped.insert(gvk);
        }
    }
    Ok(cluster_scoped)
}
