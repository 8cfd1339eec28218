//! Tries writes by dry run, as a Bundle's ServiceAccount where the user may impersonate that.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

use anyhow::Context;
use serde_json::json;
use trueup_core::bundle::MANAGER;
use trueup_core::kubernetes::api_error::{ApiError, Category};
use trueup_core::kubernetes::kinds;
use trueup_core::kubernetes::object::{Document, ObjectKey, Resource};
use trueup_core::model::live::Live;
use trueup_runtime::cluster::{Cluster, Error, Request, Url};

use super::reader::{normalized, object_url};
use crate::Warning;

/// What the server would store, or why it refuses.
pub type Reply = Result<Live, ApiError>;

pub struct DryRuns<'a> {
    cluster: &'a Cluster,
    namespace: String,
    account: String,
    /// Why the user cannot impersonate the ServiceAccount.
    impersonation_error: Option<Error>,
    /// The objects that the ServiceAccount may not write.
    forbidden: RefCell<BTreeSet<ObjectKey>>,
    /// What the server has warned of, each with the objects that it concerns.
    server_warnings: RefCell<BTreeMap<String, BTreeSet<ObjectKey>>>,
}

impl<'a> DryRuns<'a> {
    pub async fn new(cluster: &'a Cluster, namespace: &str, account: &str) -> anyhow::Result<Self> {
        // Anyone may read the version, so a 403 is about the impersonation.
        let probe = Request::get(Url::root("version")).as_account(namespace, account);
        let impersonation_error = match cluster.send(probe).await {
            Err(error @ Error::Unreachable { .. }) => return Err(error.into()),
            reply => reply.err().filter(|error| error.code() == Some(403)),
        };
        Ok(Self {
            cluster,
            namespace: namespace.into(),
            account: account.into(),
            impersonation_error,
            forbidden: RefCell::default(),
            server_warnings: RefCell::default(),
        })
    }

    pub fn is_forbidden(&self, key: &ObjectKey) -> bool {
        self.forbidden.borrow().contains(key)
    }

    pub fn warnings(&self) -> Vec<Warning> {
        let from_server = self.server_warnings.take().into_iter();
        let mut warnings: Vec<Warning> =
            from_server.map(|(text, objects)| Warning::FromServer { text, objects: Vec::from_iter(objects) }).collect();
        let objects: Vec<_> = self.forbidden.take().into_iter().collect();
        if !objects.is_empty() {
            warnings.push(Warning::Forbidden {
                namespace: self.namespace.clone(),
                account: self.account.clone(),
                objects,
            });
        }
        warnings
    }

    /// Tries an apply, a patch or a create. What the ServiceAccount may not write is tried as the user.
    pub async fn send(&self, request: Request, key: &ObjectKey, resource: &Resource) -> anyhow::Result<Reply> {
        if self.impersonation_error.is_none() {
            let impersonating = request.clone().as_account(&self.namespace, &self.account);
            let reply = self.dry_run(impersonating, key, resource).await?;
            if !reply.as_ref().is_err_and(ApiError::is_rbac_denial) {
                return Ok(reply);
            }
            self.forbidden.borrow_mut().insert(key.clone());
        }
        self.dry_run(request, key, resource).await
    }

    /// Whether the ServiceAccount may write an object, asked as the differ asks it.
    pub async fn may_write(&self, key: &ObjectKey, resource: &Resource) -> Result<bool, Error> {
        if let Some(error) = &self.impersonation_error {
            return Err(error.clone());
        }
        let request = Request::json_patch(object_url(key, resource), Document::new(&json!([])));
        let request = request.manager(MANAGER).dry_run().as_account(&self.namespace, &self.account);
        let Err(error) = self.cluster.send(request).await else { return Ok(true) };
        match error.to_api_error(true).category {
            Category::Forbidden => Ok(false),
            Category::Unavailable => Err(error),
            _ => Ok(true),
        }
    }

    async fn dry_run(&self, request: Request, key: &ObjectKey, resource: &Resource) -> anyhow::Result<Reply> {
        match self.cluster.write(request.manager(MANAGER).dry_run()).await {
            Ok(reply) => {
                // A webhook's warning may quote a value.
                if !kinds::is_confidential(key) {
                    for text in reply.warnings {
                        self.server_warnings.borrow_mut().entry(text).or_default().insert(key.clone());
                    }
                }
                let stored = serde_json::from_slice(&reply.body);
                Ok(Ok(normalized(
                    stored.with_context(|| format!("the server's reply for {key} cannot be read"))?,
                    resource,
                )))
            }
            Err(error @ Error::Unreachable { .. }) => Err(error.into()),
            Err(error) => Ok(Err(error.to_api_error(kinds::is_confidential(key)))),
        }
    }
}
