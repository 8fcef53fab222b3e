//! Certificates. A service has one, which it shows both as a server and as a client of the others.

use tonic::transport::{Certificate, ClientTlsConfig, Identity, ServerTlsConfig};

/// The default has no certificate, and trusts the system's authorities.
#[derive(Clone, Default)]
pub struct Tls {
    pub identity: Option<Identity>,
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
        let config = ServerTlsConfig::new().identity(self.identity.clone()?).client_auth_optional(true);
        Some(self.authority.iter().cloned().fold(config, ServerTlsConfig::client_ca_root))
    }

    pub(crate) fn for_client(&self) -> ClientTlsConfig {
        choose_cryptography();
        let config = match &self.authority {
            Some(authority) => ClientTlsConfig::new().ca_certificate(authority.clone()),
            None => ClientTlsConfig::new().with_native_roots(),
        };
        let config = self.identity.iter().cloned().fold(config, ClientTlsConfig::identity);
        self.peer_name.iter().fold(config, ClientTlsConfig::domain_name)
    }
}

/// Our dependencies bring two libraries, and rustls will not choose between them.
pub fn choose_cryptography() {
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
}
