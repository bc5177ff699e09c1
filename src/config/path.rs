//! Reads a request's path for matching, and notices when origins could take it for another path.

use std::borrow::Cow;

use percent_encoding::percent_decode;

pub(super) struct RequestPath<'a> {
    decoded: Cow<'a, [u8]>,
    is_ambiguous: bool,
}

impl<'a> RequestPath<'a> {
    pub fn read(path: &'a str) -> Self {
        let raw = path.as_bytes();
        if is_plain(raw) {
            return Self {
                decoded: Cow::Borrowed(raw),
                is_ambiguous: false,
            };
        }
        let decoded = decode(raw);
        Self {
            is_ambiguous: is_ambiguous(&decoded),
            decoded: Cow::Owned(decoded),
        }
    }

    /// It has the same slashes as the path that was sent.
    pub fn decoded(&self) -> &[u8] {
        &self.decoded
    }

    /// `None` if it has no capitals.
    pub fn in_lower_case(&self) -> Option<RequestPath<'static>> {
        (self.decoded.iter().any(u8::is_ascii_uppercase)).then(|| RequestPath {
            decoded: self.decoded.to_ascii_lowercase().into(),
            is_ambiguous: self.is_ambiguous,
        })
    }

    /// Whether some origin resolves it to a path other than [`Self::decoded`].
    pub fn is_ambiguous(&self) -> bool {
        self.is_ambiguous
    }

    /// Whether some origin finds a `..` segment in it, after decoding it once or twice.
    pub fn climbs(&self) -> bool {
        self.is_ambiguous
            && decode(&self.decoded)
                .split(|byte| b"/\\".contains(byte))
                .any(|segment| name(segment) == b"..")
    }
}

/// The quick test that nearly all paths pass.
fn is_plain(path: &[u8]) -> bool {
    let is_odd = |byte: u8| !matches!(byte, b'&'..=b':' | b'='  | b'@'..=b'[' | b']'..=b'~');
    let pairs = path.iter().zip(path.get(1..).unwrap_or_default());
    // No early exit, so that the compiler can test many bytes at once.
    !pairs.fold(false, |found, (&before, &byte)| {
        found | is_odd(byte) | ((before == b'/') & matches!(byte, b'.' | b'/'))
    })
}

/// An encoded slash becomes a backslash: like it, a separator to some origins and not to others.
fn decode(path: &[u8]) -> Vec<u8> {
    let mut decoded = Vec::with_capacity(path.len() + 1);
    for segment in path.split(|byte| *byte == b'/') {
        decoded.extend(percent_decode(segment).map(|byte| if byte == b'/' { b'\\' } else { byte }));
        decoded.push(b'/');
    }
    decoded.pop();
    decoded
}

fn is_ambiguous(decoded: &[u8]) -> bool {
    let is_still_encoded = matches!(Cow::from(percent_decode(decoded)), Cow::Owned(_));
    is_still_encoded
        || str::from_utf8(decoded).is_err()
        || decoded
            .iter()
            .any(|byte| *byte == b'\\' || ends_a_name(*byte))
        || decoded.windows(2).any(|pair| pair == b"//")
        || decoded
            .split(|byte| *byte == b'/')
            .any(|segment| matches!(name(segment), b"." | b".."))
}

/// Servlet containers drop `;parameters`; code that parses a decoded path again stops at the others.
fn ends_a_name(byte: u8) -> bool {
    matches!(byte, b';' | b'?' | b'#') || byte.is_ascii_control()
}

fn name(segment: &[u8]) -> &[u8] {
    segment
        .split(|byte| ends_a_name(*byte))
        .next()
        .unwrap_or_default()
        .trim_ascii()
}
