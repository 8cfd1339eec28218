//! Reads and writes one Bundle.

use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use serde_json::{Value, json};
use trueup_core::bundle::{API_VERSION, KIND, TRACE};
use trueup_core::kubernetes::object::Document;
use trueup_core::model::bundle_id::BundleId;
use trueup_runtime::cluster::{Cluster, Error, Item, Request, Url, Watch, explain_bundle_error};
use trueup_runtime::telemetry::TraceContext;

use crate::MANAGER;
use crate::bundle::{Bundle, UNREADABLE};

/// How often a write is tried while others keep changing the Bundle.
const MOST_ATTEMPTS: usize = 50;

/// The name of a Bundle that may or may not exist, and the credentials with which it is reached.
#[derive(Clone)]
pub struct Handle {
    pub cluster: Cluster,
    pub namespace: String,
    pub name: String,
}

/// A Bundle just before and just after a write.
pub(crate) struct Written {
    pub before: Option<Bundle>,
    pub after: Bundle,
}

/// The failure of a request for a Bundle, with the way out.
#[derive(Debug)]
struct Explained(Error);

impl std::fmt::Display for Explained {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&explain_bundle_error(&self.0))
    }
}

/// What the cluster has answered, if that is the cause of an error of this crate.
pub fn cluster_error(error: &anyhow::Error) -> Option<&Error> {
    error.downcast_ref::<Explained>().map(|explained| &explained.0).or_else(|| error.downcast_ref())
}

/// A merge patch of a Bundle, but for a `source`, which is set as it is: a null among a chart's values has a meaning.
pub(crate) struct Change {
    pub spec: Value,
    pub annotations: Value,
}

impl From<Value> for Change {
    fn from(spec: Value) -> Self {
        Self { spec, annotations: json!({}) }
    }
}

impl std::fmt::Display for Handle {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

impl Handle {
    /// Fails unless the API server would accept `name` for a Bundle.
    pub fn check_name(name: &str) -> anyhow::Result<()> {
        let is_label = |label: &str| {
            !label.is_empty()
                && label.trim_matches('-') == label
                && label.bytes().all(|c| matches!(c, b'a'..=b'z' | b'0'..=b'9' | b'-'))
        };
        ensure!(
            name.len() <= 253 && name.split('.').all(is_label),
            "{name:?} cannot name a Bundle; use lower-case letters, digits, - and ."
        );
        Ok(())
    }

    /// Its uid is empty if the Bundle does not exist yet.
    pub(crate) fn id(&self, bundle: Option<&Bundle>) -> BundleId {
        let uid = bundle.map(|bundle| bundle.metadata.uid.clone()).unwrap_or_default();
        BundleId { namespace: self.namespace.clone(), name: self.name.clone(), uid }
    }

    pub(crate) fn url(&self) -> Url {
        Url::bundles(&self.namespace).join(&self.name)
    }

    pub fn watch(&self) -> Watch {
        Watch::new(&self.cluster, Url::bundles(&self.namespace)).only_named(&self.name)
    }

    pub async fn find(&self) -> anyhow::Result<Option<Bundle>> {
        match self.cluster.send(Request::get(self.url())).await {
            Ok(json) => Bundle::read(&Item::new(json).context(UNREADABLE)?).map(Some),
            // Without the CRD the answer is 404 too, but names no object.
            Err(Error::Status { code: 404, status }) if status["details"]["name"] == self.name => Ok(None),
            Err(error) => bail!(Explained(error)),
        }
    }

    pub async fn get(&self) -> anyhow::Result<Bundle> {
        self.find().await?.with_context(|| self.not_found())
    }

    pub(crate) fn not_found(&self) -> String {
        format!("there is no Bundle {self}; `trueup status -A` lists them")
    }

    /// Patches the spec, or creates the Bundle. `patch` gets the Bundle as it is, and again after each conflict.
    pub(crate) async fn write(
        &self,
        patch: impl Fn(Option<&Bundle>) -> anyhow::Result<Change>,
    ) -> anyhow::Result<Written> {
        for _ in 0..MOST_ATTEMPTS {
            let before = self.find().await?;
            let request = self.write_request(before.as_ref(), patch(before.as_ref())?).manager(MANAGER);
            if let Some(after) = self.send_write(before.as_ref(), request).await? {
                return Ok(Written { before, after });
            }
            let pause = Duration::from_millis(rand::random_range(0..100));
            tokio::time::sleep(pause).await;
        }
        bail!("the Bundle {self} keeps being changed by somebody else; try again")
    }

    /// Patches the spec of a Bundle that must exist.
    pub(crate) async fn update(&self, patch: impl Fn(&Bundle) -> anyhow::Result<Value>) -> anyhow::Result<Bundle> {
        let written = self.write(|bundle| patch(bundle.with_context(|| self.not_found())?).map(Change::from)).await?;
        Ok(written.after)
    }

    /// Fails if the server would refuse this write for another reason than a conflict.
    pub(crate) async fn dry_run(&self, seen: Option<&Bundle>, patch: Change) -> anyhow::Result<()> {
        self.send_write(seen, self.write_request(seen, patch).manager(MANAGER).dry_run()).await?;
        Ok(())
    }

    /// A merge patch of the Bundle if it is still as `seen`, or a create if there was none.
    pub(crate) fn write_request(&self, seen: Option<&Bundle>, Change { spec, annotations }: Change) -> Request {
        let mut metadata = match seen {
            Some(seen) => json!({"resourceVersion": seen.metadata.resource_version}),
            None => json!({"name": self.name}),
        };
        metadata["annotations"] = annotations;
        if let Some(traceparent) = TraceContext::current().traceparent()
            && spec != json!({})
        {
            // The generation keeps a later change by other means out of this trace.
            let generation = seen.map_or(1, |seen| seen.metadata.generation + 1);
            metadata["annotations"][TRACE] = format!("{generation} {traceparent}").into();
        }
        let body = json!({"apiVersion": API_VERSION, "kind": KIND, "metadata": metadata, "spec": spec});
        let source = &body["spec"]["source"];
        if seen.is_some() && source.is_null() {
            return Request::merge_patch(self.url(), &body);
        }
        let mut whole = seen.map(Bundle::stored).unwrap_or_default();
        json_patch::merge(&mut whole, &body);
        if !source.is_null() {
            whole["spec"]["source"] = source.clone();
        }
        if seen.is_none() {
            return Request::create(Url::bundles(&self.namespace), Document::new(&whole));
        }
        let paths = ["/metadata/resourceVersion", "/metadata/annotations", "/spec"];
        let operations = paths.map(|path| json!({"op": "add", "path": path, "value": whole.pointer(path)}));
        Request::json_patch(self.url(), Document::new(&operations))
    }

    /// Returns nothing if somebody else has created, changed or deleted the Bundle since it was `seen`.
    pub(crate) async fn send_write(&self, seen: Option<&Bundle>, request: Request) -> anyhow::Result<Option<Bundle>> {
        match self.cluster.send(request).await {
            Ok(json) => Bundle::read(&Item::new(json).context(UNREADABLE)?).map(Some),
            Err(error) if error.code() == Some(409) => Ok(None),
            Err(Error::Status { code: 404, status }) if status["details"]["kind"] == "namespaces" => bail!(
                "there is no namespace {0}; `trueup grant -n {0}` creates it, with the ServiceAccount that its Bundles need",
                self.namespace
            ),
            Err(error) if error.code() == Some(404) && seen.is_some() => Ok(None),
            Err(error) => Err(anyhow!(Explained(error)).context(format!("cannot write the Bundle {self}"))),
        }
    }
}
