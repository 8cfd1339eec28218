//! Makes the Bundle of an import, in Observe mode.

use std::time::Duration;

use anyhow::{Context, bail, ensure};
use serde_json::{Value, json};
use trueup_core::bundle::{DEFAULT_ACCOUNT, Mode, REFRESH, SourceReason};
use trueup_core::import::helm::Payload;
use trueup_core::import::{IMPORTED, Note};
use trueup_core::kubernetes::object::{Document, annotation};
use trueup_runtime::cluster::{Request, Url, explain_bundle_error};

use super::{Import, MANAGER};
use crate::actions::new_refresh;
use crate::input::Collector;
use crate::publish::{self, OptionChanges};
use crate::wait::{self, Failure};
use crate::{Bundle, Handle};

impl Import {
    /// Whether an earlier run has come to its end. It fails if the Bundle's name is taken.
    pub async fn is_done(&self) -> anyhow::Result<bool> {
        Handle::check_name(&self.handle.name)?;
        let Some(bundle) = self.handle.find().await? else { return Ok(false) };
        let is_own = annotation(&bundle.stored(), IMPORTED) == Some(&self.translation.mark());
        ensure!(is_own, "there is a Bundle {} already, which is not imported from it", self.handle);
        ensure!(
            !bundle.metadata.is_deleting,
            "the Bundle {} is being deleted; run this again once it is gone",
            self.handle
        );
        let is_done = bundle.spec.options.mode == Mode::Enforce;
        let has_source = self.translation.spec.as_ref().is_some_and(|spec| spec["source"].is_object());
        ensure!(
            !(is_done && has_source && bundle.spec.source.is_none()),
            "it has been imported with no source; give {} one with `trueup apply`, and read `trueup diff` before that",
            self.handle
        );
        Ok(is_done)
    }

    /// Waits until the Bundle has its objects. If its source gives none, that is noted.
    pub async fn observe(&mut self, timeout: Duration) -> anyhow::Result<()> {
        let Some(spec) = &self.translation.spec else { return Ok(()) };
        let account = spec["serviceAccountName"].as_str().unwrap_or(DEFAULT_ACCOUNT);
        publish::wait_for_service_account(&self.handle, account, Duration::ZERO, |_| {})
            .await
            .map_err(anyhow::Error::msg)?;
        // It may be another Bundle's, and needs no creating.
        if let Some(namespace) = self.translation.created_namespace()
            && matches!(self.handle.cluster.find(Url::namespaces().join(namespace)).await, Ok(Some(_)))
        {
            self.translation.leave_namespace();
        }
        match self.translation.payload.clone() {
            Some(Payload::Manifests(manifests)) => return self.declare(&manifests).await,
            Some(Payload::Values(name, values)) => self.store_values(&name, &values).await?,
            None => {}
        }
        loop {
            let written = self.apply(self.translation.bundle().unwrap_or_default()).await?;
            match wait::wait_for_source(&self.handle, written, timeout, |_, _| {}).await?.failure {
                None => return Ok(()),
                Some(Failure::Source(SourceReason::NotFound, why))
                    if self.translation.is_ref_guessed && why.contains("the repository has no") =>
                {
                    self.translation.guess_again();
                }
                Some(failure) => {
                    let mut why = format!("its Bundle gets nothing from the source: {failure}");
                    if why.contains("only Kubernetes objects") {
                        why += ", so name that file in a .sourceignore";
                    }
                    self.translation.notes.push(Note::blocks(why));
                    return Ok(());
                }
            }
        }
    }

    async fn apply(&self, mut bundle: Value) -> anyhow::Result<Bundle> {
        // An earlier run may have rendered a chart whose lookups have changed since.
        bundle["metadata"]["annotations"][REFRESH] = new_refresh("").into();
        let request = Request::apply(self.handle.url(), Document::new(&bundle)).manager(MANAGER);
        if let Err(error) = self.handle.cluster.send(request).await {
            bail!("cannot write the Bundle {}: {}", self.handle, explain_bundle_error(&error));
        }
        self.handle.get().await
    }

    async fn declare(&self, manifests: &str) -> anyhow::Result<()> {
        let mut collector = Collector::default();
        collector.add_text("the release's manifest", manifests.as_bytes())?;
        let seen = match self.handle.find().await? {
            Some(bundle) => bundle,
            None => {
                let mut empty = self.translation.bundle().unwrap_or_default();
                empty["spec"]["resources"] = json!([]);
                self.apply(empty).await?
            }
        };
        let options = OptionChanges { detach: seen.spec.source.is_some(), ..OptionChanges::default() };
        publish::publish(&self.handle, Some(&seen), &collector.finish().objects, &options, "import helm")
            .await
            .map(drop)
    }

    async fn store_values(&self, name: &str, values: &str) -> anyhow::Result<()> {
        let cluster = &self.handle.cluster;
        let url = Url::secrets(&self.handle.namespace).join(name);
        let mark = self.translation.mark();
        let is_own = cluster.find(url.clone()).await?.is_none_or(|secret| annotation(&secret, IMPORTED) == Some(&mark));
        ensure!(is_own, "the Secret {name} is to hold the release's values, and exists already; rename it");
        let metadata = json!({"name": name, "annotations": {IMPORTED: mark}});
        let secret =
            json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": {"values.yaml": values}});
        let written = cluster.send(Request::apply(url, Document::new(&secret)).manager(MANAGER)).await;
        written
            .map(drop)
            .map_err(|error| anyhow::anyhow!(error.to_api_error(true).message))
            .context("cannot store the release's values")
    }
}
