//! The allocator, and how it gives memory back.

use std::hint::black_box;

use mimalloc::sys::{mi_option_arena_purge_min_size, mi_option_arena_reserve};

/// Suits the allocator to a process that stays, and has turned huge pages off.
pub fn configure() {
    // It would give back only whole huge pages, and keep 2 MiB for every few live bytes.
    mimalloc::option_set(mi_option_arena_purge_min_size, 64);
    // It takes one before `main`, and gives back only the parts that have been in use.
    drop(black_box((0..256).map(|_| Vec::<u8>::with_capacity(8 << 10)).collect::<Vec<_>>()));
    purge();
    // It never unmaps an arena, which would leave no room for threads where mappings count.
    if super::limit::of_mappings().is_some() {
        mimalloc::option_set(mi_option_arena_reserve, 0);
    }
}

/// Gives free pages back to the system.
pub(crate) fn purge() {
    mimalloc::collect(true);
}
