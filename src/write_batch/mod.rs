//! Batches a worker's socket writes, beneath hyper.
//!
//! A small write to a [`Socket`] only joins the worker's `batch`, which is sent once the
//! other ready tasks have had their turn. Our code and the kernel's then run in long stretches and
//! do not displace each other in the processor's caches, a peer is woken once, and HTTP/2's frames
//! share system calls. What the kernel does not take becomes the socket's backlog, and holds up the
//! next write.

mod batch;
mod pending_write;
mod receipt;
mod socket;
mod stream;
#[cfg(test)]
mod tests;
mod unsent_limit;

pub use pending_write::{LARGEST_TAIL, lend};
pub use receipt::{Meter, Receipt};
pub use socket::Socket;
pub use stream::BatchedStream;
pub use unsent_limit::UNSENT_LIMIT;
