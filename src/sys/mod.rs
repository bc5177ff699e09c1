//! System calls and mappings that the standard library and `rustix` do not offer safely.
//!
//! This is the only module with `unsafe` code.
#![allow(unsafe_code)]

mod activation;
mod allocator;
mod eventfd;
mod heap;
mod prefetch;
mod read;
mod refusal;
mod send;
mod thread;
mod view;

#[cfg(test)]
mod tests;

pub use activation::activated_sockets;
pub use allocator::Allocator;
pub use eventfd::{EventReceiver, EventSender, event_channel};
pub use heap::release_free_memory;
pub use prefetch::prefetch;
pub use read::{read_exact_at, read_resident, receive};
pub use send::send;
pub use thread::{block_signals, schedule_as_batch};
pub use view::{FileSpan, FileView, split_at_view};
