//! The long-lived process that answers for bridge processes, and so keeps connections and caches between steps.

use std::io;
use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use pkgfn_sdk::{Bytes, Error, Result, ResultExt};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader, BufWriter};
use tokio::net::{UnixListener, UnixStream};
use tokio::runtime::Handle;
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinSet;

use crate::bridge::Bridge;
use crate::print::output::{Output, Stream};
use crate::request::invocation::Invocation;
use crate::run::metrics::Outcome;
use crate::run::requeue::IN_PROGRESS;
use crate::wire::{self, Kind};

const ALIVE_PERIOD: Duration = Duration::from_secs(15);
const REQUEST_TIME: Duration = Duration::from_secs(60);
/// Less than a Pod's default grace period.
const GRACE_TIME: Duration = Duration::from_secs(25);
/// A runtime cuts a longer line of a log in two. The App's status has the whole error.
const MAX_LOGGED_BYTES: usize = 4 << 10;

/// Answers on a socket that only this user can use, until `stop`. Then it lets running commands finish.
pub async fn serve(
    bridge: Bridge,
    socket: &Path,
    metrics_address: Option<SocketAddr>,
    stop: impl Future<Output = ()>,
) -> Result<()> {
    let bridge = Arc::new(bridge);
    let listener =
        pkgfn_wire::bind_socket(socket).await.with_context(|| format!("listening on {}", socket.display()))?;
    let (mut background, mut commands) = (JoinSet::new(), JoinSet::new());
    let metrics = bridge.executor.metrics.clone();
    let _metrics = match metrics_address {
        Some(address) => Some(pkgfn_wire::metrics::serve(address, move |text| metrics.encode(text)).await?),
        None => None,
    };
    if let Some(cluster) = bridge.resolver.cluster.clone() {
        let bridge = bridge.clone();
        background.spawn(async move {
            tokio::join!(bridge.executor.requeuer.resume(&cluster), cluster.watch());
        });
    }
    background.spawn(crate::shadow::serve(bridge.clone()));
    tracing::info!("the host is listening on unix:{}", socket.display());
    tokio::select! {
        () = accept(&listener, &bridge, &mut commands) => {}
        () = stop => tracing::info!("stopping"),
    }
    // The socket's file stays, so that a bridge waits for the next host and does not use its embedded functions.
    drop(listener);
    if tokio::time::timeout(GRACE_TIME, async { while commands.join_next().await.is_some() {} }).await.is_err() {
        tracing::warn!("cancelling the commands that are still running");
    }
    Ok(())
}

async fn accept(listener: &UnixListener, bridge: &Arc<Bridge>, commands: &mut JoinSet<()>) {
    loop {
        match listener.accept().await {
            Ok((connection, _)) => {
                let bridge = bridge.clone();
                commands.spawn(async {
                    if let Err(error) = answer(bridge, connection).await {
                        tracing::warn!("a bridge process got no answer: {error}");
                    }
                });
            }
            Err(error) => {
                tracing::error!("accepting a connection: {error}");
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        }
        while commands.try_join_next().is_some() {}
    }
}

async fn answer(bridge: Arc<Bridge>, mut connection: UnixStream) -> Result<()> {
    let (reader, writer) = connection.split();
    let (mut reader, mut writer) = (BufReader::new(reader), BufWriter::new(writer));
    let invocation = match tokio::time::timeout(REQUEST_TIME, receive(&mut reader)).await? {
        Ok(Some(invocation)) => invocation,
        Ok(None) => return Ok(()),
        Err(error) => {
            send(&mut writer, Kind::Failed, error.to_string().as_bytes()).await?;
            return Ok(writer.flush().await?);
        }
    };
    let (sender, mut frames) = mpsc::unbounded_channel();
    let (_keep_going, cancelled) = oneshot::channel::<()>();
    // A command reads and writes whole trees, so it gets a thread, and holds up no other tenant's.
    let runtime = Handle::current();
    tokio::task::spawn_blocking(move || runtime.block_on(run(&bridge, &invocation, sender, cancelled)));
    loop {
        let (kind, bytes) = tokio::select! {
            frame = frames.recv() => frame.unwrap_or((Kind::Failed, "the host failed; see its log".into())),
            () = tokio::time::sleep(ALIVE_PERIOD) => (Kind::Alive, Bytes::new()),
            _ = reader.read_u8() => return Ok(()),
        };
        send(&mut writer, kind, &bytes).await?;
        let is_last = matches!(kind, Kind::Succeeded | Kind::Failed);
        // Each write wakes the bridge process.
        if is_last || frames.is_empty() {
            writer.flush().await?;
        }
        if is_last {
            return Ok(());
        }
    }
}

async fn run(
    bridge: &Bridge,
    invocation: &Invocation,
    frames: mpsc::UnboundedSender<(Kind, Bytes)>,
    cancelled: oneshot::Receiver<()>,
) {
    let sender = frames.clone();
    let output = Output::new(move |stream, bytes| {
        let kind = if stream == Stream::Stdout { Kind::Stdout } else { Kind::Stderr };
        sender.send((kind, bytes)).map_err(|_| io::ErrorKind::BrokenPipe.into())
    });
    let result = tokio::select! {
        result = bridge.run(invocation, &output) => Some(result),
        _ = cancelled => None,
    };
    record(bridge, invocation, result.as_ref());
    match result {
        Some(Ok(())) => drop(frames.send((Kind::Succeeded, Bytes::new()))),
        Some(Err(error)) => drop(frames.send((Kind::Failed, error.to_string().into()))),
        None => {}
    }
}

/// Counts a command, and logs it unless it has succeeded. Every failure passes here, and only once. Its text is what
/// the App's status gets, so Secrets are hidden in it. A command that was cancelled has no result.
fn record(bridge: &Bridge, invocation: &Invocation, result: Option<&Result<()>>) {
    let (tool, app) = (invocation.tool.name(), || bridge.resolver.subject(invocation));
    let outcome = match result {
        Some(Ok(())) => Outcome::Succeeded,
        Some(Err(error)) if matches!(error.problems(), [only] if only.message.starts_with(IN_PROGRESS)) => {
            tracing::debug!(app = app(), tool, "a deploy is in progress");
            Outcome::InProgress
        }
        Some(Err(error)) => {
            let text = error.to_string();
            let error = &text[..text.floor_char_boundary(MAX_LOGGED_BYTES)];
            tracing::warn!(app = app(), tool, error, "a step failed");
            Outcome::Failed
        }
        None => {
            tracing::warn!(app = app(), tool, "a step was stopped, so its work is cancelled");
            Outcome::Cancelled
        }
    };
    bridge.executor.metrics.record_command(invocation.tool, outcome);
}

/// `None` for a probe, which connects and leaves.
async fn receive(reader: &mut (impl AsyncRead + Unpin)) -> Result<Option<Invocation>> {
    let mut greeting = [0; wire::GREETING.len()];
    if reader.read_exact(&mut greeting).await.is_err() {
        return Ok(None);
    }
    let mismatch = || Error::new("the bridge and the host are different builds of pkgfn").help("restart the Pod");
    if greeting != *wire::GREETING {
        return Err(mismatch());
    }
    let (header, stdin) = (frame(reader).await?, frame(reader).await?);
    let invocation: Invocation = serde_json::from_slice(&header).map_err(|_| mismatch())?;
    Ok(Some(Invocation { stdin: stdin.into(), ..invocation }))
}

async fn frame(reader: &mut (impl AsyncRead + Unpin)) -> io::Result<Vec<u8>> {
    let mut head = [0; wire::HEAD_BYTES];
    reader.read_exact(&mut head).await?;
    let mut bytes = vec![0; wire::read_head(head)?.1];
    reader.read_exact(&mut bytes).await?;
    Ok(bytes)
}

async fn send(writer: &mut (impl AsyncWrite + Unpin), kind: Kind, bytes: &[u8]) -> io::Result<()> {
    writer.write_all(&wire::head(kind, bytes.len())?).await?;
    writer.write_all(bytes).await
}
