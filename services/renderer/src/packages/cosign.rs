//! Has cosign check the signatures of an artifact. trueup fetches them, so cosign needs no network.

use std::collections::HashSet;
use std::path::Path;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::Value;
use trueup_core::kubernetes::object::text;
use trueup_core::source::Problem;
use trueup_core::source::oci::Descriptor;
use trueup_core::source::signers::unverified;

use super::registry::Registry;
use crate::confinement::Network;
use crate::job::{Failure, Job};

const SIGNATURE: &str = "dev.cosignproject.cosign/signature";
const BUNDLE: &str = "application/vnd.dev.sigstore.bundle";
/// An attestation by the same key says something else than "this may be deployed".
const SIGNING: &str = "https://sigstore.dev/cosign/sign/v1";
/// The newest so many are looked at, in each of the two layouts.
const MOST_SIGNATURES: usize = 20;

pub struct Cosign {
    keys: Vec<String>,
    /// The signatures that have been tried in vain, each with the artifact's digest.
    refused: HashSet<(String, String)>,
}

impl Cosign {
    pub fn new(keys: Vec<String>) -> Self {
        Self { keys, refused: HashSet::new() }
    }

    pub async fn verify(&mut self, registry: &mut Registry, digest: &str, scratch: &Path) -> Result<(), Problem> {
        let layers = signatures(registry, digest).await?;
        if self.refused.len() > 50 * MOST_SIGNATURES {
            self.refused.clear();
        }
        for layer in &layers {
            let name = (digest.to_owned(), format!("{} {:?}", layer.digest, layer.annotations.get(SIGNATURE)));
            if !self.refused.contains(&name)
                && self.accepts(layer, &registry.small_layer(layer).await?, digest, scratch).await?
            {
                return Ok(());
            }
            self.refused.insert(name);
        }
        Err(unverified(match layers.is_empty() {
            true => format!("{digest} is not signed; sign it with `cosign sign --key`"),
            false => format!("{digest} is not signed by any key of the Secret in `verify`"),
        }))
    }

    async fn accepts(&self, layer: &Descriptor, content: &[u8], digest: &str, scratch: &Path) -> Result<bool, Problem> {
        let job = Job::new(scratch)?;
        let signed: Value = serde_json::from_slice(content).unwrap_or_default();
        job.write("signed", content)?;
        let digits = format!("--digest={}", digest.trim_start_matches("sha256:"));
        let (is_about_it, arguments) = match layer.annotations.get(SIGNATURE) {
            Some(signature) => {
                job.write("signature", signature.as_bytes())?;
                let subject = &signed["critical"]["image"]["docker-manifest-digest"];
                (subject == digest, vec!["verify-blob", "--signature=signature", "signed"])
            }
            None => {
                let statement = STANDARD.decode(text(&signed["dsseEnvelope"]["payload"])).unwrap_or_default();
                let statement: Value = serde_json::from_slice(&statement).unwrap_or_default();
                let arguments = vec!["verify-blob-attestation", "--bundle=signed", "--digestAlg=sha256", &digits];
                (statement["predicateType"] == SIGNING, arguments)
            }
        };
        if is_about_it {
            for key in &self.keys {
                job.write("key.pub", key.as_bytes())?;
                let offline = ["--key=key.pub", "--insecure-ignore-tlog"];
                match job.run("cosign", Network::None, |cosign| cosign.args(&arguments).args(offline)).await {
                    Ok(output) if output.status.success() => return Ok(true),
                    Ok(_) | Err(Failure::Said(..)) => {}
                    Err(Failure::Problem(problem) | Failure::Passing(problem)) => {
                        return Err(unverified(problem.message));
                    }
                }
            }
        }
        Ok(false)
    }
}

/// cosign 2 keeps signatures at a tag, and cosign 3 among the artifacts that refer to the signed one.
async fn signatures(registry: &mut Registry, digest: &str) -> Result<Vec<Descriptor>, Problem> {
    let tag = digest.replace(':', "-");
    let tagged = registry.manifest("manifests", &format!("{tag}.sig")).await?.unwrap_or_default().layers;
    let mut layers: Vec<_> =
        tagged.into_iter().rev().filter(|it| it.annotations.contains_key(SIGNATURE)).take(MOST_SIGNATURES).collect();
    let referrers = match registry.manifest("referrers", digest).await {
        Ok(Some(index)) if !index.manifests.is_empty() => index,
        _ => registry.manifest("manifests", &tag).await?.unwrap_or_default(),
    };
    for referrer in referrers.manifests.iter().rev().take(MOST_SIGNATURES) {
        let its_layers = registry.manifest("manifests", &referrer.digest).await?.unwrap_or_default().layers;
        layers.extend(its_layers.into_iter().find(|layer| layer.media_type.starts_with(BUNDLE)));
    }
    Ok(layers)
}
