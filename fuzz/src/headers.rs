//! Inputs that are blocks of header lines, and what the caching rules make of them.

use http::{HeaderMap, HeaderName, HeaderValue};
use larder::internals::clock::Timestamp;
use larder::internals::policy::{Head, RequestDirectives, Reuse, Settings, reuse};

/// Sun, 06 Nov 1994 08:49:37 GMT, as in the seeds.
pub const NOW: Timestamp = Timestamp(784_111_777_000);

/// A line with no colon starts the next block.
pub fn blocks(input: &[u8]) -> [HeaderMap; 3] {
    let (mut blocks, mut place) = (<[HeaderMap; 3]>::default(), 0);
    for line in input.split(|byte| *byte == b'\n') {
        let Some(colon) = line.iter().position(|byte| *byte == b':') else {
            place = (place + 1).min(2);
            continue;
        };
        let value = HeaderValue::from_bytes(line[colon + 1..].trim_ascii());
        if let (Ok(name), Ok(value)) = (HeaderName::from_bytes(&line[..colon]), value) {
            blocks[place].append(name, value);
        }
    }
    blocks
}

/// All of a field's lines, in lower case.
pub fn text(headers: &HeaderMap, name: &str) -> String {
    let lines = Vec::from_iter(headers.get_all(name).iter().map(HeaderValue::as_bytes));
    String::from_utf8_lossy(&lines.join(&b',')).to_ascii_lowercase()
}

pub fn stored(head: &Head) -> Head {
    let mut bytes = Vec::new();
    head.encode(&mut bytes);
    Head::decode(bytes.into()).expect("a head reads back")
}

/// What is done with a head at ever later times.
pub fn verdicts(asked: &RequestDirectives, head: &Head) -> [Reuse; 5] {
    let at = |millis| Timestamp(NOW.0 + millis);
    [0, 1000, 60_000, 1 << 32, 1 << 50]
        .map(|millis| reuse(asked, head, &Settings::default(), false, at(millis)))
}
