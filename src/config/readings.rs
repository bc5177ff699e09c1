//! The paths that origins may take an ambiguous path for.
//!
//! Origins differ in which steps they take to tidy a path, and in their order, and one may pass the
//! path on to another. So every step is tried on every result, until nothing new comes of it.

use percent_encoding::{percent_decode, percent_encode_byte};

/// Real paths have a handful of readings. These bound the work that a crafted one causes.
const MOST_READINGS: usize = 64;
const MOST_BYTES: usize = 32 << 10;

type Step = fn(&[u8]) -> Vec<u8>;

const STEPS: [Step; 10] = [
    decode,
    decode_but_slashes,
    backslashes_to_slashes,
    merge_slashes,
    resolve_dots,
    drop_parameters,
    |path| before(path, b";").to_vec(),
    |path| before(path, b"?#").to_vec(),
    trim_segments,
    drop_authority,
];

/// `path` itself comes first. `None` if there is no telling: for a path with too many readings, or
/// with control characters or bytes that are not UTF-8, which each origin repairs in its own way.
pub(super) fn readings(path: &str) -> Option<Vec<String>> {
    let most = MOST_READINGS.min(MOST_BYTES / path.len().max(1));
    let mut found = vec![path.to_owned()];
    let mut next = 0;
    while let Some(reading) = found.get(next).cloned() {
        for step in STEPS {
            let new = String::from_utf8(step(reading.as_bytes())).ok()?;
            if !found.contains(&new) {
                found.push(new);
            }
        }
        if found.len() > most || reading.contains(char::is_control) {
            return None;
        }
        next += 1;
    }
    Some(found)
}

fn decode(path: &[u8]) -> Vec<u8> {
    percent_decode(path).collect()
}

fn decode_but_slashes(path: &[u8]) -> Vec<u8> {
    let segment = |segment| {
        let parts = decode(segment);
        let parts: Vec<_> = segments(&parts).collect();
        parts.join(percent_encode_byte(b'/').as_bytes())
    };
    segments(path).map(segment).collect::<Vec<_>>().join(&b'/')
}

fn backslashes_to_slashes(path: &[u8]) -> Vec<u8> {
    let slash = |&byte| if byte == b'\\' { b'/' } else { byte };
    path.iter().map(slash).collect()
}

fn merge_slashes(path: &[u8]) -> Vec<u8> {
    let mut merged = path.to_vec();
    merged.dedup_by(|one, other| *one == b'/' && *other == b'/');
    merged
}

/// RFC 3986 5.2.4.
fn resolve_dots(path: &[u8]) -> Vec<u8> {
    let mut kept: Vec<&[u8]> = Vec::new();
    for segment in segments(path) {
        match segment {
            b".." if kept.len() > 1 => drop(kept.pop()),
            b"." | b".." => {}
            name => kept.push(name),
        }
    }
    if path.ends_with(b"/.") || path.ends_with(b"/..") {
        kept.push(b"");
    }
    kept.join(&b'/')
}

/// Servlet containers read `/a;x/b` as `/a/b`.
fn drop_parameters(path: &[u8]) -> Vec<u8> {
    let names: Vec<_> = segments(path).map(|name| before(name, b";")).collect();
    names.join(&b'/')
}

/// Windows reads `.. ` as `..`.
fn trim_segments(path: &[u8]) -> Vec<u8> {
    let names: Vec<_> = segments(path).map(<[u8]>::trim_ascii).collect();
    names.join(&b'/')
}

/// A URL parser reads `//a/b` as the path `/b` on the host `a`.
fn drop_authority(path: &[u8]) -> Vec<u8> {
    match path.strip_prefix(b"//") {
        Some(rest) if rest.contains(&b'/') => rest[before(rest, b"/").len()..].to_vec(),
        Some(_) => b"/".to_vec(),
        None => path.to_vec(),
    }
}

fn segments(path: &[u8]) -> impl Iterator<Item = &[u8]> {
    path.split(|byte| *byte == b'/')
}

fn before<'a>(text: &'a [u8], marks: &[u8]) -> &'a [u8] {
    let end = text.iter().position(|byte| marks.contains(byte));
    &text[..end.unwrap_or(text.len())]
}
