//! The ways to reach one server.

use std::time::Duration;

use hyper_util::rt::TokioIo;
use pkgfn_wire::client::Transport;
use pkgfn_wire::{Client, Error, Result, ResultExt, TlsDir, socket_path};
use tokio::net::UnixStream;
use tonic::Status;
use tonic::transport::{Certificate, Channel, ClientTlsConfig, Endpoint, Identity};
use tower::ServiceExt;

/// How a host proves itself to function servers on TCP.
#[derive(Clone, Debug, Default)]
pub struct Security {
    /// The certificates for mutual TLS.
    pub tls: Option<TlsDir>,
    /// Allows plain TCP, over which Secrets travel in the clear.
    pub insecure: bool,
}

/// Reaches a server at `unix:PATH` or `HOST:PORT`. It connects at the first call, and again when it must.
pub fn connect(address: &str, security: &Security) -> Result<Client> {
    let channel = match socket_path(address) {
        Some(path) => {
            Endpoint::from_static("http://localhost").connect_with_connector_lazy(tower::service_fn(move |_| {
                let path = path.clone();
                async move { UnixStream::connect(path).await.map(TokioIo::new) }
            }))
        }
        None => channel_endpoint(address, None, security)?.connect_lazy(),
    };
    Ok(over(channel, address))
}

/// Uses a channel made elsewhere. `address` stands for it in messages.
pub fn over(channel: Channel, address: &str) -> Client {
    let transport = transport(channel);
    Client::new(place(address), move |_| transport.clone())
}

pub(crate) fn place(address: &str) -> String {
    format!("the function at {address}")
}

pub(crate) fn transport(channel: Channel) -> Transport {
    Transport::new(channel.map_err(|error| Status::from_error(error.into())))
}

/// The settings for one TCP server. `https://` demands mutual TLS, `http://` demands plain TCP, and a bare
/// `HOST:PORT` uses mutual TLS where there are certificates. `server_name` is the name in the server's certificate,
/// where that is not the host.
pub fn channel_endpoint(address: &str, server_name: Option<&str>, security: &Security) -> Result<Endpoint> {
    let (scheme, authority) = address.split_once("://").unwrap_or(("", address));
    let parse = |scheme: &str| {
        let endpoint = Endpoint::from_shared(format!("{scheme}://{authority}"));
        endpoint.map_err(|_| Error::new(format!("`{address}` is neither `unix:PATH` nor `HOST:PORT`")))
    };
    let endpoint = match (scheme, &security.tls) {
        ("" | "https", Some(tls)) => {
            let config = ClientTlsConfig::new()
                .ca_certificate(Certificate::from_pem(tls.read("ca.crt")?))
                .identity(Identity::from_pem(tls.read("tls.crt")?, tls.read("tls.key")?));
            let config = server_name.into_iter().fold(config, |config, name| config.domain_name(name));
            parse("https")?.tls_config(config).with_context(|| format!("the certificates in {}", tls.0.display()))?
        }
        ("" | "http", _) if security.insecure => parse("http")?,
        ("" | "http" | "https", _) => {
            return Err(Error::new(format!("refusing to call {address} without mutual TLS"))
                .help("pass --tls-dir DIR, or use a `unix:` socket, or pass --insecure for plain TCP"));
        }
        _ => return Err(Error::new(format!("`{address}` is neither `unix:PATH` nor `HOST:PORT`"))),
    };
    Ok(endpoint.connect_timeout(Duration::from_secs(10)).http2_keep_alive_interval(Duration::from_secs(60)))
}
