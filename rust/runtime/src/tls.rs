//! TLS toward providers.

use std::sync::Arc;

use rustls::pki_types::ServerName;
use rustls::{ClientConfig, ClientConnection, RootCertStore};

/// Trusts the system's roots, or those that `SSL_CERT_FILE` and `SSL_CERT_DIR` name.
pub struct Tls(Arc<ClientConfig>);

impl Tls {
    /// Reads the roots from disk.
    pub fn load() -> Result<Self, String> {
        let found = rustls_native_certs::load_native_certs();
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(found.certs);
        if roots.is_empty() {
            let cause = found.errors.first().map_or(String::new(), |error| format!(": {error}"));
            return Err(format!("no trusted root certificates; install some or set SSL_CERT_FILE{cause}"));
        }
        #[allow(
            deprecated,
            reason = "ring lacks post-quantum key exchange, but builds with only a C compiler"
        )]
        let builder = ClientConfig::builder_with_provider(Arc::new(rustls::crypto::ring::default_provider()))
            .with_safe_default_protocol_versions()
            .map_err(|error| error.to_string())?;
        Ok(Self(Arc::new(builder.with_root_certificates(roots).with_no_client_auth())))
    }

    pub fn client(&self, host: &str) -> Result<ClientConnection, String> {
        let name = ServerName::try_from(host.to_owned()).map_err(|error| format!("{host}: {error}"))?;
        let mut client = ClientConnection::new(self.0.clone(), name).map_err(|error| error.to_string())?;
        // The socket's own queue is the bound.
        client.set_buffer_limit(None);
        Ok(client)
    }
}
