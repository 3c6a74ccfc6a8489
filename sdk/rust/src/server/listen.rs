//! The three ways to listen: a Unix socket, mutual TLS, and plain TCP on request.

use std::net::SocketAddr;
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::Duration;
use std::{fs, io};

use futures::{Stream, StreamExt, future};
use tokio::net::{TcpListener, TcpStream, UnixListener, UnixStream};
use tokio_rustls::{TlsAcceptor, server::TlsStream};
use tokio_stream::wrappers::UnixListenerStream;
use tonic::service::Routes;
use tonic::transport::{Server, server::TcpIncoming};

use super::ServerFlags;
use crate::{Error, Result, ResultExt, TlsDir};

const HANDSHAKE_TIME: Duration = Duration::from_secs(10);
const CONCURRENT_HANDSHAKES: usize = 256;

/// Where a server listens.
#[derive(Clone, Debug)]
pub enum Listen {
    /// A socket file that only its owner can use.
    Unix(PathBuf),
    /// A TCP address.
    Tcp(SocketAddr),
}

impl FromStr for Listen {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match crate::client::socket_path(text) {
            Some(path) => Ok(Self::Unix(path)),
            None => text.parse().map(Self::Tcp).map_err(|_| "expected `unix:PATH` or `IP:PORT`".into()),
        }
    }
}

pub(super) async fn serve(
    name: &str,
    routes: Routes,
    flags: &ServerFlags,
    stop: impl Future<Output = ()>,
) -> Result<()> {
    // Pings find a host that vanished, so that its calls are cancelled.
    let server = Server::builder().http2_keepalive_interval(Some(Duration::from_secs(30))).add_routes(routes);
    match &flags.listen {
        Listen::Unix(path) => {
            let listener = bind_socket(path).await.with_context(|| format!("listening on {}", path.display()))?;
            tracing::info!("{name} is listening on unix:{}", path.display());
            let result = server.serve_with_incoming_shutdown(UnixListenerStream::new(listener), stop).await;
            // A socket that is left behind is replaced at the next start.
            let _ = fs::remove_file(path);
            Ok(result?)
        }
        Listen::Tcp(address) => {
            let tls = flags.tls_dir.clone().map(TlsDir);
            match &tls {
                Some(tls) => drop(tls.server_config()?),
                None if flags.insecure => {}
                None => {
                    return Err(Error::new("refusing to serve TCP without mutual TLS")
                        .help("pass --tls-dir DIR, or --listen unix:PATH, or --insecure to serve anyone"));
                }
            }
            let listener = TcpListener::bind(address).await.with_context(|| format!("listening on {address}"))?;
            tracing::info!(mtls = tls.is_some(), "{name} is listening on {}", listener.local_addr()?);
            let incoming = TcpIncoming::from(listener).with_nodelay(Some(true));
            Ok(match tls {
                Some(tls) => server.serve_with_incoming_shutdown(handshakes(incoming, tls), stop).await,
                None => server.serve_with_incoming_shutdown(incoming, stop).await,
            }?)
        }
    }
}

/// Listens on a socket that only its owner can use. Replaces that of a server that died, but not a live one or any other
/// file.
pub async fn bind_socket(path: &Path) -> io::Result<UnixListener> {
    let is_socket = fs::symlink_metadata(path).is_ok_and(|file| file.file_type().is_socket());
    if is_socket && UnixStream::connect(path).await.is_err() {
        fs::remove_file(path)?;
    }
    let listener = UnixListener::bind(path)?;
    fs::set_permissions(path, fs::Permissions::from_mode(0o600))?;
    Ok(listener)
}

/// Reads the certificates for each connection, so that rotated ones need no restart.
fn handshakes(incoming: TcpIncoming, tls: TlsDir) -> impl Stream<Item = io::Result<TlsStream<TcpStream>>> {
    let handshake = move |connection: io::Result<TcpStream>| {
        let config = tls.server_config().inspect_err(|error| tracing::error!("{error}"));
        async move {
            let accept = TlsAcceptor::from(config.ok()?).accept(connection.ok()?);
            match tokio::time::timeout(HANDSHAKE_TIME, accept).await.ok()? {
                Ok(stream) => Some(Ok(stream)),
                // A TCP probe connects and leaves.
                Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => None,
                Err(error) => {
                    tracing::warn!("refused a connection: {error}");
                    None
                }
            }
        }
    };
    incoming.map(handshake).buffer_unordered(CONCURRENT_HANDSHAKES).filter_map(future::ready)
}
