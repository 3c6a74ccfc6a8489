//! Reuses connections between calls, but never across credentials.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use kube::config::KubeConfigOptions;
use parking_lot::Mutex;
use pkgfn_sdk::{ClusterAccess, Error, Result, ResultExt};
use sha2::{Digest, Sha256};

use crate::{Trust, parse};

/// Longer than the ten minutes between a PackageInstall's reconciles.
const IDLE_TIME: Duration = Duration::from_mins(15);
const MAX_CONNECTIONS: usize = 1024;

/// A hash that stands for something secret in a cache key.
pub type Fingerprint = [u8; 32];

/// A client for one cluster, as one identity.
#[derive(Clone)]
#[non_exhaustive]
pub struct Connection {
    /// The client. It does not retry.
    pub client: kube::Client,
    /// Equal for equal credentials at the same cluster.
    pub credential: Fingerprint,
    /// Equal for the same server, reached and verified in the same way, whatever the identity.
    pub cluster: Fingerprint,
}

/// Connections by credential.
pub struct Pool {
    trust: Trust,
    connections: Mutex<HashMap<Fingerprint, (Instant, Connection)>>,
}

impl Pool {
    /// An empty pool for kubeconfigs of this trust.
    pub fn new(trust: Trust) -> Self {
        Self { trust, connections: Mutex::default() }
    }

    /// The connection for these credentials. Makes no request.
    pub async fn connect(&self, access: &ClusterAccess) -> Result<Connection> {
        let credential = Sha256::digest(&access.kubeconfig).into();
        if let Some((used, connection)) = self.connections.lock().get_mut(&credential) {
            *used = Instant::now();
            return Ok(connection.clone());
        }
        let kubeconfig = parse(&access.kubeconfig, self.trust)?;
        let config = kube::Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await;
        let mut config = config.context("reading the kubeconfig")?;
        config.default_retry = false;
        config.connect_timeout = Some(Duration::from_secs(15));
        let server = (
            &config.cluster_url,
            &config.root_cert,
            config.accept_invalid_certs,
            &config.proxy_url,
            &config.tls_server_name,
        );
        let cluster = Sha256::digest(format!("{server:?}")).into();
        let connection = Connection { client: client(config).context("using the kubeconfig")?, credential, cluster };

        let mut connections = self.connections.lock();
        connections.retain(|_, (used, _)| used.elapsed() < IDLE_TIME);
        if connections.len() >= MAX_CONNECTIONS {
            let oldest = connections.iter().min_by_key(|(_, (used, _))| *used).map(|(key, _)| *key);
            oldest.map(|key| connections.remove(&key));
        }
        connections.insert(credential, (Instant::now(), connection.clone()));
        Ok(connection)
    }
}

fn client(config: kube::Config) -> Result<kube::Client> {
    kube::Client::try_from(config).map_err(|error| match error {
        // Their own messages quote the proxy's URL, with any password in it.
        kube::Error::ProxyProtocolUnsupported { .. } | kube::Error::ProxyProtocolDisabled { .. } => {
            Error::new("the proxy's URL must start with http:// or https://")
        }
        error => Error::from(error),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refused_proxy_is_not_quoted() {
        let mut config = kube::Config::new("http://127.0.0.1:1".parse().unwrap());
        config.proxy_url = Some("socks4://me:hunter2@127.0.0.1:1".parse().unwrap());
        let error = client(config).map(drop).unwrap_err().to_string();
        assert!(error.contains("proxy") && !error.contains("hunter2"), "{error}");
    }
}
