//! One Bundle of the workload, inline or packed.

use jiff::Timestamp;
use serde_json::json;
use trueup_core::bundle::{API_VERSION, KIND, Packed};
use trueup_core::kubernetes::object::Document;
use trueup_core::model::revision;
use trueup_runtime::cluster::{Cluster, Request, Url};

use super::insist;
use super::objects::{NAMESPACE, Object};

#[derive(Clone)]
pub struct Bundle {
    pub name: String,
    pub objects: Vec<Object>,
    is_packed: bool,
    history: Option<Packed>,
}

impl Bundle {
    pub fn new(name: String, is_packed: bool) -> Self {
        Self { name, objects: Vec::new(), is_packed, history: None }
    }

    /// Declares its objects. A packed one makes the requests of `trueup apply`, without the cost of a process.
    pub async fn publish(&mut self, cluster: &Cluster, salt: u128) -> anyhow::Result<()> {
        let manifests: Vec<_> = self.objects.iter().map(Object::manifest).collect();
        let mut spec = json!({"resources": manifests});
        let mut expired = Vec::new();
        if self.is_packed {
            let documents: Vec<_> = manifests.iter().map(Document::new).collect();
            let upload = revision::pack(&self.name, &documents, salt, Timestamp::now())?;
            for secret in &upload.secrets {
                insist(cluster, Request::create(Url::secrets(NAMESPACE), Document::new(secret))).await?;
            }
            let oldest = self.history.iter().flat_map(Packed::revisions).skip(revision::KEPT - 1);
            expired.extend(oldest.flat_map(|revision| revision.secrets.clone()));
            self.history = Some(revision::advance(self.history.as_ref(), upload.revision, &[]));
            spec = json!({"packed": self.history});
        }
        let bundle = json!({"apiVersion": API_VERSION, "kind": KIND, "metadata": {"name": self.name}, "spec": spec});
        let apply = Request::apply(Url::bundles(NAMESPACE).join(&self.name), Document::new(&bundle));
        insist(cluster, apply.manager("kubectl")).await?;
        for secret in expired {
            insist(cluster, Request::delete(Url::secrets(NAMESPACE).join(&secret), json!({}))).await?;
        }
        Ok(())
    }
}
