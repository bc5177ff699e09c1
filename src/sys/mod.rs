//! System calls and mappings that the standard library and `rustix` do not offer safely.
//!
//! This is the only module with `unsafe` code.
#![allow(unsafe_code)]

mod activation;
mod allocator;
mod direct;
mod eventfd;
mod heap;
mod memory;
mod prefetch;
mod read;
mod read_ahead;
mod refusal;
mod send;
mod thread;
mod view;

#[cfg(test)]
mod tests;

pub use activation::activated_sockets;
pub use allocator::Allocator;
pub use direct::{directly, read_parts_at, write_all_at};
pub use eventfd::{EventReceiver, EventSender, event_channel};
pub use heap::{fix_heap_limits, release_free_memory};
pub use memory::{AlignedBuffer, Arena, UNIT, physical_memory};
pub use prefetch::prefetch;
pub use read::{read_at_most, read_exact_at, read_resident, receive};
pub use read_ahead::{MOST_STARTED_READS, ReadStarter};
pub use send::{send, unacknowledged};
pub use thread::{block_signals, schedule_as_batch};
pub use view::{
    Evicted, Fallback, FilePart, FileSlice, FileSpan, FileView, HUGE_PAGE, Payload, PayloadBuf,
    Pieces, split_at_view,
};
