//! Warming: where the URLs come from, and the paced loop that stores them.

pub mod address;
pub mod pace;
pub mod source;
