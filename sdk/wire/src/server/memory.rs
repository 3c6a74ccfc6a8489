//! A call's account in the server's memory budget.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering};

use pkgfn_memory::{Account, Watcher};
use tokio::runtime::{Handle, RuntimeFlavor};

use crate::{Error, Method, Reporter, Result};

/// What a call takes whatever it does: a thread and its stream's buffers, and for a fetch the start of its tree.
pub(super) fn least_for(method: Method) -> usize {
    if method == Method::Fetch { 10 << 20 } else { 2 << 20 }
}

pub(super) struct CallWatcher {
    report: Reporter,
    has_waited: AtomicBool,
}

impl CallWatcher {
    pub fn new(report: Reporter) -> Self {
        Self { report, has_waited: AtomicBool::new(false) }
    }
}

impl Watcher for CallWatcher {
    fn waits(&self) {
        if !self.has_waited.swap(true, Ordering::Relaxed) {
            super::metrics::MEMORY_WAITS.add(true);
            self.report.info(crate::report::WAITING_FOR_MEMORY);
        }
    }

    /// A function may parse in its own future. The call that it waits for must not be stuck behind it on that thread.
    fn block(&self, wait: &mut dyn FnMut()) {
        match Handle::try_current().map(|runtime| runtime.runtime_flavor()) {
            Ok(RuntimeFlavor::MultiThread) => tokio::task::block_in_place(wait),
            _ => wait(),
        }
    }

    /// The next call may need it for a program. Smaller amounts stay for a while, which spares that call page faults.
    fn freed_much(&self) {
        crate::process::purge();
    }
}

/// Closes an account when the call ends or is dropped, so that none of its threads goes on waiting.
pub(super) struct AccountGuard(pub Account);

impl Drop for AccountGuard {
    fn drop(&mut self) {
        self.0.close();
    }
}

/// Runs a function's work on an account. A refusal fails the call even if the function took it for something else, such
/// as a text that is not YAML, and went on.
pub(super) async fn on_account<T>(account: &Account, work: impl Future<Output = Result<T>>) -> Result<T> {
    let mut work = pin!(work);
    let result = poll_fn(|context| account.enter(|| work.as_mut().poll(context))).await;
    match (account.refusal(), result) {
        (Some(refusal), Err(error)) if error.to_string().contains(&refusal.to_string()) => Err(error),
        (Some(refusal), _) => Err(Error::new(refusal)),
        (None, result) => result,
    }
}
