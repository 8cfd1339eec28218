//! Lists the metadata of the objects that carry tracking.

use std::fmt;

use serde::Serialize;
use serde_json::Value;
use trueup_core::kubernetes::object::{Resource, annotation, text};
use trueup_core::model::live::{Live, normalize};
use trueup_core::model::tracking;
use trueup_runtime::cluster::{Cluster, Error, Request, Url};

const PAGE: &str = "500";

/// Something that could not be read, so that a result may be incomplete.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Unchecked {
    pub what: String,
    pub cause: String,
}

impl Unchecked {
    pub(crate) fn new(what: impl fmt::Display, cause: impl fmt::Display) -> Self {
        Self { what: what.to_string(), cause: format!("{cause:#}") }
    }
}

impl fmt::Display for Unchecked {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} could not be looked at: {}", self.what, self.cause)
    }
}

/// The objects whose tracking is genuine. An empty namespace stands for all.
pub(crate) async fn tracked(cluster: &Cluster, resource: &Resource, namespace: &str) -> Result<Vec<Live>, Error> {
    let is_annotated = |object: &Value| annotation(object, tracking::ANNOTATION).is_some();
    let mut objects = matching(cluster, resource, namespace, &is_annotated).await?;
    objects.retain(|live| live.tracking.is_some());
    Ok(objects)
}

/// The objects that pass a test, with only their metadata. A kind that is no longer served has none.
pub(crate) async fn matching(
    cluster: &Cluster,
    resource: &Resource,
    namespace: &str,
    is_wanted: &(dyn Fn(&Value) -> bool + Sync),
) -> Result<Vec<Live>, Error> {
    let mut objects = Vec::new();
    let mut next_page = String::new();
    loop {
        let request = Request::get(Url::of(resource, namespace)).with("limit", PAGE).with("continue", next_page);
        let mut page = match cluster.json(request.metadata_list()).await {
            Err(error) if error.code() == Some(404) => return Ok(Vec::new()),
            page => page?,
        };
        if let Some(Value::Array(items)) = page.get_mut("items").map(Value::take) {
            for mut object in items.into_iter().filter(is_wanted) {
                normalize(&mut object, &resource.gvk);
                objects.push(Live::new(object));
            }
        }
        next_page = text(&page["metadata"]["continue"]).into();
        if next_page.is_empty() {
            return Ok(objects);
        }
    }
}
