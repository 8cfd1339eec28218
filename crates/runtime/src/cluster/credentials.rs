//! What a kubeconfig's user presents to the API server.

use std::sync::Arc;

use anyhow::{Context, anyhow, bail, ensure};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use jiff::{SignedDuration, Timestamp};
use kube::config::AuthInfo;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use serde_json::Value;

use super::plugin;

/// The kubelet replaces a pod's token minutes before it ends.
const TOKEN_FILE_LIFETIME: SignedDuration = SignedDuration::from_secs(60);

pub(super) struct Credentials {
    /// The user with its token, if any, and with nothing left that kube would have to read or run.
    pub user: AuthInfo,
    pub certificate: Option<ClientCertificate>,
    /// When they have to be obtained again, if that is known.
    pub expires: Option<Timestamp>,
}

/// Both parts are PEM.
#[derive(Clone, PartialEq)]
pub(super) struct ClientCertificate {
    chain: Vec<u8>,
    key: Vec<u8>,
}

impl Credentials {
    pub async fn obtain(configured: &AuthInfo) -> anyhow::Result<Self> {
        // Secret fields give up their text only when they are serialized.
        let fields = serde_json::to_value(configured)?;
        let mut token = fields["token"].as_str().map(String::from);
        let mut expires = None;
        if let Some(file) = &configured.token_file {
            match std::fs::read_to_string(file) {
                Ok(stored) => token = Some(stored),
                Err(_) if token.is_some() => {}
                Err(error) => bail!("cannot read the token in {file}: {error}"),
            }
            expires = Some(Timestamp::now() + TOKEN_FILE_LIFETIME);
        }
        let mut certificate = match (pem(&fields, "client-certificate")?, pem(&fields, "client-key")?) {
            (Some(chain), Some(key)) => Some(ClientCertificate { chain, key }),
            (None, None) => None,
            _ => bail!("the user has only one of client-certificate and client-key; add the other"),
        };
        // As in kubectl, what the kubeconfig itself holds goes before a plugin.
        if let Some(plugin) = &configured.exec
            && token.is_none()
            && certificate.is_none()
        {
            let issued = plugin::run(plugin).await?;
            let parts = issued.client_certificate_data.zip(issued.client_key_data);
            certificate = parts.map(|(chain, key)| ClientCertificate { chain: chain.into(), key: key.into() });
            token = issued.token;
            expires = issued.expiration_timestamp;
        }

        let token = token.as_deref().map(str::trim).filter(|token| !token.is_empty());
        ensure!(
            token.is_none_or(|token| token.bytes().all(|byte| matches!(byte, b' '..=b'~'))),
            "the token holds a line break or a character that is not ASCII; put it on one line"
        );
        let user = AuthInfo {
            token: token.map(Into::into),
            token_file: None,
            exec: None,
            client_certificate: None,
            client_certificate_data: None,
            client_key: None,
            client_key_data: None,
            ..configured.clone()
        };
        Ok(Self { user, certificate, expires })
    }
}

/// The content of the field `NAME-data`, or else of the file that `NAME` names.
fn pem(user: &Value, name: &str) -> anyhow::Result<Option<Vec<u8>>> {
    if let Some(data) = user[format!("{name}-data")].as_str() {
        return STANDARD.decode(data).map(Some).map_err(|_| anyhow!("its {name}-data is not base64; correct it"));
    }
    let read = |file| std::fs::read(file).map_err(|error| anyhow!("cannot read its {name} {file}: {error}"));
    user[name].as_str().map(read).transpose()
}

impl ClientCertificate {
    /// It leaves the certificate for the server to judge: rustls would refuse X.509 v1, which MicroK8s issues.
    pub fn resolver(&self) -> anyhow::Result<Arc<SingleCertAndKey>> {
        let chain: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(&self.chain).collect();
        let chain = chain.ok().filter(|chain| !chain.is_empty()).context("the client certificate is not PEM")?;
        let key = PrivateKeyDer::from_pem_slice(&self.key).ok().context("the client key is encrypted, or not PEM")?;
        let key = crate::tls::provider().key_provider.load_private_key(key).ok().context(
            "the client key is of a sort that trueup cannot sign with, such as P-521; \
             use a key of RSA (2048 to 4096 bits), P-256, P-384 or Ed25519, or a token",
        )?;
        Ok(Arc::new(CertifiedKey::new(chain, key).into()))
    }
}
