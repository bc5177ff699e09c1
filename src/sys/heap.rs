//! The allocator's housekeeping.

/// Gives the heap's free pages back to the kernel. Left alone, mimalloc does so only after many
/// more allocations, and a burst of large buffers would stay resident.
pub fn release_free_memory() {
    // SAFETY: it takes no pointer, touches only memory that is free, and any thread may call it.
    unsafe { mimalloc::sys::mi_collect(true) }
}
