//! Takes the records of a release from Helm, which finds them by their label `owner`.

use anyhow::bail;
use serde_json::{Value, json};
use trueup_core::import::helm::RECORD_TYPE;
use trueup_core::kubernetes::object::{Document, items, text};
use trueup_runtime::cluster::{Request, Url};

use super::{Import, MANAGER};

/// The type of a Secret that only keeps its name taken.
const PLACEHOLDER: &str = "trueup.dev/placeholder";

fn first_record(release: &str) -> String {
    format!("sh.helm.release.v1.{release}.v1")
}

impl Import {
    /// Afterwards Helm can neither upgrade nor uninstall the release.
    pub(super) async fn hide_release(&self) -> anyhow::Result<()> {
        let Some((namespace, name)) = &self.translation.release else { return Ok(()) };
        let cluster = &self.handle.cluster;
        let secrets = || Url::secrets(namespace);
        let records = self.records_of("helm").await?;
        if records.is_empty() {
            return Ok(());
        }
        if let Some(why) = self.unfinished_release().await? {
            bail!(why);
        }
        // An install would adopt the objects, and delete them if it failed. It stops at once if this name is taken.
        let placeholder = json!({"apiVersion": "v1", "kind": "Secret", "type": PLACEHOLDER, "metadata": {"name": first_record(name)}});
        match cluster.send(Request::create(secrets(), Document::new(&placeholder)).manager(MANAGER)).await {
            Err(error) if error.code() != Some(409) => return Err(error.into()),
            _ => {}
        }
        // The last goes last, so that an interruption never leaves Helm with an old one as the current.
        for record in records {
            let patch = json!({"metadata": {"labels": {"owner": "trueup"}}});
            cluster.send(Request::merge_patch(secrets().join(text(&record["name"])), &patch).manager(MANAGER)).await?;
        }
        Ok(())
    }

    /// Why Helm may still write, or has left the release half done.
    pub(super) async fn unfinished_release(&self) -> anyhow::Result<Option<String>> {
        let last = self.records_of("helm").await?.pop();
        let status = last.as_ref().map(|record| text(&record["labels"]["status"])).filter(|it| *it != "deployed");
        Ok(status.map(|status| format!("the last revision of its release is {status}; finish it, or roll it back")))
    }

    /// The metadata of the release's records that have this `owner`, oldest first.
    async fn records_of(&self, owner: &str) -> anyhow::Result<Vec<Value>> {
        let Some((namespace, name)) = &self.translation.release else { return Ok(Vec::new()) };
        let request = Request::get(Url::secrets(namespace)).with("labelSelector", format!("owner={owner},name={name}"));
        let request = request.with("fieldSelector", format!("type={RECORD_TYPE}")).metadata_list();
        let list = self.handle.cluster.json(request).await?;
        let mut records: Vec<Value> = items(&list["items"]).iter().map(|record| record["metadata"].clone()).collect();
        records.sort_by_key(|record| text(&record["labels"]["version"]).parse::<u64>().ok());
        Ok(records)
    }

    /// The commands that give the records back.
    pub(super) async fn way_back_to_helm(&self) -> anyhow::Result<Vec<String>> {
        let Some((namespace, name)) = &self.translation.release else { return Ok(Vec::new()) };
        let quoted = |word: &str| super::handover::quoted(word);
        let mut commands = Vec::new();
        if !self.records_of("trueup").await?.is_empty() {
            let selector = quoted(&format!("owner=trueup,name={name}"));
            commands
                .push(format!("kubectl label secret -n {} -l {selector} owner=helm --overwrite", quoted(namespace)));
            let first = self.handle.cluster.find(Url::secrets(namespace).join(&first_record(name))).await?;
            if first.is_some_and(|secret| secret["type"] == PLACEHOLDER) {
                commands.push(format!(
                    "kubectl delete secret -n {} {}",
                    quoted(namespace),
                    quoted(&first_record(name))
                ));
            }
        }
        Ok(commands)
    }
}
