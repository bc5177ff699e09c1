//! Batches a worker's socket writes, beneath hyper.
//!
//! A small write to a [`Line`] only joins the worker's `batch`, which is sent once the
//! other ready tasks have had their turn. Our code and the kernel's then run in long stretches and
//! do not displace each other in the processor's caches, a peer is woken once, and HTTP/2's frames
//! share system calls. What a socket does not take becomes its line's backlog, and holds up the
//! next write.

mod batch;
mod line;
mod parcel;
mod receipt;
mod stream;
#[cfg(test)]
mod tests;

pub use line::Line;
pub use parcel::{LARGEST_TAIL, lend};
pub use receipt::{Meter, Receipt};
pub use stream::BatchedStream;
