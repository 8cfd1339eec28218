//! The one provider of cryptography for TLS.

use std::sync::Arc;

use rustls::crypto::CryptoProvider;

/// The provider, which from then on is also the default for the whole process.
#[allow(deprecated, reason = "ring has no post-quantum key exchange, but it is what every other crate here uses")]
pub fn provider() -> Arc<CryptoProvider> {
    let provider = rustls::crypto::ring::default_provider();
    let _ = provider.clone().install_default();
    Arc::new(provider)
}
