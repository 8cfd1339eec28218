//! Detaches the other tool, enforces the Bundle, and says how to undo both.

use anyhow::{Context, bail, ensure};
use serde_json::json;
use trueup_core::bundle::Mode;
use trueup_core::import::{detach, helm};
use trueup_runtime::cluster::{Request, Url};

use super::gather::find;
use super::{Import, MANAGER};
use crate::Bundle;

const MOST_ATTEMPTS: usize = 20;

fn command(words: &[&str]) -> String {
    shlex::try_join(words.iter().copied()).unwrap_or_default()
}

impl Import {
    /// Flux goes before its Helm release, or it would install that anew.
    pub async fn detach(&self) -> anyhow::Result<()> {
        let original = &self.translation.original;
        self.detach_original().await.with_context(|| format!("cannot detach the {original}"))?;
        self.hide_release().await.with_context(|| format!("cannot take the records of the {original} from Helm"))
    }

    async fn detach_original(&self) -> anyhow::Result<()> {
        let cluster = &self.handle.cluster;
        for _ in 0..MOST_ATTEMPTS {
            let Some((url, object)) = find(cluster, &self.translation.original).await? else { return Ok(()) };
            match cluster.send(Request::merge_patch(url, &detach::patch(&object)).manager(MANAGER)).await {
                Err(error) if error.code() == Some(409) => {}
                written => return Ok(written.map(drop)?),
            }
        }
        bail!("it keeps changing; run this again")
    }

    /// Helm finds its records by their label `owner`. With another, it can neither upgrade nor uninstall the release.
    async fn hide_release(&self) -> anyhow::Result<()> {
        let Some((namespace, _)) = &self.translation.release else { return Ok(()) };
        let cluster = &self.handle.cluster;
        // The last goes last, so that an interruption never leaves Helm with an old one as the current.
        for record in self.records_of("helm").await? {
            let patch = json!({"metadata": {"labels": {"owner": "trueup"}}});
            cluster.send(Request::merge_patch(Url::secrets(namespace).join(&record), &patch).manager(MANAGER)).await?;
        }
        Ok(())
    }

    /// The names of the release's records that have this `owner`, oldest first.
    async fn records_of(&self, owner: &str) -> anyhow::Result<Vec<String>> {
        let Some((namespace, name)) = &self.translation.release else { return Ok(Vec::new()) };
        let request = Request::get(Url::secrets(namespace)).with("labelSelector", format!("owner={owner},name={name}"));
        let request = request.with("fieldSelector", format!("type={}", helm::RECORD_TYPE)).metadata_list();
        let mut records = Vec::new();
        self.handle.cluster.scan(request, usize::MAX, |record| records.push(record.metadata.name)).await?;
        records.sort_by_key(|name| name.rsplit(".v").next().and_then(|number| number.parse::<u64>().ok()));
        Ok(records)
    }

    /// It fails unless the Bundle still has the revision that was checked.
    pub async fn enforce(&self) -> anyhow::Result<Bundle> {
        let enforce = |bundle: &Bundle| {
            let is_checked = bundle.revision().is_some_and(|current| Some(&current.digest) == self.checked.as_ref());
            ensure!(is_checked, "the source of {} has changed meanwhile; run this again", self.handle);
            Ok(json!({"mode": Mode::Enforce}))
        };
        self.handle.update(enforce).await
    }

    /// The commands that give the objects back, in their order. There are none if nothing has been detached.
    pub async fn way_back(&self) -> anyhow::Result<Vec<String>> {
        let (handle, original) = (&self.handle, &self.translation.original);
        let mut commands = vec![command(&["trueup", "delete", &handle.name, "-n", &handle.namespace, "--orphan"])];
        if let Some((namespace, name)) = &self.translation.release
            && !self.records_of("trueup").await?.is_empty()
        {
            let selector = format!("owner=trueup,name={name}");
            commands.push(command(&[
                "kubectl",
                "label",
                "secret",
                "-n",
                namespace,
                "-l",
                &selector,
                "owner=helm",
                "--overwrite",
            ]));
        }
        if let Some(undo) = find(&handle.cluster, original).await?.and_then(|(_, object)| detach::undo(&object)) {
            let object = format!("{}.{}/{}", original.kind.to_ascii_lowercase(), original.group, original.name);
            commands.push(command(&[
                "kubectl",
                "patch",
                &object,
                "-n",
                &original.namespace,
                "--type",
                "merge",
                "-p",
                &undo.to_string(),
            ]));
        }
        Ok(if commands.len() > 1 { commands } else { Vec::new() })
    }
}
