//! What another size would give: miniature caches, run on a hashed sample of the keys.
//!
//! A cache that sees 1/n of the keys, and charges each n times its size, misses about 1/n as often
//! (after Waldspurger and others, "Cache Modeling and Optimization using Miniature Simulations").
//! The sample starts as every key and is halved whenever it outgrows its memory.

mod miniature;
mod sample;
mod sampler;
mod simulation;

pub(super) use sampler::{Sampler, SizeCurve};

/// The sizes tried, as multiples of the real one.
pub(super) const FACTORS: [f64; 4] = [0.5, 1.0, 2.0, 4.0];
/// Where the real size is in [`FACTORS`].
pub(super) const ACTUAL: usize = 1;
