//! The system's allocator, with a shortcut for the two arrays that hyper allocates for each head.
//!
//! To allow over 100 header lines, hyper parses with two arrays on the heap, sized for the most
//! lines allowed. From glibc they cost 700 instructions a head, and a system call whenever freeing
//! them shrinks the heap. So each thread keeps its two. A head touches only the part that it fills.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::ptr::null_mut;

use crate::head_limits::MOST_HEADER_LINES;

/// Either array has four words a line: where its name and its value are.
const ARRAY: Layout = Layout::new::<[[usize; 4]; MOST_HEADER_LINES]>();

/// Free blocks that `System` allocated with the layout [`ARRAY`], or null.
struct Spares([Cell<*mut u8>; 2]);

thread_local! {
    static SPARES: Spares = const { Spares([const { Cell::new(null_mut()) }; 2]) };
}

impl Drop for Spares {
    fn drop(&mut self) {
        for block in self.0.iter().map(Cell::get).filter(|it| !it.is_null()) {
            // SAFETY: a spare is a block of `System` with this layout, and nobody else has it.
            unsafe { System.dealloc(block, ARRAY) };
        }
    }
}

#[inline(never)]
fn take_spare() -> Option<*mut u8> {
    let take = |spares: &Spares| {
        let full = spares.0.iter().find(|it| !it.get().is_null())?;
        Some(full.replace(null_mut()))
    };
    SPARES.try_with(take).ok()?
}

/// False if there is no room, or the thread is ending.
#[inline(never)]
fn keep_spare(block: *mut u8) -> bool {
    let keep = |spares: &Spares| {
        let empty = spares.0.iter().find(|it| it.get().is_null());
        empty.map(|it| it.set(block)).is_some()
    };
    SPARES.try_with(keep).unwrap_or(false)
}

/// For `#[global_allocator]`.
pub struct Allocator;

// SAFETY: every block comes from `System` with the layout that was asked for. A spare is handed
// out once, and only for the layout with which it was freed. Nothing here unwinds.
unsafe impl GlobalAlloc for Allocator {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        if layout == ARRAY
            && let Some(block) = take_spare()
        {
            return block;
        }
        // SAFETY: the caller's promises are those that `System` needs.
        unsafe { System.alloc(layout) }
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        if !(layout == ARRAY && keep_spare(block)) {
            // SAFETY: the block came from `System` with this layout.
            unsafe { System.dealloc(block, layout) }
        }
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promises are those that `System` needs.
        unsafe { System.alloc_zeroed(layout) }
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the block came from `System` with this layout.
        unsafe { System.realloc(block, layout, size) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_freed_array_is_handed_out_once_and_only_as_an_array() {
        let other = Layout::from_size_align(ARRAY.size(), 64).unwrap();
        // SAFETY: no layout is empty, and each block is freed once, with its own layout.
        unsafe {
            let first = [(); 3].map(|()| Allocator.alloc(ARRAY));
            first.iter().for_each(|it| Allocator.dealloc(*it, ARRAY));
            let unrelated = Allocator.alloc(other);
            let second = [(); 3].map(|()| Allocator.alloc(ARRAY));
            assert_eq!(second[..2], first[..2]);
            assert!(!first[..2].contains(&unrelated) && !first[..2].contains(&second[2]));
            second.iter().for_each(|it| Allocator.dealloc(*it, ARRAY));
            Allocator.dealloc(unrelated, other);
        }
    }
}
