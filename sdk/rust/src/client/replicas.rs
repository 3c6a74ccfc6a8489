//! Spreads calls over a function's servers, and decides when a call that lost its server may go to another.

use std::error::Error as _;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use tonic::transport::Channel;
use tonic::{Code, Status};

use super::{Client, Transport, connect};
use crate::{Error, Result};

/// How long a call looks for a server that takes it. A Pod is usually replaced sooner.
const PATIENCE: Duration = Duration::from_secs(20);
const BACKOFF: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(10))
    .with_max_delay(Duration::from_secs(1))
    .without_max_times();

#[derive(Clone)]
pub(super) enum Servers {
    One(Transport),
    Replicas { list: Arc<dyn Fn() -> Vec<Channel> + Send + Sync>, turn: Arc<AtomicUsize> },
}

/// How far a call had come when it lost its server.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Loss {
    /// The function never started on it.
    Unstarted,
    /// The function may have run, but changes nothing, and none of its result has been passed on.
    Repeatable,
}

/// One call's way through the servers.
pub(super) struct Attempts<'a> {
    client: &'a Client,
    turn: usize,
    pauses: ExponentialBackoff,
    failing_since: Option<Instant>,
    has_repeated: bool,
}

impl<'a> Attempts<'a> {
    /// For a step's call, which takes the next server's turn.
    pub fn of_call(client: &'a Client) -> Self {
        Self::new(client, 1)
    }

    /// For a question. If it took a turn, one of two servers would get all the questions and the other all the work.
    pub fn of_question(client: &'a Client) -> Self {
        Self::new(client, 0)
    }

    fn new(client: &'a Client, turns: usize) -> Self {
        let turn = match &client.servers {
            Servers::One(_) => 0,
            Servers::Replicas { turn, .. } => turn.fetch_add(turns, Ordering::Relaxed),
        };
        Self { client, turn, pauses: BACKOFF.build(), failing_since: None, has_repeated: false }
    }

    /// The server to try now.
    pub async fn next(&mut self) -> Result<Transport> {
        let list = match &self.client.servers {
            Servers::One(transport) => return Ok(transport.clone()),
            Servers::Replicas { list, .. } => list,
        };
        loop {
            let mut channels = list();
            if !channels.is_empty() {
                self.turn = self.turn.wrapping_add(1);
                return Ok(connect::transport(channels.swap_remove(self.turn % channels.len())));
            }
            self.lost(Loss::Unstarted, Error::new(format!("{} has no server that is ready", self.client.place)))
                .await?;
        }
    }

    /// Returns when it is time to try again, or else gives the error back.
    pub async fn lost(&mut self, loss: Loss, error: Error) -> Result<()> {
        if matches!(self.client.servers, Servers::One(_)) {
            return Err(error);
        }
        match loss {
            // A request that itself kills its server must not go round them all.
            Loss::Repeatable if self.has_repeated => return Err(error),
            Loss::Repeatable => (self.has_repeated, self.failing_since) = (true, None),
            Loss::Unstarted if self.failing_since.get_or_insert_with(Instant::now).elapsed() > PATIENCE => {
                return Err(error);
            }
            Loss::Unstarted => {}
        }
        self.back_off().await;
        Ok(())
    }

    /// Waits before the next attempt, longer each time.
    pub async fn back_off(&mut self) {
        tokio::time::sleep(self.pauses.next().unwrap_or_default()).await;
    }
}

/// Whether a status tells of the connection, and is not the server's verdict on the request.
pub(super) fn is_loss(status: &Status) -> bool {
    status.code() == Code::Unavailable || status.source().is_some()
}

/// Whether HTTP/2 promises that the server did nothing with the request, as one that is shutting down does.
pub(super) fn is_refusal(status: &Status) -> bool {
    let causes = std::iter::successors(status.source(), |cause| (*cause).source());
    causes.filter_map(|cause| cause.downcast_ref::<h2::Error>()).any(|error| match error.reason() {
        Some(h2::Reason::REFUSED_STREAM) => true,
        Some(h2::Reason::NO_ERROR) => error.is_go_away() && error.is_remote(),
        _ => false,
    })
}
