//! Watches all CRDs.

use trueup_core::crd::Crd;
use trueup_core::index::{Input, StoredCrd};
use trueup_runtime::Readiness;
use trueup_runtime::cluster::{Cluster, Item, Mirrored, Need, Url, Watch};

use crate::inputs::Inputs;

pub async fn watch(cluster: Cluster, readiness: Readiness, inputs: Inputs) {
    let send = |change: Mirrored<(String, Option<StoredCrd>)>| {
        let input = match change {
            Mirrored::All(all) => {
                Input::CrdsListed(all.into_iter().filter_map(|(name, stored)| Some((name, stored?))).collect())
            }
            Mirrored::Put((name, stored)) => Input::Crd(name, stored),
            Mirrored::Remove(item) => Input::Crd(item.metadata.name, None),
        };
        inputs.send(input)
    };
    Need::CRDS.mirror(Watch::new(&cluster, Url::crds()), &readiness, read, send).await
}

fn read(item: &Item) -> (String, Option<StoredCrd>) {
    let name = item.metadata.name.clone();
    match Crd::from_slice(&item.json) {
        Ok(crd) => (name, Some(StoredCrd { uid: item.metadata.uid.clone(), deleting: item.is_deleting(), crd })),
        Err(error) => {
            tracing::warn!(crd = name, "a CRD cannot be read, so its kind counts as unknown: {error}");
            (name, None)
        }
    }
}
