//! Notes who has made a revision, and from what.

use serde::Deserialize;
use serde_json::{Value, json};
use trueup_core::bundle::{ORIGINS, Packed};
use trueup_core::kubernetes::object::{Document, text};
pub use trueup_core::model::origins::Origin;
use trueup_core::text::line;
use trueup_runtime::cluster::{Request, Url};

use crate::handle::Change;
use crate::{Bundle, Handle};

const LONGEST: usize = 120;

/// Asks the server who the user is. One that does not say leaves that out.
pub(crate) async fn of_user(handle: &Handle, from: &str) -> Origin {
    const API_VERSION: &str = "authentication.k8s.io/v1";
    let review = Document::new(&json!({"apiVersion": API_VERSION, "kind": "SelfSubjectReview"}));
    let answer = handle.cluster.json(Request::create(Url::new(API_VERSION, "selfsubjectreviews", ""), review)).await;
    let by = line(text(&answer.unwrap_or_default()["status"]["userInfo"]["username"]), LONGEST);
    Origin { from: line(from, LONGEST), by, source: None }
}

/// The change that publishes the revision in the patch `spec`, with its origin.
pub(crate) fn noted(origin: &Origin, spec: Value, before: Option<&Bundle>) -> anyhow::Result<Change> {
    let origins = before.map(Bundle::origins).unwrap_or_default();
    let annotation = origins.with(&Packed::deserialize(&spec["packed"])?, origin.clone());
    Ok(Change { spec, annotations: json!({ORIGINS: annotation}) })
}
