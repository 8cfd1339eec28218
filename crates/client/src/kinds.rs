//! Works out which kind a person means by a word such as `deploy`, `kilns` or `Service.serving.knative.dev`.

use std::collections::BTreeSet;

use anyhow::Context;
use serde::Deserialize;
use trueup_core::kubernetes::kinds::{CRD_GROUP, CRD_KIND, is_named};
use trueup_core::kubernetes::object::{Document, GroupKind, Gvk, Resource};
use trueup_runtime::cluster::Cluster;

/// The names of kinds, as the cluster and a set of declared objects define them.
pub struct KindNames<'a> {
    cluster: &'a Cluster,
    declared: BTreeSet<GroupKind>,
    crds: Vec<CrdSpec>,
}

#[derive(Deserialize)]
struct CrdSpec {
    group: String,
    names: CrdNames,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct CrdNames {
    kind: String,
    plural: String,
    singular: Option<String>,
    short_names: Option<Vec<String>>,
}

impl<'a> KindNames<'a> {
    pub fn new(cluster: &'a Cluster, objects: &[Document]) -> Self {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Head {
            api_version: String,
            kind: String,
        }
        #[derive(Deserialize)]
        struct Crd {
            spec: CrdSpec,
        }
        let mut names = Self { cluster, declared: BTreeSet::new(), crds: Vec::new() };
        for object in objects {
            let Ok(Head { api_version, kind }) = serde_json::from_slice(&object.0) else { continue };
            let kind = Gvk::new(&api_version, &kind).group_kind();
            if kind.group == CRD_GROUP
                && kind.kind == CRD_KIND
                && let Ok(Crd { spec }) = serde_json::from_slice(&object.0)
            {
                names.crds.push(spec);
            }
            names.declared.insert(kind);
        }
        names
    }

    /// The name under which a Bundle's options hold the kind. A word that names no kind stays as it is.
    pub async fn stored_name(&self, word: &str) -> anyhow::Result<String> {
        if let Some(kind) = self.declared.iter().find(|kind| is_named(word, &kind.group, &kind.kind)) {
            return Ok(name_like(word, kind));
        }
        let kind = match self.crds.iter().find(|crd| crd.is_meant_by(word)) {
            Some(crd) => GroupKind { group: crd.group.clone(), kind: crd.names.kind.clone() },
            None => match resolve(self.cluster, word).await? {
                Some(resource) => resource.gvk.group_kind(),
                None => return Ok(word.into()),
            },
        };
        // A short name is of one group, and the bare kind would name the namesake in another too.
        let has_namesake = self.declared.iter().any(|other| other.kind == kind.kind && other.group != kind.group);
        Ok(if has_namesake { qualified(&kind) } else { name_like(word, &kind) })
    }
}

impl CrdSpec {
    fn is_meant_by(&self, word: &str) -> bool {
        let CrdNames { kind, plural, singular, short_names } = &self.names;
        let mut names = [kind, plural].into_iter().chain(singular).chain(short_names.iter().flatten());
        names.any(|name| is_named(word, &self.group, name))
    }
}

/// The resource that kubectl takes `NAME`, `NAME.GROUP` or `NAME.VERSION.GROUP` for. The core group is empty.
pub(crate) async fn resolve(cluster: &Cluster, word: &str) -> anyhow::Result<Option<Resource>> {
    let failed = || format!("cannot ask the cluster which kind {word} is");
    let Some((name, qualifier)) = word.split_once('.') else {
        return cluster.resolve(word).await.with_context(failed);
    };
    let after_version = qualifier.split_once('.').map_or("", |(_, group)| group);
    for group in [qualifier, after_version] {
        let asked = if group.is_empty() { name.into() } else { format!("{name}.{}", group.to_ascii_lowercase()) };
        if let Some(resource) = cluster.resolve(&asked).await.with_context(failed)?
            && is_named(word, &resource.gvk.group, name)
        {
            return Ok(Some(resource));
        }
    }
    Ok(None)
}

/// The name of a kind, with its group if `word` has one.
pub(crate) fn name_like(word: &str, kind: &GroupKind) -> String {
    if word.contains('.') { qualified(kind) } else { kind.kind.clone() }
}

fn qualified(kind: &GroupKind) -> String {
    format!("{}.{}", kind.kind, kind.group)
}
