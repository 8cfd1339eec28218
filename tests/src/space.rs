//! One namespace of a test, and what can be expected there.

use std::cell::RefCell;
use std::collections::HashMap;
use std::path::PathBuf;

use anyhow::{Context, ensure};
use serde_json::{Value, json};
use trueup_core::diff::Path;
use trueup_core::kubernetes::object::{Document, Resource, as_map};
use trueup_runtime::cluster::{Cluster, Request, Url};
use trueup_sandbox::{ControlPlane, tool};

use crate::{Audit, Run, binary, eventually};

pub struct Space {
    pub namespace: String,
    pub cluster: Cluster,
    kubeconfig: PathBuf,
    audit_log: PathBuf,
    resources: RefCell<HashMap<String, Resource>>,
}

impl Space {
    pub(crate) fn new(namespace: &str, cluster: &Cluster, control_plane: &ControlPlane) -> Self {
        let (kubeconfig, audit_log) = (control_plane.kubeconfig.clone(), control_plane.audit_log.clone());
        Self {
            namespace: namespace.into(),
            cluster: cluster.clone(),
            kubeconfig,
            audit_log,
            resources: RefCell::default(),
        }
    }

    pub fn trueup(&self, arguments: &str) -> Run {
        Run::new(
            binary("trueup").expect("trueup is built"),
            &self.kubeconfig,
            &format!("-n {} {arguments}", self.namespace),
        )
    }

    pub fn kubectl(&self, arguments: &str) -> Run {
        Run::new(
            tool("kubectl").expect("kubectl is installed"),
            &self.kubeconfig,
            &format!("-n {} {arguments}", self.namespace),
        )
    }

    /// The URL of `kind/name`, if the cluster has that kind.
    pub async fn url(&self, object: &str) -> anyhow::Result<Option<Url>> {
        let (kind, name) = object.split_once('/').context("an object is named as kind/name")?;
        let known = self.resources.borrow().get(kind).cloned();
        let Some(resource) = (if known.is_some() { known } else { self.cluster.resolve(kind).await? }) else {
            return Ok(None);
        };
        // A custom kind may change its versions.
        if !kind.ends_with(".example.com") {
            self.resources.borrow_mut().insert(kind.into(), resource.clone());
        }
        Ok(Some(Url::of(&resource, &self.namespace).join(name)))
    }

    pub async fn find(&self, object: &str) -> anyhow::Result<Option<Value>> {
        let Some(url) = self.url(object).await? else { return Ok(None) };
        Ok(self.cluster.find(url).await?)
    }

    pub async fn get(&self, object: &str) -> anyhow::Result<Value> {
        self.find(object).await?.with_context(|| format!("{object} does not exist"))
    }

    pub async fn field(&self, object: &str, pointer: &str) -> anyhow::Result<Option<Value>> {
        Ok(Path::parse(pointer).get(&self.get(object).await?).cloned())
    }

    /// Waits until a field has a value.
    pub async fn has(&self, object: &str, pointer: &str, wanted: impl Into<Value>) -> anyhow::Result<()> {
        let wanted = Some(wanted.into());
        eventually(async || {
            let found = self.field(object, pointer).await?;
            ensure!(found == wanted, "{object} {pointer} should be {}, and is {}", json!(wanted), json!(found));
            Ok(())
        })
        .await
    }

    pub async fn lacks(&self, object: &str) -> anyhow::Result<()> {
        eventually(async || {
            self.find(object).await?.is_none().then_some(()).with_context(|| format!("{object} still exists"))
        })
        .await
    }

    /// Changes an object by a merge patch, as somebody else.
    pub async fn edit(&self, object: &str, patch: Value) -> anyhow::Result<()> {
        let url = self.url(object).await?.context("the cluster has no such kind")?;
        Ok(self.cluster.send(Request::merge_patch(url, &patch).manager("meddler")).await.map(drop)?)
    }

    /// Writes a Bundle that lists its objects inline.
    pub async fn declare(&self, bundle: &str, objects: &Value, options: &Value) -> anyhow::Result<()> {
        let mut spec = options.clone();
        as_map(&mut spec).insert("resources".into(), objects.clone());
        let declared =
            json!({"apiVersion": "trueup.dev/v1alpha1", "kind": "Bundle", "metadata": {"name": bundle}, "spec": spec});
        let request =
            Request::apply(Url::bundles(&self.namespace).join(bundle), Document::new(&declared)).manager("kubectl");
        Ok(self.cluster.send(request).await.map(drop)?)
    }

    /// The status of a Bundle, if it describes the current spec.
    pub async fn status(&self, bundle: &str) -> anyhow::Result<Value> {
        let mut bundle = self.get(&format!("bundles.trueup.dev/{bundle}")).await?;
        ensure!(
            bundle["status"]["observedGeneration"] == bundle["metadata"]["generation"],
            "the status has not caught up: {}",
            bundle["status"]
        );
        Ok(bundle["status"].take())
    }

    /// Waits until a condition has a reason, and returns the status.
    pub async fn reports(&self, bundle: &str, condition: &str, wanted: &str) -> anyhow::Result<Value> {
        eventually(async || {
            let status = self.status(bundle).await?;
            ensure!(reason(&status, condition) == wanted, "{condition} should be {wanted}: {}", status["conditions"]);
            Ok(status)
        })
        .await
    }

    /// Expects that the Bundle is in sync, and that no request is made for the namespace any more.
    pub async fn quiet(&self, bundle: &str) -> anyhow::Result<()> {
        self.reports(bundle, "Synced", "InSync").await?;
        // The status may still be on its way, but from here on no object is written.
        let is_object_write =
            |call: &crate::Call| call.concerns(&self.namespace) && call.is_write() && !call.account.is_empty();
        let mut audit = Audit::from_now(&self.audit_log)?;
        eventually(async || Audit::from_now(&self.audit_log)?.expect_none(|call| call.concerns(&self.namespace)).await)
            .await?;
        let writes: Vec<_> = audit.calls()?.iter().filter(|call| is_object_write(call)).collect();
        ensure!(writes.is_empty(), "objects in sync are still being written: {writes:#?}");
        Ok(())
    }
}

pub(crate) fn reason<'a>(status: &'a Value, condition: &str) -> &'a str {
    Path::parse(&format!("/conditions/type={condition}/reason")).get(status).and_then(Value::as_str).unwrap_or_default()
}
