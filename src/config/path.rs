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

    /// The other paths for which some origin serves the same thing, though it tidies nothing: with
    /// no last slash, with the names that Windows reads, and in lower case. Most paths have none.
    pub fn lookalikes(&self) -> Vec<RequestPath<'static>> {
        let path = &*self.decoded;
        let mut found: Vec<Vec<u8>> = Vec::new();
        let names = || path.split(|byte| *byte == b'/');
        if names().any(|name| file_name(name).len() < name.len()) {
            found.push(Vec::from_iter(names().map(file_name)).join(&b'/'));
        }
        let bare = (found.iter().map(Vec::as_slice).chain([path]))
            .filter_map(|it| it.strip_suffix(b"/").filter(|it| !it.is_empty()));
        let bare = Vec::from_iter(bare.map(<[u8]>::to_vec));
        found.extend(bare);
        let lower = (found.iter().map(Vec::as_slice).chain([path]))
            .filter(|it| it.iter().any(u8::is_ascii_uppercase));
        let lower = Vec::from_iter(lower.map(<[u8]>::to_ascii_lowercase));
        Vec::from_iter(found.into_iter().chain(lower).map(|it| RequestPath {
            decoded: it.into(),
            is_ambiguous: self.is_ambiguous,
        }))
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

/// Windows opens `a` for `a.`, `a ` and `a::$DATA`.
fn file_name(segment: &[u8]) -> &[u8] {
    let stream = segment.windows(2).position(|pair| pair == b":$");
    let name = &segment[..stream.unwrap_or(segment.len())];
    let is_dropped = |byte: &u8| matches!(byte, b'.' | b' ') || *byte == b':' && stream.is_some();
    let last = name.iter().rposition(|byte| !is_dropped(byte));
    last.map_or(segment, |last| &name[..=last])
}
