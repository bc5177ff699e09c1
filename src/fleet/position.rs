//! A place in the stream of purges.

const SEQUENCE_BITS: u32 = 40;

/// A mark of the stream in the top 24 bits, and a message's sequence number below.
///
/// The mark tells a stream from one made again under its name, whose numbers start over. Clients
/// never see it, so one that sends a position of its own is ignored. Zero is "never followed any".
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Position(pub u64);

impl Position {
    /// Before the first message of the stream that was created at this time.
    pub fn start(created_nanos: i128) -> Position {
        let mark = crc32fast::hash(&created_nanos.to_le_bytes()) >> 8;
        Position(u64::from(mark.max(1)) << SEQUENCE_BITS)
    }

    pub fn at(self, sequence: u64) -> Position {
        Position(self.0 - self.sequence() + Position(sequence).sequence())
    }

    pub fn sequence(self) -> u64 {
        self.0 & ((1 << SEQUENCE_BITS) - 1)
    }

    pub fn is_in(self, stream: Position) -> bool {
        self.at(0) == stream.at(0)
    }

    pub fn is_past(self, other: Position) -> bool {
        self.is_in(other) && self.0 > other.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_places_in_one_stream_compare() {
        let (one, other) = (Position::start(1), Position::start(2));
        assert_eq!(one.at(9).at(7).sequence(), 7);
        assert!(one.at(8).is_past(one.at(7)) && !one.at(7).is_past(one.at(7)));
        assert!(!one.at(8).is_past(other) && !other.at(8).is_past(one));
        assert!(!Position::default().is_in(one));
    }
}
