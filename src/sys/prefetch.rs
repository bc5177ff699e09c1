//! Asks the processor for memory ahead of its use.

const CACHE_LINE: usize = 64;

/// Starts loading `length` bytes from `start`, so that several cache misses overlap instead of
/// following one another. The memory is not accessed and need not be valid.
#[inline]
pub fn prefetch<T>(start: *const T, length: usize) {
    let before = start.addr() % CACHE_LINE;
    let first = start.cast::<i8>().wrapping_sub(before);
    for offset in (0..before + length).step_by(CACHE_LINE) {
        prefetch_line(first.wrapping_add(offset));
    }
}

#[cfg(target_arch = "x86_64")]
fn prefetch_line(address: *const i8) {
    use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
    // SAFETY: every x86-64 processor has the instruction, and it never faults.
    unsafe { _mm_prefetch::<_MM_HINT_T0>(address) }
}

#[cfg(not(target_arch = "x86_64"))]
fn prefetch_line(_: *const i8) {}
