//! Tells whether the stream still has the history that this node applied.
//!
//! NATS acknowledges a message before it is synced. After a power loss it may lack its last
//! messages, and give their numbers to new ones. So a node remembers when its last message was
//! stored, and compares that whenever it connects.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LastSeen {
    pub sequence: u64,
    /// When the stream stored it, in nanoseconds since 1970.
    pub stored: i64,
}

impl LastSeen {
    pub fn new(sequence: u64, stored_nanos: i128) -> LastSeen {
        let stored = stored_nanos as i64;
        LastSeen { sequence, stored }
    }
}

/// What became of the last message that a node saw.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Continuity {
    Kept,
    /// The stream has since dropped it, as it does after `retention`, so nothing can be compared.
    Expired,
    /// The stream ends before it, or has another message under its number.
    Lost,
}
