//! Completes rendered objects with the cluster's schemas.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::Value;
use trueup_core::bundle::Source;
use trueup_core::kubernetes::object::{Document, Gvk};
use trueup_core::source::Problem;
use trueup_core::source::complete::{Completed, Draft};
use trueup_core::source::schemas::KindSchema;
use trueup_runtime::cluster::{Cluster, Error, Url};
use trueup_runtime::compute::{compute, size_of};

/// The inner error is the source's; the outer one may pass. With no cluster, variables stay text.
pub async fn complete(
    cluster: Option<&Cluster>,
    source: &Source,
    namespace: &str,
    rendered: Vec<Document>,
    variables: &BTreeMap<String, String>,
) -> anyhow::Result<Result<Completed, Problem>> {
    let values = variables.clone();
    let source = Arc::new(source.clone());
    let namespace = namespace.to_owned();
    // Variables can make much of little.
    let own = source.clone();
    let bytes = if source.has_variables() { usize::MAX } else { size_of(&rendered) };
    let draft = match compute(bytes, move || Draft::new(&own, rendered, values)).await? {
        Ok(draft) => draft,
        Err(problem) => return Ok(Err(problem)),
    };
    let schemas = match cluster {
        Some(cluster) => read_schemas(cluster, draft.needed_schemas()).await?,
        None => BTreeMap::new(),
    };
    Ok(compute(bytes, move || draft.complete(&source, &namespace, schemas)).await?)
}

async fn read_schemas(cluster: &Cluster, kinds: Vec<Gvk>) -> Result<BTreeMap<Gvk, KindSchema>, Error> {
    let mut documents: BTreeMap<String, Arc<Value>> = BTreeMap::new();
    let mut schemas = BTreeMap::new();
    for gvk in kinds {
        let api_version = gvk.api_version();
        if !documents.contains_key(&api_version) {
            let root = Url::root("openapi").join("v3").join(if gvk.group.is_empty() { "api" } else { "apis" });
            let mut document = cluster.find(api_version.split('/').fold(root, Url::join)).await?.unwrap_or_default();
            let components = document.pointer_mut("/components/schemas").map(Value::take).unwrap_or_default();
            documents.insert(api_version.clone(), Arc::new(components));
        }
        schemas.extend(KindSchema::in_open_api(&documents[&api_version], &gvk).map(|schema| (gvk, schema)));
    }
    Ok(schemas)
}
