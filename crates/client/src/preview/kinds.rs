//! Finds the kinds that a preview needs, in the cluster and among the CRDs of the input.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use trueup_core::crd::{Crd, Version};
use trueup_core::kubernetes::kinds::{CRD_GROUP, CRD_KIND, is_built_in};
use trueup_core::kubernetes::object::{GroupKind, Gvk, ObjectKey, Resource};
use trueup_core::model::declaration::Declaration;
use trueup_core::model::kind::Kind;
use trueup_runtime::cluster::{Request, Url};

use super::reader::{AT_ONCE, Reader};
use super::report::Loss;

pub enum Served {
    Yes(Kind),
    No,
    /// Discovery has failed.
    Unseen,
}

pub struct Kinds {
    served: BTreeMap<Gvk, Served>,
    declared_crds: Vec<Crd>,
    cluster_scoped: BTreeSet<GroupKind>,
}

impl Kinds {
    /// Looks up the declared kinds, and in any version those of which the Bundle may have objects.
    pub async fn find(reader: &Reader<'_>, declarations: &[Declaration], stored: &[GroupKind]) -> anyhow::Result<Self> {
        let mut wanted: BTreeSet<Gvk> = declarations.iter().map(Declaration::gvk).collect();
        wanted.extend(stored.iter().map(GroupKind::in_any_version));
        let lookups = stream::iter(wanted).map(async |gvk| anyhow::Ok((gvk.clone(), look_up(reader, &gvk).await?)));
        let served: BTreeMap<Gvk, Served> = lookups.buffer_unordered(AT_ONCE).try_collect().await?;

        // The server names what is wrong with a CRD that cannot be parsed.
        let crds = declarations.iter().filter(|declaration| is_crd(&declaration.key));
        let declared_crds: Vec<Crd> = crds.filter_map(|crd| Crd::from_slice(&crd.body.0).ok()).collect();

        let mut cluster_scoped = BTreeSet::new();
        for (gvk, served) in &served {
            if matches!(served, Served::Yes(kind) if !kind.resource.namespaced) {
                cluster_scoped.insert(gvk.group_kind());
            }
        }
        for crd in declared_crds.iter().filter(|crd| !crd.namespaced) {
            cluster_scoped.insert(GroupKind { group: crd.group.clone(), kind: crd.kind.clone() });
        }
        Ok(Self { served, declared_crds, cluster_scoped })
    }

    pub fn served(&self, gvk: &Gvk) -> &Served {
        self.served.get(gvk).unwrap_or(&Served::No)
    }

    /// A kind as a CRD of the input defines it.
    pub fn declared(&self, gvk: &Gvk) -> Option<&Arc<Version>> {
        let crd = self.declared_crds.iter().find(|crd| crd.group == gvk.group && crd.kind == gvk.kind)?;
        crd.version(&gvk.version)
    }

    pub fn is_cluster_scoped(&self, gvk: &Gvk) -> bool {
        self.cluster_scoped.contains(&gvk.group_kind())
    }
}

pub fn is_crd(key: &ObjectKey) -> bool {
    key.group == CRD_GROUP && key.kind == CRD_KIND
}

pub fn describe(gvk: &Gvk) -> String {
    if gvk.group.is_empty() { format!("the kind {}", gvk.kind) } else { format!("the kind {}.{}", gvk.kind, gvk.group) }
}

async fn look_up(reader: &Reader<'_>, gvk: &Gvk) -> anyhow::Result<Served> {
    let resource = match reader.seen(reader.cluster.discover(gvk).await, Loss::Objects, describe(gvk))? {
        Some(Some(resource)) => resource,
        Some(None) => return Ok(Served::No),
        None => return Ok(Served::Unseen),
    };
    // A kind in any version is only listed, which needs no schema.
    let crd = if gvk.version.is_empty() { None } else { read_crd(reader, &resource).await? };
    Ok(Served::Yes(Kind { resource, crd }))
}

async fn read_crd(reader: &Reader<'_>, resource: &Resource) -> anyhow::Result<Option<Arc<Version>>> {
    let group = &resource.gvk.group;
    if is_built_in(group) {
        return Ok(None);
    }
    let name = format!("{}.{group}", resource.plural);
    let what = format!("the CRD {name}");
    let reply = reader.cluster.send(Request::get(Url::crds().join(&name))).await;
    // An aggregated kind has none.
    if reply.as_ref().is_err_and(|error| error.code() == Some(404)) {
        return Ok(None);
    }
    // A tenant seldom may read CRDs, and would never get a clean answer if that counted as doubt.
    let is_forbidden = reply.as_ref().is_err_and(|error| error.code() == Some(403));
    let loss = if is_forbidden { Loss::Explanation } else { Loss::Certainty };
    let Some(json) = reader.seen(reply, loss, &what)? else { return Ok(None) };
    match Crd::from_slice(&json) {
        Ok(crd) => Ok(crd.version(&resource.gvk.version).cloned()),
        Err(error) => {
            reader.missed(Loss::Certainty, what, error);
            Ok(None)
        }
    }
}
