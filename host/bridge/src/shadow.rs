//! The host's end of what bridge processes report of the real tools' work.
//!
//! For an App in `shadow` it takes a [`snapshot`] of each step while the step's files are there, and queues that if its
//! inputs are new. Later it has pkgfn run the same step, and [`compare`]s the results. The command waits for none of that
//! but the snapshot, and only briefly. Fetched files stay until the reconcile ends, so those are read on after that.

mod compare;
mod queue;
mod snapshot;

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use pkgfn_sdk::{Bytes, Result};
use queue::Queue;
use snapshot::Snapshot;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;
use tokio::runtime::Handle;

use crate::bridge::Bridge;
use crate::modes::Modes;
use crate::modes::metrics::Outcome;
use crate::request::invocation::Invocation;
use crate::resolve::reconcile::Reconcile;
use crate::route::report::{self, Report};
use crate::wire::{self, Kind};

/// A repository's sync makes no more Events.
const MAX_FINDINGS: usize = 20;

/// Keeps a host's modes, if it has any, and takes reports.
pub async fn serve(bridge: Arc<Bridge>) {
    let Some(modes) = bridge.modes.clone() else { return };
    let (socket, queue) = (report::socket(&modes.host_socket), Arc::new(Queue::start(&bridge, &modes)));
    let listen = async {
        let listener = match pkgfn_wire::bind_socket(&socket).await {
            Ok(listener) => listener,
            Err(error) => return tracing::error!("nothing is compared: listening on {}: {error}", socket.display()),
        };
        loop {
            let Ok((connection, _)) = listener.accept().await else {
                tokio::time::sleep(Duration::from_millis(100)).await;
                continue;
            };
            let (bridge, modes, queue, runtime) = (bridge.clone(), modes.clone(), queue.clone(), Handle::current());
            // A snapshot reads whole trees, so it gets a thread.
            tokio::task::spawn_blocking(move || {
                if let Err(error) = runtime.block_on(take(&bridge, &modes, &queue, connection)) {
                    tracing::debug!("a report was dropped: {error}");
                }
            });
        }
    };
    tokio::join!(modes.keep(), listen);
}

async fn take(bridge: &Bridge, modes: &Modes, queue: &Queue, mut connection: UnixStream) -> Result<()> {
    let (report, invocation): (Report, Option<Invocation>) = serde_json::from_slice(&frame(&mut connection).await?.1)?;
    let (_, stdin) = frame(&mut connection).await?;
    let (uid, number, invocation) = match (report, invocation) {
        (Report::Step { uid, number }, Some(invocation)) => (uid, number, Invocation { stdin, ..invocation }),
        (Report::Findings { uid, findings }, _) => {
            drop(connection);
            let Some((kind, metadata)) = modes.subject(&uid) else { return Ok(()) };
            let repository = Reconcile::new(Path::new(""), kind, metadata);
            for (reason, message) in findings.into_iter().take(MAX_FINDINGS) {
                modes.cluster.warn(&repository, &reason, message).await;
            }
            return Ok(());
        }
        (Report::Step { .. }, None) => return Ok(()),
    };
    let stage = snapshot::stage(invocation.tool);
    let taken = async {
        let mut snapshot = Snapshot::begin(bridge, modes, &uid, number, invocation).await?;
        let (kind, stdout) = frame(&mut connection).await.ok()?;
        // kapp-controller goes on, and removes a step's files, only when its command has ended. A write that succeeds
        // shows that the command is still there.
        let ended = SystemTime::now();
        let is_in_time = connection.write_all(&[0]).await.is_ok();
        let is_untouched = snapshot.end(bridge, modes, kind == Kind::Succeeded, stdout, ended);
        let has_waited = connection.write_all(&[0]).await.is_ok();
        (has_waited || (is_in_time && is_untouched)).then_some(snapshot)
    };
    match taken.await {
        Some(snapshot) => queue.offer(modes, snapshot).await,
        None => modes.metrics.record(stage, Outcome::Dropped),
    }
    Ok(())
}

async fn frame(connection: &mut UnixStream) -> io::Result<(Kind, Bytes)> {
    let mut head = [0; wire::HEAD_BYTES];
    connection.read_exact(&mut head).await?;
    let (kind, len) = wire::read_head(head)?;
    let mut bytes = vec![0; len];
    connection.read_exact(&mut bytes).await?;
    Ok((kind, bytes.into()))
}
