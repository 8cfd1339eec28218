//! Detaches the other tool, enforces the Bundle, and says how to undo both.

use anyhow::{Context, bail, ensure};
use serde_json::json;
use trueup_core::bundle::Mode;
use trueup_core::import::detach;
use trueup_runtime::cluster::{Request, Settings};

use super::gather::find;
use super::{Import, MANAGER};
use crate::Bundle;

const MOST_ATTEMPTS: usize = 20;

/// As one word of a command.
pub(super) fn quoted(word: &str) -> String {
    shlex::try_quote(word).unwrap_or_default().into()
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
            // Once it is suspended, a sync that has just begun no longer shows.
            if let Some(obstacle) = detach::obstacles(&object).pop() {
                bail!(obstacle.text);
            }
            match cluster.send(Request::merge_patch(url, &detach::patch(&object)).manager(MANAGER)).await {
                Err(error) if error.code() == Some(409) => {}
                written => return Ok(written.map(drop)?),
            }
        }
        bail!("it keeps changing; run this again")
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
    pub async fn way_back(&self, settings: &Settings) -> anyhow::Result<Vec<String>> {
        let handle = &self.handle;
        let original = &self.translation.original;
        let mut commands = self.way_back_to_helm().await?;
        // One that is being deleted would take its objects along.
        let found =
            find(&handle.cluster, original).await?.filter(|(_, it)| it["metadata"]["deletionTimestamp"].is_null());
        if let Some(undo) = found.and_then(|(_, object)| detach::undo(&object)) {
            let object = format!("{}.{}/{}", original.kind.to_ascii_lowercase(), original.group, original.name);
            let [object, namespace, undo] = [&object, &original.namespace, &undo.to_string()].map(|it| quoted(it));
            commands.push(format!("kubectl patch {object} -n {namespace} --type merge -p {undo}"));
        }
        if !commands.is_empty() {
            commands
                .insert(0, format!("trueup delete {} -n {} --orphan", quoted(&handle.name), quoted(&handle.namespace)));
        }
        let kubeconfig =
            settings.kubeconfig.iter().map(|it| format!(" --kubeconfig {}", quoted(&it.to_string_lossy())));
        let flags: String =
            kubeconfig.chain(settings.context.iter().map(|it| format!(" --context {}", quoted(it)))).collect();
        Ok(commands.into_iter().map(|command| command + &flags).collect())
    }
}
