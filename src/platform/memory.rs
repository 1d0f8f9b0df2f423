//! The host's memory.

use std::sync::LazyLock;

/// The machine's or the container's memory. An allocation past it may be granted, and kill the process when used.
pub(crate) static TOTAL_BYTES: LazyLock<Option<u64>> = LazyLock::new(|| {
    #[cfg(unix)]
    {
        // SAFETY: `sysconf` only reads the system's configuration.
        let [pages, page_bytes] =
            [libc::_SC_PHYS_PAGES, libc::_SC_PAGESIZE].map(|name| unsafe { libc::sysconf(name) });
        let installed = u64::try_from(pages).ok()? * u64::try_from(page_bytes).ok()?;
        let container =
            ["/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"];
        let limits = container
            .iter()
            .filter_map(|path| std::fs::read_to_string(path).ok()?.trim().parse().ok());
        limits.chain([installed]).min()
    }
    #[cfg(not(unix))]
    None
});

/// Huge pages spare 511 of every 512 page faults and TLB misses.
pub(crate) fn request_huge_pages(bytes: &mut [u8]) {
    const HUGE_PAGE: usize = 2 << 20;
    let start = bytes.as_ptr().align_offset(HUGE_PAGE).min(bytes.len());
    let pages = bytes[start..].as_chunks_mut::<HUGE_PAGE>().0;
    if !pages.is_empty() {
        // SAFETY: the range is page-aligned memory that we own, and the advice keeps its contents.
        #[cfg(target_os = "linux")]
        unsafe {
            libc::madvise(pages.as_mut_ptr().cast(), size_of_val(pages), libc::MADV_HUGEPAGE);
        }
    }
}
