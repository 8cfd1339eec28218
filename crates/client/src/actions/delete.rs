//! Deletes a Bundle.

use anyhow::anyhow;
use serde_json::json;
use trueup_core::bundle::DeletionPolicy;
use trueup_runtime::cluster::{Item, Request, explain_bundle_error};

use crate::inventory::Inventory;
use crate::{Bundle, Handle};

/// A deletion that the API server has accepted.
pub struct Deletion {
    /// The Bundle as it was last seen.
    pub bundle: Bundle,
    /// The objects that it had just before.
    pub inventory: Inventory,
}

/// `policy`, if given, first replaces the Bundle's deletion policy.
pub async fn delete(handle: &Handle, policy: Option<DeletionPolicy>) -> anyhow::Result<Deletion> {
    let bundle = match policy {
        Some(policy) => handle.update(|_| Ok(json!({"deletionPolicy": policy}))).await?,
        None => handle.get().await?,
    };
    let inventory = Inventory::take(handle, &bundle).await;
    let reply = handle.cluster.send(Request::delete(handle.url(), json!({"uid": bundle.metadata.uid}))).await;
    let reply = reply.map_err(|error| anyhow!(explain_bundle_error(&error)))?;
    // With no finalizer it is gone at once, and the reply is no Bundle.
    let terminating = Item::new(reply).ok().and_then(|item| Bundle::read(&item).ok());
    Ok(Deletion { bundle: terminating.unwrap_or(bundle), inventory })
}
