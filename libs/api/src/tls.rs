//! Certificates. A service has one, which it shows both as a server and as a client of the others.

use alluvium_core::{Error, Result};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::TlsAcceptor;
use tonic::transport::{Certificate, ClientTlsConfig, Identity, ServerTlsConfig};

/// The default has no certificate, and trusts the system's authorities.
#[derive(Clone, Default)]
pub struct Tls {
    /// A chain of certificates and its key, in PEM form.
    pub identity: Option<(String, String)>,
    /// What peers' certificates are checked against.
    pub authority: Option<Certificate>,
    /// The name that a server's certificate must have, if not that of its address.
    pub peer_name: Option<String>,
}

impl Tls {
    /// Whether the services must show each other certificates.
    pub(crate) fn is_mutual(&self) -> bool {
        self.identity.is_some() && self.authority.is_some()
    }

    pub fn scheme(&self) -> &'static str {
        if self.identity.is_some() { "https" } else { "http" }
    }

    /// Users need no certificate, so the handshake lets anyone in, and the gate decides.
    pub(crate) fn for_server(&self) -> Option<ServerTlsConfig> {
        choose_cryptography();
        let config = ServerTlsConfig::new().identity(self.shown()?).client_auth_optional(true);
        Some(self.authority.iter().cloned().fold(config, ServerTlsConfig::client_ca_root))
    }

    /// For a port that speaks no gRPC. `None` without a certificate.
    pub fn acceptor(&self) -> Result<Option<TlsAcceptor>> {
        let Some((chain, key)) = &self.identity else { return Ok(None) };
        let unusable = |error: &dyn std::fmt::Display| Error::invalid(format!("the TLS files cannot be used: {error}"));
        let chain = CertificateDer::pem_slice_iter(chain.as_bytes())
            .collect::<Result<_, _>>()
            .map_err(|error| unusable(&error))?;
        let key = PrivateKeyDer::from_pem_slice(key.as_bytes()).map_err(|_| unusable(&"there is no private key"))?;
        let builder = rustls::ServerConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into());
        let config = builder.with_safe_default_protocol_versions()?.with_no_client_auth().with_single_cert(chain, key);
        Ok(Some(std::sync::Arc::new(config.map_err(|error| unusable(&error))?).into()))
    }

    fn shown(&self) -> Option<Identity> {
        self.identity.as_ref().map(|(chain, key)| Identity::from_pem(chain, key))
    }

    pub(crate) fn for_client(&self) -> ClientTlsConfig {
        choose_cryptography();
        let config = match &self.authority {
            Some(authority) => ClientTlsConfig::new().ca_certificate(authority.clone()),
            None => ClientTlsConfig::new().with_native_roots(),
        };
        let config = self.shown().into_iter().fold(config, ClientTlsConfig::identity);
        self.peer_name.iter().fold(config, ClientTlsConfig::domain_name)
    }
}

/// Our dependencies bring two libraries, and rustls will not choose between them.
pub fn choose_cryptography() {
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
}
