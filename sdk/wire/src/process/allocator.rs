//! The allocator, and how it gives memory back.

use mimalloc::sys::mi_option_arena_reserve;

/// Suits the allocator to a process that stays.
pub fn configure() {
    // It never unmaps an arena, which would leave no room for threads where mappings count.
    if super::limit::of_mappings().is_some() {
        mimalloc::option_set(mi_option_arena_reserve, 0);
    }
}

/// Gives free pages back to the system.
pub(crate) fn purge() {
    mimalloc::collect(true);
}
