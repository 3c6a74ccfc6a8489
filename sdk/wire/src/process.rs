//! What a process does once, so that it can serve many tenants for a long time.

mod allocator;
#[cfg(target_os = "linux")]
mod code;
mod limit;
mod pages;
mod rest;

use std::sync::OnceLock;

pub use allocator::configure as configure_allocator;
pub(crate) use allocator::purge;
pub(crate) use limit::budget;
pub use pages::use_huge_pages;
use pkgfn_memory::Budget;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// Programs inherit the limit, and some close every descriptor up to it as they start.
const MOST_OPEN_FILES: u64 = 1 << 20;

static EMBEDDED_BUDGET: OnceLock<Budget> = OnceLock::new();

/// For a host that serves many tenants: its embedded functions share one memory budget, as a server's calls do, it gives
/// free memory back, and it raises its limit of open files. Call it inside the Tokio runtime, before any function.
pub fn share_process(memory_limit_mib: Option<u32>) {
    configure_allocator();
    EMBEDDED_BUDGET.get_or_init(|| budget(memory_limit_mib));
    start_upkeep();
}

/// Whether this is a host for many tenants.
pub(crate) fn is_shared() -> bool {
    EMBEDDED_BUDGET.get().is_some()
}

/// The budget of embedded functions. One user's own command has no neighbour to spare.
pub(crate) fn embedded_budget() -> Budget {
    EMBEDDED_BUDGET.get().cloned().unwrap_or_else(Budget::unlimited)
}

/// Raises the limit of open files, and starts giving free memory back.
pub fn start_upkeep() {
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let wanted = maximum.map_or(MOST_OPEN_FILES, |hard| hard.min(MOST_OPEN_FILES));
    if current.is_some_and(|soft| soft < wanted)
        && let Err(error) = setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), maximum })
    {
        tracing::warn!("raising the limit of open files to {wanted}: {error}");
    }
    tokio::spawn(rest::give_memory_back());
}
