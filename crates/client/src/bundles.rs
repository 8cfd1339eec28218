//! Reads and changes one Bundle.

use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};
use trueup_core::bundle::{self, BundleSpec, BundleStatus, Packed, Revision};
use trueup_core::kubernetes::object::Document;
use trueup_core::model::bundle_id::BundleId;
use trueup_runtime::cluster::{Cluster, Error, Request, Url, Watch, explain_bundle_error};
use trueup_runtime::telemetry::TraceContext;

/// The field manager of what the command line writes.
pub const MANAGER: &str = "trueup-cli";

#[derive(Debug, Clone, Deserialize)]
pub struct Bundle {
    pub metadata: Metadata,
    pub spec: BundleSpec,
    #[serde(default)]
    pub status: BundleStatus,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Metadata {
    pub namespace: String,
    pub name: String,
    pub uid: String,
    pub generation: i64,
    #[serde(default)]
    pub resource_version: String,
    pub creation_timestamp: Timestamp,
    pub deletion_timestamp: Option<Timestamp>,
}

impl Bundle {
    pub fn parse(json: &[u8]) -> anyhow::Result<Self> {
        serde_json::from_slice(json)
            .context("a Bundle cannot be read; look at it with `kubectl get bundles.trueup.dev`")
    }

    pub fn id(&self) -> BundleId {
        let Metadata { namespace, name, uid, .. } = self.metadata.clone();
        BundleId { namespace, name, uid }
    }

    pub fn revision(&self) -> Option<&Revision> {
        self.spec.packed.as_ref().map(|packed| &packed.current)
    }

    /// Whether the status describes the spec as it is now.
    pub fn is_observed(&self) -> bool {
        self.status.observed_generation == self.metadata.generation
    }

    /// What `-o json` prints. It leaves out the content, which may hold Secrets.
    pub fn summary(&self) -> Value {
        let Metadata { namespace, name, generation, .. } = &self.metadata;
        let revision = self.revision().map(|current| current.revision);
        json!({"namespace": namespace, "name": name, "generation": generation, "revision": revision, "options": self.spec.options, "status": self.status})
    }
}

/// The place of a Bundle that may or may not exist.
#[derive(Clone)]
pub struct Handle {
    pub cluster: Cluster,
    pub namespace: String,
    pub name: String,
}

impl std::fmt::Display for Handle {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

impl Handle {
    pub fn url(&self) -> Url {
        Url::bundles(&self.namespace).join(&self.name)
    }

    pub fn watch(&self) -> Watch {
        Watch::new(&self.cluster, Url::bundles(&self.namespace)).only_named(&self.name)
    }

    pub async fn find(&self) -> anyhow::Result<Option<Bundle>> {
        match self.cluster.send(Request::get(self.url())).await {
            Ok(json) => Bundle::parse(&json).map(Some),
            // Without the CRD the answer is 404 too, but names no object.
            Err(Error::Status { code: 404, status }) if status["details"]["name"] == self.name => Ok(None),
            Err(error) => bail!(explain_bundle_error(&error)),
        }
    }

    pub async fn get(&self) -> anyhow::Result<Bundle> {
        self.find().await?.with_context(|| format!("there is no Bundle {self}; `trueup status -A` lists them"))
    }

    /// Sets fields of the spec if the Bundle is still as `seen`, or creates it if there was none. Returns nothing if
    /// somebody else was faster.
    pub async fn try_write(
        &self,
        seen: Option<&Bundle>,
        spec: &Value,
        dry_run: bool,
    ) -> anyhow::Result<Option<Bundle>> {
        let mut metadata =
            seen.map_or(json!({"name": self.name}), |seen| json!({"resourceVersion": seen.metadata.resource_version}));
        if let Some(traceparent) = TraceContext::current().traceparent() {
            // The generation keeps a later change by other means out of this trace.
            let generation = seen.map_or(1, |seen| seen.metadata.generation + 1);
            metadata["annotations"] = json!({bundle::TRACE: format!("{generation} {traceparent}")});
        }
        let written =
            json!({"apiVersion": bundle::API_VERSION, "kind": bundle::KIND, "metadata": metadata, "spec": spec});
        let request = match seen {
            Some(_) => Request::merge_patch(self.url(), &written),
            None => Request::create(Url::bundles(&self.namespace), Document::new(&written)),
        };
        match self.cluster.send(if dry_run { request.dry_run() } else { request }.manager(MANAGER)).await {
            Ok(json) => Bundle::parse(&json).map(Some),
            Err(error) if error.code() == Some(409) => Ok(None),
            Err(Error::Status { code: 404, status }) if status["details"]["kind"] == "namespaces" => {
                bail!(
                    "there is no namespace {0}; `trueup grant -n {0}` makes it, along with the account that its Bundles need",
                    self.namespace
                )
            }
            Err(error) if error.code() == Some(404) && seen.is_some() => Ok(None),
            Err(error) => Err(anyhow!(explain_bundle_error(&error)).context(format!("cannot write the Bundle {self}"))),
        }
    }

    /// Sets the fields that `change` makes of the Bundle as it is at that moment. Returns it before and after.
    pub async fn write(
        &self,
        change: impl AsyncFn(Option<&Bundle>) -> anyhow::Result<Value>,
    ) -> anyhow::Result<(Option<Bundle>, Bundle)> {
        for _ in 0..50 {
            let seen = self.find().await?;
            if let Some(written) = self.try_write(seen.as_ref(), &change(seen.as_ref()).await?, false).await? {
                return Ok((seen, written));
            }
            tokio::time::sleep(Duration::from_millis(rand::random_range(0..100))).await;
        }
        bail!("the Bundle {self} keeps being changed by somebody else; try again")
    }

    /// The same for a Bundle that must exist.
    pub async fn update(&self, change: impl Fn(&Bundle) -> anyhow::Result<Value>) -> anyhow::Result<Bundle> {
        let missing = || format!("there is no Bundle {self}; `trueup status -A` lists them");
        Ok(self.write(async |seen| change(seen.with_context(missing)?)).await?.1)
    }

    /// What the Bundle declares, or why that cannot be read.
    pub async fn content(&self, bundle: &Bundle) -> anyhow::Result<Result<Vec<Document>, String>> {
        match bundle.revision() {
            Some(revision) => self.read(revision).await,
            None => Ok(Ok(bundle.spec.resources.iter().flatten().map(Document::new).collect())),
        }
    }

    pub async fn read(&self, revision: &Revision) -> anyhow::Result<Result<Vec<Document>, String>> {
        let read = self.cluster.read_revision(&self.namespace, &self.name, revision).await;
        read.with_context(|| format!("cannot read revision {} of {self}, which is kept in Secrets", revision.revision))
    }
}

/// The fields of a merge patch that make `packed` the Bundle's content.
pub fn packed_spec(packed: &Packed) -> Value {
    let mut spec = json!({"resources": null, "packed": packed});
    // A merge would keep these from the last revision.
    spec["packed"]["restores"] = json!(packed.current.restores);
    spec["packed"]["earlier"] = json!(packed.earlier);
    spec
}
