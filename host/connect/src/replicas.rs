//! Spreads calls over a function's servers, and decides when a call that lost its server may go to another.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use backon::{BackoffBuilder, ExponentialBackoff};
use futures::future::BoxFuture;
use pkgfn_wire::client::{BACKOFF, Loss, Purpose, Route, Transport};
use pkgfn_wire::{Client, Error, Result};
use tonic::transport::Channel;

use crate::channel::{place, transport};

/// How long a call looks for a server that takes it. A Pod is usually replaced sooner.
const FAILOVER_TIMEOUT: Duration = Duration::from_secs(20);

/// Takes turns among the servers that `list` gives at the time of each call.
///
/// A call that loses its server goes to another, unless the function may have changed something or a part of its
/// result has been passed on.
pub fn replicated(address: &str, list: impl Fn() -> Vec<Channel> + Send + Sync + 'static) -> Client {
    let replicas = Arc::new(Replicas { list: Box::new(list), turn: AtomicUsize::new(0), place: place(address) });
    Client::new(place(address), move |purpose| {
        // If a question took a turn, one of two servers would get all the questions and the other all the work.
        let turn = replicas.turn.fetch_add(usize::from(purpose == Purpose::Step), Ordering::Relaxed);
        Attempts { replicas: replicas.clone(), turn, pauses: BACKOFF.build(), failing_since: None, has_repeated: false }
    })
}

struct Replicas {
    list: Box<dyn Fn() -> Vec<Channel> + Send + Sync>,
    turn: AtomicUsize,
    place: String,
}

struct Attempts {
    replicas: Arc<Replicas>,
    turn: usize,
    pauses: ExponentialBackoff,
    failing_since: Option<Instant>,
    has_repeated: bool,
}

impl Route for Attempts {
    fn next(&mut self) -> BoxFuture<'_, Result<Transport>> {
        Box::pin(async {
            loop {
                let mut channels = (self.replicas.list)();
                if !channels.is_empty() {
                    self.turn = self.turn.wrapping_add(1);
                    return Ok(transport(channels.swap_remove(self.turn % channels.len())));
                }
                let error = Error::new(format!("{} has no server that is ready", self.replicas.place));
                self.lost(Loss::Unstarted, error).await?;
            }
        })
    }

    fn lost(&mut self, loss: Loss, error: Error) -> BoxFuture<'_, Result<()>> {
        Box::pin(async move {
            match loss {
                // A request that itself kills its server must not go round them all.
                Loss::Repeatable if self.has_repeated => return Err(error),
                Loss::Repeatable => (self.has_repeated, self.failing_since) = (true, None),
                Loss::Unstarted if self.failing_since.get_or_insert_with(Instant::now).elapsed() > FAILOVER_TIMEOUT => {
                    return Err(error);
                }
                Loss::Unstarted => {}
            }
            tokio::time::sleep(self.pauses.next().unwrap_or_default()).await;
            Ok(())
        })
    }
}
