//! Watches which namespaces are terminating.

use std::collections::HashSet;

use trueup_core::index::Input;
use trueup_runtime::Readiness;
use trueup_runtime::cluster::{Cluster, Item, Mirrored, Need, Url, Watch};

use crate::inputs::Inputs;

pub async fn watch(cluster: Cluster, readiness: Readiness, inputs: Inputs) {
    let inputs = &inputs;
    let mut terminating = HashSet::new();
    let name_if_terminating = |item: &Item| item.is_deleting().then(|| item.metadata.name.clone());
    let send = |change: Mirrored<Option<String>>| {
        let changed = match change {
            Mirrored::All(all) => {
                terminating = all.into_iter().flatten().collect();
                true
            }
            Mirrored::Put(Some(name)) => terminating.insert(name),
            Mirrored::Put(None) => false,
            Mirrored::Remove(item) => terminating.remove(&item.metadata.name),
        };
        let input = changed.then(|| Input::TerminatingNamespaces(terminating.clone()));
        async move {
            if let Some(input) = input {
                inputs.send(input).await;
            }
        }
    };
    let watch = Watch::new(&cluster, Url::namespaces()).metadata_only();
    Need::NAMESPACES.mirror(watch, &readiness, name_if_terminating, send).await
}
