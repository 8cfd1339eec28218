//! Warns of what declaring a CRD would lose or refuse, of what the cluster has under that name.

use futures::{StreamExt, stream};
use trueup_core::crd::{check_upgrade, is_definition};
use trueup_core::kubernetes::kinds::CRD_KIND;
use trueup_core::kubernetes::object::{Document, ObjectKey};
use trueup_runtime::cluster::{Cluster, Url};

use crate::Warning;

const AT_ONCE: usize = 4;
const MOST_OF_ONE_CRD: usize = 10;

pub async fn warnings(cluster: &Cluster, objects: &[Document]) -> Vec<Warning> {
    // This spares parsing most objects.
    let may_be_crds =
        objects.iter().filter(|object| str::from_utf8(&object.0).is_ok_and(|text| text.contains(CRD_KIND)));
    let checks = may_be_crds.map(|object| warnings_for(cluster, object)).collect::<Vec<_>>();
    stream::iter(checks).buffered(AT_ONCE).concat().await
}

async fn warnings_for(cluster: &Cluster, object: &Document) -> Vec<Warning> {
    let Some(new) = object.parse().ok().filter(is_definition) else { return Vec::new() };
    let crd = ObjectKey::of(&new).name;
    let mut texts = match cluster.find(Url::crds().join(&crd)).await {
        Ok(None) => Vec::new(),
        Ok(Some(old)) => {
            let mut findings = check_upgrade(&old, &new);
            findings.retain(|finding| !finding.is_silenced_by(&new));
            findings
                .into_iter()
                .map(|finding| format!("{} {}", finding.version, finding.message).trim().into())
                .collect()
        }
        Err(error) => vec![format!("what it would lose is not checked, since it cannot be read: {error}")],
    };
    if texts.len() > MOST_OF_ONE_CRD {
        texts.truncate(MOST_OF_ONE_CRD);
        texts.push("there is more; `trueup doctor --against cluster` lists all".into());
    }
    texts.into_iter().map(|text| Warning::CrdUpgrade { crd: crd.clone(), text }).collect()
}
