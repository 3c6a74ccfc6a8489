//! The size of a process's memory pages.

/// Turns transparent huge pages on or off for this process and those that it starts.
///
/// They save a short run its page faults, but each one that is touched takes 2 MiB for as long as the process lives.
/// Function servers turn them off.
pub fn allow_huge_pages(is_allowed: bool) {
    // A kernel that refuses only costs memory.
    #[cfg(target_os = "linux")]
    let _ = rustix::thread::disable_transparent_huge_pages(!is_allowed);
    #[cfg(not(target_os = "linux"))]
    let _ = is_allowed;
}
