//! The ways to reach a function.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use hyper_util::rt::TokioIo;
use tokio::net::UnixStream;
use tonic::Status;
use tonic::transport::{Channel, Endpoint};
use tower::ServiceExt;

use super::{Client, Servers, Transport};
use crate::process::embedded_budget;
use crate::server::Services;
use crate::{Error, Function, Result, ResultExt, TlsDir};

/// How a host proves itself to function servers on TCP.
#[derive(Clone, Debug, Default)]
pub struct Security {
    /// The certificates for mutual TLS.
    pub tls: Option<TlsDir>,
    /// Allows plain TCP, over which Secrets travel in the clear.
    pub insecure: bool,
}

impl Client {
    /// Serves a function inside this process: the same services and messages, with no socket.
    pub fn embedded(function: Function) -> Self {
        let place = format!("the embedded function `{}`", function.name());
        let schema = Some(function.schema().clone());
        let routes = Services::new(function, usize::MAX, Duration::from_hours(365 * 24), embedded_budget()).routes();
        let routes = ServiceExt::<http::Request<tonic::body::Body>>::map_err(routes, |never| match never {});
        Self { servers: Servers::One(Transport::new(routes)), place, schema }
    }

    /// Reaches a server at `unix:PATH` or `HOST:PORT`. It connects at the first call, and again when it must.
    pub fn connect(address: &str, security: &Security) -> Result<Self> {
        let channel = match socket_path(address) {
            Some(path) => {
                Endpoint::from_static("http://localhost").connect_with_connector_lazy(tower::service_fn(move |_| {
                    let path = path.clone();
                    async move { UnixStream::connect(path).await.map(TokioIo::new) }
                }))
            }
            None => channel_endpoint(address, None, security)?.connect_lazy(),
        };
        Ok(Self::over(channel, address))
    }

    /// Uses a channel made elsewhere. `address` stands for it in messages.
    pub fn over(channel: Channel, address: &str) -> Self {
        Self { servers: Servers::One(transport(channel)), place: format!("the function at {address}"), schema: None }
    }

    /// Takes turns among the servers that `list` gives at the time of each call.
    ///
    /// A call that loses its server goes to another, unless the function may have changed something or a part of its
    /// result has been passed on.
    pub fn replicated(address: &str, list: impl Fn() -> Vec<Channel> + Send + Sync + 'static) -> Self {
        let servers = Servers::Replicas { list: Arc::new(list), turn: Arc::default() };
        Self { servers, place: format!("the function at {address}"), schema: None }
    }
}

pub(super) fn transport(channel: Channel) -> Transport {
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
            let config = server_name.into_iter().fold(tls.client_config()?, |config, name| config.domain_name(name));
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

/// The path in `unix:PATH` or `unix://PATH`.
pub fn socket_path(address: &str) -> Option<PathBuf> {
    let path = address.strip_prefix("unix:")?;
    Some(path.strip_prefix("//").unwrap_or(path).into())
}
