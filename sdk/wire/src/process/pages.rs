//! The size of a process's memory pages.

/// Turns transparent huge pages on, for this process and those that it starts. The allocator has turned them off.
///
/// They save a short run with much to do its page faults. But each is 2 MiB to clear, which is more than a small render
/// or a bridge process touches in all, and a server would keep it for a few live bytes.
pub fn use_huge_pages() {
    #[cfg(target_os = "linux")]
    {
        const HUGE_PAGE: usize = 2 << 20;
        // A kernel that refuses only costs time.
        let _ = rustix::thread::disable_transparent_huge_pages(false);
        // Most kernels use them only where they are asked to. This is near the start of the allocator's range.
        let first = std::hint::black_box(Box::new(0u8));
        let start = (&raw const *first).addr().next_multiple_of(HUGE_PAGE);
        #[allow(unsafe_code, reason = "no crate offers this advice on memory that it has not mapped itself")]
        // SAFETY: The advice changes no byte and no mapping's rights, wherever it falls.
        let _ = unsafe { libc::madvise(start as *mut _, 256 * HUGE_PAGE, libc::MADV_HUGEPAGE) };
    }
}
