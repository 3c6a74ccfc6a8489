//! The allocator, and how it gives memory back.

use std::time::Duration;

use mimalloc::sys::mi_option_arena_reserve;

/// Templating allocates many small nodes. The system's allocator is slow at that, and cannot be told to give them back.
#[cfg(feature = "global-allocator")]
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const PURGE_PERIOD: Duration = Duration::from_secs(4);

/// Enough for small calls.
const ONLY_ARENA_KIB: std::ffi::c_long = 64 << 10;

/// mimalloc maps arenas of 1 GiB and never unmaps them, which would leave no room for threads where mappings count.
/// There it gets one small arena, and maps all else as it is needed. Best called before the first allocation.
pub(crate) fn configure() {
    if super::limit::of_mappings().is_some() {
        mimalloc::option_set(mi_option_arena_reserve, ONLY_ARENA_KIB);
        std::hint::black_box(Box::new(0u8));
        mimalloc::option_set(mi_option_arena_reserve, 0);
    }
}

/// Gives free pages back to the system.
pub(crate) fn purge() {
    mimalloc::collect(true);
}

/// mimalloc does so by itself only in the course of later allocations, which an idle server does not make.
pub(super) async fn purge_regularly() {
    loop {
        tokio::time::sleep(PURGE_PERIOD).await;
        purge();
    }
}
