//! The allocator's housekeeping.

/// Gives the heap's free pages back to the kernel. Left alone, glibc returns only those at its top,
/// and a burst of large buffers would stay resident.
pub fn release_free_memory() {
    // SAFETY: it takes no pointer, touches only memory that is free, and any thread may call it.
    #[cfg(target_env = "gnu")]
    unsafe {
        libc::malloc_trim(0);
    }
}
