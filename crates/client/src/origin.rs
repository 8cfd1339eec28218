//! Notes who has made a revision, and from what.

use serde::Deserialize;
use serde_json::{Value, json};
use trueup_core::bundle::{ORIGINS, Packed};
use trueup_core::kubernetes::object::{Document, text};
pub use trueup_core::model::origins::Origin;
use trueup_core::text::line;
use trueup_runtime::cluster::{Cluster, Request, Url};

use crate::handle::Change;
use crate::{Bundle, Handle};

const LONGEST: usize = 120;

/// Asks the server who the user is. That is empty if it does not say.
pub async fn user(cluster: &Cluster) -> String {
    const API_VERSION: &str = "authentication.k8s.io/v1";
    let review = Document::new(&json!({"apiVersion": API_VERSION, "kind": "SelfSubjectReview"}));
    let answer = cluster.json(Request::create(Url::new(API_VERSION, "selfsubjectreviews", ""), review)).await;
    line(text(&answer.unwrap_or_default()["status"]["userInfo"]["username"]), LONGEST)
}

pub(crate) async fn of_user(handle: &Handle, from: &str) -> Origin {
    Origin { from: line(from, LONGEST), by: user(&handle.cluster).await, source: None }
}

/// The change that publishes the revision in the patch `spec`, with its origin.
pub(crate) fn noted(origin: &Origin, spec: Value, before: Option<&Bundle>) -> anyhow::Result<Change> {
    let origins = before.map(Bundle::origins).unwrap_or_default();
    let annotation = origins.with(&Packed::deserialize(&spec["packed"])?, origin.clone());
    Ok(Change { spec, annotations: json!({ORIGINS: annotation}) })
}
