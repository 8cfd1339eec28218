//! Creates an object where an apply that may only create is refused.
//!
//! Such an apply names a resourceVersion that no object has. Some aggregated servers, and some policies, refuse any
//! resourceVersion in a create. A POST can overwrite nothing either, but it records no applied fields.

use serde_json::{Value, json};
use trueup_core::bundle::MANAGER;
use trueup_core::kubernetes::object::items;

use super::client::{Cluster, Reply};
use super::error::Error;
use super::request::Request;

impl Cluster {
    /// Sends any write to a declared object, or its dry run.
    pub async fn write(&self, request: Request) -> Result<Reply, Error> {
        let refusal = match self.exchange(request.clone()).await {
            Err(error) if error.to_api_error(true).may_refuse_version() => error,
            reply => return reply,
        };
        let mut reply = self.exchange(request.to_create().ok_or(refusal)?).await?;
        if request.changes_nothing() {
            return Ok(reply);
        }
        // The object exists whatever becomes of these two, and is then reported as the POST has left it.
        if let Some(apply) = request.to_apply_over(&parsed(&reply))
            && let Ok(applied) = self.exchange(apply).await
        {
            reply.body = applied.body;
            if let Some(patch) = forgetting_the_post(&parsed(&reply))
                && let Ok(patched) = self.exchange(request.to_patch(&patch)).await
            {
                reply.body = patched.body;
            }
        }
        Ok(reply)
    }
}

fn parsed(reply: &Reply) -> Value {
    serde_json::from_slice(&reply.body).unwrap_or_default()
}

/// The POST's entry in `managedFields` has the server's defaults, which would pass for fields that were once declared.
fn forgetting_the_post(object: &Value) -> Option<Value> {
    let entries = items(&object["metadata"]["managedFields"]);
    let index = entries.iter().position(|entry| entry["manager"] == MANAGER && entry["operation"] == "Update")?;
    let path = format!("/metadata/managedFields/{index}");
    Some(json!([{"op": "test", "path": path, "value": entries[index]}, {"op": "remove", "path": path}]))
}
