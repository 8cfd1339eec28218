//! Asks the cluster what a preview needs to know, with whatever rights the user has. It writes nothing.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use serde_json::Value;
use trueup_core::bundle::MANAGER;
use trueup_core::crd::Crd;
use trueup_core::kubernetes::api_error::{ApiError, Category};
use trueup_core::kubernetes::kinds;
use trueup_core::kubernetes::object::{Gvk, ObjectKey, Resource};
use trueup_core::model::kind::Kind;
use trueup_core::model::live::{self, Live};
use trueup_runtime::cluster::{Cluster, Item, Request, Url};

use crate::Warning;

pub struct DryRuns<'a> {
    cluster: &'a Cluster,
    namespace: String,
    account: String,
    /// Dry runs are made as the Bundle's account, unless the user may not impersonate it.
    impersonates: Cell<bool>,
    /// The objects that the Bundle's account may not write.
    forbidden: RefCell<BTreeSet<ObjectKey>>,
}

impl<'a> DryRuns<'a> {
    pub fn new(cluster: &'a Cluster, namespace: &str, account: &str) -> Self {
        let (namespace, account) = (namespace.into(), account.into());
        Self { cluster, namespace, account, impersonates: Cell::new(true), forbidden: RefCell::default() }
    }

    pub fn warnings(&self) -> Vec<Warning> {
        let objects: Vec<_> = self.forbidden.take().into_iter().collect();
        if objects.is_empty() {
            return Vec::new();
        }
        vec![Warning::Forbidden { namespace: self.namespace.clone(), account: self.account.clone(), objects }]
    }

    pub async fn send(
        &self,
        request: Request,
        key: &ObjectKey,
        resource: &Resource,
    ) -> anyhow::Result<Result<Live, ApiError>> {
        let request = request.manager(MANAGER).dry_run();
        let send = async |request| match self.cluster.json(request).await {
            Ok(reply) => Ok(Ok(normalized(reply, resource))),
            Err(error) if error.code().is_none() => Err(error),
            Err(error) => Ok(Err(error.refusal(kinds::is_confidential(key)))),
        };
        if self.impersonates.get() {
            match send(request.clone().as_account(&self.namespace, &self.account)).await? {
                Err(refusal) if refusal.message.contains("cannot impersonate") => self.impersonates.set(false),
                Err(refusal) if refusal.category == Category::Forbidden => {
                    self.forbidden.borrow_mut().insert(key.clone());
                }
                reply => return Ok(reply),
            }
        }
        Ok(send(request).await?)
    }
}

pub async fn find_kind(cluster: &Cluster, gvk: &Gvk) -> anyhow::Result<Option<Kind>> {
    let resource = match cluster.discover(gvk).await {
        Err(error) if error.code() == Some(503) => None,
        found => found?,
    };
    let Some(resource) = resource else { return Ok(None) };
    // Without the right to read CRDs, the dry runs still show what the server would store.
    let crd = cluster.send(Request::get(Url::crds().join(&format!("{}.{}", resource.plural, gvk.group)))).await.ok();
    let crd = crd
        .and_then(|json| Crd::from_slice(&json).ok())
        .and_then(|crd| crd.version(&resource.gvk.version).map(Arc::clone));
    Ok(Some(Kind { resource, crd }))
}

/// A collection in all namespaces or, for an account that may not list that, in the given ones.
pub async fn list(
    cluster: &Cluster,
    url: impl Fn(&str) -> Url,
    namespaces: &BTreeSet<&str>,
    metadata_only: bool,
) -> anyhow::Result<Vec<Item>> {
    match cluster.list(url(""), metadata_only).await {
        Err(error) if error.code() == Some(403) => {
            let each = stream::iter(namespaces).then(|namespace| cluster.list(url(namespace), metadata_only));
            Ok(each.try_concat().await?)
        }
        all => Ok(all?),
    }
}

pub fn normalized(mut object: Value, resource: &Resource) -> Live {
    live::normalize(&mut object, &resource.gvk);
    Live::new(object)
}
