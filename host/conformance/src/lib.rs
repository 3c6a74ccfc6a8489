//! Tests any function server, in any language, against the protocol and against its author's cases.
//!
//! [`run`] starts the server or connects to it, and asks it to describe itself. Each check then turns a [`Case`] into
//! the parts of a request, perhaps cut short or made wrong, sends them in one call, and judges the whole response. The
//! suite speaks the protocol through the generated code alone, so it shares no mistake with the SDK.

mod case;
mod checks;
mod exchange;
mod process;

pub use case::Case;
pub use checks::Report;
use checks::Suite;
use pkgfn_connect::{Security, channel_endpoint};
use pkgfn_sdk::{ClusterAccess, Result};
use pkgfn_wire::socket_path;
use process::Process;

/// The server under test.
pub enum Server<'a> {
    /// One that runs already, at `unix:PATH` or `HOST:PORT`.
    Running(&'a str, &'a Security),
    /// A program and its arguments. The suite adds `--listen`.
    Command(&'a [String]),
}

/// Runs every check. An error means that the suite could not start. `cluster` is for a function that needs one; such a
/// function gets only dry runs.
pub async fn run(
    server: Server<'_>,
    cases: Vec<Case>,
    cluster: Option<ClusterAccess>,
    report: Report<'_>,
) -> Result<()> {
    match server {
        Server::Running(address, security) => {
            let endpoint = match socket_path(address) {
                Some(path) => process::socket_endpoint(&path)?,
                None => channel_endpoint(address, None, security)?,
            };
            Suite::new(endpoint.connect_lazy(), address, cases, cluster).await?.run(report).await;
        }
        Server::Command(command) => {
            let (process, endpoint) = Process::start(command).await?;
            Suite::new(endpoint.connect_lazy(), "its socket", cases, cluster).await?.run(report).await;
            report("stops on SIGTERM", process.stop().await);
            report("refuses TCP without mutual TLS", process::refuses_plain_tcp(command).await);
        }
    }
    Ok(())
}
