//! Runs a command on a Tokio runtime.

use std::time::Duration;

use futures::future::LocalBoxFuture;
use pkgfn_sdk::{Error, Result, ResultExt};
use tokio::runtime::Builder;

/// A command's work.
pub type Work<'a> = LocalBoxFuture<'a, Result<()>>;

/// Keeps a future, which can take tens of kilobytes, off its callers' stacks. Each page of those costs a fault, whichever
/// command runs.
#[inline(never)]
pub fn boxed<'a>(work: impl AsyncFnOnce() -> Result<()> + 'a) -> Work<'a> {
    Box::pin(async move { work().await })
}

/// Runs one command. Its heavy work has threads of its own, so more workers would only add to its start-up time.
pub fn run_until_interrupted(work: Work<'_>) -> Result<()> {
    block_on(&mut Builder::new_current_thread(), until_interrupted(work))
}

/// A signal drops the work instead of killing the process, so that functions stop their programs and remove their files.
async fn until_interrupted(work: impl Future<Output = Result<()>>) -> Result<()> {
    let stop = pkgfn_wire::stop_signal()?;
    tokio::select! {
        result = work => result,
        () = stop => Err(Error::new("interrupted")),
    }
}

pub fn block_on(runtime: &mut Builder, work: impl Future<Output = Result<()>>) -> Result<()> {
    let runtime = runtime.enable_all().build().context("starting the runtime")?;
    let result = runtime.block_on(work);
    runtime.shutdown_timeout(Duration::from_secs(if result.is_ok() { 0 } else { 1 }));
    result
}
