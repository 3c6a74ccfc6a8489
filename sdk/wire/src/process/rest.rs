//! Gives memory back while a process has little to do.

use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};

const PERIOD: Duration = Duration::from_secs(4);
/// Pings, probes and the reading of metrics take less CPU time than this in one period.
const QUIET: Duration = Duration::from_millis(2);
const QUIET_PERIODS_BEFORE_REST: u64 = 3;

/// The allocator gives pages back by itself only in the course of later allocations, which an idle server does not make.
pub(super) async fn give_memory_back() {
    let mut quiet_periods = 0;
    loop {
        let before = cpu_time();
        tokio::time::sleep(PERIOD).await;
        quiet_periods = if cpu_time().saturating_sub(before) < QUIET { quiet_periods + 1 } else { 0 };
        super::purge();
        if quiet_periods == QUIET_PERIODS_BEFORE_REST {
            purge_each_worker().await;
            #[cfg(target_os = "linux")]
            super::code::release();
        }
    }
}

/// Each thread has pages that only it can give back. A task that keeps its worker for a moment leaves the next to another.
async fn purge_each_worker() {
    let purge = || async {
        super::purge();
        std::thread::sleep(Duration::from_millis(2));
    };
    let workers = tokio::runtime::Handle::current().metrics().num_workers();
    futures::future::join_all((0..=workers).map(|_| tokio::spawn(purge()))).await;
}

fn cpu_time() -> Duration {
    clock_gettime(ClockId::ProcessCPUTime).try_into().unwrap_or_default()
}
