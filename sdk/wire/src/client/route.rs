//! Where a call goes, and what happens when it loses its server.

use std::error::Error as _;
use std::time::Duration;

use backon::ExponentialBuilder;
use futures::future::{self, BoxFuture};
use tonic::{Code, Status, body::Body};
use tower::util::BoxCloneSyncService;

use crate::{Error, Result};

/// The pauses between the attempts of one call.
pub const BACKOFF: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(10))
    .with_max_delay(Duration::from_secs(1))
    .without_max_times();

/// Carries gRPC requests to one server.
pub type Transport = BoxCloneSyncService<http::Request<Body>, http::Response<Body>, Status>;

/// What a call is for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// `Describe` or `Check`.
    Question,
    /// A step's work.
    Step,
}

/// How far a call had come when it lost its server.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Loss {
    /// The function never started on it.
    Unstarted,
    /// The function may have run, but changes nothing, and none of its result has been passed on.
    Repeatable,
}

/// One call's way through a function's servers.
pub trait Route: Send {
    /// The server to try now.
    fn next(&mut self) -> BoxFuture<'_, Result<Transport>>;

    /// Returns when it is time to try again, or else gives the error back.
    fn lost(&mut self, loss: Loss, error: Error) -> BoxFuture<'_, Result<()>>;
}

/// With one server there is no other to try.
impl Route for Transport {
    fn next(&mut self) -> BoxFuture<'_, Result<Transport>> {
        Box::pin(future::ok(self.clone()))
    }

    fn lost(&mut self, _: Loss, error: Error) -> BoxFuture<'_, Result<()>> {
        Box::pin(future::err(error))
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
