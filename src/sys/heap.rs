//! The allocator's housekeeping.

/// A block this large gets a mapping of its own, and an arena gives back this much at its top.
#[cfg(target_env = "gnu")]
const LARGE_BLOCK: libc::c_int = 1 << 20;

/// Left alone, glibc raises both limits to suit the largest block that has been freed. Each pool
/// thread's arena then keeps an encoder's megabytes at its top, which `malloc_trim` does not reach.
pub fn fix_heap_limits() {
    #[cfg(target_env = "gnu")]
    for limit in [libc::M_MMAP_THRESHOLD, libc::M_TRIM_THRESHOLD] {
        // SAFETY: it takes two numbers, and only changes where later blocks come from.
        unsafe { libc::mallopt(limit, LARGE_BLOCK) };
    }
}

/// Gives the heap's free pages back to the kernel. Left alone, glibc returns only those at its top,
/// and a burst of large buffers would stay resident.
pub fn release_free_memory() {
    // SAFETY: it takes no pointer, touches only memory that is free, and any thread may call it.
    #[cfg(target_env = "gnu")]
    unsafe {
        libc::malloc_trim(0);
    }
}
