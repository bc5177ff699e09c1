//! Which keys the simulation sees, and how many objects each one stands for.
//!
//! Large objects are sampled more densely. Otherwise one film that chanced to be in a thin sample
//! would stand for a thousand films, and fill a miniature by itself.

/// No key stands for more than this share of the cache, unless its object really is that large.
const GRAINS: u64 = 512;

/// What the store spends on a record's key and head.
const RECORD_OVERHEAD: u64 = 256;
/// A length is the origin's claim; this keeps sums of them from overflowing.
const MAX_SIZE: u64 = 1 << 46;

#[inline]
pub fn stored_size(body_length: u64) -> u64 {
    body_length.min(MAX_SIZE) + RECORD_OVERHEAD
}

#[derive(Clone, Copy)]
pub struct Sample {
    /// Of small objects, one in two to this power is in the sample.
    pub halvings: u32,
    grain: u64,
}

impl Sample {
    pub fn everything(capacity: u64) -> Sample {
        Sample {
            halvings: 0,
            grain: capacity / GRAINS,
        }
    }

    pub fn with_halvings(self, halvings: u32) -> Sample {
        Sample {
            halvings: halvings.min(u64::BITS - 1),
            ..self
        }
    }

    /// A power of two.
    pub fn weight(self, size: u64) -> u64 {
        1 << self.halvings.min((self.grain / size).max(1).ilog2())
    }

    /// Whether `hash` is a multiple of the weight, without the division.
    #[inline]
    pub fn includes(self, hash: u64, size: u64) -> bool {
        let zeros = hash.trailing_zeros();
        zeros >= self.halvings || self.grain >> zeros >> 1 < size
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_key_in_each_weight_is_included() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..10_000 {
            let sample = Sample::everything(random.u64(..1 << 24)).with_halvings(random.u32(..8));
            let (hash, size) = (random.u64(..), random.u64(1..1 << 12));
            assert_eq!(
                sample.includes(hash, size),
                hash.is_multiple_of(sample.weight(size))
            );
        }
    }
}
