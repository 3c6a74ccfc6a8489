//! Mutual TLS from a folder laid out like a Kubernetes TLS Secret.

use std::fs;
use std::path::PathBuf;
use std::sync::Arc;

use rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};
use rustls::{RootCertStore, ServerConfig, server::WebPkiClientVerifier};

use crate::{Result, ResultExt};

/// A folder with `ca.crt`, which the peer's certificate must come from, and one's own `tls.crt` and `tls.key`.
#[derive(Clone, Debug)]
pub struct TlsDir(pub PathBuf);

impl TlsDir {
    pub(crate) fn server_config(&self) -> Result<Arc<ServerConfig>> {
        #[allow(deprecated, reason = "ring is a fraction of the other provider's build time")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let mut roots = RootCertStore::empty();
        self.certificates("ca.crt")?.into_iter().try_for_each(|authority| roots.add(authority)).context("ca.crt")?;
        let verifier = WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone()).build();
        let key = PrivateKeyDer::from_pem_slice(&self.read("tls.key")?).context("tls.key")?;
        let mut config = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()?
            .with_client_cert_verifier(verifier.context("ca.crt")?)
            .with_single_cert(self.certificates("tls.crt")?, key)
            .context("tls.crt")?;
        config.alpn_protocols = vec![b"h2".into()];
        Ok(config.into())
    }

    fn certificates(&self, name: &str) -> Result<Vec<CertificateDer<'static>>> {
        CertificateDer::pem_slice_iter(&self.read(name)?).collect::<Result<_, _>>().context(name)
    }

    /// One of its files.
    pub fn read(&self, name: &str) -> Result<Vec<u8>> {
        let path = self.0.join(name);
        fs::read(&path).with_context(|| format!("reading {}", path.display()))
    }
}
