//! Reads a packed revision from its Secrets.

use trueup_core::bundle::Revision;
use trueup_core::kubernetes::object::Document;
use trueup_core::model::revision;

use super::client::Cluster;
use super::error::Error;
use super::request::Url;

impl Cluster {
    /// The objects of a revision of the Bundle `name`, or why it is not one. No other Secret's content gets out.
    pub async fn read_revision(
        &self,
        namespace: &str,
        name: &str,
        revision: &Revision,
    ) -> Result<Result<Vec<Document>, String>, Error> {
        let packed = self.fetch_revision(namespace, name, revision).await?;
        let revision = revision.clone();
        let unpacked = tokio::task::spawn_blocking(move || revision::unpack(&revision, &packed?)).await;
        Ok(unpacked.unwrap_or_else(|error| Err(error.to_string())))
    }

    /// The same, still packed.
    pub async fn fetch_revision(
        &self,
        namespace: &str,
        name: &str,
        revision: &Revision,
    ) -> Result<Result<Vec<u8>, String>, Error> {
        let mut packed = Vec::new();
        for secret in &revision.secrets {
            // One message for both, so that a Bundle cannot be used to find out which Secrets exist.
            let unusable = || {
                format!(
                    "the Secret {secret} is missing, or is not a revision of this Bundle \
                     (one that is restored from a backup must be without its ownerReferences)"
                )
            };
            let is_name = secret.starts_with(|c: char| c.is_ascii_alphanumeric()) && !secret.contains(['/', '%']);
            let found = if is_name { self.find(Url::secrets(namespace).join(secret)).await? } else { None };
            match found.and_then(|found| revision::part_of(&found, name)) {
                Some(part) => packed.extend(part),
                None => return Ok(Err(unusable())),
            }
            if packed.len() > revision::MAX_BYTES {
                return Ok(Err(format!("its Secrets hold over {} MiB", revision::MAX_BYTES >> 20)));
            }
        }
        Ok(Ok(packed))
    }
}
