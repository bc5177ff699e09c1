//! What hyper needs to be told so that it reads any head of up to `header_size`.

/// hyper must have a number, and its default is 100. This one is close to the most that is safe:
/// from 6,554 names on, names whose hashes collide can make a `HeaderMap` outgrow its largest
/// table and panic. The rest is room for the headers that larder adds.
pub const MOST_HEADER_LINES: usize = 6000;

/// hyper's default.
const USUAL_BUFFER_SIZE: usize = (8 + 4 * 100) << 10;

/// hyper refuses a head that does not fit its read buffer.
pub fn buffer_size(header_size: usize) -> usize {
    header_size.max(USUAL_BUFFER_SIZE)
}
