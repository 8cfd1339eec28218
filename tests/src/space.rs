//! One namespace of a test, and what can be expected there.

use std::cell::RefCell;
use std::collections::HashMap;
use std::path::PathBuf;

use anyhow::{Context, ensure};
use serde_json::{Value, json};
use trueup_core::bundle::REFRESH;
use trueup_core::diff::Path;
use trueup_core::kubernetes::object::{Document, Resource, as_map};
use trueup_runtime::cluster::{Cluster, Request, Url};
use trueup_sandbox::{ControlPlane, tool};

use crate::churn::insist;
use crate::{Audit, Run, binary, eventually};

pub struct Space {
    pub namespace: String,
    pub cluster: Cluster,
    kubeconfig: PathBuf,
    audit_log: PathBuf,
    resources: RefCell<HashMap<String, Resource>>,
}

impl Space {
    pub fn new(namespace: &str, cluster: &Cluster, control_plane: &ControlPlane) -> Self {
        Self {
            namespace: namespace.into(),
            cluster: cluster.clone(),
            kubeconfig: control_plane.kubeconfig.clone(),
            audit_log: control_plane.audit_log.clone(),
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

    /// Where the cluster serves a kind, if it does.
    pub async fn resource(&self, kind: &str) -> anyhow::Result<Option<Resource>> {
        if let Some(known) = self.resources.borrow().get(kind) {
            return Ok(Some(known.clone()));
        }
        let Some(resource) = self.cluster.resolve(kind).await? else { return Ok(None) };
        // A custom kind may change its versions.
        if !kind.ends_with(".example.com") {
            self.resources.borrow_mut().insert(kind.into(), resource.clone());
        }
        Ok(Some(resource))
    }

    /// The URL of `kind/name`, if the cluster has that kind.
    pub async fn url(&self, object: &str) -> anyhow::Result<Option<Url>> {
        let (kind, name) = object.split_once('/').context("an object is named as kind/name")?;
        let resource = self.resource(kind).await?;
        Ok(resource.map(|resource| Url::of(&resource, &self.namespace).join(name)))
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

    /// Waits until an object is gone. Its kind must be served, so that a misspelt one does not pass.
    pub async fn lacks(&self, object: &str) -> anyhow::Result<()> {
        let url = self.url(object).await?.with_context(|| format!("the server does not serve the kind of {object}"))?;
        eventually(async || {
            ensure!(self.cluster.find(url.clone()).await?.is_none(), "{object} still exists");
            Ok(())
        })
        .await
    }

    /// Changes an object by a merge patch, as somebody else.
    pub async fn edit(&self, object: &str, patch: Value) -> anyhow::Result<()> {
        let url = self.url(object).await?.context("the cluster has no such kind")?;
        self.cluster.send(Request::merge_patch(url, &patch).manager("meddler")).await?;
        Ok(())
    }

    /// Changes one of [`crate::config_maps`], as somebody else.
    pub async fn spoil(&self, number: usize) -> anyhow::Result<()> {
        self.edit(&format!("configmap/map-{number}"), json!({"data": {"value": "wrong"}})).await
    }

    /// Waits until one of those is as declared.
    pub async fn is_right(&self, number: usize) -> anyhow::Result<()> {
        self.has(&format!("configmap/map-{number}"), "/data/value", "right").await
    }

    pub async fn repairs(&self, number: usize) -> anyhow::Result<()> {
        self.spoil(number).await?;
        self.is_right(number).await
    }

    /// Waits until a Bundle is not Ready, for a cause in which there is this text.
    pub async fn is_not_ready(&self, bundle: &str, cause: &str) -> anyhow::Result<()> {
        eventually(async || {
            let status = self.status(bundle).await?;
            let conditions = &status["conditions"];
            ensure!(reason(&status, "Ready") != "Ready" && conditions.to_string().contains(cause), "{conditions}");
            Ok(())
        })
        .await
    }

    /// Writes a Bundle that lists its objects inline.
    pub async fn declare(&self, bundle: &str, objects: &Value, options: &Value) -> anyhow::Result<()> {
        let mut spec = options.clone();
        as_map(&mut spec).insert("resources".into(), objects.clone());
        let declared =
            json!({"apiVersion": "trueup.dev/v1alpha1", "kind": "Bundle", "metadata": {"name": bundle}, "spec": spec});
        let request =
            Request::apply(Url::bundles(&self.namespace).join(bundle), Document::new(&declared)).manager("kubectl");
        self.cluster.send(request).await?;
        Ok(())
    }

    /// The garbage collector looks for new kinds only now and then, and does nothing for Bundles until it has found them.
    pub async fn await_garbage_collector(&self) -> anyhow::Result<()> {
        self.declare("probe", &json!([]), &json!({})).await?;
        self.kubectl("delete bundle probe --cascade=orphan --timeout=60s").ok().await?;
        Ok(())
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

    /// Waits until the services that are running now have looked at all of a Bundle.
    pub async fn confirmed(&self, bundle: &str) -> anyhow::Result<()> {
        confirmed(&self.cluster, Url::bundles(&self.namespace).join(bundle)).await
    }

    /// Waits until no request is made for the namespace any more.
    pub async fn comes_to_rest(&self) -> anyhow::Result<()> {
        eventually(async || Audit::from_now(&self.audit_log)?.expect_none(|call| call.concerns(&self.namespace)).await)
            .await
    }

    /// Expects that the Bundle is in sync, and that no request is made for the namespace any more.
    pub async fn quiet(&self, bundle: &str) -> anyhow::Result<()> {
        self.reports(bundle, "Synced", "InSync").await?;
        // The status may still be on its way, but from here on no object is written.
        let mut audit = Audit::from_now(&self.audit_log)?;
        self.comes_to_rest().await?;
        let writes: Vec<_> =
            audit.calls()?.iter().filter(|call| call.concerns(&self.namespace) && call.is_object_write()).collect();
        ensure!(writes.is_empty(), "objects in sync are still being written: {writes:#?}");
        Ok(())
    }
}

pub(crate) async fn confirmed(cluster: &Cluster, bundle: Url) -> anyhow::Result<()> {
    let value = rand::random::<u64>().to_string();
    let patch = json!({"metadata": {"annotations": {REFRESH: value}}});
    insist(cluster, Request::merge_patch(bundle.clone(), &patch)).await?;
    eventually(async || {
        let status = cluster.json(Request::get(bundle.clone())).await?["status"].take();
        ensure!(status["refreshed"] == value, "no service has confirmed the status: {status}");
        Ok(())
    })
    .await
}

pub(crate) fn reason<'a>(status: &'a Value, condition: &str) -> &'a str {
    Path::parse(&format!("/conditions/type={condition}/reason")).get(status).and_then(Value::as_str).unwrap_or_default()
}
